"""A widget that shows a few lines, which a function draws."""

from collections.abc import Callable
from typing import override

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from unspool.tui.render.lines import Canvas
from unspool.tui.theme import get_palette
from unspool.tui.widgets.strips import to_strip


class Panel(Widget):
    """Shows the lines that `draw_lines` returns. It is as tall as they are, or hidden if none."""

    ALLOW_SELECT = False

    def __init__(
        self, draw_lines: Callable[[Canvas], list[Text]], *, id: str | None = None
    ) -> None:
        super().__init__(id=id)
        self._draw_lines = draw_lines
        self._lines: list[Text] = []

    def redraw(self) -> None:
        """Draw the lines again. The screen is laid out only if their number changes."""
        width = self.size.width or self.app.size.width
        previous_lines = self._lines
        self._lines = self._draw_lines(Canvas(max(10, width), get_palette(self.app)))
        height = len(self._lines) + self.styles.gutter.height if self._lines else 0
        if self.styles.height is None or self.styles.height.value != height:
            self.styles.height = height
            self.display = height > 0
        if not _are_lines_equal(previous_lines, self._lines):
            self.refresh()

    def on_mount(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    @override
    def render_line(self, y: int) -> Strip:
        strip = to_strip(self._lines[y]) if y < len(self._lines) else Strip([])
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)


def _are_lines_equal(left: list[Text], right: list[Text]) -> bool:
    """Compare two lists of lines, including the base styles that `Text.__eq__` ignores."""
    return left == right and [line.style for line in left] == [line.style for line in right]
