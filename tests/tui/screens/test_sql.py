"""The SQL tab."""

from tests.support.explorer import run_explorer
from unspool.core.history import History


async def run_query(ui, query):
    ui.app.screen.editor.text = query
    await ui.press("enter")


async def test_query_is_saved_and_its_row_opens_item(demo):
    query = "SELECT thread_id, item_id, subject FROM commits ORDER BY ts LIMIT 1"
    [(thread_id, item_id, subject)] = demo.sql.execute_query(query).rows
    async with run_explorer(demo) as ui:
        await ui.press("<")
        await run_query(ui, query)
        assert subject[:10] in ui.get_text() or thread_id[:8] in ui.get_text()
        assert History(settings=demo.settings).preferences.list_recent_inputs("queries") == [query]
        await ui.press("escape", "enter")
        assert (ui.pane.thread.id, ui.item.id) == (thread_id, item_id)


async def test_query_cannot_write(demo):
    async with run_explorer(demo) as ui:
        await ui.press("<")
        await run_query(ui, "DELETE FROM raw.items")
        assert demo.sql.execute_query("SELECT count(*) FROM items").rows[0][0] > 0


async def test_escape_cancels_running_query(demo):
    async with run_explorer(demo) as ui:
        await ui.press("<")
        ui.app.screen.editor.text = "SELECT sum(hash(range)) FROM range(100_000_000_000)"
        await ui.pilot.press("enter")
        await ui.pilot.pause(0.5)
        assert "esc cancels" in ui.get_text()
        await ui.press("escape")
        assert "cancelled" in ui.get_text(ui.app.screen.table.body)


async def test_tab_keys_are_commands_only_in_empty_editor(demo):
    async with run_explorer(demo) as ui:
        await ui.press("<", "1", ">", "ctrl+j")
        assert ui.app.screen.editor.text == "1>\n"
        await ui.press("backspace", "backspace", "backspace", ">")
        assert ui.app.screen is ui.tab


async def test_schema_is_reachable_in_small_terminal(demo):
    async with run_explorer(demo, (80, 24)) as ui:
        await ui.press("<", "tab", "tab")
        assert ui.app.focused is ui.app.screen.schema_list
        assert "Schema" in ui.get_text()


async def test_row_is_copied_as_csv(demo, ssh_terminal):
    async with run_explorer(demo) as ui:
        await ui.press("<")
        await run_query(ui, "SELECT 1, '=a,b'")
        await ui.press("tab", "y")
        assert ui.app.clipboard == '1,"\'=a,b"'
