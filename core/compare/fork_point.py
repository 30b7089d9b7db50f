"""Trim a parent thread to its fork point, so that parent and fork are scored from one point."""

from collections import defaultdict
from itertools import takewhile

from msgspec.structs import replace
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.aggregates import add_badges
from unspool.core.cache.manifest import LogAggregates
from unspool.core.compare.pairs import Comparison, StepPair
from unspool.core.compare.steps import build_steps
from unspool.core.model.thread import Badges, Totals
from unspool.core.sessions.transcript import Transcript, TranscriptTurn

# Each column is named after the field of `Totals` that it fills.
_USAGE_QUERY = """
    SELECT
        coalesce(sum(input_tokens), 0) AS input_tokens,
        coalesce(sum(output_tokens), 0) AS output_tokens,
        coalesce(sum(cache_read_tokens), 0) AS cache_read_tokens,
        coalesce(sum(cache_write_tokens), 0) AS cache_write_tokens,
        coalesce(sum(cost_usd), 0) AS cost_usd,
        coalesce(sum(context_tokens + output_tokens) FILTER (cost_usd IS NULL), 0)
            AS unpriced_tokens
    FROM raw.priced_responses WHERE own AND {turn_condition}
"""


def trim_to_fork_point(
    connection: Connection, transcript: Transcript, other: Transcript, comparison: Comparison
) -> Transcript:
    """Return `transcript` without the turns that `other` inherited from it, with new totals.

    A turn that contains the fork point is retained. If nothing is trimmed, the result is
    `transcript` itself.
    """
    thread = transcript.thread
    if thread.lineage_id != other.thread.lineage_id or thread.id == other.thread.id:
        return transcript
    if not any(turn.inherited for turn in other.turns):
        return transcript

    shared_items: set[int] = set()
    for pair in comparison.pairs[: comparison.shared_row_count]:
        if isinstance(pair, StepPair):
            shared_items.update((id(pair.left), id(pair.right)))
    diverged_turn_numbers = {
        step.turn.number for step in build_steps(transcript) if id(step.item) not in shared_items
    }
    common_turns = list(
        takewhile(lambda turn: turn.number not in diverged_turn_numbers, transcript.turns)
    )
    if all(turn.inherited for turn in common_turns):
        return transcript

    remaining_turns = transcript.turns[len(common_turns) :]
    own_turns = [turn for turn in remaining_turns if not turn.inherited]
    totals, badges = _compute_aggregates(connection, own_turns)
    started = remaining_turns[0].turn.ts if remaining_turns else thread.ended
    trimmed_thread = replace(thread, totals=totals, badges=badges, started=started)
    return replace(transcript, turns=remaining_turns, thread=trimmed_thread)


def _compute_aggregates(
    connection: Connection, turns: list[TranscriptTurn]
) -> tuple[Totals, Badges]:
    """Return the totals and badges of `turns`, which must extend to the end of their logs."""
    first_turn_by_log = {turn.turn.log: turn for turn in reversed(turns)}
    first_turn_numbers = {log: turn.turn.number for log, turn in first_turn_by_log.items()}
    first_item_seqs = {log: turn.items[0].seq for log, turn in first_turn_by_log.items()}

    turn_condition = _build_start_condition("turn", first_turn_numbers)
    result = connection.execute(_USAGE_QUERY.format(turn_condition=turn_condition))
    columns = [description[0] for description in result.description]
    usage = dict(zip(columns, result.fetchall()[0], strict=True))

    aggregates_by_log = defaultdict[int, LogAggregates](LogAggregates)
    add_badges(connection, aggregates_by_log, _build_start_condition("seq", first_item_seqs))
    totals = Totals(turns=len(turns), **usage)
    badges = Badges()
    for aggregates in aggregates_by_log.values():
        totals += aggregates.totals
        badges += aggregates.badges
    return totals, badges


def _build_start_condition(column: str, start_by_log: dict[int, int]) -> str:
    """Return SQL that selects the rows of each log whose `column` is at least its start."""
    conditions = [f"(log = {log} AND {column} >= {start})" for log, start in start_by_log.items()]
    return f"({' OR '.join(conditions) or 'false'})"
