"""Restore, forget and prune archived history, and manage the hook that archives it."""

from contextlib import nullcontext

from unspool.core.common.progress import ProgressCallback
from unspool.core.model.thread import Thread
from unspool.core.sessions.stores import LocalStores
from unspool.core.sync.jobs import SyncScope
from unspool.core.sync.service import SyncService
lazy from unspool.core.retention.forget import ForgetPlan, build_forget_plan, store_forget_plan
lazy from unspool.core.retention.hook import HookChange, is_hook_missing, set_hook
lazy from unspool.core.retention.prune import PruneReport, check_prune_conditions, prune_old_logs
lazy from unspool.core.retention.restore import RestoreResult, restore_files


class RetentionService:
    """Operations that change what the archive or the agents' directories contain."""

    def __init__(self, stores: LocalStores, sync: SyncService) -> None:
        self._stores = stores
        self._store = stores.store
        self._settings = stores.settings
        self._sync = sync

    def restore_thread(self, thread: Thread) -> RestoreResult:
        """Write the missing files of `thread` back to its agent's directory."""
        result = restore_files(self._store, self._settings, self._stores.get_manifest(), thread)
        if self._store.is_writable():
            self._sync.run_sync(SyncScope(sources=tuple(result.roots), explicit=False))
        return result

    def plan_forget(self, thread: Thread) -> ForgetPlan:
        """Return what `forget_lineage` would remove, without changing anything."""
        with self._stores.open_snapshot() as (connection, catalog):
            return build_forget_plan(connection, catalog.manifest, thread)

    def forget_lineage(
        self, thread: Thread, progress: ProgressCallback | None = None
    ) -> ForgetPlan:
        """Remove the lineage of `thread` from every store, and exclude it from later syncs."""
        with (
            self._sync.lock_between_syncs(progress),
            self._stores.open_snapshot() as (connection, catalog),
        ):
            plan = build_forget_plan(connection, catalog.manifest, thread)
            store_forget_plan(connection, catalog.manifest, plan, self._stores.annotations)
        return plan

    def prune_archive(
        self, dry_run: bool = False, progress: ProgressCallback | None = None
    ) -> PruneReport:
        """Apply the retention settings to the archive. With `dry_run`, only report the effect."""
        rules = self._settings.retention
        lock = nullcontext() if dry_run else self._sync.lock_between_syncs(progress)
        with lock:
            with self._stores.open_snapshot() as (connection, catalog):
                report = check_prune_conditions(self._store, rules, connection, catalog)
            prune_old_logs(self._store, rules, catalog, report, dry_run=dry_run, progress=progress)
        return report

    def is_hook_missing(self) -> bool:
        """Return whether Claude Code is used here without the sync hook. This never raises."""
        return is_hook_missing(self._settings)

    def install_hook(self, dry_run: bool = False, digest: bool | None = None) -> HookChange:
        """Install the sync hook. `digest` adds or removes the digest hook; None leaves it."""
        return set_hook(self._store, self._settings, installed=True, dry_run=dry_run, digest=digest)

    def remove_hook(self) -> HookChange:
        """Remove the sync hook and the digest hook."""
        return set_hook(self._store, self._settings, installed=False, dry_run=False)
