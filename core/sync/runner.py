"""Run a sync: take the writer lock, run the planned jobs, and commit their results in batches."""

import re
import shutil
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import filelock
from msgspec.structs import replace

from unspool.core.annotations.store import AnnotationStore
from unspool.core.archive.directory import Archive
from unspool.core.archive.host_id import get_host_id
from unspool.core.cache.lineage import build_threads
from unspool.core.cache.manifest import Manifest, load_manifest, save_manifest
from unspool.core.common.duckdb_errors import DuckDbErrorKind, classify_duckdb_error
from unspool.core.common.progress import ProgressCallback
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings
from unspool.core.config.sources import Source, get_os_user
from unspool.core.errors import BadInput, CacheDamaged, StoreBusy, StoreFull
from unspool.core.pricing.inputs import get_price_inputs
from unspool.core.readers.discovery import escape_path
from unspool.core.sync import pool
from unspool.core.sync.forget.copies import forget_new_copies
from unspool.core.sync.forget.erase import erase_forgotten_logs
from unspool.core.sync.forget.filter import ForgetFilter
from unspool.core.sync.ingest import ingest_log
from unspool.core.sync.job_result import JobResult
from unspool.core.sync.jobs import SyncJob, SyncReport, SyncScope, sum_last_week_bytes
from unspool.core.sync.plan import (
    SyncPlan,
    build_sync_plan,
    has_changed_external_outputs,
    is_cache_valid,
)
from unspool.core.sync.preview import add_previews
from unspool.core.sync.projects import has_project_files, list_local_threads
lazy from unspool.core.search.index import translate_index_errors
lazy from unspool.core.sync.cache_writer import CacheWriter

# The first batch is small, so that the newest sessions of a long sync are searchable early.
FIRST_BATCH_BYTES = 40_000_000
_BATCH_GROWTH_FACTOR = 3
_MAX_BATCH_BYTES = 500_000_000
# A batch may grow to this fraction of the bytes done, because each commit copies all their rows.
_MAX_BATCH_FRACTION = 0.1
_MAX_INDEX_THREAD_COUNT = 3
_LOCK_POLL_SECONDS = 0.02
_DISK_FULL_PATTERN = re.compile(r"no space left|file too large|quota exceeded", re.IGNORECASE)
_MIN_FREE_BYTES = 1_000_000


@contextmanager
def acquire_writer_lock(store: Store, timeout_seconds: float | None = None) -> Iterator[None]:
    """Hold `store.lock` for the block. Wait indefinitely if `timeout_seconds` is None."""
    store.create_home()
    timeout = -1 if timeout_seconds is None else timeout_seconds
    try:
        with filelock.FileLock(store.lock).acquire(timeout, poll_interval=_LOCK_POLL_SECONDS):
            yield
    except filelock.Timeout:
        raise StoreBusy(
            f"cannot lock {store.lock} within {timeout_seconds} s: another sync is running"
        ) from None


def sync_store(
    store: Store,
    settings: Settings,
    scope: SyncScope,
    progress: ProgressCallback | None,
    plan: SyncPlan | None = None,
) -> SyncReport:
    """Archive and index all changes in `scope`, and rebuild the cache if it is damaged.

    The caller holds the writer lock. It can pass a `plan` that was built from the current manifest.
    """
    home = escape_path(str(store.home))
    if "?" in home or home != str(store.home):
        raise BadInput(
            f"cannot write to {home}: DuckDB does not support this path; "
            "set UNSPOOL_HOME to a UTF-8 path without a question mark"
        )
    try:
        return _SyncRun(store, settings, scope, progress).run_passes(scope.full, plan)
    except CacheDamaged as error:
        report = _SyncRun(store, settings, scope, progress).run_passes(rebuild=True)
        report.notes.append(f"{error}; the cache was rebuilt from the archive")
        return report


@contextmanager
def translate_storage_errors(store: Store) -> Iterator[None]:
    """Re-raise DuckDB and Tantivy errors as `StoreFull` or `CacheDamaged`."""
    try:
        with translate_index_errors():
            yield
    except Exception as error:
        if _is_disk_full(store, error):
            shutil.rmtree(store.spool, ignore_errors=True)
            raise StoreFull(
                f"cannot write to {store.home}: no disk space is left, but no history is lost; "
                "free some space and run `unspool sync`"
            ) from error
        if classify_duckdb_error(error) not in (None, DuckDbErrorKind.INTERRUPTED):
            raise CacheDamaged(f"cannot update the cache: {error}") from error
        raise


