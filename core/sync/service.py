"""Bring the archive and the cache up to date with the agents' files."""

from collections.abc import Iterator
from contextlib import contextmanager
lazy import subprocess
lazy import sys
lazy from threading import Event

from unspool.core.common.files import get_file_signature
from unspool.core.common.progress import ProgressCallback
from unspool.core.config.sources import Source
from unspool.core.errors import StoreBusy, StoreFull
from unspool.core.readers.discovery import LogRole
from unspool.core.sessions.stores import LocalStores
from unspool.core.sync.jobs import SyncReport, SyncScope
from unspool.core.sync.plan import SyncPlan, build_sync_plan, select_sources
lazy from unspool.core.sync.runner import acquire_writer_lock, sync_store
lazy from unspool.core.sync.watch import wait_for_changes

_REFRESH_LOCK_TIMEOUT_SECONDS = 2


class SyncService:
    """The write path. One process at a time holds the writer lock."""

    def __init__(self, stores: LocalStores) -> None:
        self._stores = stores
        self._store = stores.store
        self._settings = stores.settings

    def run_sync(
        self,
        scope: SyncScope | None = None,
        progress: ProgressCallback | None = None,
        timeout_seconds: float | None = None,
    ) -> SyncReport:
        """Archive and index everything in `scope`, by default all sources.

        Raise `StoreBusy` if the writer lock is not free within `timeout_seconds`. None waits
        indefinitely.
        """
        scope = scope or SyncScope()
        signature = self._stores.get_signature()
        manifest = self._stores.get_manifest()
        annotations_signature = get_file_signature(self._store.annotations)
        if scope.full or manifest.annotations_signature != annotations_signature:
            return self._run_writer(scope, progress, timeout_seconds)
        # A sync with no change ends here, without taking the lock or importing the writer.
        plan = build_sync_plan(self._store, self._settings, scope, manifest)
        if plan.is_empty:
            return SyncReport(notes=plan.warnings).add_totals(manifest)
        return self._run_writer(scope, progress, timeout_seconds, plan, signature)

    def try_sync(
        self, progress: ProgressCallback | None = None, project: str | None = None
    ) -> list[str]:
        """Sync unless the store is read-only, locked or full, and return any warnings.

        The directory `project` is scanned for issues even if no session has run in it.
        """
        if not self._store.is_writable():
            return ["the store is read-only; showing the history as of the last sync"]
        scope = SyncScope(projects=(project,) if project else (), explicit=False)
        try:
            return self.run_sync(scope, progress, _REFRESH_LOCK_TIMEOUT_SECONDS).notes
        except StoreBusy:
            return ["another sync is running; showing the history as of its last commit"]
        except StoreFull as error:
            return [f"{error}; showing the history as of the last sync"]

    def start_detached_sync(self) -> None:
        """Start a sync in a separate process that outlives this one."""
        if not self._store.is_writable():
            return
        # -P prevents a file in the current directory from shadowing one of our modules.
        subprocess.Popen(
            [sys.executable, "-P", "-m", "unspool.cli", "sync"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def watch_sources(self, scope: SyncScope, stop: Event | None = None) -> Iterator[SyncReport]:
        """Sync whenever a source in `scope` changes and yield the result, until `stop` is set."""
        sources = select_sources(self._store, self._settings, scope)
        for has_changed in wait_for_changes(self._store, sources, stop or Event()):
            if has_changed:
                yield self._run_writer(scope)
            else:
                yield self.run_sync(scope)

    @contextmanager
    def lock_between_syncs(self, progress: ProgressCallback | None) -> Iterator[None]:
        """Hold the writer lock for the block, with a sync before it and another after it."""
        with acquire_writer_lock(self._store):
            sync_store(self._store, self._settings, SyncScope(explicit=False), progress)
            yield
            sync_store(self._store, self._settings, SyncScope(explicit=False), progress)

    def list_sources(self) -> list[Source]:
        """Return the directories that a sync scans, including those that have no history."""
        return select_sources(self._store, self._settings, SyncScope())

    def is_history_empty(self) -> bool:
        """Return whether neither the stores nor the sources contain a transcript."""
        manifest = self._stores.get_manifest()
        if manifest.threads or any(source.target for source in self._settings.sources):
            return False
        plan = build_sync_plan(self._store, self._settings, SyncScope(explicit=False), manifest)
        for job in plan.jobs:
            if not job.source_logs:  # a log that exists only in the archive
                return False
            if any(copy.discovered.role is LogRole.TRANSCRIPT for copy in job.source_logs):
                return False
        return True

    def _run_writer(
        self,
        scope: SyncScope,
        progress: ProgressCallback | None = None,
        timeout_seconds: float | None = None,
        plan: SyncPlan | None = None,
        plan_signature: object = None,
    ) -> SyncReport:
        """Take the lock and sync. `plan` is reused if the stores still have `plan_signature`."""
        self._stores.invalidate_manifest()  # planning has modified the cached object
        with acquire_writer_lock(self._store, timeout_seconds):
            if plan_signature != self._stores.get_signature():
                plan = None
            return sync_store(self._store, self._settings, scope, progress, plan)
