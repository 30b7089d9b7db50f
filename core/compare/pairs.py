"""Build the rows of a side-by-side view of two threads."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from unspool.core.compare.alignment import Match, align_steps
from unspool.core.compare.common_prefix import count_common_steps
from unspool.core.compare.steps import Step, build_steps
from unspool.core.model.thread import Item
from unspool.core.sessions.transcript import Transcript, TranscriptTurn


class Relation(StrEnum):
    """How the two sides of a row relate."""

    SAME = "same"
    CHANGED = "changed"
    ONLY_LEFT = "only_left"
    ONLY_RIGHT = "only_right"


class TurnPair(Struct, tag="turn"):
    """A row at the start of a turn. Its `relation` is that of the turns' first steps."""

    relation: Relation
    left: TranscriptTurn | None
    right: TranscriptTurn | None


class StepPair(Struct, tag="step", gc=False):
    """A row with a message or a tool call on one side or on both."""

    relation: Relation
    left: Item | None
    right: Item | None


type Pair = TurnPair | StepPair


class Comparison(Struct):
    """The aligned rows of two transcripts."""

    pairs: list[Pair]
    # The number of leading rows that are inherited or identical. Some can have only one side,
    # because a fork's copy of its parent's history can be incomplete.
    shared_row_count: int
    # The index of the first row of each run of differing rows, after the shared rows.
    difference_starts: list[int]
    # The number of steps with each relation, after the shared rows.
    step_counts: dict[Relation, int]

    def describe_differences(self) -> str:
        """Return the counts of differing steps as text, such as "2 changed, 1 only left"."""
        parts = [
            f"{count:,} {relation.replace('_', ' ')}"
            for relation, count in self.step_counts.items()
            if count and relation is not Relation.SAME
        ]
        return ", ".join(parts) or "no difference"


def compare_transcripts(left: Transcript, right: Transcript) -> Comparison:
    """Align `left` and `right`. Steps before the fork point are never paired with later ones."""
    left_steps = build_steps(left)
    right_steps = build_steps(right)
    left_end, right_end = count_common_steps(left.thread, left_steps, right.thread, right_steps)
    pairs = list(_iter_pairs(align_steps(left_steps[:left_end], right_steps[:right_end])))
    inherited_row_count = len(pairs)
    pairs += _iter_pairs(align_steps(left_steps[left_end:], right_steps[right_end:]))

    differing_rows = {
        index
        for index in range(inherited_row_count, len(pairs))
        if pairs[index].relation is not Relation.SAME
    }
    difference_starts = sorted(index for index in differing_rows if index - 1 not in differing_rows)
    shared_row_count = difference_starts[0] if difference_starts else len(pairs)
    relations = [pair.relation for pair in pairs[shared_row_count:] if isinstance(pair, StepPair)]
    return Comparison(
        pairs=pairs,
        shared_row_count=shared_row_count,
        difference_starts=difference_starts,
        step_counts={relation: relations.count(relation) for relation in Relation},
    )


def _iter_pairs(matches: Iterable[Match]) -> Iterator[Pair]:
    """Yield a `StepPair` for each match, preceded by a `TurnPair` if either step starts a turn."""
    for left, right in matches:
        relation = _classify_match(left, right)
        left_turn = left.turn if left and left.starts_turn else None
        right_turn = right.turn if right and right.starts_turn else None
        if left_turn and right_turn:
            yield TurnPair(relation, left_turn, right_turn)
        elif left_turn:
            yield TurnPair(Relation.ONLY_LEFT, left_turn, None)
        elif right_turn:
            yield TurnPair(Relation.ONLY_RIGHT, None, right_turn)
        yield StepPair(relation, left.item if left else None, right.item if right else None)


def _classify_match(left: Step | None, right: Step | None) -> Relation:
    if left is None:
        return Relation.ONLY_RIGHT
    if right is None:
        return Relation.ONLY_LEFT
    has_same_content = left.get_content_key() == right.get_content_key()
    if has_same_content and _has_same_outcome(left.item, right.item):
        return Relation.SAME
    return Relation.CHANGED


def _has_same_outcome(left: Item, right: Item) -> bool:
    # Not every agent records an exit code, so a missing one equals any other.
    if left.exit_code != right.exit_code and None not in (left.exit_code, right.exit_code):
        return False
    return (left.status, left.added, left.removed) == (right.status, right.added, right.removed)
