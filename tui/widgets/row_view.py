"""The virtual list on which every list, table and transcript is built.

Only the rows on screen are drawn. The scroll state is the `RowPosition` of the top line, and the
scroll bar is derived from it, because the heights of rows that were never drawn are estimates.
"""

from collections.abc import Hashable, Sequence
from typing import ClassVar, override

from msgspec import Struct
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.cache import FIFOCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from unspool.tui import keys
from unspool.tui.render.lines import Canvas, Lines, wrap_text
from unspool.tui.render.palette import DARK_PALETTE, make_style
from unspool.tui.render.row import ListRow
from unspool.tui.textual_patches import NoLayoutScrollView
from unspool.tui.theme import get_palette
from unspool.tui.widgets.row_layout import FIRST_POSITION, RowLayout, RowPosition
from unspool.tui.widgets.strips import remove_background, to_strip

_GUTTER = "  "
_CURSOR_GUTTER = "▌ "
_GUTTER_WIDTH = len(_GUTTER)
_MIN_CANVAS_WIDTH = 10
_SCROLL_MARGIN_LINES = 2  # shown above and below the cursor's row
_MAX_CACHED_STRIP_COUNT = 400


class SavedView[Row: ListRow](Struct, frozen=True):
    """The rows, the cursor and the scroll position of a `RowView` at one time."""

    rows: Sequence[Row]
    cursor: int
    top: RowPosition


