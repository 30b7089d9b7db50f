"""Decide which rows a transcript has, and the spacing between them."""

from collections.abc import Iterator
from datetime import date

from unspool.core.common.dates import to_local_datetime
from unspool.core.model.thread import Kind
from unspool.core.sessions.transcript import TranscriptTurn
from unspool.tui.render.messages import is_message
from unspool.tui.render.transcript_rows import (
    TURN_HEADER_INDEX,
    HiddenCallsRow,
    InheritedTurnsRow,
    ItemRow,
    LinkRow,
    RefusalReasonRow,
    TranscriptRow,
    TurnHeaderRow,
)
from unspool.tui.render.transcript_state import TranscriptState

# Values of `TranscriptRow.index` that sort before a turn's header, or after all its items.
_INHERITED_TURNS_INDEX = -3
_PARENT_LINK_INDEX = -2
_END_OF_TURN_INDEX = 2**40

_TURN_START_KINDS = (Kind.PROMPT, Kind.TASK)


def build_transcript_rows(state: TranscriptState) -> list[TranscriptRow]:
    """Return the rows that are visible in `state`, in display order."""
    turns = state.transcript.turns
    thread = state.transcript.thread
    if not turns:
        return []
    inherited_count = next(
        (index for index, turn in enumerate(turns) if not turn.inherited), len(turns)
    )
    rows: list[TranscriptRow] = []
    if inherited_count:
        rows.append(
            InheritedTurnsRow(
                state, turns[0], index=_INHERITED_TURNS_INDEX, turn_count=inherited_count
            )
        )
    has_parent_link = thread.parent_id and (inherited_count or not thread.subagent)
    current_date: date | None = None
    for turn_index, turn in enumerate(turns):
        if turn_index < inherited_count and not state.shows_inherited:
            continue
        if turn_index == inherited_count and has_parent_link:
            rows.append(_build_parent_link(state, turn, _PARENT_LINK_INDEX))
        previous_date = current_date
        if turn.turn.ts:
            current_date = to_local_datetime(turn.turn.ts).date()
        shows_date = current_date != previous_date
        rows.append(TurnHeaderRow(state, turn, TURN_HEADER_INDEX, shows_date=shows_date, gap=1))
        rows += _iter_item_rows(state, turn)
        rows += _iter_fork_links(state, turn)
    if inherited_count == len(turns) and has_parent_link:
        rows.append(_build_parent_link(state, turns[-1], _END_OF_TURN_INDEX))
    rows[0].gap = 0
    return rows


def _build_parent_link(state: TranscriptState, turn: TranscriptTurn, index: int) -> LinkRow:
    parent = state.catalog.threads.get(state.transcript.thread.parent_id or "")
    gap = 1 if state.shows_inherited else 0
    return LinkRow(state, turn, index, linked_thread=parent, is_parent_link=True, gap=gap)


def _iter_fork_links(state: TranscriptState, turn: TranscriptTurn) -> Iterator[LinkRow]:
    for fork_index, fork in enumerate(state.transcript.forks.get(turn.number, ())):
        yield LinkRow(
            state,
            turn,
            index=len(turn.items) + fork_index,
            linked_thread=fork,
            is_parent_link=False,
            gap=1 if fork_index == 0 else 0,
        )


def _iter_item_rows(state: TranscriptState, turn: TranscriptTurn) -> Iterator[TranscriptRow]:
    """Yield a row for each visible item of `turn`, and one for each run of hidden calls.

    There is a blank line before a message and after a prompt. One-line rows have none, so they
    stay attached to the answer that precedes them.
    """
    previous_kind: Kind | None = None
    hidden_calls: HiddenCallsRow | None = None
    for index, item in enumerate(turn.items):
        gap = previous_kind is not None and (is_message(item) or previous_kind in _TURN_START_KINDS)
        if state.is_visible(item):
            yield ItemRow(state, turn, index, item, gap=gap)
            if item.feedback:
                yield RefusalReasonRow(state, turn, index, item)
            previous_kind = item.kind
            hidden_calls = None
        elif item.kind is Kind.TOOL and not item.wrapper:
            if hidden_calls is None:
                hidden_calls = HiddenCallsRow(state, turn, index, items=[], gap=gap)
                yield hidden_calls
            hidden_calls.items.append(item)
            previous_kind = item.kind
