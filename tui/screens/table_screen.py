"""The base of the tabs that show a table, which can be copied or followed to a transcript."""

from collections.abc import Sequence
from functools import partial
from typing import Any, override

from textual.containers import Vertical
from textual.widget import Widget

from unspool.core.reports.writers import format_row_as_text
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.navigation import TranscriptRequested
from unspool.tui.notifications import show_notification
from unspool.tui.screens.tab import TabScreen
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.table import TableView
from unspool.tui.workers import SerialExecutor, WorkerGroup, background_task, run_in_thread
lazy from unspool.tui.actions.table_export import export_table


class TableScreen(TabScreen):
    """A tab whose main pane holds a table, between the widgets `above_table` and `below_table`."""

    BINDINGS = [*keys.TABLE_TABS]
    DISABLED_ACTIONS = ("show_copy_menu", "tag_turn_or_item", "toggle_correction")

    def __init__(
        self,
        state: ExplorerState,
        *,
        sidebar_list: Widget,
        above_table: Sequence[Widget] = (),
        below_table: Sequence[Widget] = (),
    ) -> None:
        self.table = TableView()
        main_pane = Vertical(*above_table, self.table, *below_table, id="main", classes="pane")
        super().__init__(state, sidebar_lists=[sidebar_list], main_pane=main_pane)
        self._executor = SerialExecutor()

    def get_export_name(self) -> str:
        """Return the suggested name of an exported file, without its suffix."""
        raise NotImplementedError

    def format_table(self, format_name: str) -> str:
        """Return the complete table in the format `format_name`, with secrets masked."""
        raise NotImplementedError

    def get_row_values(self) -> dict[str, Any]:
        """Return the values of the row under the table's cursor, by column name."""
        row = self.table.body.current_row
        return dict(zip(row.layout.table.columns, row.values, strict=True)) if row else {}

    @override
    def get_cursor_context(self) -> CursorContext | None:
        if not self.table.has_focus_within:
            return None
        thread = self.state.catalog.find_thread_in_row(self.get_row_values())
        return CursorContext(thread) if thread else None

    @background_task(WorkerGroup.ACTION)
    async def open_row_transcript(self) -> None:
        """Open the thread that the cursor's row names, at the row's item if it names one."""
        values = self.get_row_values()
        thread = self.state.catalog.find_thread_in_row(values)
        if thread is None:
            show_notification(self, "This row has no thread id.")
            return
        find_item = partial(self.state.history.sql.find_row_item, thread, values)
        item_key = await run_in_thread(find_item)
        self.post_message(TranscriptRequested(thread, item_key))

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "export_table":
            return bool(self.table.body.rows)
        if action == "copy":
            return self.table.has_focus_within and self.table.body.current_row is not None
        return super().check_action(action, parameters)

    @override
    def action_copy(self) -> None:
        if self.selections:
            self.action_copy_selection()
        elif row := self.table.body.current_row:
            self.copy_text("row", format_row_as_text(row.values))

    @background_task(WorkerGroup.ACTION)
    async def action_export_table(self) -> None:
        await export_table(self.app, self.get_export_name(), self.format_table)
