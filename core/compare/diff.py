"""Load two threads and compute their aligned rows, scorecard and file changes."""

from msgspec import Struct
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.compare.files import FilePair, TranscriptBodyLoader, compare_changed_files
from unspool.core.compare.fork_point import trim_to_fork_point
from unspool.core.compare.pairs import Comparison, compare_transcripts
from unspool.core.compare.scorecard import Scorecard, build_scorecard
from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.transcript import Transcript
from unspool.core.sessions.transcript_loader import load_item_texts, load_transcript


class Diff(Struct):
    """The complete comparison of two threads."""

    left: Transcript
    right: Transcript
    comparison: Comparison
    scorecard: Scorecard
    files: list[FilePair]
    # The two threads, with totals that cover the same turns as `scorecard` and `files`.
    scored_threads: tuple[Thread, Thread]
    # Whether those totals exclude the turns that one thread inherited from the other.
    is_scored_from_fork_point: bool


def load_diff(
    connection: Connection,
    catalog: Catalog,
    threads: tuple[Thread, Thread],
    read_body: TranscriptBodyLoader,
) -> Diff:
    """Load both `threads` from the snapshot on `connection`, and compare them."""
    left = _load_with_texts(connection, catalog, threads[0])
    right = _load_with_texts(connection, catalog, threads[1])
    comparison = compare_transcripts(left, right)
    scored_left = trim_to_fork_point(connection, left, right, comparison)
    scored_right = trim_to_fork_point(connection, right, left, comparison)
    scorecard = build_scorecard(scored_left, scored_right)
    scorecard.left.corrections = _count_own_corrections(catalog, scored_left)
    scorecard.right.corrections = _count_own_corrections(catalog, scored_right)
    return Diff(
        left=left,
        right=right,
        comparison=comparison,
        scorecard=scorecard,
        files=compare_changed_files(scored_left, scored_right, read_body),
        scored_threads=(scored_left.thread, scored_right.thread),
        is_scored_from_fork_point=scored_left is not left or scored_right is not right,
    )


def _load_with_texts(connection: Connection, catalog: Catalog, thread: Thread) -> Transcript:
    transcript = load_transcript(connection, catalog, catalog.resolve_thread(thread.id))
    load_item_texts(connection, transcript)
    return transcript


def _count_own_corrections(catalog: Catalog, transcript: Transcript) -> int:
    items = (item for turn in transcript.turns if not turn.inherited for item in turn.items)
    return sum(catalog.is_correction(item) for item in items if not item.copied)