def _is_disk_full(store: Store, error: Exception) -> bool:
    """Return whether a full disk caused `error`, for which neither library has an exception type.

    The free space is checked too, because Tantivy may report only that one of its threads died.
    """
    if _DISK_FULL_PATTERN.search(str(error)):
        return True
    return shutil.disk_usage(store.home).free < _MIN_FREE_BYTES


class _SyncRun:
    """The state of one sync."""

    def __init__(
        self, store: Store, settings: Settings, scope: SyncScope, progress: ProgressCallback | None
    ) -> None:
        self._store = store
        self._settings = settings
        self._scope = scope
        self._progress = progress
        self._manifest = load_manifest(store)
        self._annotations = AnnotationStore(store)
        self._report = SyncReport()
        self._reparsed_names: set[str] = set()

    def run_passes(self, rebuild: bool, plan: SyncPlan | None = None) -> SyncReport:
        """Plan and execute a pass, and repeat that while a pass reveals more work."""
        store = self._store
        Archive(store).check_format()
        erase_forgotten_logs(store)
        if rebuild or not is_cache_valid(store, self._settings, self._manifest):
            self._reset_cache()
            plan = None
        if plan is None:
            plan = build_sync_plan(store, self._settings, self._scope, self._manifest)
        if forget_new_copies(store, self._manifest, plan, self._report.notes):
            return self.run_passes(rebuild=False)

        self._report.notes += plan.warnings
        previous_thread_ids = {thread.id for thread in self._manifest.threads if not thread.pending}
        if not plan.is_empty:
            with translate_storage_errors(store):
                self._prepare_store(plan)
                self._execute_plan(plan)
        # A project directory is only known once a transcript that ran in it has been parsed.
        if any(map(has_project_files, self._list_new_project_paths(previous_thread_ids))):
            return self.run_passes(rebuild=False)
        return self._report.add_totals(self._manifest)

    def _reset_cache(self) -> None:
        self._store.manifest.unlink(missing_ok=True)
        shutil.rmtree(self._store.cache, ignore_errors=True)
        self._manifest = Manifest(
            correction_patterns=self._settings.correction_patterns, capture=self._settings.capture
        )

    def _list_new_project_paths(self, previous_thread_ids: set[str]) -> set[str]:
        """Return the project paths of the local threads that are not in `previous_thread_ids`."""
        return {
            thread.project_path
            for thread in list_local_threads(self._manifest, get_host_id(self._store))
            if thread.id not in previous_thread_ids and not thread.pending
        }

    def _prepare_store(self, plan: SyncPlan) -> None:
        """Create the directories, record the sources, and save previews before a long sync."""
        store = self._store
        manifest = self._manifest
        archive = Archive(store)
        archive.write_format_file()
        shutil.rmtree(store.spool, ignore_errors=True)
        store.spool.mkdir(parents=True, exist_ok=True)
        store.checkpoints.mkdir(parents=True, exist_ok=True)

        manifest.sources = archive.load_sources()
        for source in plan.sources:
            if source.id not in manifest.sources:
                manifest.sources[source.id] = _add_machine_names(source)
                archive.add_source(manifest.sources[source.id])
        manifest.cutoff = plan.cutoff
        manifest.cutoff_is_explicit = plan.cutoff_is_explicit
        manifest.listings = plan.listings
        manifest.remote_archive_logs = plan.remote_archive_logs

        if (
            pool.needs_worker_processes(plan.jobs)
            and not plan.missing_logs
            and not self._annotations.load_forgotten("owner")
        ):
            add_previews(manifest, plan.jobs)
            manifest.threads = build_threads(manifest, self._annotations.list_annotations())
            manifest.progress = self._compute_progress(plan.jobs)
            save_manifest(store, manifest)

    def _compute_progress(self, remaining_jobs: list[SyncJob]) -> float:
        """Return the fraction of all bytes that has been parsed, which is 1 only with no jobs."""
        if not remaining_jobs:
            return 1.0
        parsed_bytes = sum(log.offset for log in self._manifest.logs.values())
        remaining_bytes = sum(job.size + 1 for job in remaining_jobs)
        return parsed_bytes / (parsed_bytes + remaining_bytes)

    def _execute_plan(self, plan: SyncPlan) -> None:
        """Run and commit the jobs of `plan`, and then parse any logs that have become stale."""
        forget_filter = ForgetFilter.load(self._annotations)
        ingest = partial(ingest_log, self._store, self._settings, forget_filter)
        # The jobs start first, so that they run while this process imports DuckDB.
        with (
            pool.run_jobs(ingest, plan.jobs) as results,
            closing(self._open_cache_writer(plan.jobs)) as writer,
        ):
            writer.prepare_snapshot()
            for name in plan.missing_logs:
                writer.drop_log(self._manifest.logs.pop(name))
            self._commit_results(writer, plan, plan.jobs, results, needs_commit=plan.needs_commit)
            while jobs := self._build_reparse_jobs():
                with pool.run_jobs(ingest, jobs) as reparse_results:
                    self._commit_results(writer, plan, jobs, reparse_results, needs_commit=True)

    def _open_cache_writer(self, jobs: list[SyncJob]) -> CacheWriter:
        index_thread_count = 1
        if pool.needs_worker_processes(jobs):
            index_thread_count = max(1, min(pool.count_cpus() // 2, _MAX_INDEX_THREAD_COUNT))
        prices = get_price_inputs(self._store, self._settings)
        return CacheWriter(self._store, self._manifest, prices, index_thread_count)

    def _commit_results(
        self,
        writer: CacheWriter,
        plan: SyncPlan,
        jobs: list[SyncJob],
        results: Iterator[JobResult],
        *,
        needs_commit: bool,
    ) -> None:
        """Commit `results` in growing batches. With `needs_commit`, commit even if none changed.

        One batch ends with the last week's logs, so that those are searchable early.
        """
        total_bytes = sum(job.size for job in jobs)
        last_week_bytes = sum_last_week_bytes(jobs)
        done_bytes = 0
        batch_bytes = FIRST_BATCH_BYTES
        next_commit_bytes = batch_bytes
        for done_count, (job, result) in enumerate(zip(jobs, results, strict=True), start=1):
            if done_bytes < last_week_bytes:
                next_commit_bytes = min(next_commit_bytes, last_week_bytes)
            done_bytes += job.size
            needs_commit |= self._apply_result(writer, plan, job, result)
            if self._progress:
                self._progress(done_bytes, total_bytes)
            # Close to the end, the batch is left for the final commit.
            if next_commit_bytes <= done_bytes < total_bytes - FIRST_BATCH_BYTES // 2:
                writer.commit_snapshot(self._compute_progress(jobs[done_count:]))
                max_batch_bytes = max(_MAX_BATCH_BYTES, int(done_bytes * _MAX_BATCH_FRACTION))
                batch_bytes = min(batch_bytes * _BATCH_GROWTH_FACTOR, max_batch_bytes)
                next_commit_bytes = done_bytes + batch_bytes
                needs_commit = True

        for log in list(self._manifest.logs.values()):
            if not log.version:  # a preview of a log that could then not be read
                del self._manifest.logs[log.name]
                needs_commit = True
        if needs_commit:
            writer.commit_snapshot(progress=1.0)

    def _apply_result(
        self, writer: CacheWriter, plan: SyncPlan, job: SyncJob, result: JobResult
    ) -> bool:
        """Add `result` to the report and to `writer`, and return whether its log has changed."""
        self._report.notes += result.warnings
        log = result.log
        if log is None:
            return False
        previous_locations = job.previous.locations if job.previous else []
        deleted = {(entry.source_id, entry.path) for entry in previous_locations if entry.gone}
        for location in log.locations:
            # `is_deleted` falls back on the previous state if the scan could not tell.
            location.gone = (location.source_id, location.path) in deleted
            source = self._manifest.sources[location.source_id]
            location.gone = plan.presence.is_deleted(location, source)
        if result.spool_path:
            self._report.files += 1
            self._report.bytes += job.size or log.size
        writer.add_result(result)
        return log != job.previous

    def _build_reparse_jobs(self) -> list[SyncJob]:
        """Return a job for each stale log that this sync has not already parsed again."""
        jobs = []
        for log in self._manifest.logs.values():
            log.stale |= has_changed_external_outputs(log, self._manifest)
            if log.stale and log.name not in self._reparsed_names:
                self._reparsed_names.add(log.name)
                jobs.append(SyncJob(log.stem, previous=log, patterns=log.patterns))
        return jobs


def _add_machine_names(source: Source) -> Source:
    """Return `source` with this machine's host name and user, unless it is a remote source."""
    if source.via:
        return source
    return replace(source, hostname=socket.gethostname(), user=get_os_user())