class RowView[Row: ListRow](NoLayoutScrollView, can_focus=True, inherit_bindings=False):
    """A scrolling list of rows of any height, with a cursor on one row."""

    BINDINGS = [*keys.MOVEMENT]
    ALLOW_SELECT = False
    MAX_HIGHLIGHTED_LINES: ClassVar[int] = 99  # lines of the cursor's row that get its background
    MAX_CANVAS_WIDTH: ClassVar[int] = 170

    class ViewMessage(Message):
        """A message whose sender `@on` can match with a selector."""

        def __init__(self, view: Widget) -> None:
            super().__init__()
            self.view = view

        @property
        @override
        def control(self) -> Widget:
            return self.view

    class Highlighted(ViewMessage):
        """The cursor is on another row."""

    class Activated(ViewMessage):
        """The user pressed Enter, or clicked the cursor's row."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.rows: Sequence[Row] = []
        self.cursor = 0
        self.placeholder = ""  # shown while there are no rows
        self.is_controlled_externally = False  # a focused text box moves the cursor
        self._row_layout = RowLayout(self.rows, Canvas(0, DARK_PALETTE))
        self._top = FIRST_POSITION
        self._visible_positions: list[RowPosition] = []
        self._strip_cache: FIFOCache[RowPosition, Strip] = FIFOCache(_MAX_CACHED_STRIP_COUNT)
        self._frame_width = 0
        self._frame_style = Style()

    # Hooks for subclasses

    def activate_row(self, row: Row) -> None:
        """Respond to Enter or a click on `row`. By default, post `Activated`."""
        self.post_message(self.Activated(self))

    def decorate_line(self, row: Row, line: Text) -> Text:
        """Return `line` of `row` with highlights added. `line` is cached, so do not modify it."""
        return line

    def find_replacement_index(self, row: Row, previous_index: int) -> int:
        """Return the index that stands in for `row`, which is no longer in the list."""
        return previous_index

    # Content

    @property
    def current_row(self) -> Row | None:
        """The row under the cursor, or None if no row is selectable."""
        return self.rows[self.cursor] if self.rows and self.rows[self.cursor].selectable else None

    @property
    def canvas(self) -> Canvas:
        """The width and the palette with which rows must be drawn now."""
        width = self.size.width - _GUTTER_WIDTH - 1 - self.styles.scrollbar_size_vertical
        width = max(_MIN_CANVAS_WIDTH, min(width, self.MAX_CANVAS_WIDTH))
        return Canvas(width, get_palette(self.app))

    def set_rows(self, rows: Sequence[Row], *, preserve_position: bool = True) -> None:
        """Show `rows`. `preserve_position` leaves the cursor's row selected and where it is."""
        previous = self.save_view()
        anchor, anchor_y = self._find_anchor()
        self._replace_rows(rows)
        self.cursor = 0
        self._top = FIRST_POSITION
        if preserve_position and previous.rows and rows:
            self.cursor = self._relocate_row(previous.rows[previous.cursor], previous.cursor)
            if previous.top != FIRST_POSITION:
                anchor_index = self._relocate_row(previous.rows[anchor.row_index], anchor.row_index)
                anchor = self._row_layout.clamp_position(anchor_index, anchor.line)
                self._top = self._row_layout.advance_position(anchor, -anchor_y)
        self.cursor = self._find_selectable_index(self.cursor)
        self._update_viewport()

    def redraw(self) -> None:
        """Draw the same rows again."""
        self.set_rows(self.rows)

    def refresh_decorations(self) -> None:
        """Apply `decorate_line` again, without drawing the rows again."""
        self._strip_cache.clear()
        self.refresh()

    def save_view(self) -> SavedView[Row]:
        """Return what `restore_view` needs to show the list as it is now."""
        return SavedView(self.rows, self.cursor, self._top)

    def restore_view(self, saved_view: SavedView[Row]) -> None:
        """Show the rows of `saved_view` at its cursor and scroll position."""
        self._replace_rows(saved_view.rows)
        self.cursor = saved_view.cursor
        self._top = saved_view.top
        if self.rows:  # at another width, the top line may be past the end of its row
            self._top = self._row_layout.advance_position(self._top, 0)
        self._update_viewport()

    def find_row_index(self, key: Hashable) -> int | None:
        """Return the index of the row with `key`, or None."""
        return next((index for index, row in enumerate(self.rows) if row.key == key), None)

    def get_row_lines(self, index: int) -> Lines:
        """Return the drawn lines of the row at `index`."""
        return self._row_layout.get_lines(index)

    def _replace_rows(self, rows: Sequence[Row]) -> None:
        canvas = self.canvas
        if rows is self.rows and canvas == self._row_layout.canvas:
            self._row_layout.clear_lines()
        else:
            self.rows = rows
            self._row_layout = RowLayout(rows, canvas)
        self._visible_positions = []
        self._strip_cache.clear()

    def _relocate_row(self, row: Row, previous_index: int) -> int:
        """Return the index that `row` of the previous list has in the current one."""
        if previous_index < len(self.rows) and self.rows[previous_index].key == row.key:
            return previous_index
        index = self.find_row_index(row.key)
        if index is not None:
            return index
        return min(self.find_replacement_index(row, previous_index), len(self.rows) - 1)

    # Scrolling

    def _find_anchor(self) -> tuple[RowPosition, int]:
        """Return the first visible line of the cursor's row, or else the top line, and its y."""
        for y, position in enumerate(self._visible_positions):
            if position.row_index == self.cursor:
                return position, y
        return self._top, 0

    def _is_cursor_visible(self) -> bool:
        visible = self._visible_positions
        return bool(visible) and visible[0].row_index <= self.cursor <= visible[-1].row_index

    def _update_viewport(self) -> None:
        """Compute the visible lines from `_top`, and move the scroll bar to match."""
        layout = self._row_layout
        height = self.size.height
        visible = list(layout.iter_positions(self._top, height))
        if 0 < len(visible) < height and self._top != FIRST_POSITION:  # scrolled past the end
            self._top = layout.advance_position(self._top, len(visible) - height)
            visible = list(layout.iter_positions(self._top, height))
        self._visible_positions = visible
        width = self.size.width - self.styles.scrollbar_size_vertical
        virtual_size = Size(width, layout.get_total_height())
        self.set_scroll_geometry(virtual_size, scroll_y=layout.get_offset(self._top))
        self.refresh()

    def _scroll_by_lines(self, line_count: int) -> None:
        self._top = self._row_layout.advance_position(self._top, line_count)
        self._update_viewport()

    @override
    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        """Follow the mouse wheel and the scroll bar."""
        super().watch_scroll_y(old_value, new_value)
        distance = round(new_value) - round(old_value)
        if self.is_adjusting_scroll or not distance or not self.rows:
            return
        if new_value >= self.max_scroll_y:
            self._top = self._row_layout.get_last_position(len(self.rows) - 1)
        elif abs(distance) <= self.size.height and new_value > 0:
            self._top = self._row_layout.advance_position(self._top, distance)
        else:
            self._top = self._row_layout.find_position(round(new_value))
        self._update_viewport()

    @override
    def handle_layout(self, *, is_resized: bool) -> None:
        was_hidden = not self._visible_positions  # rows that were set while it had no height
        if not is_resized and not (self.rows and was_hidden):
            return
        should_show_cursor = was_hidden or self._is_cursor_visible()
        if self.canvas != self._row_layout.canvas:
            self.redraw()
        self._update_viewport()
        if should_show_cursor and not self._is_cursor_visible():
            self.move_cursor(self.cursor, post_message=False)

    # The cursor

    def _find_selectable_index(self, start_index: int, direction: int = 1) -> int:
        """Return the nearest selectable index in `direction`, or else in the opposite one."""
        if not self.rows:
            return 0
        for step in (direction, -direction):
            stop_index = len(self.rows) if step > 0 else -1
            for index in range(start_index, stop_index, step):
                if self.rows[index].selectable:
                    return index
        return 0

    def move_cursor(
        self, index: int, *, post_message: bool = True, line: int | None = None, y: int = 0
    ) -> None:
        """Put the cursor on the row at `index`, and post `Highlighted` if `post_message` is true.

        Scroll so that the row's `line` is `y` lines from the top. If `line` is None, scroll as
        little as possible to show the row.
        """
        if not self.rows:
            return
        layout = self._row_layout
        self.cursor = self._find_selectable_index(index, 1 if index >= self.cursor else -1)
        first_position = RowPosition(self.cursor, self.rows[self.cursor].gap)
        if line is None:
            height = max(self.size.height, 1)
            margin = min(_SCROLL_MARGIN_LINES, height // 4)
            bottom = layout.advance_position(layout.get_last_position(self.cursor), margin)
            min_top = layout.advance_position(bottom, 1 - height)
            max_top = layout.advance_position(first_position, -margin)
            self._top = min(max(self._top, min_top), max_top)
        else:
            self._top = layout.advance_position(first_position, line - y)
        self._update_viewport()
        if post_message:
            self.post_message(self.Highlighted(self))

    def action_move(self, direction: int) -> None:
        """Move to the adjacent row, after scrolling through the rest of the current one."""
        if not self._visible_positions:
            return
        if self._does_cursor_row_continue(direction):
            self._scroll_by_lines(direction)
        elif not self._is_cursor_visible():
            self.move_cursor(self._visible_positions[0 if direction > 0 else -1].row_index)
        else:
            self._move_to_adjacent_row(direction)

    def _does_cursor_row_continue(self, direction: int) -> bool:
        """Return whether the cursor's row has more text beyond the edge in `direction`."""
        edge = self._visible_positions[-1 if direction > 0 else 0]
        beyond = self._row_layout.advance_position(edge, direction)
        is_same_row = edge.row_index == self.cursor == beyond.row_index
        return is_same_row and beyond != edge and beyond.line >= self.rows[self.cursor].gap

    def _move_to_adjacent_row(self, direction: int) -> None:
        index = max(0, min(self.cursor + direction, len(self.rows) - 1))
        index = self._find_selectable_index(index, direction)
        if index == self.cursor:
            self._scroll_by_lines(direction)
        elif direction < 0 and self._row_layout.get_height(index) > self.size.height:
            # Enter a row that is taller than the view at its end, not at its start.
            self.cursor = index
            is_above_view = self._row_layout.get_last_position(index) < self._top
            self._scroll_by_lines(-_SCROLL_MARGIN_LINES if is_above_view else 0)
            self.post_message(self.Highlighted(self))
        else:
            self.move_cursor(index)

    def action_page(self, page_count: float) -> None:
        """Scroll by `page_count` pages, with the cursor at the same height on screen."""
        if not self._visible_positions:
            return
        previous_top = self._top
        _, y = self._find_anchor()
        self._scroll_by_lines(round(page_count * max(1, self.size.height - 1)))
        if self._top == previous_top:
            self.action_jump(to_end=page_count > 0)
            return
        visible = self._visible_positions
        index = visible[min(y, len(visible) - 1)].row_index
        self.cursor = self._find_selectable_index(index, 1 if y < len(visible) // 2 else -1)
        self.post_message(self.Highlighted(self))

    def action_jump(self, to_end: bool) -> None:
        """Move to the first or the last row."""
        if not self.rows:
            return
        index = len(self.rows) - 1 if to_end else 0
        self.cursor = self._find_selectable_index(index)
        self._top = self._row_layout.get_last_position(index) if to_end else FIRST_POSITION
        self._update_viewport()
        self.post_message(self.Highlighted(self))

    def action_activate(self) -> None:
        if row := self.current_row:
            self.activate_row(row)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y >= len(self._visible_positions) or self.text_selection:
            return
        index, line = self._visible_positions[offset.y]
        row = self.rows[index]
        if index == self.cursor and 0 <= line - row.gap < self.MAX_HIGHLIGHTED_LINES:
            self.action_activate()
        elif row.selectable and index != self.cursor:
            self.cursor = index
            self.refresh()
            self.post_message(self.Highlighted(self))

    # Rendering

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        # Read once for each frame: either property takes as long as rendering a line.
        self._frame_width = self.size.width
        self._frame_style = self.rich_style
        return super().render_lines(crop)

    @override
    def render_line(self, y: int) -> Strip:
        width = self._frame_width
        style = self._frame_style
        if y >= len(self._visible_positions):
            return self._render_placeholder(y).apply_style(style).adjust_cell_length(width, style)
        position = self._visible_positions[y]
        row = self.rows[position.row_index]
        document_y = self._row_layout.get_offset(position)
        strip = self._draw_content_strip(row, position, document_y)
        gutter = Segment(_GUTTER)
        if position.row_index == self.cursor and row.selectable and position.line >= row.gap:
            palette = get_palette(self.app)
            is_active = self.has_focus or self.is_controlled_externally
            gutter_colour = palette.accent if is_active else palette.faint
            gutter = Segment(_CURSOR_GUTTER, make_style(gutter_colour))
            if position.line - row.gap < self.MAX_HIGHLIGHTED_LINES:
                style += make_style(background=palette.cursor if is_active else palette.raised)
                strip = remove_background(strip, make_style(background=palette.raised))
        segments = Segment.adjust_line_length([gutter, *strip], width)
        strip = Strip(Segment.apply_style(segments, style), width)
        return strip.apply_offsets(0, document_y) if self.ALLOW_SELECT else strip

    def _draw_content_strip(self, row: Row, position: RowPosition, document_y: int) -> Strip:
        """Return the line at `position` with the mouse selection, or else with its decorations."""
        selection = self.text_selection
        span = selection.get_span(document_y) if selection else None
        if span:
            text = self._row_layout.get_line(position).copy()
            start = max(0, span[0] - _GUTTER_WIDTH)
            end = len(text) if span[1] < 0 else max(0, span[1] - _GUTTER_WIDTH)
            palette = get_palette(self.app)
            text.stylize(make_style(palette.background, background=palette.blue), start, end)
            return to_strip(text)
        strip = self._strip_cache.get(position)
        if strip is None:
            strip = to_strip(self.decorate_line(row, self._row_layout.get_line(position)))
            self._strip_cache[position] = strip
        return strip

    def _render_placeholder(self, y: int) -> Strip:
        if self.rows or y == 0:
            return Strip([])
        canvas = self.canvas
        lines = wrap_text(Text(self.placeholder, make_style(canvas.palette.muted)), canvas.width)
        return to_strip(Text.assemble(_GUTTER, lines[y - 1])) if y <= len(lines) else Strip([])

    @override
    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()

    @override
    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        visible = self._visible_positions
        if not visible:
            return None
        layout = self._row_layout
        first = layout.find_position(selection.start.y) if selection.start else visible[0]
        last = layout.find_position(selection.end.y) if selection.end else visible[-1]
        first_y = layout.get_offset(first)
        positions = layout.iter_positions(first, layout.get_offset(last) - first_y + 1)
        lines = []
        for y, position in enumerate(positions, start=first_y):
            start, end = selection.get_span(y) or (0, -1)
            text = _GUTTER + layout.get_line(position).plain
            lines.append(text[max(start, _GUTTER_WIDTH) : len(text) if end < 0 else end].rstrip())
        return "\n".join(lines), "\n"
