"""The base class of the rows that a `RowView` displays."""

from collections.abc import Hashable
from typing import ClassVar

from msgspec import Struct

from unspool.tui.render.lines import Canvas, Lines


class ListRow(Struct, eq=False, kw_only=True):
    """One entry of a list. It may span several screen lines, and is drawn only when visible."""

    selectable: ClassVar[bool] = True

    gap: int = 0  # The number of blank lines above the row.

    @property
    def key(self) -> Hashable:
        """The row's identity, which stays the same when the list is rebuilt from new data."""
        raise NotImplementedError

    def estimate_height(self, width: int) -> int:
        """Return a cheap estimate of the line count, which is used until the row is drawn."""
        return 1

    def draw_lines(self, canvas: Canvas) -> Lines:
        """Render the row's lines, without its `gap`."""
        raise NotImplementedError


def get_disclosure_glyph(is_open: bool) -> str:
    """Return the triangle that shows whether a collapsible row is open."""
    return "▾" if is_open else "▸"
