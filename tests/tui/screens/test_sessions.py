"""The Sessions tab's list, lineage tree and layout."""

import re
from datetime import timedelta

from tests.support.clock import NOW
from tests.support.explorer import run_explorer
from unspool.core.demo.codex import CodexSession
from unspool.core.model.thread import Badges, TaskCount

LATEST_TITLE = "Fix refresh token expiry"  # of the first session in the demo's list


def list_headings(ui):
    return [row.title for row in ui.session_list.rows if not row.selectable]


async def test_list_has_focus_and_previews_cursor_row(demo):
    async with run_explorer(demo) as ui:
        assert ui.app.focused is ui.session_list
        assert ui.pane.thread.title == LATEST_TITLE
        await ui.press("j")
        assert ui.pane.thread is ui.session_list.current_session.primary_thread
        assert ui.pane.thread.title[:20] in ui.get_text(ui.lineage_tree)
        await ui.press("G")
        assert ui.pane.thread.title == "Fix VAT rounding on invoices"
        await ui.press("enter")
        assert ui.app.focused is ui.reader
        await ui.press("escape")
        assert ui.app.focused is ui.session_list


async def test_lineage_tree_opens_subagents_and_forks(demo):
    async with run_explorer(demo) as ui:
        await ui.press("tab", "j")
        assert ui.pane.thread.title == "Trace token lifetimes"
        await ui.press("G", "enter")
        assert ui.pane.thread.label == "Try short-lived JWTs instead"
        assert ui.app.focused is ui.reader


async def test_lineage_tree_previews_rewound_turns(demo):
    async with run_explorer(demo) as ui:
        await ui.search("stale search results kind:title")
        await ui.press("enter", "shift+tab", "j")
        assert "rewind" in ui.get_text(ui.lineage_tree)
        assert ui.reader.current_row.transcript_turn.undone


async def test_list_sorts_by_size_and_by_cost(demo):
    sessions = demo.search.list_sessions()
    async with run_explorer(demo) as ui:
        await ui.press("s")
        assert ui.session_list.current_session.size == max(session.size for session in sessions)
        await ui.press("s")
        max_cost = max(session.totals.cost_usd for session in sessions)
        assert ui.session_list.current_session.totals.cost_usd == max_cost > 0


async def test_list_groups_and_filters_by_project(demo):
    async with run_explorer(demo) as ui:
        await ui.press("S")
        assert list_headings(ui) == ["shop", "storefront", "dispatch"]
        await ui.press("p")
        assert list_headings(ui) == ["shop"]
        await ui.press("p")
        assert sum(row.selectable for row in ui.session_list.rows) == 11


async def test_lineage_tree_hides_helper_threads_until_expanded(
    recordings_directory, install_history, history
):
    install_history("claude", recordings_directory / "recorded" / "claude")
    async with run_explorer(
        history, initial_thread_id="ef35a7b9-538e-40d2-8b2b-2180c0bd63aa"
    ) as ui:
        assert "Warmup" not in ui.get_text(ui.lineage_tree)
        await ui.press("shift+tab", "G", "enter")
        assert "Warmup" in ui.get_text(ui.lineage_tree)


async def test_lineage_tree_opens_older_version(claude, history):
    session = claude().add_prompt("The first wording").add_answer("Hi")
    session.save_transcripts()
    history.sync.run_sync()
    session.path.write_text(session.path.read_text().replace("first", "second"))
    async with run_explorer(history) as ui:
        assert "The second wording" in ui.get_text(ui.reader)
        await ui.press("tab", "j", "enter")
        assert "The first wording" in ui.get_text(ui.reader)
        await ui.press("escape")
        assert "The second wording" in ui.get_text(ui.reader)


async def test_scripted_runs_are_collapsed_and_searchable(home, history, frozen_clock):
    for number in range(4):
        run = CodexSession(home / ".codex", "/home/dev/shop", NOW - timedelta(hours=number + 1))
        run.add_prompt(f"Lint batch{number}").add_answer("Clean")
        run.records[0]["payload"]["source"] = "exec"
        run.save_transcripts()
    async with run_explorer(history) as ui:
        assert "4 scripted runs" in ui.get_text(ui.session_list)
        assert "batch2" not in ui.get_text(ui.session_list)
        await ui.press("enter")
        assert "batch2" in ui.get_text(ui.session_list)
        await ui.search("batch3")
        assert ui.session_list.results.total == 1


async def test_sync_preserves_cursor_and_scroll_position(claude, history):
    def remove_totals(text):
        return re.sub(r"\d+ turns +\$[\d.]+", "", text.replace("▌", " "))

    def write_long_session(name):
        session = claude()
        for turn in range(30):
            session.add_prompt(f"{name} asks {turn}").add_answer(f"Reply {turn}")
        session.save_transcripts()
        return session

    sessions = [write_long_session(f"Number{n}") for n in range(14)]
    async with run_explorer(history) as ui:
        await ui.press("G", "k", "enter", "pagedown", "pagedown", "j")
        before = ui.get_text(ui.session_list), ui.get_text(ui.reader), ui.item.id
        write_long_session("Newcomer")
        sessions[1].add_prompt("More").add_answer("Grown").save_transcripts()
        await ui.sync()
        assert len(ui.state.catalog.sessions) == 15
        assert len(ui.pane.transcript.turns) == 31
        assert (ui.get_text(ui.reader), ui.item.id) == before[1:]
        assert remove_totals(ui.get_text(ui.session_list)) == remove_totals(before[0])


async def test_empty_history_shows_placeholders(history, home):
    async with run_explorer(history, size=(200, 40)) as ui:
        assert "No sessions yet" in ui.get_text()
        await ui.press("j", "enter", "tab", "y", "t", "d", "/", "x", "enter", "escape", ">")
        assert "No corrections" in ui.get_text()


async def test_small_terminal_gives_focused_pane_full_width(demo):
    async with run_explorer(demo, size=(80, 24)) as ui:
        assert all(
            part in ui.get_text() for part in ("Sessions", "Lineage", "People get logged out")
        )
        await ui.press("enter")
        assert "Lineage" not in ui.get_text()
        await ui.press("tab", "+")
        assert ui.session_list.size.width == 78


async def test_session_row_omits_subagent_tasks(demo):
    session = next(
        s for s in demo.search.list_sessions() if s.subagent_count and s.primary_thread.badges.tasks
    )
    agent = next(thread for thread in session.threads if thread.subagent)
    agent.badges = Badges(tasks=TaskCount(0, 9, session.primary_thread.ended + 1))
    async with run_explorer(demo, (220, 50), sync=False) as ui:
        assert "3/3 tasks" in ui.get_text(ui.session_list)
        assert "0/9 tasks" not in ui.get_text(ui.session_list)


async def test_project_filter_works_without_working_directory(demo, tmp_path, monkeypatch):
    (tmp_path / "worktree").mkdir()
    monkeypatch.chdir(tmp_path / "worktree")
    (tmp_path / "worktree").rmdir()
    async with run_explorer(demo) as ui:
        await ui.press("p")
        assert ui.session_list.project_path == ui.pane.thread.project_path
        await ui.press("<", "<")
        assert ui.pane.thread.project in ui.get_text()
