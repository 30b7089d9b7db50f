"""The SQL tab: the schema, a query editor and the result."""

import threading
from collections.abc import Hashable
from time import perf_counter
from typing import override

from rich.text import Text
from textual import events, on
from textual.content import Content
from textual.widgets import TextArea

from unspool.core.common.formatting import format_count
from unspool.core.common.text import sanitise_for_clipboard, to_single_line
from unspool.core.model.table import Column, Table, View
from unspool.core.reports.writers import TABLE_WRITERS
from unspool.tui import keys
from unspool.tui.dialogs.prompts import MenuDialog, MenuOption
from unspool.tui.render.lines import Canvas, Lines, align_ends, wrap_text
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow
from unspool.tui.screens.table_screen import TableScreen
from unspool.tui.state import ExplorerState, RecentInput
from unspool.tui.widgets.row_view import RowView
from unspool.tui.widgets.table import TableLayout
from unspool.tui.workers import WorkerGroup, background_task

_MAX_ROW_COUNT = 50_000
_MAX_CELL_LENGTH = 400
_EXAMPLE_QUERY = "SELECT text, ts::DATE AS day, thread_id, item_id FROM prompts ORDER BY ts DESC"
_COMMAND_CHARACTERS = ("<", ">", "?")  # no query begins with one of these
_INDENT = "  "


class ViewRow(ListRow, kw_only=False):
    """The name of a SQL view, with its description if it is expanded."""

    view: View
    is_expanded: bool

    @property
    @override
    def key(self) -> Hashable:
        return self.view.name

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        if not self.is_expanded:
            return [Text(f"▸ {self.view.name}", make_style(bold=False))]
        name = Text(f"▾ {self.view.name}", make_style(bold=True))
        description = Text(self.view.description.replace("`", ""), make_style(canvas.palette.muted))
        lines = wrap_text(description, canvas.width - len(_INDENT))
        return [name, *(Text.assemble(_INDENT, line) for line in lines)]


class ColumnRow(ListRow, kw_only=False):
    """The name and the type of one column of an expanded view."""

    view: View
    column: Column

    @property
    @override
    def key(self) -> Hashable:
        return self.view.name, self.column.name

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        name = Text(_INDENT + self.column.name, make_style(canvas.palette.cyan))
        column_type = Text(self.column.type.lower(), make_style(canvas.palette.muted))
        return [align_ends(name, column_type, canvas.width)]


class SchemaList(RowView[ViewRow | ColumnRow]):
    """Lists the SQL views, of which one at a time can be expanded to its columns."""

    BINDINGS = [*keys.ACTIVATION]
    BORDER_TITLE = "Schema"
    MAX_HIGHLIGHTED_LINES = 1

    def show_views(self, views: list[View], expanded_view: View | None = None) -> None:
        """List `views`, and the columns of `expanded_view`."""
        rows: list[ViewRow | ColumnRow] = []
        for view in views:
            rows.append(ViewRow(view, is_expanded=view is expanded_view))
            if view is expanded_view:
                rows += [ColumnRow(view, column) for column in view.columns]
        self.set_rows(rows)

    @override
    def activate_row(self, row: ViewRow | ColumnRow) -> None:
        if isinstance(row, ColumnRow):
            super().activate_row(row)
        else:
            views = [other.view for other in self.rows if isinstance(other, ViewRow)]
            self.show_views(views, expanded_view=None if row.is_expanded else row.view)


class QueryEditor(TextArea):
    """A text area in which Enter runs the query. While it is empty, `<`, `>` and `?` are keys."""

    BINDINGS = [*keys.QUERY_BOX]

    def __init__(self) -> None:
        super().__init__(
            id="query", placeholder=_EXAMPLE_QUERY, compact=True, highlight_cursor_line=False
        )
        self.cursor_blink = False

    @override
    def check_consume_key(self, key: str, character: str | None = None) -> bool:
        is_command = not self.text and character in _COMMAND_CHARACTERS
        return not is_command and super().check_consume_key(key, character)

    def on_key(self, event: events.Key) -> None:
        is_command = event.is_printable and not self.check_consume_key(event.key, event.character)
        if is_command or event.key == "enter":
            event.prevent_default()  # `TextArea` then ignores the key, and a binding receives it

    def on_paste(self, event: events.Paste) -> None:
        event.text = sanitise_for_clipboard(event.text)

    def action_insert_newline(self) -> None:
        self.insert("\n")


