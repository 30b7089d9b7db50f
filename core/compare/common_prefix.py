"""Find where the inherited history of two related threads ends."""

from unspool.core.compare.steps import Step
from unspool.core.model.thread import Thread


def count_common_steps(
    left_thread: Thread, left: list[Step], right_thread: Thread, right: list[Step]
) -> tuple[int, int]:
    """Return how many leading steps of `left` and of `right` precede the fork point.

    The counts can differ: a fork's copy may start at a compaction, and may omit undone turns and
    the work of sub-agents.
    """
    if left_thread.lineage_id != right_thread.lineage_id:
        return 0, 0
    left_end, right_end = _find_end_by_item_id(left, right)
    if right_thread.parent_id == left_thread.id:
        left_end, right_end = _extend_by_content(left, left_end, right, right_end)
    elif left_thread.parent_id == right_thread.id:
        right_end, left_end = _extend_by_content(right, right_end, left, left_end)
    return left_end, right_end


def _find_end_by_item_id(left: list[Step], right: list[Step]) -> tuple[int, int]:
    """Return, for each side, the index after the last inherited item that both sides contain."""
    right_indexes = {
        (step.item.id, step.category, step.item.digest): index for index, step in enumerate(right)
    }
    left_end = right_end = 0
    for left_index, step in enumerate(left):
        right_index = right_indexes.get((step.item.id, step.category, step.item.digest))
        if right_index is not None and (step.inherited or right[right_index].inherited):
            left_end = left_index + 1
            right_end = max(right_end, right_index + 1)
    return left_end, right_end


def _extend_by_content(
    parent: list[Step], parent_end: int, fork: list[Step], fork_end: int
) -> tuple[int, int]:
    """Advance `parent_end` and `fork_end` past copies to which the agent gave new ids.

    Each inherited step of `fork` is matched to the next step of `parent` with equal content.
    """
    parent_keys = [step.get_content_key() for step in parent]
    last_indexes = {key: index for index, key in enumerate(parent_keys)}
    for fork_index, step in enumerate(fork[fork_end:], fork_end):
        if step.inherited and last_indexes.get(step.get_content_key(), -1) >= parent_end:
            parent_end = parent_keys.index(step.get_content_key(), parent_end) + 1
            fork_end = fork_index + 1
    return parent_end, fork_end
