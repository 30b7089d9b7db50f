"""The diff screen, which shows two threads side by side."""

from collections.abc import Sequence
from functools import partial
from typing import override

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from unspool.core.common.formatting import format_count
from unspool.core.compare.diff import Diff
from unspool.core.model.labels import format_price_note
from unspool.core.model.thread import Thread
from unspool.core.sessions.transcript import Transcript
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.navigation import TranscriptRequested
from unspool.tui.render.diff_rows import (
    CommonPrefixRow,
    DiffRow,
    DiffSides,
    FilePairRow,
    StepPairRow,
    build_file_rows,
    build_step_rows,
)
from unspool.tui.render.lines import Canvas
from unspool.tui.render.messages import is_expandable
from unspool.tui.render.scorecard import render_scorecard
from unspool.tui.render.transcript_state import TranscriptState
from unspool.tui.screens.base import ExplorerScreen
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.key_hints import KeyHints
from unspool.tui.widgets.panel import Panel
from unspool.tui.widgets.row_view import RowView
from unspool.tui.workers import SerialExecutor, WorkerGroup, background_task

_RIGHT_SIDE = 1  # sides are indexes into pairs, and the left one is 0
_MIN_SCORECARD_HEIGHT = 4
_MIN_HEIGHT_BELOW_SCORECARD = 8


class DiffView(RowView[DiffRow]):
    """Lists the aligned steps, or the changed files, of two threads."""

    BINDINGS = [*keys.DIFF]
    ALLOW_SELECT = True
    MAX_HIGHLIGHTED_LINES = 1
    MAX_CANVAS_WIDTH = 300

    def action_seek_difference(self, direction: int) -> None:
        """Go to the next run of differing steps or the next differing file, wrapping around."""
        indexes = [index for index in range(len(self.rows)) if _starts_difference(self.rows, index)]
        if direction < 0:
            indexes.reverse()
        if indexes:
            further_indexes = (index for index in indexes if (index - self.cursor) * direction > 0)
            self.move_cursor(next(further_indexes, indexes[0]), line=0, y=2)


def _is_differing_step(row: DiffRow) -> bool:
    return row.is_different and any(row.items)


def _starts_difference(rows: Sequence[DiffRow], index: int) -> bool:
    row = rows[index]
    if isinstance(row, FilePairRow):
        return row.is_different
    return _is_differing_step(row) and (index == 0 or not _is_differing_step(rows[index - 1]))


