"""Align the steps of two threads, with longest common subsequences on ever coarser keys."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise

from rapidfuzz.distance import LCSseq, Prefix

from unspool.core.compare.steps import Step
from unspool.core.model.thread import Kind

# A left and a right step. A side is None if the other step has no counterpart.
type Match = tuple[Step | None, Step | None]
type _KeyFunction = Callable[[Step], Hashable]
type _Segment = tuple[list[Step], list[Step]]

# Identical steps are matched first. Each later key matches within the gaps that remain.
_KEY_FUNCTIONS: tuple[_KeyFunction, ...] = (
    Step.get_content_key,
    Step.get_subject_key,
    Step.get_similarity_key,
)
# With similar turn counts, aligning turn by turn is preferred even if it matches only this share
# of the tool calls that an unconstrained alignment would match.
_MIN_MATCHED_CALL_SHARE = 0.75


def align_steps(left: list[Step], right: list[Step]) -> list[Match]:
    """Return matches that contain every step of `left` and `right` exactly once, in order."""
    left_keys = [(step.get_content_key(), step.starts_turn) for step in left]
    right_keys = [(step.get_content_key(), step.starts_turn) for step in right]
    prefix_length = Prefix.similarity(left_keys, right_keys)
    prefix: list[Match] = list(zip(left[:prefix_length], right[:prefix_length], strict=True))
    left_rest = left[prefix_length:]
    right_rest = right[prefix_length:]
    # Ties are broken in one fixed direction, so that swapping the sides mirrors the result.
    if left_keys > right_keys:
        swapped = _align_by_turns(right_rest, left_rest)
        matches = [(left_step, right_step) for right_step, left_step in swapped]
    else:
        matches = _align_by_turns(left_rest, right_rest)
    return prefix + _sort_left_only_first(matches)


def _align_by_turns(left: list[Step], right: list[Step]) -> list[Match]:
    """Pair turns by their first steps, unless that would leave too many equal calls unmatched."""
    turn_counts = [sum(step.starts_turn for step in side) for side in (left, right)]
    required_call_count = _count_common_calls(left, right)
    if max(turn_counts) <= 2 * min(turn_counts):
        required_call_count = int(_MIN_MATCHED_CALL_SHARE * required_call_count)
    for key_functions in (_KEY_FUNCTIONS, _KEY_FUNCTIONS[:1]):
        segments = list(_split_at_paired_turns(left, right, key_functions))
        if sum(_count_common_calls(*segment) for segment in segments) >= required_call_count:
            return [match for segment in segments for match in _align_segment(*segment)]
    return list(_match_by_keys(left, right, (_get_call_key, *_KEY_FUNCTIONS)))


def _get_call_key(step: Step) -> Hashable:
    """Return the content key of a tool call, or a unique key for a message.

    This prevents a prompt that both sides have, such as "go on", from displacing a call.
    """
    return step.get_content_key() if step.item.action else id(step)


def _count_common_calls(left: list[Step], right: list[Step]) -> int:
    left_calls = [step.get_subject_key() for step in left if step.item.action]
    right_calls = [step.get_subject_key() for step in right if step.item.action]
    return LCSseq.similarity(left_calls, right_calls)


def _split_at_paired_turns(
    left: list[Step], right: list[Step], key_functions: Sequence[_KeyFunction]
) -> Iterator[_Segment]:
    """Split both sides wherever two turns start whose first steps match by `key_functions`."""
    left_starts = [step for step in left if step.starts_turn]
    right_starts = [step for step in right if step.starts_turn]
    left_indexes = {id(step): index for index, step in enumerate(left)}
    right_indexes = {id(step): index for index, step in enumerate(right)}
    boundaries = [(0, 0)]
    for left_step, right_step in _match_by_keys(left_starts, right_starts, key_functions):
        if left_step and right_step:
            boundaries.append((left_indexes[id(left_step)], right_indexes[id(right_step)]))
    boundaries.append((len(left), len(right)))
    for (left_start, right_start), (left_end, right_end) in pairwise(boundaries):
        yield left[left_start:left_end], right[right_start:right_end]


def _align_segment(left: list[Step], right: list[Step]) -> Iterator[Match]:
    """Align one segment. Its two first prompts are paired even if a later one matches better."""
    if _starts_with_prompt(left) and _starts_with_prompt(right):
        yield left[0], right[0]
        left = left[1:]
        right = right[1:]
    yield from _match_by_keys(left, right, _KEY_FUNCTIONS)


def _starts_with_prompt(steps: list[Step]) -> bool:
    return bool(steps) and steps[0].starts_turn and steps[0].category == Kind.PROMPT


def _match_by_keys(
    left: list[Step], right: list[Step], key_functions: Sequence[_KeyFunction]
) -> Iterator[Match]:
    """Match by the first of `key_functions`, and recurse into the gaps with the others."""
    if not (left and right and key_functions):
        yield from ((step, None) for step in left)
        yield from ((None, step) for step in right)
        return
    get_key = key_functions[0]
    operations = LCSseq.editops(list(map(get_key, left)), list(map(get_key, right)))
    left_end = right_end = 0
    # The last block is empty and starts at the end of both sides, which yields the final gap.
    for block in operations.as_matching_blocks():
        left_gap = left[left_end : block.a]
        right_gap = right[right_end : block.b]
        yield from _match_by_keys(left_gap, right_gap, key_functions[1:])
        left_end = block.a + block.size
        right_end = block.b + block.size
        yield from zip(left[block.a : left_end], right[block.b : right_end], strict=True)


def _sort_left_only_first(matches: list[Match]) -> list[Match]:
    """Reorder each run of unpaired steps, so that left-only steps precede right-only steps."""
    ordered: list[Match] = []
    right_only: list[Match] = []
    for match in matches:
        left_step, right_step = match
        if left_step is None:
            right_only.append(match)
            continue
        if right_step is not None:
            ordered += right_only
            right_only.clear()
        ordered.append(match)
    return ordered + right_only
