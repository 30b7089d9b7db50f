"""The data types of a sync: its scope, its jobs and its report."""

import os

from msgspec import Struct

from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.config.project_settings import ProjectPatterns
from unspool.core.config.sources import Source
from unspool.core.readers.discovery import DiscoveredLog, LogRole, escape_path

# Other logs up to this size are ingested before the transcripts, which may depend on them.
_MAX_DEPENDENCY_BYTES = 1_000_000


class SyncScope(Struct, frozen=True):
    """The sources that a sync scans, and how it treats them."""

    full: bool = False  # verify every source against the archive, and rebuild the cache
    since: int | None = None  # the start of the window, in milliseconds
    agents: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # source ids or directories
    projects: tuple[str, ...] = ()  # directories to scan, besides those that sessions ran in
    explicit: bool = True  # requested by the user, and not an automatic refresh


class SourceLog(Struct):
    """A log as it was discovered in one source."""

    source: Source
    discovered: DiscoveredLog

    @property
    def native_path(self) -> str:
        """The path by which the operating system opens the file."""
        return os.path.join(self.source.root, self.discovered.native_path or self.discovered.path)

    @property
    def display_path(self) -> str:
        """The path for messages, with undecodable bytes escaped."""
        return escape_path(self.discovered.archive_path or self.native_path)


class SyncJob(Struct):
    """One log to bring up to date."""

    stem: str
    source_logs: list[SourceLog] = []  # its copies in the sources
    previous: CachedLog | None = None  # its entry in the manifest
    verify: bool = False  # compare the sources with the archive even if they seem unchanged
    archived_size: int = 0  # an estimate, for a log that exists only in the archive
    patterns: ProjectPatterns = ProjectPatterns()

    @property
    def size(self) -> int:
        """The approximate number of bytes to read."""
        size = max((log.discovered.size for log in self.source_logs), default=self.archived_size)
        if self.previous is None:
            return size
        if self.previous.stale:
            return self.previous.size
        return abs(size - self.previous.offset) if self.source_logs else 0

    @property
    def is_dependency(self) -> bool:
        """Whether this is a small side file or metadata log, which transcripts may depend on."""
        is_transcript = all(log.discovered.role is LogRole.TRANSCRIPT for log in self.source_logs)
        return not is_transcript and self.size <= _MAX_DEPENDENCY_BYTES

    @property
    def mtime(self) -> int:
        """The latest modification time of the sources in milliseconds, or 0 if there is none."""
        return max((log.discovered.mtime for log in self.source_logs), default=0)

    @property
    def priority(self) -> tuple[bool, int]:
        """The sort key: dependencies first, and then the newest logs."""
        return not self.is_dependency, -self.mtime


def sum_last_week_bytes(jobs: list[SyncJob]) -> int:
    """Return the size of the last week's `jobs` and all dependencies, or 0 if none is recent."""
    week_start_ms = get_now_ms() - 7 * DAY_MS
    recent_jobs = [job for job in jobs if job.mtime > week_start_ms or job.is_dependency]
    if all(job.is_dependency for job in recent_jobs):
        return 0
    return sum(job.size for job in recent_jobs)


class SyncReport(Struct):
    """The result of a sync. The field names are keys of `unspool sync --json`."""

    files: int = 0  # logs that had new content
    bytes: int = 0
    sessions: int = 0
    threads: int = 0
    notes: list[str] = []  # warnings

    def add_totals(self, manifest: Manifest) -> SyncReport:
        """Count the sessions and threads in `manifest`, deduplicate the notes, and return self."""
        threads = [thread for thread in manifest.threads if thread.in_window]
        self.threads = len(threads)
        self.sessions = len({thread.lineage_id for thread in threads if not thread.helper})
        if self.files:
            self.notes += [
                f"thread {thread.id} is one of its own ancestors; showing it as a root"
                for thread in threads
                if thread.cycle
            ]
        self.notes = list(dict.fromkeys(self.notes))
        return self
