"""The rows of a transcript: items, turn headers, collapsed runs and links to other threads."""

from collections.abc import Hashable

from rich.text import Text

from unspool.core.common.dates import to_local_datetime
from unspool.core.common.formatting import format_compact_number, format_count, format_duration
from unspool.core.model.labels import format_edge_label
from unspool.core.model.thread import Body, Item, Kind, Status, Thread
from unspool.core.sessions.transcript import TranscriptTurn
from unspool.tui.render.annotations import add_note_lines, render_llm_text, render_tags
from unspool.tui.render.calls import render_call_body, render_call_line
from unspool.tui.render.lines import Canvas, Lines, LineStack, align_ends, join_texts, truncate_line
from unspool.tui.render.messages import (
    estimate_item_height,
    is_message,
    render_collapsible_item,
    render_expanded_margin,
    render_message,
)
from unspool.tui.render.palette import Palette, make_style
from unspool.tui.render.row import ListRow, get_disclosure_glyph
from unspool.tui.render.transcript_state import TranscriptState

TURN_HEADER_INDEX = -1

_MIN_DISPLAYED_DURATION_MS = 100
_MIN_WIDTH_FOR_CONTEXT_SIZE = 70
_VERB_BY_EDGE_LABEL = {"fork": "Forked", "continued": "Continued"}


class TranscriptRow(ListRow, kw_only=False, gc=False):
    """The base class of the rows of a transcript."""

    state: TranscriptState
    transcript_turn: TranscriptTurn
    index: int  # The item's index in the turn. Rows that precede the items have negative indexes.

    @property
    def position(self) -> tuple[int, int]:
        """A sort key that does not depend on which rows are visible."""
        return self.transcript_turn.number, self.index


class TurnHeaderRow(TranscriptRow):
    """The horizontal rule that starts a turn, with the turn's topic and note below it."""

    shows_date: bool = False

    @property
    def key(self) -> Hashable:
        return "turn", self.transcript_turn.turn.log, self.transcript_turn.turn.number

    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        rule_style = make_style(palette.faint)
        left = Text.assemble(("── ", rule_style), self._render_title(palette), " ")
        totals = self._format_totals(canvas.width)
        right = Text(f" {totals}" if totals else "", make_style(palette.muted))
        stack = LineStack()
        stack.add_lines([align_ends(left, right, canvas.width, fill=Text("─", rule_style))])
        if topic := self.state.find_topic(self.transcript_turn):
            title = render_llm_text(topic.title, palette, bold=True)
            stack.add_lines([truncate_line(title, canvas.width)])
        if note := self.state.catalog.get_note("turn", self.transcript_turn.turn.id):
            add_note_lines(note, canvas, stack)
        return stack

    def _render_title(self, palette: Palette) -> Text:
        """Render the turn's number, start time, state labels and tags."""
        transcript_turn = self.transcript_turn
        turn = transcript_turn.turn
        muted = make_style(palette.muted)
        parts = [Text(str(transcript_turn.number), make_style(bold=True))]
        if turn.ts:
            start = to_local_datetime(turn.ts)
            date = f"{start:%a} {start.day} {start:%b} " if self.shows_date else ""
            parts.append(Text(f"{date}{start:%H:%M}", muted))
        if transcript_turn.inherited:
            parts.append(Text("inherited", make_style(palette.accent)))
        if transcript_turn.undone:
            parts.append(Text("↶ undone", make_style(palette.accent)))
        parts.append(render_tags(self.state.catalog.get_subject_tags("turn", turn.id), palette))
        return join_texts(*parts, style=muted)

    def _format_totals(self, width: int) -> str:
        transcript_turn = self.transcript_turn
        turn = transcript_turn.turn
        parts = []
        duration_ms = (turn.ended or 0) - turn.ts if turn.ts else 0
        if duration_ms >= _MIN_DISPLAYED_DURATION_MS:
            parts.append(format_duration(duration_ms))
        if transcript_turn.output_tokens:
            parts.append(f"{format_compact_number(transcript_turn.output_tokens)} out")
        if transcript_turn.context_tokens and width >= _MIN_WIDTH_FOR_CONTEXT_SIZE:
            parts.append(f"{format_compact_number(transcript_turn.context_tokens)} context")
        return " · ".join(parts)


