"""Shrink the archive by removing large payloads from old sessions, which then cannot be resumed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection
from msgspec import Struct

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import ArchiveDamaged, FrameFile
from unspool.core.archive.log import ArchivedLog, LogVersion
from unspool.core.cache.invalidation import remove_caches
from unspool.core.cache.manifest import CachedLog
from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.common.progress import ProgressCallback
from unspool.core.config.paths import Store
from unspool.core.config.settings import RetentionSetting
from unspool.core.model.thread import Thread, find_launching_thread
from unspool.core.readers.registry import AGENTS
from unspool.core.retention.dependencies import ResumeDependencies
from unspool.core.retention.prune_file import PruneVerificationError, write_pruned_copy
from unspool.core.sessions.catalog import Catalog

_COUNTED_TABLES = ("threads", "turns", "responses", "items", "prompts", "usage_events")


class PruneReport(Struct):
    """The effect of a prune. The field names are keys of `unspool prune --json`."""

    history_days: int  # the age of the oldest session
    store_bytes: int  # before pruning
    rows: dict[str, int]  # by table; pruning removes no rows
    unmet_gates: list[str] = []  # the conditions that prevent pruning
    sessions: list[str] = []  # the ids of the sessions that can no longer be restored
    files: int = 0
    skipped: list[str] = []  # files that are damaged, or that would parse differently
    saved_bytes: int = 0  # in the archive
    ran: bool = False
    reclaimed: bool = False


class _Replacement(NamedTuple):
    """An archived version and its pruned copy, which is still a temporary file."""

    version: LogVersion
    pruned_file: FrameFile
    saved_bytes: int


def check_prune_conditions(
    store: Store, rules: RetentionSetting, connection: Connection, catalog: Catalog
) -> PruneReport:
    """Return a report with the size of the history, and each condition of `rules` that is unmet."""
    now_ms = get_now_ms()
    start_times = (thread.started for thread in catalog.manifest.threads if thread.started)
    history_days = max(0, now_ms - min(start_times, default=now_ms)) // DAY_MS
    row_counts = {
        table: connection.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]
        for table in _COUNTED_TABLES
    }
    report = PruneReport(history_days, store_bytes=_measure_store_bytes(store), rows=row_counts)
    if rules.prune_after_days == "never":
        report.unmet_gates.append('prune_after_days is "never"')
    if history_days < rules.min_history_days:
        report.unmet_gates.append(
            f"the oldest session is {history_days} days old, "
            f"and min_history_days is {rules.min_history_days}"
        )
    store_mb = report.store_bytes // 10**6
    if store_mb < rules.min_store_mb:
        report.unmet_gates.append(
            f"the store uses {store_mb} MB, and min_store_mb is {rules.min_store_mb}"
        )
    return report


def prune_old_logs(
    store: Store,
    rules: RetentionSetting,
    catalog: Catalog,
    report: PruneReport,
    *,
    dry_run: bool,
    progress: ProgressCallback | None,
) -> None:
    """Prune the logs that `rules` select, and add the effect to `report`.

    Unless `dry_run` is set, the caller holds the writer lock and runs a sync afterwards.
    """
    if report.unmet_gates or rules.prune_after_days == "never":
        return
    archive = Archive(store)
    candidates = list(_iter_candidates(catalog, get_now_ms() - rules.prune_after_days * DAY_MS))
    total_bytes = sum(log.size for _, log in candidates)
    done_bytes = 0
    replacements: list[_Replacement] = []
    with tempfile.TemporaryDirectory(prefix="unspool-prune-") as temporary_directory:
        dry_run_path = Path(temporary_directory, "pruned") if dry_run else None
        try:
            for thread, log in candidates:
                try:
                    log_replacements = _write_replacements(archive, log, dry_run_path)
                except PruneVerificationError, ArchiveDamaged:
                    report.skipped.append(thread.path)
                    log_replacements = []
                if log_replacements:
                    report.files += 1
                    report.sessions.append(thread.lineage_id)
                    replacements += log_replacements
                done_bytes += log.size
                if progress:
                    progress(done_bytes, total_bytes)
            if replacements and not dry_run:
                # The caches are removed first, because their offsets are about to become invalid.
                remove_caches(store)
                for replacement in replacements:
                    replacement.version.commit_replacement(replacement.pruned_file)
        finally:
            if not dry_run:
                archive.remove_temporary_files()
    report.saved_bytes = sum(replacement.saved_bytes for replacement in replacements)
    report.sessions = sorted(set(report.sessions))
    report.ran = not dry_run
    report.reclaimed = report.ran and report.saved_bytes > 0


def _measure_store_bytes(store: Store) -> int:
    """Return the size of all files in `store`, counting hard links such as history.duckdb once."""
    size_by_inode = {}
    for directory, _, names in os.walk(store.home):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.stat(os.path.join(directory, name))
                size_by_inode[status.st_ino] = status.st_size
    return sum(size_by_inode.values())


def _write_replacements(
    archive: Archive, log: CachedLog, dry_run_path: Path | None
) -> list[_Replacement]:
    """Write a pruned copy of each version of `log` that becomes smaller.

    Each copy is written next to its version, or to `dry_run_path` if that is set.
    """
    replacements = []
    for version in ArchivedLog(archive, log.stem).versions:
        path = dry_run_path or version.temporary_path
        pruned_file = write_pruned_copy(log.name, version, path)
        saved_bytes = version.file.path.stat().st_size - path.stat().st_size
        if pruned_file and saved_bytes > 0:
            replacements.append(_Replacement(version, pruned_file, saved_bytes))
        else:
            path.unlink()
    return replacements


def _iter_candidates(catalog: Catalog, cutoff_ms: int) -> Iterator[tuple[Thread, CachedLog]]:
    """Yield the transcripts of untagged, deleted threads that ended before `cutoff_ms`.

    A transcript that is needed to restore any other thread is excluded.
    """
    threads = catalog.manifest.threads
    dependencies = ResumeDependencies(catalog.manifest)
    tagged_lineages = {thread.lineage_id for thread in threads if catalog.get_thread_tags(thread)}

    def is_prunable(thread: Thread) -> bool:
        return (
            bool(AGENTS[thread.agent].restore_directories)
            and thread.lineage_id not in tagged_lineages
            and (thread.ended or cutoff_ms) < cutoff_ms
            and all(location.gone for log in catalog.get_logs(thread) for location in log.locations)
        )

    retained_threads = {}
    for thread in threads:
        if not is_prunable(thread):
            launcher = find_launching_thread(thread, dependencies.threads)
            retained_threads[launcher.id] = launcher
    retained_names = {
        log.name for thread in retained_threads.values() for log in dependencies.list_logs(thread)
    }
    for thread in threads:
        for log in catalog.get_logs(thread):
            if log.name not in retained_names:
                yield thread, log
