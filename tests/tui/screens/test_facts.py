"""The facts screen."""

import asyncio

from tests.support.explorer import run_explorer, wait_until_idle


async def test_facts_show_net_changes_and_open_their_items(claude, history):
    session = (
        claude()
        .add_prompt("Round once")
        .add_write_call("cart.py", "a\nb\n")
        .add_edit_call("cart.py", "b", "c", 2)
    )
    session.add_shell_call("pytest -q", "1 passed in 0.1s")
    session.add_shell_call("git commit -am 'Round once'", "[main 1a2b3c4] Round once")
    session.add_answer("Done").save_transcripts()
    async with run_explorer(history) as ui:
        await ui.press("i")
        list_text = ui.get_text(ui.app.screen.reference_list)
        assert all(part in list_text for part in ("1a2b3c4 Round once", "+3 −1", "✓ 1 passed"))
        assert ui.app.screen.get_cursor_context().clipboard_items[0].get_text() == "1a2b3c4"
        await ui.press("j", "j", "enter")
        assert ui.app.screen is ui.tab
        assert ui.item.summary == "pytest -q"


async def test_facts_screen_closes_on_escape_and_on_navigation(demo):
    async with run_explorer(demo) as ui:
        await ui.press("i", "escape")
        assert ui.app.screen is ui.tab
        await ui.press("i", ">", "enter")
        assert ui.app.screen is ui.tab
        assert ui.item.signal


async def test_session_without_tool_calls_shows_placeholder(claude, history):
    claude().add_prompt("Hello").add_answer("Hi").save_transcripts()
    async with run_explorer(history) as ui:
        await ui.press("i", "j", "y", "enter")
        assert "called no tool" in ui.get_text()


async def test_fact_of_forgotten_session_returns_to_sessions_tab(demo):
    async with run_explorer(demo) as ui:
        await ui.press("i")
        await asyncio.to_thread(demo.retention.forget_lineage, ui.pane.thread)
        await ui.sync()
        await ui.press("enter")
        assert ui.app.screen is ui.tab


async def test_preview_is_dropped_after_screen_closes(demo):
    async with run_explorer(demo) as ui:
        await ui.press("i")
        pane = ui.app.screen.pane
        await ui.press("escape")
        pane.open_thread(demo.search.list_sessions()[1].primary_thread)
        await wait_until_idle(ui.pilot)
        assert pane.transcript is None
        assert ui.app.is_running