class ItemRow(TranscriptRow):
    """A message, a tool call or another item, with the user's note below it."""

    item: Item

    @property
    def key(self) -> Hashable:
        return self.item.log, self.item.seq

    @property
    def child(self) -> Thread | None:
        """The sub-agent thread that the item launched, if any."""
        return self.state.transcript.subagents.get(self.item.call_id or "")

    def estimate_height(self, width: int) -> int:
        return estimate_item_height(self.item, width)

    def draw_lines(self, canvas: Canvas) -> Lines:
        stack = LineStack()
        if self.item.nested:
            margin = Text("┆ ", make_style(canvas.palette.purple))
            stack.add_lines(self._render_item(canvas.reduce_width(2)), margin=margin)
        else:
            stack.add_lines(self._render_item(canvas))
        if note := self.state.catalog.get_note("item", self.item.id):
            add_note_lines(note, canvas, stack)
        return stack

    def _render_item(self, canvas: Canvas) -> Lines:
        state = self.state
        item = self.item
        is_expanded = state.is_expanded(item)
        # For a refused call with a reason, `RefusalReasonRow` shows the correction label.
        shows_correction = not item.feedback and state.is_correction(item)
        labels = join_texts(
            render_tags(state.catalog.get_subject_tags("item", item.id), canvas.palette),
            _render_correction_label(canvas.palette) if shows_correction else None,
            separator="  ",
        )
        if is_message(item):
            body = state.load_body(item)
            return render_message(item, body, canvas, is_expanded=is_expanded, labels=labels)
        if item.kind is not Kind.TOOL:
            return render_collapsible_item(
                item, state.load_body, canvas, is_expanded=is_expanded, labels=labels
            )
        cwd = state.transcript.thread.cwd
        call_line = render_call_line(
            item, cwd, canvas, child=self.child, labels=labels, shows_time=state.shows_times
        )
        stack = LineStack().add_lines([call_line])
        if is_expanded:
            call_body = render_call_body(item, state.load_body(item), cwd, canvas.reduce_width(4))
            stack.add_lines(call_body, margin=render_expanded_margin(canvas))
        return stack


class RefusalReasonRow(ItemRow):
    """The reason that the user typed when refusing the call `item`, shown like a prompt."""

    @property
    def key(self) -> Hashable:
        return "reason", self.item.log, self.item.seq

    def draw_lines(self, canvas: Canvas) -> Lines:
        call = self.item
        prompt = Item(
            log=call.log, seq=call.seq, id=call.id, kind=Kind.PROMPT, line=0, offset=0, block=0
        )
        is_correction = self.state.is_correction(call)
        lines = render_message(
            prompt,
            Body(call.feedback or ""),
            canvas.reduce_width(2),
            is_expanded=True,
            labels=_render_correction_label(canvas.palette) if is_correction else Text(),
        )
        return LineStack().add_lines(lines, margin="  ")


class HiddenCallsRow(TranscriptRow):
    """The placeholder for consecutive tool calls that the detail level hides."""

    items: list[Item]

    @property
    def key(self) -> Hashable:
        return "calls", self.items[0].log, self.items[0].seq

    def draw_lines(self, canvas: Canvas) -> Lines:
        line = Text(f"▸ {format_count(len(self.items), 'call')}", make_style(canvas.palette.muted))
        if failed_count := sum(item.status is Status.FAILED for item in self.items):
            line.append(f", {failed_count} failed", make_style(canvas.palette.red))
        return [line]


class InheritedTurnsRow(TranscriptRow):
    """The row that expands or collapses the turns that a fork inherited from its parent."""

    turn_count: int

    @property
    def key(self) -> Hashable:
        return "inherited"

    def draw_lines(self, canvas: Canvas) -> Lines:
        glyph = get_disclosure_glyph(self.state.shows_inherited)
        line = Text.assemble(
            (f"{glyph} {format_count(self.turn_count, 'inherited turn')}", make_style(bold=True)),
            f"  {self.transcript_turn.first_prompt}",
            style=make_style(canvas.palette.muted),
        )
        return [truncate_line(line, canvas.width)]


class LinkRow(TranscriptRow):
    """A link at a fork point: from a fork to its parent, or from the parent to a fork."""

    linked_thread: Thread | None  # None if the parent is not in the history.
    is_parent_link: bool

    @property
    def key(self) -> Hashable:
        return "link", self.linked_thread.id if self.linked_thread else None

    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        child = self.state.transcript.thread if self.is_parent_link else self.linked_thread
        edge_label = format_edge_label(child) if child else ""
        verb = _VERB_BY_EDGE_LABEL.get(edge_label, "Launched")
        prefix = f"↰ {verb} from " if self.is_parent_link else f"↳ {verb} here: "
        name = self.linked_thread.label if self.linked_thread else "a session that was never seen"
        left = Text.assemble((prefix, make_style(palette.blue, bold=True)), name)
        chevron = Text("›" if self.linked_thread else "", make_style(palette.muted))
        return [align_ends(left, chevron, canvas.width)]


def _render_correction_label(palette: Palette) -> Text:
    return Text("correction", make_style(palette.red))