class DiffScreen(ExplorerScreen):
    """Shows a scorecard above the diff. Keys such as `y` act on the selected side."""

    DISABLED_ACTIONS = ("mark_or_compare", "compare_with_parent", "show_facts")

    def __init__(self, state: ExplorerState, left_thread: Thread, right_thread: Thread) -> None:
        super().__init__(state)
        self._left_thread = left_thread
        self._right_thread = right_thread
        self._executor = SerialExecutor()
        self._diff_view = DiffView()
        self._scorecard = Panel(self._draw_scorecard, id="scorecard")
        self._pane = Vertical(self._scorecard, self._diff_view, classes="pane")
        self._diff: Diff | None = None
        self._sides: DiffSides | None = None
        self._selected_side = _RIGHT_SIDE
        self._shows_files = False
        self._shows_common_prefix = False
        self._is_scorecard_expanded = False

    @override
    def compose(self) -> ComposeResult:
        yield self._pane
        yield KeyHints()

    def on_mount(self) -> None:
        self._diff_view.placeholder = "Comparing…"
        self._load_diff()

    def _show_load_error(self, error: Exception) -> None:
        self._diff_view.placeholder = self.state.recover_from_error(error)
        self._diff_view.set_rows([])

    @background_task(WorkerGroup.LOAD, exclusive=True, on_error=_show_load_error)
    async def _load_diff(self) -> None:
        diff_threads = self.state.history.compare.diff_threads
        diff = await self._executor.run_call(diff_threads, self._left_thread, self._right_thread)
        self._diff = diff
        self._sides = (self._build_side(diff.left), self._build_side(diff.right))
        self._rebuild_rows(preserve_position=False)

    def _build_side(self, transcript: Transcript) -> TranscriptState:
        load_body = partial(self.state.history.sessions.read_body, transcript)
        return TranscriptState(transcript, self.state.catalog, load_body, shows_times=False)

    def _rebuild_rows(self, *, preserve_position: bool) -> None:
        diff = self._diff
        if diff is None or self._sides is None:
            return
        view = self._diff_view
        if self._shows_files:
            rows = list(build_file_rows(diff, self._sides))
            title = f"{format_count(len(diff.files), 'file')} changed"
            view.placeholder = "Neither thread changed a file."
            initial_index = 0
        else:
            rows = list(build_step_rows(diff, self._sides, self._shows_common_prefix))
            title = diff.comparison.describe_differences()
            view.placeholder = "Both threads are empty."
            differing_indexes = (index for index, row in enumerate(rows) if _is_differing_step(row))
            initial_index = next(differing_indexes, 0)
        view.set_rows(rows, preserve_position=preserve_position)
        if not preserve_position:
            view.move_cursor(initial_index)
        self._pane.border_title = Content(f"Diff · {title}")
        self._pane.border_subtitle = Content(format_price_note(diff.left.price_table))
        self._scorecard.redraw()
        self.refresh_bindings()

    def _draw_scorecard(self, canvas: Canvas) -> list[Text]:
        if self._diff is None:
            return []
        lines = render_scorecard(
            self._diff,
            canvas,
            selected_side=self._selected_side,
            is_expanded=self._is_scorecard_expanded,
        )
        return lines[: max(_MIN_SCORECARD_HEIGHT, self.size.height - _MIN_HEIGHT_BELOW_SCORECARD)]

    @override
    def handle_history_change(self) -> None:
        for side in self._sides or ():
            side.catalog = self.state.catalog
        self.redraw()

    @override
    def get_cursor_context(self) -> CursorContext | None:
        """Return the selected thread, with its item in this row or else the other side's item."""
        if self._sides is None:
            return None
        row = self._diff_view.current_row
        items = row.items if row else (None, None)
        item_side = self._selected_side
        if items[item_side] is None and items[1 - item_side] is not None:
            item_side = 1 - item_side
        transcript = self._sides[item_side].transcript
        context = CursorContext(self._sides[self._selected_side].transcript.thread, transcript)
        item = items[item_side]
        location = transcript.locate_item((item.log, item.seq)) if item else None
        if location:
            context.transcript_turn, context.item = location
        return context

    @override
    def clone_screen(self) -> DiffScreen:
        return DiffScreen(self.state, self._left_thread, self._right_thread)

    @on(RowView.Activated)
    def _toggle_expansion(self) -> None:
        row = self._diff_view.current_row
        if isinstance(row, CommonPrefixRow):
            self._shows_common_prefix = not self._shows_common_prefix
        elif isinstance(row, StepPairRow):
            _toggle_step_pair(row)
        self._rebuild_rows(preserve_position=True)
        self._diff_view.move_cursor(self._diff_view.cursor)

    def action_select_side(self, side: int) -> None:
        self._selected_side = side
        self._scorecard.redraw()

    def action_swap_sides(self) -> None:
        self._left_thread, self._right_thread = self._right_thread, self._left_thread
        self._selected_side = 1 - self._selected_side
        self._load_diff()

    def action_toggle_files(self) -> None:
        self._shows_files = not self._shows_files
        self._rebuild_rows(preserve_position=False)

    def action_toggle_scorecard(self) -> None:
        self._is_scorecard_expanded = not self._is_scorecard_expanded
        self._scorecard.redraw()

    def action_open_transcript(self) -> None:
        if cursor := self.get_cursor_context():
            item_key = (cursor.item.log, cursor.item.seq) if cursor.item else None
            self.post_message(TranscriptRequested(cursor.containing_thread, item_key))

    def action_go_back(self) -> None:
        self.app.pop_screen()


def _toggle_step_pair(row: StepPairRow) -> None:
    """Expand the items on both sides of `row`, or collapse both."""
    was_expanded = row.is_expanded
    for side, item in zip(row.sides, row.items, strict=True):
        if item is None or not is_expandable(item):
            continue
        if was_expanded:
            side.expanded_keys.discard((item.log, item.seq))
        else:
            side.expanded_keys.add((item.log, item.seq))
