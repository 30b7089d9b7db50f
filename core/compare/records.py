"""Serialize a `Diff` for `unspool diff --json`. The keys are a public interface."""

import msgspec

from unspool.core.common.json_values import Record
from unspool.core.compare.diff import Diff
from unspool.core.compare.files import FileEdits, TranscriptBodyLoader
from unspool.core.compare.pairs import StepPair
from unspool.core.compare.scorecard import Score
from unspool.core.model.thread import Item, Thread
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.transcript import Transcript
from unspool.core.views.records import serialize_item, serialize_thread


def serialize_diff(diff: Diff, catalog: Catalog, read_body: TranscriptBodyLoader) -> Record:
    """Return `diff` as plain data. Its `steps` start after the rows that both threads share."""
    comparison = diff.comparison
    shared_pairs = comparison.pairs[: comparison.shared_row_count]
    remaining_pairs = comparison.pairs[comparison.shared_row_count :]
    left_thread, right_thread = diff.scored_threads
    return {
        "left": _serialize_side(left_thread, diff.scorecard.left, catalog),
        "right": _serialize_side(right_thread, diff.scorecard.right, catalog),
        "identical": not comparison.difference_starts,
        "from_the_fork": diff.is_scored_from_fork_point,
        "differences": len(comparison.difference_starts),
        "shared_steps": sum(isinstance(pair, StepPair) for pair in shared_pairs),
        "tools": msgspec.to_builtins(diff.scorecard.tools),
        "files": [
            {
                "path": file.path,
                "left": _serialize_edits(file.left),
                "right": _serialize_edits(file.right),
            }
            for file in diff.files
        ],
        "steps": [
            {
                "relation": pair.relation,
                "left": _serialize_step(diff.left, pair.left, read_body),
                "right": _serialize_step(diff.right, pair.right, read_body),
            }
            for pair in remaining_pairs
            if isinstance(pair, StepPair)
        ],
    }


def _serialize_side(thread: Thread, score: Score, catalog: Catalog) -> Record:
    return serialize_thread(thread, catalog.get_thread_tags(thread)) | msgspec.structs.asdict(score)


def _serialize_edits(edits: FileEdits) -> Record:
    return {"edits": len(edits.items), "added": edits.added, "removed": edits.removed}


def _serialize_step(
    transcript: Transcript, item: Item | None, read_body: TranscriptBodyLoader
) -> Record | None:
    if item is None:
        return None
    return serialize_item(item, read_body(transcript, item), False)
