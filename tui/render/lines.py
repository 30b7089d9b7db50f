"""Sequences of screen lines that render each line on demand, and helpers that lay out one line."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol, Self

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.style import Style
from rich.text import Text

from unspool.core.common.text import sanitise_text
from unspool.tui.render.palette import Palette

# Rich needs a console to wrap and render text. This one never prints.
MEASURING_CONSOLE = Console(width=10_000, legacy_windows=False)

# Returns the index of a match in a text, or None if there is no match.
type MatchFinder = Callable[[str], int | None]
# A background style, and the width to which lines are padded so that it forms a rectangle.
type Background = tuple[Style, int]

_UNLIMITED_WIDTH = 2**40
_MIN_CANVAS_WIDTH = 8
_MIN_LEFT_WIDTH = 20
_MAX_MEASURED_LINE_CHARACTERS = 2000
_MAX_WORD_WRAP_CHARACTERS = 20_000


class Lines(Protocol):
    """A sequence of screen lines. A `list[Text]` satisfies it."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Text: ...


@dataclass(frozen=True)
class Canvas:
    """The options for rendering: `width` in cells, colours, wrapping and syntax highlighting."""

    width: int
    palette: Palette
    wraps: bool = True
    highlights: bool = True

    @property
    def text_width(self) -> int:
        """The width at which text wraps, which is unlimited if `wraps` is False."""
        return self.width if self.wraps else _UNLIMITED_WIDTH

    def reduce_width(self, cell_count: int) -> Canvas:
        """Return a copy that is `cell_count` narrower, but at least 8 cells wide."""
        width = max(_MIN_CANVAS_WIDTH, self.width - cell_count)
        return Canvas(width, self.palette, self.wraps, self.highlights)

    def clamp_width(self, max_width: int) -> Canvas:
        """Return a copy that is no wider than `max_width`."""
        return Canvas(min(self.width, max_width), self.palette, self.wraps, self.highlights)


def clean_display_text(text: str) -> str:
    """Sanitise `text` and expand its tabs, whose width would otherwise depend on the margin."""
    return sanitise_text(text).expandtabs(4)


def iter_lines(lines: Lines) -> Iterator[Text]:
    """Render each of `lines` in order."""
    return (lines[index] for index in range(len(lines)))


def truncate_line(text: Text, width: int) -> Text:
    """Return `text` if it fits in `width`, and otherwise a copy that ends in an ellipsis."""
    if text.cell_len > width:
        text = text.copy()
        text.truncate(max(1, width), overflow="ellipsis")
    return text


