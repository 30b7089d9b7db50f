"""The Corrections tab."""

from tests.support.explorer import run_explorer


async def test_copy_uses_correction_or_selection_as_rules(demo, ssh_terminal):
    async with run_explorer(demo) as ui:
        await ui.press(">")
        assert "3× No, don't mock the database" in ui.get_text()
        await ui.press("y")
        assert ui.app.clipboard.startswith("No, don't mock the database")
        await ui.press("space", "j", "j", "space", "y")
        line_starts = [line[:12] for line in ui.app.clipboard.splitlines()]
        assert line_starts == ["- Don't mock", "- Use pnpm i"]
        await ui.press("escape")
        assert not ui.app.screen.correction_list.selected_corrections


async def test_retiring_group_moves_cursor_to_next_group(demo):
    async with run_explorer(demo) as ui:
        await ui.press(">", "r", *"AGENTS.md", "enter")
        assert "✓ AGENTS.md" in ui.get_text()
        assert "Retired" in ui.notifications
        assert "pnpm" in ui.app.screen.correction_list.correction_row.correction.text


async def test_filtered_correction_opens_in_sessions_tab(demo):
    async with run_explorer(demo) as ui:
        await ui.press(">", "p", "down", "enter")
        assert "1 correction · dispatch" in ui.get_text()
        await ui.press("enter")
        assert ui.app.screen is ui.tab
        assert ui.app.focused is ui.reader
        assert "storetest" in ui.item.summary
