"""A table of any length, which scrolls horizontally one column at a time."""

from collections.abc import Callable, Hashable
from typing import Any, override

from rich.cells import cell_len
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from unspool.core.model.table import Table
from unspool.core.reports.writers import detect_numeric_columns
from unspool.tui import keys
from unspool.tui.render.lines import Canvas, Lines, truncate_line
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow
from unspool.tui.widgets.panel import Panel
from unspool.tui.widgets.row_view import RowView

# Takes a column name and a value, and returns the text of the cell.
type CellFormatter = Callable[[str, Any], str]

_SAMPLE_ROW_COUNT = 200  # column widths are measured on this many rows
_MAX_COLUMN_WIDTH = 48
_ID_COLUMN_WIDTH = 9
_MAX_COLUMN_COUNT_FOR_FULL_IDS = 3
_COLUMN_SEPARATOR = "  "
# If the columns do not fit, a text column gets at most this share of the width, but never less
# than the minimum. A long title then leaves space for the numbers beside it.
_MAX_TEXT_COLUMN_SHARE = 0.4
_MIN_TEXT_COLUMN_WIDTH = 20


class TableLayout:
    """The column widths and the horizontal scroll position of one table."""

    def __init__(self, table: Table, headings: list[str], format_cell: CellFormatter) -> None:
        self.table = table
        self.headings = headings
        self.first_column_index = 0
        self.available_width = 0
        self._format_cell = format_cell
        sample = Table(table.columns, table.rows[:_SAMPLE_ROW_COUNT])
        self._numeric_flags = detect_numeric_columns(sample)
        sample_cells = [self.format_cells(row) for row in sample.rows]
        self._column_widths = [
            self._measure_column(index, sample_cells) for index in range(len(headings))
        ]

    def _measure_column(self, index: int, sample_cells: list[list[str]]) -> int:
        heading = self.headings[index]
        texts = [heading, *(cells[index] for cells in sample_cells)]
        width = min(_MAX_COLUMN_WIDTH, max(cell_len(text) for text in texts))
        columns = self.table.columns
        if columns[index].endswith("_id") and len(columns) > _MAX_COLUMN_COUNT_FOR_FULL_IDS:
            width = min(width, max(_ID_COLUMN_WIDTH, len(heading)))
        if self._numeric_flags[index] and len(self.table.rows) > _SAMPLE_ROW_COUNT:
            width += 1  # a row outside the sample may have one more digit
        return width

    def format_cells(self, values: tuple[Any, ...]) -> list[str]:
        """Return the text of each cell of one row."""
        pairs = zip(self.table.columns, values, strict=True)
        return [self._format_cell(column, value) for column, value in pairs]

    def draw_line(self, cells: list[str], max_width: int) -> Text:
        """Return `cells` aligned in their columns, starting at `first_column_index`."""
        visible_widths = self._column_widths[self.first_column_index :]
        total_width = sum(width + len(_COLUMN_SEPARATOR) for width in visible_widths)
        max_text_width = _MAX_COLUMN_WIDTH
        if total_width > self.available_width:
            share = int(self.available_width * _MAX_TEXT_COLUMN_SHARE)
            max_text_width = max(_MIN_TEXT_COLUMN_WIDTH, share)

        aligned_cells = []
        for index, width in enumerate(visible_widths, start=self.first_column_index):
            cell = Text(cells[index])
            if self._numeric_flags[index]:  # never truncated, which would show another number
                cell.pad_left(max(0, width - cell.cell_len))
            elif index < len(cells) - 1:  # the last column runs to the end of the line
                text_width = min(width, max_text_width)
                cell = truncate_line(cell, text_width)
                cell += " " * (text_width - cell.cell_len)
            aligned_cells.append(cell)
        line = Text(_COLUMN_SEPARATOR).join(aligned_cells)
        line.rstrip()
        return truncate_line(line, max_width)


class TableRow(ListRow, kw_only=False):
    """The row at `index` of the table of `layout`."""

    layout: TableLayout
    index: int

    @property
    @override
    def key(self) -> Hashable:
        return self.index

    @property
    def values(self) -> tuple[Any, ...]:
        """The unformatted values of the row."""
        return self.layout.table.rows[self.index]

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        return [self.layout.draw_line(self.layout.format_cells(self.values), canvas.width)]


class TableBody(RowView[TableRow]):
    """The scrolling rows of a table."""

    BINDINGS = [*keys.ACTIVATION]
    MAX_CANVAS_WIDTH = 500


class TableView(Vertical):
    """A fixed line of headings above a `TableBody`."""

    BINDINGS = [*keys.TABLE]

    def __init__(self) -> None:
        super().__init__()
        self.body = TableBody(id="table")
        self._heading_panel = Panel(self._draw_headings, id="headings")
        self._table_layout: TableLayout | None = None

    @override
    def compose(self) -> ComposeResult:
        yield self._heading_panel
        yield self.body

    def show_table(self, layout: TableLayout, *, preserve_position: bool = False) -> None:
        """Show the table of `layout`, optionally at the previous table's row and column."""
        if preserve_position and self._table_layout:
            last_index = len(layout.headings) - 1
            layout.first_column_index = min(self._table_layout.first_column_index, last_index)
        layout.available_width = self.size.width
        self._table_layout = layout
        self.body.placeholder = "No rows."
        rows = [TableRow(layout, index) for index in range(len(layout.table.rows))]
        self.body.set_rows(rows, preserve_position=preserve_position)
        self._heading_panel.redraw()

    def show_message(self, message: str) -> None:
        """Show `message` instead of a table."""
        self._table_layout = None
        self.body.placeholder = message
        self.body.set_rows([])
        self._heading_panel.redraw()

    def _draw_headings(self, canvas: Canvas) -> list[Text]:
        layout = self._table_layout
        if layout is None or not layout.table.rows:
            return []
        line = layout.draw_line(layout.headings, canvas.width)
        line.style = make_style(canvas.palette.muted, bold=True)
        return [line]

    def _redraw_table(self) -> None:
        self.body.redraw()
        self._heading_panel.redraw()

    def on_resize(self) -> None:
        if self._table_layout:
            self._table_layout.available_width = self.size.width
            self._redraw_table()

    def action_scroll_columns(self, column_count: int) -> None:
        if layout := self._table_layout:
            index = layout.first_column_index + column_count
            layout.first_column_index = max(0, min(index, len(layout.headings) - 1))
            self._redraw_table()
