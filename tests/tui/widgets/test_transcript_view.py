"""The transcript view and the pane around it."""

import pytest

from tests.support.explorer import run_explorer
from unspool.core.model.thread import Kind
from unspool.tui.render.transcript_state import DetailLevel

HOSTILE_TEXT = (
    "[/path] [bold]x[/] list[int] \x1b]0;title\x07\x1b[2J \u202e <b> &#x202e; __init__.py"
)


async def test_tool_output_expands_and_collapses(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter")
        await ui.go_to_row("Shell uv run pytest")
        assert "AssertionError" not in ui.get_text(ui.reader)
        await ui.press("enter")
        assert "AssertionError" in ui.get_text(ui.reader)
        await ui.press("enter")
        assert "AssertionError" not in ui.get_text(ui.reader)


async def test_detail_levels_preserve_cursor_position(demo):
    async with run_explorer(demo, size=(130, 18)) as ui:
        await ui.press("enter", "]", "]")
        prompt, y = ui.item.id, ui.get_text(ui.reader).index("▌")
        item_kinds = []
        for _ in DetailLevel:
            await ui.press("v")
            assert (ui.item.id, ui.get_text(ui.reader).index("▌")) == (prompt, y)
            item_kinds.append({row.item.kind for row in ui.reader.rows if hasattr(row, "item")})
        assert Kind.THINKING in item_kinds[0] - item_kinds[2]
        await ui.press("v", "v")
        assert "Shell" not in ui.get_text(ui.reader)
        assert "calls" in ui.get_text(ui.reader)


async def test_session_reopens_at_previous_position(demo):
    async with run_explorer(demo) as ui:
        cursor_indexes = [ui.reader.cursor]
        for _ in range(2):
            await ui.press("j", "k", "enter")
            assert ui.reader.cursor == cursor_indexes[-1]
            await ui.press("]", "escape")
            cursor_indexes.append(ui.reader.cursor)
        assert len(set(cursor_indexes)) == len(cursor_indexes)


async def test_subagent_opens_and_escape_returns(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter")
        await ui.go_to_row("Audit cookie settings")
        before = ui.get_text(ui.reader)
        await ui.press("enter")
        assert "… › Audit cookie settings" in ui.get_text()
        await ui.press("escape")
        assert ui.get_text(ui.reader) == before


@pytest.mark.parametrize("agent", ["claude", "codex"])
async def test_fork_shows_inherited_turns_and_links_to_parent(agent, request, history):
    parent = request.getfixturevalue(agent)().add_prompt("Shared start").add_answer("Shared reply")
    fork = parent.create_fork().add_prompt("The fork's own").add_answer("Fork reply")
    parent.add_prompt("The parent's own").add_answer("Parent reply").save_transcripts()
    fork.save_transcripts()
    history.sync.run_sync()
    async with run_explorer(history, initial_thread_id=fork.id) as ui:
        assert "1 inherited turn" in ui.get_text(ui.reader)
        assert "Shared reply" not in ui.get_text(ui.reader)
        await ui.press("g", "enter")
        assert "Shared reply" in ui.get_text(ui.reader)
        await ui.go_to_row("Forked from")
        await ui.press("enter")
        assert ui.pane.thread.id == parent.id
        assert (
            ui.reader.current_row.linked_thread.id,
            ui.reader.current_row.transcript_turn.number,
        ) == (fork.id, 1)
        await ui.press("enter")
        assert ui.pane.thread.id == fork.id


async def test_refusals_interrupts_rewinds_and_compactions_are_labelled(claude, history):
    session = claude().add_prompt("One").add_refused_call("rm -r x", "keep it").add_answer("Kept")
    session.add_prompt("Two").add_interrupt().add_prompt("Three").add_answer("Oops")
    session.rewind_last_turn()
    session.add_prompt("Four").add_answer("Ok").add_compaction("So far").save_transcripts()
    async with run_explorer(history) as ui:
        text = ui.get_text(ui.reader)
        assert all(
            label in text
            for label in ("refused", "❯ keep it", "Interrupted", "undone", "Compacted")
        )


async def test_keys_jump_to_error_correction_turn_and_prompt(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter", "e")
        assert ui.item.exit_code == 1
        await ui.press("c")
        assert ui.item.summary.startswith("No, keep the cookie")
        await ui.press("[")
        assert ui.item.summary.startswith("Write a failing test")
        await ui.press("p", "down", "down", "enter")
        assert ui.reader.current_row.transcript_turn.number == 4


async def test_raw_record_opens_in_viewer(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter", "e", "J")
        assert '"type": "tool_use"' in ui.get_text()


async def test_markup_and_control_characters_are_displayed_as_text(claude, history):
    text = HOSTILE_TEXT
    session = claude(f"/home/dev/{text}", branch=text).add_prompt(text).add_thinking(text)
    session.add_shell_call(text, text).add_tool_call(text, {text: text}, text)
    session.add_edit_call(text, "a", text).add_shell_call("cat wide", "x" * 5_000_000)
    session.add_prompt("宽" * 1_000_000).add_answer(text).add_title(text).save_transcripts()
    tag_keys = ["1", "t", "escape"]
    expand_keys = ["enter", "v", "g", "enter"]
    dialog_keys = ["j", "J", "escape", "Y", "escape"]
    async with run_explorer(history, size=(160, 60)) as ui:
        assert "[/path] [bold]x[/] list[int] ␛]0;title␇␛[2J" in ui.get_text(ui.reader)
        screens = []
        for key in [*tag_keys, *expand_keys, *dialog_keys, "G"]:
            await ui.press(key)
            screens.append(ui.get_text())
        assert "__init__.py" in ui.get_text(ui.reader).splitlines()[-1]
        assert "x" * 80 in screens[6]
        assert not set("\x1b\x07\u202e") & set("".join(screens))


async def test_find_moves_through_hits(demo):
    async with run_explorer(demo) as ui:
        await ui.press("ctrl+f")
        await ui.type_text("REFRESH_TTL")
        first = ui.item.id
        assert "hit 1/" in ui.get_text()
        await ui.press("down")
        assert "hit 2/" in ui.get_text()
        await ui.press("up", "enter", "n")
        assert "hit 2/" in ui.get_text()
        await ui.press("N")
        assert ui.item.id == first
        await ui.press("escape")
        assert ui.reader.matcher is None


async def test_hit_in_large_output_opens_at_matching_line(claude, history):
    lines = [f"row {number}" for number in range(60_000)]
    lines[41_000] = "the lonely capybara"
    session = claude().add_prompt("Go").add_shell_call("cat big", "\n".join(lines))
    session.add_answer("Done").save_transcripts()
    async with run_explorer(history) as ui:
        await ui.search("capybara")
        await ui.press("enter")
        assert "row 40999" in ui.get_text(ui.reader)
        assert "the lonely capybara" in ui.get_text(ui.reader)
        top = ui.get_text(ui.reader).splitlines()[1]
        await ui.press("j")
        assert ui.get_text(ui.reader).splitlines()[0] == top


async def test_follow_mode_tracks_growing_session(claude, history, monkeypatch):
    session = claude()
    for turn in range(20):
        session.add_prompt(f"Question {turn}").add_answer("Answer")
    session.save_transcripts()
    monkeypatch.setattr(
        "unspool.core.sessions.catalog.get_now_ms", lambda: session.clock.timestamp() * 1000
    )
    async with run_explorer(history) as ui:
        assert "●" in ui.get_text(ui.session_list)
        await ui.press("enter", "f")
        session.add_prompt("The latest").add_answer("Just in").save_transcripts()
        await ui.sync()
        assert "Just in" in ui.get_text(ui.reader)
        await ui.press("k")
        assert not ui.pane.is_following


async def test_mouse_clicks_selects_and_scrolls(demo, ssh_terminal):
    async with run_explorer(demo) as ui:
        y = next(n for n, line in enumerate(ui.get_text(ui.reader).splitlines()) if "Read " in line)
        await ui.pilot.click(ui.reader, (12, y))
        assert ui.item.tool == "Read"
        await ui.pilot.mouse_down(ui.reader, (4, 1))
        await ui.pilot.hover(ui.reader, (13, 1))
        await ui.pilot.mouse_up(ui.reader, (13, 1))
        await ui.press("y")
        assert ui.app.clipboard.startswith("People ge")
        lines = ui.get_text(ui.reader).splitlines()
        ui.reader.scroll_relative(y=3, animate=False)
        await ui.pilot.pause()
        assert ui.get_text(ui.reader).splitlines()[0] == lines[3]
