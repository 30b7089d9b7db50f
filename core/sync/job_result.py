"""The result of a sync job, which a worker returns to the cache writer."""

from pathlib import Path

from msgspec import Struct

from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.cache.manifest import CachedLog


class ResumePoint(Struct):
    """Where parsing resumed. Only the items in `open_seqs`, and from `seq` on, can have changed."""

    seq: int
    open_seqs: list[int]  # tool calls that had no result yet


class JobResult(Struct):
    """The new state of one log, and where its parsed rows are."""

    log: CachedLog | None = None  # None if nothing could be archived
    spool_path: Path | None = None  # None if the content did not change
    resume_point: ResumePoint | None = None  # None if the log was parsed from its start
    warnings: list[str] = []
    first_problem: str | None = None  # the first line that could not be parsed, and why
    enrichments: list[EnrichmentRow] = []  # only for a log that was parsed from its start
