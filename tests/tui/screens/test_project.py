"""The Project tab."""

from tests.support.explorer import run_explorer


async def test_digest_page_returns_after_session_row_and_menu_filters_projects(demo):
    async with run_explorer(demo) as ui:
        await ui.press(">", ">", ">", "G", "g")
        assert "Most edited files" in ui.get_text()
        await ui.press("p", *"disp", "enter")
        assert "─ dispatch ─" in ui.get_text()


async def test_default_project_is_that_of_last_read_thread(demo):
    async with run_explorer(demo) as ui:
        await ui.search("project:dispatch")
        await ui.press("enter", "<", "<")
        assert "─ dispatch ─" in ui.get_text()
