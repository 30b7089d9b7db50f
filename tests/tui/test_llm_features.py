"""Model summaries in the Sessions tab, and the Project tab with its insights and summary tree."""

import asyncio

import pytest

from tests.support.explorer import run_explorer
from tests.support.projects import write_issue, write_loop
from tests.support.repositories import Checkout, needs_git
from tests.support.scripted_model import make_outline_completion, make_topic, write_conversation
from tests.support.waiting import wait_until
from unspool.core.history import History
from unspool.tui.navigation import Tab

OUTLINE_REPLY = make_outline_completion(make_topic(1, "Early"), make_topic(21, "[b]Late[/b]"))


async def test_keys_work_while_model_summarizes(model, claude):
    write_conversation(claude(), 1)
    session = write_conversation(claude(), 30)
    model.script = ["hang", OUTLINE_REPLY]
    async with run_explorer(History()) as explorer:
        explorer.send_keys("M")
        await asyncio.to_thread(wait_until, lambda: model.requests)
        await explorer.pilot.pause()
        assert "Summarising" in explorer.get_text()
        await explorer.pilot.press("j")
        assert explorer.session_list.current_session.id != session.id
        model.released.set()
        await explorer.wait_until(lambda: not explorer.state.llm_status)
        assert "✦ Walrus work" in explorer.get_text(explorer.session_list)


async def test_topic_picker_and_search_open_topic_turn(model, claude):
    write_conversation(claude(), 30)
    model.script = [OUTLINE_REPLY]
    async with run_explorer(History()) as explorer:
        await explorer.press("M")
        await explorer.wait_until(lambda: "✦ Walrus" in explorer.get_text(explorer.session_list))
        await explorer.press("enter")
        assert "Walrus work (written by tiny)" in explorer.get_text()
        await explorer.press("P", "down", "enter")
        assert explorer.reader.current_row.transcript_turn.number == 21
        assert "✦ [b]Late[/b]" in explorer.get_text(explorer.reader)

        await explorer.press("g")
        await explorer.sync()
        await explorer.search("late kind:topic")
        await explorer.press("enter")
        assert explorer.reader.current_row.transcript_turn.number == 21


@pytest.fixture
def issue_session(model, claude, shop):
    """Sync a project with an issue, a loop, an untracked file and an insight, and another project.

    Return the session that worked on the issue.
    """
    Checkout(shop).write_file("new.py")
    write_conversation(claude(str(shop)), 3, padding="word " * 300)
    session = claude(str(shop)).add_prompt("Do BUG-1").add_write_call("new.py", "1")
    session.add_answer("Done.").save_transcripts()
    write_conversation(claude("/work/api"), 1)
    write_issue(shop, "P1-BUG-1-slow-start.md", "It takes **a minute**.")
    write_loop(shop / ".loops/.running/fix-types-20260302T090000.", [], status="failed")
    history = History()
    history.sync.run_sync()
    history.llm.extract_insights([history.sessions.resolve_thread(session.id)])
    return session


async def select_row(explorer, text):
    """Move to the first row of the Project tab that contains `text`."""
    reference_list = explorer.app.screen.reference_list
    await explorer.press("g")
    for _ in reference_list.rows:
        entry = reference_list.current_entry
        if text in f"{entry.label} {entry.text}":
            return
        await explorer.press("j")
    raise AssertionError(f"no row contains {text!r}")


@needs_git
async def test_project_tab_lists_overview_and_opens_issue(issue_session):
    async with run_explorer(History(), size=(130, 50)) as explorer:
        await explorer.press("<", "<")
        screen = explorer.app.screen
        overview = explorer.get_text(screen.reference_list)
        for expected_text in ("BUG-1 slow start", "failed fix-types", "untracked", "✦ decision"):
            assert expected_text in overview
        assert "Do BUG-1" in overview.partition("Waiting for a summary")[2]

        await select_row(explorer, "BUG-1")
        assert "It takes a minute." in explorer.get_text()
        await explorer.press("enter", "j")
        assert screen.pane.thread.id == issue_session.id
        assert "prompt" in explorer.get_text(screen.reference_list)


@needs_git
async def test_project_tab_builds_and_searches_tree(issue_session):
    async with run_explorer(History(), size=(130, 50)) as explorer:
        await explorer.press("<", "<", "B")
        screen = explorer.app.screen
        await select_row(explorer, "✦ Summary")
        await explorer.search("answer 2")
        await explorer.press("enter", "j")
        assert screen.reference_list.current_entry.text == "Answer 2."
        assert screen.pane.view.get_cursor_context().transcript_turn.number == 2


@needs_git
async def test_project_tab_switches_project_and_opens_session(issue_session):
    async with run_explorer(History(), size=(130, 50)) as explorer:
        await explorer.press("<", "<", "p", "enter")
        overview = explorer.get_text(explorer.app.screen.reference_list)
        assert "BUG-1" not in overview
        assert "Question 1." in overview
        await explorer.press("j", "enter")
        assert explorer.pane.thread.project == "api"
        assert explorer.app.current_mode is Tab.SESSIONS
