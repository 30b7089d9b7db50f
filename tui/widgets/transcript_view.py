"""The list that shows a transcript turn by turn. The manual calls it the reader."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple, override

from rich.text import Text
from textual.message import Message

from unspool.core.model.thread import Item, Kind, Status, Thread
from unspool.core.sessions.transcript import ItemKey, TranscriptTurn
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.notifications import show_notification
from unspool.tui.render.lines import find_match_line
from unspool.tui.render.messages import is_expandable
from unspool.tui.render.palette import make_style
from unspool.tui.render.transcript_layout import build_transcript_rows
from unspool.tui.render.transcript_rows import (
    HiddenCallsRow,
    InheritedTurnsRow,
    ItemRow,
    LinkRow,
    RefusalReasonRow,
    TranscriptRow,
    TurnHeaderRow,
)
from unspool.tui.render.transcript_state import TranscriptState
from unspool.tui.widgets.row_view import RowView
lazy from unspool.core.search.documents import HitKind
lazy from unspool.core.search.snippets import QueryMatcher
lazy from unspool.core.views.clipboard_items import ClipboardItem

_MAX_PREAMBLE_ROW_COUNT = 8  # the cursor starts on the first item only if it is among these rows
_TURN_HEADER_INDEX = -1  # in a row's `position`, a turn's header precedes its first item


class _SeekTarget(NamedTuple):
    """An item that a key such as `e` can jump to, or a turn if `item` is None."""

    position: tuple[int, int]  # comparable with `TranscriptRow.position`
    turn: TranscriptTurn
    item: Item | None


class TranscriptView(RowView[TranscriptRow]):
    """Shows the rows of a `TranscriptState`, expands them and jumps between them."""

    BINDINGS = [*keys.TRANSCRIPT]
    ALLOW_SELECT = True
    MAX_HIGHLIGHTED_LINES = 1

    class LinkFollowed(Message):
        """The user asked for `thread`: a sub-agent, a fork or the parent."""

        def __init__(self, thread: Thread) -> None:
            super().__init__()
            self.thread = thread

    class HitRequested(Message):
        """The user asked for the next search hit in `direction`."""

        def __init__(self, direction: int) -> None:
            super().__init__()
            self.direction = direction

    class PromptMenuRequested(Message):
        """The user asked for a menu of the prompts in `view`."""

        def __init__(self, view: TranscriptView) -> None:
            super().__init__()
            self.view = view

    class TopicMenuRequested(Message):
        """The user asked for a menu of the topics in `view`."""

        def __init__(self, view: TranscriptView) -> None:
            super().__init__()
            self.view = view

    def __init__(self) -> None:
        super().__init__(id="transcript")
        self.transcript_state: TranscriptState | None = None
        self.matcher: QueryMatcher | None = None  # its matches are highlighted

    def show_transcript(
        self, state: TranscriptState | None, *, preserve_position: bool = False
    ) -> None:
        """Show the rows of `state`, or the placeholder for None."""
        self.transcript_state = state
        rows = build_transcript_rows(state) if state else []
        self.set_rows(rows, preserve_position=preserve_position)
        if not preserve_position:
            first_rows = enumerate(self.rows[:_MAX_PREAMBLE_ROW_COUNT])
            self.cursor = next((index for index, row in first_rows if isinstance(row, ItemRow)), 0)
        self.refresh_bindings()

    def rebuild_rows(self) -> None:
        """Build the rows again after a change to what `transcript_state` hides."""
        self.show_transcript(self.transcript_state, preserve_position=True)

    def get_cursor_context(self) -> CursorContext | None:
        """Return the turn and the item under the cursor, or None without a transcript."""
        if self.transcript_state is None:
            return None
        transcript = self.transcript_state.transcript
        context = CursorContext(transcript.thread, transcript)
        row = self.current_row
        if row:
            context.transcript_turn = row.transcript_turn
        if isinstance(row, ItemRow):
            context.item = row.item
        if isinstance(row, RefusalReasonRow):
            reason = ClipboardItem.from_text("correction", row.item.feedback or "")
            context.clipboard_items = [reason]
        return context

    @override
    def find_replacement_index(self, row: TranscriptRow, previous_index: int) -> int:
        """Return the row of hidden calls that now contains `row`, or else the following row."""
        index = bisect_left(self.rows, row.position, key=lambda other: other.position)
        is_exact = index < len(self.rows) and self.rows[index].position == row.position
        follows_hidden_calls = index > 0 and isinstance(self.rows[index - 1], HiddenCallsRow)
        return index - 1 if follows_hidden_calls and not is_exact else index

    @override
    def decorate_line(self, row: TranscriptRow, line: Text) -> Text:
        """Dim the lines of undone turns, and highlight the matches of `matcher`."""
        if not isinstance(row, ItemRow):
            return line
        line = line.copy()
        palette = self.canvas.palette
        if row.transcript_turn.undone:
            line.stylize(make_style(palette.muted))
        if self.matcher:
            for start, end in self.matcher.find_spans(line.plain):
                match_style = make_style(palette.text, background=palette.match, bold=True)
                line.stylize(match_style, start, end)
        return line

    # Expanding and collapsing

    @override
    def activate_row(self, row: TranscriptRow) -> None:
        if linked_thread := _get_linked_thread(row):
            self.post_message(self.LinkFollowed(linked_thread))
        else:
            self.action_toggle_expansion()

    def action_toggle_expansion(self) -> None:
        """Expand or collapse the cursor's row. On a turn's header, do so for all of its items."""
        row = self.current_row
        if row is None or isinstance(row, LinkRow):
            return
        state = row.state
        if isinstance(row, InheritedTurnsRow):
            state.shows_inherited = not state.shows_inherited
            self.rebuild_rows()
        elif isinstance(row, HiddenCallsRow):
            state.revealed_keys |= {(item.log, item.seq) for item in row.items}
            self.rebuild_rows()
        else:
            items = [row.item] if isinstance(row, ItemRow) else row.transcript_turn.items
            item_keys = {(item.log, item.seq) for item in items if is_expandable(item)}
            if item_keys <= state.expanded_keys:
                state.expanded_keys -= item_keys
            else:
                state.expanded_keys |= item_keys
            self.redraw()
        self.move_cursor(self.cursor, post_message=False)

    # Going to a location

    def go_to_item(self, key: ItemKey, hit_kind: str | None = None) -> None:
        """Put the cursor on the item with `key`, and reveal the item if it is hidden.

        `hit_kind` names the part of the item in which a search matched. The item is then expanded
        and scrolled to the matching line.
        """
        state = self.transcript_state
        location = state.transcript.locate_item(key) if state else None
        if state is None or location is None:
            return
        turn, item = location
        was_hidden = state.reveal_item(turn, item)
        # The user's reason for refusing a call is indexed as a prompt, and has a row of its own.
        is_refusal_reason = bool(item.feedback) and hit_kind == "prompt"
        if hit_kind and is_expandable(item) and not is_refusal_reason:
            state.expanded_keys.add(key)
        if was_hidden:
            self.rebuild_rows()
        else:
            self.redraw()

        index = self.find_row_index(key) or 0
        if is_refusal_reason:
            index += 1
        line = self._find_hit_line(index, hit_kind) if hit_kind else 0
        # Show the start of the row too, unless that would push the line into the bottom third.
        height = self.size.height
        max_y = height * 2 // 3
        y = height // 3 if line > max_y else min(line + height // 5, max_y)
        self.move_cursor(index, line=line, y=y)

    def _find_hit_line(self, row_index: int, hit_kind: str) -> int:
        if self.matcher is None:
            return 0
        line = find_match_line(
            self.get_row_lines(row_index),
            self.matcher.find_best_position,
            last_first=hit_kind == "output",
        )
        return line or 0

    def go_to_link(self, thread: Thread) -> None:
        """Put the cursor on the call that launched the sub-agent `thread`, or on its fork point."""
        for index, row in enumerate(self.rows):
            linked_thread = _get_linked_thread(row)
            if linked_thread and linked_thread.id == thread.id:
                self.move_cursor(index, line=0, y=self.size.height // 3)
                return

    def go_to_turn(self, turn: TranscriptTurn) -> None:
        """Put the cursor on the header of `turn`, and reveal inherited turns if it is one."""
        state = self.transcript_state
        if state and turn.inherited and not state.shows_inherited:
            state.shows_inherited = True
            self.rebuild_rows()
        index = self.find_row_index(("turn", turn.turn.log, turn.turn.number))
        self.move_cursor(index or 0, line=0)

    def go_to_subject(self, subject_id: str) -> None:
        """Put the cursor on the turn or the item whose id is `subject_id`."""
        if self.transcript_state is None:
            return
        for turn in self.transcript_state.transcript.turns:
            if turn.turn.id == subject_id:
                self.go_to_turn(turn)
                return
            for item in turn.items:
                if item.id == subject_id:
                    self.go_to_item((item.log, item.seq))
                    return

    # Jumping to the next item of a kind

    def seek_hit(self, hit_kinds: dict[ItemKey, HitKind], direction: int) -> tuple[int, int] | None:
        """Go to the next hit in `direction`, or for 0 to the first at or after the cursor.

        Return the hit's number and the number of hits, or None if there is none.
        """
        targets = list(
            self._iter_item_targets(
                lambda item: (item.log, item.seq) in hit_kinds, include_hidden_turns=True
            )
        )
        index = self._find_next_target(targets, direction)
        if index is None:
            return None
        if item := targets[index].item:
            key = (item.log, item.seq)
            self.go_to_item(key, hit_kinds[key])
        return index + 1, len(targets)

    def _iter_item_targets(
        self, predicate: Callable[[Item], object], *, include_hidden_turns: bool = False
    ) -> Iterator[_SeekTarget]:
        state = self.transcript_state
        if state is None:
            return
        for turn in state.transcript.turns:
            if include_hidden_turns or state.shows_inherited or not turn.inherited:
                for index, item in enumerate(turn.items):
                    if predicate(item):
                        yield _SeekTarget((turn.number, index), turn, item)

    def _find_next_target(self, targets: list[_SeekTarget], direction: int) -> int | None:
        """Return the index of the next target in `direction` from the cursor, wrapping around."""
        if not targets or self.current_row is None:
            return None
        position = self.current_row.position
        index = bisect_left(targets, position, key=lambda target: target.position)
        is_on_target = index < len(targets) and targets[index].position == position
        if direction < 0 or is_on_target:
            index += direction
        return index % len(targets)

    def _seek_target(
        self, targets: list[_SeekTarget], direction: int, *, noun: str, prefer_reason: bool = False
    ) -> None:
        """Go to the next target, or report that there is no `noun`.

        With `prefer_reason`, a refused call is entered at the user's reason for refusing it.
        """
        index = self._find_next_target(targets, direction)
        if index is None:
            show_notification(self, f"This session has no {noun}.")
            return
        _, turn, item = targets[index]
        if item is None:
            self.go_to_turn(turn)
        else:
            hit_kind = "prompt" if prefer_reason and item.feedback else None
            self.go_to_item((item.log, item.seq), hit_kind)

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        state = self.transcript_state
        if action == "go_to_parent":
            return bool(state and state.transcript.thread.parent_id)
        if action == "show_topics":
            return bool(state and state.summary)
        if action == "seek_hit":
            return self.matcher is not None
        return bool(self.rows)

    def action_seek_hit(self, direction: int) -> None:
        self.post_message(self.HitRequested(direction))

    def action_seek_error(self, direction: int) -> None:
        self._seek_target(list(self._iter_item_targets(_is_error)), direction, noun="error")

    def action_seek_correction(self, direction: int) -> None:
        if state := self.transcript_state:
            targets = list(self._iter_item_targets(state.is_correction))
            self._seek_target(targets, direction, noun="correction", prefer_reason=True)

    def action_seek_bookmark(self, direction: int) -> None:
        state = self.transcript_state
        if state is None:
            return
        targets = [
            _SeekTarget((turn.number, _TURN_HEADER_INDEX), turn, item=None)
            for turn in state.transcript.turns
            if state.is_annotated("turn", turn.turn.id)
        ]
        targets += self._iter_item_targets(lambda item: state.is_annotated("item", item.id))
        targets.sort(key=lambda target: target.position)
        self._seek_target(targets, direction, noun="bookmark")

    def action_seek_turn(self, direction: int) -> None:
        """Scroll the next turn's header to the top, and put the cursor on its first item."""
        start_index = self.cursor
        if direction < 0 and start_index and isinstance(self.rows[start_index - 1], TurnHeaderRow):
            start_index -= 1  # skip the header of the turn whose first row has the cursor
        stop_index = len(self.rows) if direction > 0 else -1
        for index in range(start_index + direction, stop_index, direction):
            if isinstance(self.rows[index], TurnHeaderRow):
                self.move_cursor(index, line=0)
                if index + 1 < len(self.rows) and isinstance(self.rows[index + 1], ItemRow):
                    self.cursor = index + 1
                return

    def action_go_to_parent(self) -> None:
        state = self.transcript_state
        if state is None:
            return
        parent = state.catalog.threads.get(state.transcript.thread.parent_id or "")
        if parent:
            self.post_message(self.LinkFollowed(parent))
        else:
            show_notification(self, "The parent thread is not in the history.")

    def action_show_prompts(self) -> None:
        self.post_message(self.PromptMenuRequested(self))

    def action_show_topics(self) -> None:
        self.post_message(self.TopicMenuRequested(self))


def _get_linked_thread(row: TranscriptRow) -> Thread | None:
    if isinstance(row, ItemRow):
        return row.child
    if isinstance(row, LinkRow):
        return row.linked_thread
    return None


def _is_error(item: Item) -> bool:
    return item.status is Status.FAILED or item.kind is Kind.ERROR