def align_ends(left: Text, right: Text, width: int, fill: Text | None = None) -> Text:
    """Return a line of `width` with `left` and `right` at its ends, and `fill` or spaces between.

    If they do not fit, `right` is truncated to no less than half of `width`, and then `left`.
    """
    right = truncate_line(right, max(width // 2, width - left.cell_len - 2))
    min_gap = 2 if right and not fill else 0
    left = truncate_line(left, width - right.cell_len - min_gap)
    gap = max(0, width - left.cell_len - right.cell_len)
    padding = Text(fill.plain * gap, fill.style) if fill else " " * gap
    return Text.assemble(left, padding, right)


def align_with_optional_suffix(left: Text, suffix: Text, width: int) -> Text:
    """Align like `align_ends`, but omit `suffix` if it would cut `left` to under 20 cells."""
    if left.cell_len + suffix.cell_len + 2 <= width or width - suffix.cell_len >= _MIN_LEFT_WIDTH:
        return align_ends(left, suffix, width)
    return truncate_line(left, width)


def join_texts(*parts: Text | None, separator: str = " · ", style: Style | str = "") -> Text:
    """Join the non-empty `parts` with `separator`. `style` is the base style of the result."""
    return Text(separator, style).join(part for part in parts if part)


def wrap_text(text: Text, width: int) -> list[Text]:
    """Split `text` at its newlines, and wrap it at word boundaries to `width`."""
    if text.cell_len <= width:
        return list(text.split(allow_blank=True)) if "\n" in text.plain else [text]
    return list(text.wrap(MEASURING_CONSOLE, width, overflow="fold"))


def render_prose(text: str, style: Style, width: int) -> Lines:
    """Wrap plain `text` at word boundaries or, if that would be too slow, at exactly `width`."""
    if len(text) > _MAX_WORD_WRAP_CHARACTERS:
        return WrappedLines(text, width, style)
    return wrap_text(Text(clean_display_text(text).strip("\n"), style), width)


class WrappedLines:
    """The lines of `text`, each split into segments that fit in `width`.

    Subclasses override `render_segment` to add colours and a margin.
    """

    def __init__(self, text: str, width: int, style: Style | str = "") -> None:
        self.text = clean_display_text(text).removesuffix("\n")
        self.source_lines = self.text.split("\n")
        self.style = style
        self.width = max(4, width)
        # A line of this length fits even if every character is two cells wide.
        safe_length = self.width // 2
        heights = (
            1 if len(line) <= safe_length else len(self._find_segment_starts(line))
            for line in self.source_lines
        )
        # The index of each source line's first screen line, followed by the total.
        self._start_indexes = [0, *accumulate(heights)]

    def __len__(self) -> int:
        return self._start_indexes[-1]

    def __getitem__(self, index: int) -> Text:
        line_index = bisect_right(self._start_indexes, index) - 1
        line = self.source_lines[line_index]
        segment_index = index - self._start_indexes[line_index]
        starts = self._find_segment_starts(line)
        end = starts[segment_index + 1] if segment_index + 1 < len(starts) else len(line)
        return self.render_segment(line_index, starts[segment_index], end)

    def render_segment(self, line_index: int, start: int, end: int) -> Text:
        """Render the characters from `start` to `end` of the source line at `line_index`."""
        return Text(self.source_lines[line_index][start:end], self.style)

    def find_match_line(self, find: MatchFinder) -> int | None:
        """Return the index of the screen line on which `find` matches, or None."""
        position = find(self.text)
        if position is None:
            return None
        line_index = self.text.count("\n", 0, position)
        column = position - self.text.rfind("\n", 0, position) - 1
        starts = self._find_segment_starts(self.source_lines[line_index])
        return self._start_indexes[line_index] + bisect_right(starts, column) - 1

    def _find_segment_starts(self, line: str) -> range | list[int]:
        """Return the offset in `line` at which each of its screen lines starts."""
        if line.isascii():
            if len(line) <= self.width or len(self.text) > _MAX_WORD_WRAP_CHARACTERS:
                return range(0, len(line) or 1, self.width)
            starts = [0]
            while (end := starts[-1] + self.width) < len(line):
                # Break after a space if the last third of the segment has one.
                space_index = line.rfind(" ", end - self.width // 3, end)
                starts.append(space_index + 1 if space_index >= 0 else end)
            return starts
        if len(line) > _MAX_MEASURED_LINE_CHARACTERS:
            # Measuring would be slow, so every character is assumed to be two cells wide.
            return range(0, len(line), self.width // 2)
        if cell_len(line) <= self.width:
            return [0]
        return [0, *accumulate(map(len, chop_cells(line, self.width)[:-1]))]


class LineStack:
    """The vertical concatenation of several `Lines`, each with its own left margin."""

    def __init__(self) -> None:
        # Each block is (lines, margin of the first line, margin of the others, background).
        self._blocks: list[tuple[Lines, Text | str, Text | str, Background | None]] = []
        self._start_indexes = [0]

    def add_lines(
        self,
        lines: Lines,
        margin: Text | str = "",
        first_margin: Text | str | None = None,
        background: Background | None = None,
    ) -> Self:
        """Append `lines`, each prefixed with `margin`, and return the stack.

        `first_margin` replaces `margin` on the first line, as for a list bullet.
        """
        if first_margin is None:
            first_margin = margin
        self._blocks.append((lines, first_margin, margin, background))
        self._start_indexes.append(self._start_indexes[-1] + len(lines))
        return self

    def __len__(self) -> int:
        return self._start_indexes[-1]

    def __getitem__(self, index: int) -> Text:
        block_index = bisect_right(self._start_indexes, index) - 1
        lines, first_margin, margin, background = self._blocks[block_index]
        line_index = index - self._start_indexes[block_index]
        prefix = margin if line_index else first_margin
        if not (prefix or background):
            return lines[line_index]
        line = Text.assemble(prefix, lines[line_index])
        if background:
            style, width = background
            line.pad_right(max(0, width - line.cell_len))
            line.style = style
        return line

    def find_match_line(self, find: MatchFinder, last_first: bool = False) -> int | None:
        """Return the index of a line on which `find` matches, or None.

        Blocks are searched from the top, or from the bottom if `last_first` is set.
        """
        block_indexes = range(len(self._blocks))
        if last_first:
            block_indexes = block_indexes[::-1]
        for block_index in block_indexes:
            line_index = find_match_line(self._blocks[block_index][0], find)
            if line_index is not None:
                return self._start_indexes[block_index] + line_index
        return None


class TwoColumnLines:
    """`left` and `right` side by side. `first_divider` replaces `divider` on the first line."""

    def __init__(
        self, left: Lines, right: Lines, left_width: int, first_divider: Text, divider: Text
    ) -> None:
        self._left = left
        self._right = right
        self._left_width = left_width
        self._first_divider = first_divider
        self._divider = divider

    def __len__(self) -> int:
        return max(len(self._left), len(self._right))

    def __getitem__(self, index: int) -> Text:
        left = self._left[index] if index < len(self._left) else Text()
        right = self._right[index] if index < len(self._right) else Text()
        left = truncate_line(left, self._left_width)
        padding = " " * (self._left_width - left.cell_len)
        divider = self._divider if index > 0 else self._first_divider
        return Text.assemble(left, padding, divider, right)


def find_match_line(lines: Lines, find: MatchFinder, last_first: bool = False) -> int | None:
    """Return the index in `lines` at which `find` matches, or None.

    `last_first` applies only to a `LineStack`.
    """
    if isinstance(lines, LineStack):
        return lines.find_match_line(find, last_first)
    if isinstance(lines, WrappedLines):
        return lines.find_match_line(find)
    text = "\n".join(line.plain for line in iter_lines(lines))
    position = find(text)
    return None if position is None else text.count("\n", 0, position)
