"""The vertical geometry of a list of rows that are drawn only when needed."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rich.text import Text
from textual.cache import FIFOCache

from unspool.core.common.text import to_single_line
from unspool.core.errors import UnspoolError
from unspool.tui.render.lines import Canvas, Lines
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow

_MAX_CACHED_ROW_COUNT = 150


class RowPosition(NamedTuple):
    """One line of one row. `line` counts from the start of the gap above the row."""

    row_index: int
    line: int


FIRST_POSITION = RowPosition(0, 0)


class RowLayout[Row: ListRow]:
    """The lines and heights of `rows` on one `canvas`.

    A row's height is an estimate until the row is drawn, so an offset from the top of the list can
    change at any time. A `RowPosition` does not.
    """

    def __init__(self, rows: Sequence[Row], canvas: Canvas) -> None:
        self.rows = rows
        self.canvas = canvas
        self._heights = [row.gap + row.estimate_height(canvas.width) for row in rows]
        self._offsets: list[int] | None = None  # None after a height has changed
        # Not an LRUCache: its entries form a reference cycle, so freeing them needs a slow
        # garbage collection.
        self._lines_cache: FIFOCache[int, Lines] = FIFOCache(_MAX_CACHED_ROW_COUNT)

    def clear_lines(self) -> None:
        """Discard the drawn lines. The measured heights remain as estimates."""
        self._lines_cache.clear()

    def get_lines(self, row_index: int) -> Lines:
        """Return the lines of a row without its gap, drawing it if it is not cached."""
        lines = self._lines_cache.get(row_index)
        if lines is None:
            row = self.rows[row_index]
            lines = self._draw_row(row)
            self._lines_cache[row_index] = lines
            height = row.gap + len(lines)
            if self._heights[row_index] != height:
                self._heights[row_index] = height
                self._offsets = None
        return lines

    def _draw_row(self, row: Row) -> Lines:
        try:
            lines = row.draw_lines(self.canvas)
        except (UnspoolError, OSError) as error:
            message = to_single_line(f"cannot read this row: {error}")
            return [Text(message, make_style(self.canvas.palette.red))]
        return lines if len(lines) else [Text()]

    def get_line(self, position: RowPosition) -> Text:
        """Return the line at `position`, which is empty within a gap."""
        row_index, line = position
        gap = self.rows[row_index].gap
        return self.get_lines(row_index)[line - gap] if line >= gap else Text()

    def get_height(self, row_index: int) -> int:
        """Return the exact height of a row and its gap."""
        return self.rows[row_index].gap + len(self.get_lines(row_index))

    def get_last_position(self, row_index: int) -> RowPosition:
        """Return the position of the last line of a row."""
        return RowPosition(row_index, self.get_height(row_index) - 1)

    def clamp_position(self, row_index: int, line: int) -> RowPosition:
        """Return the position of `line` in a row, or of the row's nearest line."""
        return RowPosition(row_index, max(0, min(line, self.get_height(row_index) - 1)))

    def advance_position(self, position: RowPosition, line_count: int) -> RowPosition:
        """Return `position` moved down by `line_count`, or up if negative, within the list."""
        row_index = position.row_index
        line = position.line + line_count
        while line < 0 and row_index > 0:
            row_index -= 1
            line += self.get_height(row_index)
        while line >= self.get_height(row_index) and row_index < len(self.rows) - 1:
            line -= self.get_height(row_index)
            row_index += 1
        return self.clamp_position(row_index, line)

    def iter_positions(self, start: RowPosition, max_count: int) -> Iterator[RowPosition]:
        """Yield up to `max_count` consecutive positions, beginning at `start`."""
        row_index, first_line = start
        remaining_count = max_count
        while remaining_count > 0 and row_index < len(self.rows):
            lines = range(first_line, min(self.get_height(row_index), first_line + remaining_count))
            for line in lines:
                yield RowPosition(row_index, line)
            remaining_count -= len(lines)
            row_index += 1
            first_line = 0

    def get_total_height(self) -> int:
        """Return the estimated height of all rows."""
        return self._get_offsets()[-1]

    def get_offset(self, position: RowPosition) -> int:
        """Return the estimated number of lines above `position`."""
        return self._get_offsets()[position.row_index] + position.line

    def find_position(self, offset: int) -> RowPosition:
        """Return the position that is `offset` lines below the top of the list."""
        offsets = self._get_offsets()
        row_index = min(bisect_right(offsets, offset), len(self.rows)) - 1
        return self.clamp_position(row_index, offset - offsets[row_index])

    def _get_offsets(self) -> list[int]:
        if self._offsets is None:
            self._offsets = [0, *accumulate(self._heights)]
        return self._offsets