class SqlScreen(TableScreen):
    """Runs read-only queries in the background. Esc cancels the one that is running."""

    BINDINGS = [*keys.SQL]
    AUTO_FOCUS = "#query"

    def __init__(self, state: ExplorerState) -> None:
        self.schema_list = SchemaList(id="schema")
        self.editor = QueryEditor()
        super().__init__(state, sidebar_list=self.schema_list, above_table=[self.editor])
        self._result = Table([], [])
        self._cancel_event: threading.Event | None = None  # exists while a query is running

    def on_mount(self) -> None:
        self.main_pane.border_title = "Query"
        self.table.show_message("Enter runs the query, or the example in the empty box.")
        self._load_schema()

    def on_unmount(self) -> None:
        self._cancel_query()

    @background_task(WorkerGroup.LOAD)
    async def _load_schema(self) -> None:
        views = await self._executor.run_call(self.state.history.sql.describe_views)
        self.schema_list.show_views(views)

    def _cancel_query(self) -> None:
        if self._cancel_event:
            self._cancel_event.set()

    def action_run_query(self) -> None:
        self._cancel_query()
        if not self.editor.text.strip():
            self.editor.text = _EXAMPLE_QUERY
        self.editor.move_cursor(self.editor.document.end)
        self.state.add_recent_input(RecentInput.QUERIES, self.editor.text)
        self._cancel_event = threading.Event()
        self._execute_query(self.editor.text, self._cancel_event)

    def _show_query_error(self, error: Exception) -> None:
        self.table.show_message(self.state.recover_from_error(error))
        self._finish_query(status=None)

    @background_task(WorkerGroup.SQL, exclusive=True, on_error=_show_query_error)
    async def _execute_query(self, query: str, cancel_event: threading.Event) -> None:
        start_seconds = perf_counter()
        self.main_pane.border_subtitle = "running · esc cancels"
        self.table.show_message("Running…")
        result = await self._executor.run_call(
            self.state.history.sql.execute_query,
            query,
            limit=_MAX_ROW_COUNT + 1,  # the extra row shows that the result is truncated
            is_cancelled=cancel_event.is_set,
        )
        self._result = Table(result.columns, result.rows[:_MAX_ROW_COUNT])
        headings = [to_single_line(column) for column in result.columns]
        self.table.show_table(TableLayout(self._result, headings, _format_cell))
        row_count = format_count(len(self._result.rows), "row")
        if len(result.rows) > _MAX_ROW_COUNT:
            row_count = f"the first {row_count}"
        elapsed_ms = 1000 * (perf_counter() - start_seconds)
        self._finish_query(status=f"{row_count} · {elapsed_ms:.0f} ms")

    def _finish_query(self, status: str | None) -> None:
        self.main_pane.border_subtitle = Content(status) if status else None
        self._cancel_event = None
        self.refresh_bindings()

    @override
    def get_export_name(self) -> str:
        return "query"

    @override
    def format_table(self, format_name: str) -> str:
        return TABLE_WRITERS[format_name](self._result.mask_secrets())

    @on(RowView.Activated, "#table")
    def _open_row(self) -> None:
        self.open_row_transcript()

    @on(RowView.Activated, "#schema")
    def _insert_column(self) -> None:
        """Insert the column's name in the query, or a query for the column in an empty editor."""
        row = self.schema_list.current_row
        if not isinstance(row, ColumnRow):
            return
        if self.editor.text.strip():
            self.editor.insert(row.column.name)
        else:
            self.editor.insert(f"SELECT {row.column.name} FROM {row.view.name}")
        self.action_edit_query()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "edit_query":
            return self.focused is not self.editor
        return super().check_action(action, parameters)

    def action_edit_query(self) -> None:
        self.set_focus(self.editor)

    @background_task(WorkerGroup.ACTION)
    async def action_show_recent_queries(self) -> None:
        queries = self.state.list_recent_inputs(RecentInput.QUERIES)
        if not queries:
            return
        options = [MenuOption(to_single_line(query)) for query in queries]
        index = await self.app.push_screen_wait(MenuDialog("Recent queries", options))
        if index is not None:
            self.editor.text = queries[index]
            self.action_edit_query()

    @override
    def action_go_back(self) -> None:
        if self._cancel_event:
            self._cancel_query()
        elif self.focused is self.editor:
            self.set_focus(self.table.body if self.table.body.rows else self.schema_list)
        else:
            super().action_go_back()


def _format_cell(_column: str, value: object) -> str:
    return "" if value is None else to_single_line(str(value), _MAX_CELL_LENGTH)
