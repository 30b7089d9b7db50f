"""Publish this machine's logs to a target, in one transaction for each batch.

A log becomes visible only when a resolution selects it, and the resolution is written with the last
batch. An interrupted publish therefore leaves the target consistent, and the next one continues it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb
from msgspec import Struct

from unspool.core.annotations.changes import ID_OWNER_KEY, get_forgotten_thread_ids
from unspool.core.annotations.store import AnnotationStore
from unspool.core.archive.directory import Archive
from unspool.core.archive.host_id import get_host_id
from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.cache.snapshots import attach_snapshot
from unspool.core.common.progress import ProgressCallback
from unspool.core.config.paths import Store
from unspool.core.pricing.inputs import PriceInputs
from unspool.core.sync.forget.filter import ForgetFilter
from unspool.core.targets.annotations import merge_annotations, write_annotations
from unspool.core.targets.connection import Target
from unspool.core.targets.manifest import TargetManifest, read_target_manifest
from unspool.core.targets.ownership import OwnershipResolver, compute_input_digest
from unspool.core.targets.publish_plan import LogChange, PublishMode, PublishPlanner
from unspool.core.targets.schema import migrate_schema
from unspool.core.targets.staging import Stager, Statement

# A batch ends after the log that brings it to this size.
BATCH_BYTES = 150_000_000
_LOG_OVERHEAD_BYTES = 10_000


class PublishResult(Struct):
    """The effect of a publish. The field names are keys of `unspool sync --json`."""

    target: str
    logs: int = 0  # sent or deleted
    marks: int = 0  # annotations that were sent
    statements: int = 0
    wrote: bool = False
    error: str | None = None


class TargetPublisher:
    """Runs one publish of the local state `manifest` to an open target."""

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        target: Target,
        prices: PriceInputs,
        mode: PublishMode,
    ) -> None:
        self._store = store
        self._manifest = manifest
        self._target = target
        self._prices = prices
        self._mode = mode
        self._host_id = get_host_id(store)
        self._annotations = AnnotationStore(store)
        self._forget_filter = ForgetFilter.load(self._annotations)
        self._stager = Stager(target.connection, self._host_id, is_masked=target.setting.mask)

    def publish_changes(self, result: PublishResult, progress: ProgressCallback | None) -> None:
        """Bring the target up to date, and add what was committed to the counts in `result`."""
        migrate_schema(self._target)
        target_manifest = read_target_manifest(self._target, self._host_id)
        with self._attach_local_databases():
            self._send_changes(target_manifest, result, progress)
        result.wrote |= self._target.compact_if_scheduled()
        result.statements += self._target.statement_count

    @contextmanager
    def _attach_local_databases(self) -> Iterator[None]:
        """Attach the local snapshot as `history`, and an in-memory database as `scratch`."""
        connection = self._target.connection
        with attach_snapshot(connection, self._store, self._manifest.generation):
            connection.execute("ATTACH ':memory:' AS scratch; CREATE SCHEMA scratch.staged")
            try:
                yield
            finally:
                # The MotherDuck client reuses its engine for the next connection of this process.
                with suppress(duckdb.Error):
                    self._target.use_catalog().execute("DETACH scratch; DETACH history")

    def _send_changes(
        self,
        target_manifest: TargetManifest,
        result: PublishResult,
        progress: ProgressCallback | None,
    ) -> None:
        """Plan and commit the changes, and update `target_manifest` to the new state."""
        target = self._target
        planner = PublishPlanner(
            archive=Archive(self._store),
            manifest=self._manifest,
            target_manifest=target_manifest,
            setting=target.setting,
            host_id=self._host_id,
            forget_filter=self._forget_filter,
        )
        plan = planner.build_plan(target.connection, self._mode)
        stored_annotations = target_manifest.annotations
        deletes_annotations = self._merge_annotations(target_manifest)
        withdraws_data = plan.withdraws_data or deletes_annotations
        self._apply_to_entries(target_manifest, plan.changes)
        final_statements = self._stage_resolution(target_manifest, plan.local_logs, withdraws_data)
        has_new_annotations = target_manifest.annotations != stored_annotations
        if not (plan.changes or final_statements or has_new_annotations):
            return

        batches = _split_into_batches(plan.changes)
        total_bytes = sum(map(_estimate_bytes, plan.changes))
        done_bytes = 0
        for batch in batches:
            is_last = batch is batches[-1]
            statements = self._stager.stage_changes(batch)
            if is_last:
                statements += final_statements
            with target.open_transaction():
                for statement in statements:
                    target.execute(statement.sql, **statement.parameters)
                if withdraws_data:
                    target.schedule_compaction()
                if is_last:
                    write_annotations(
                        target, stored_annotations, target_manifest.annotations, self._host_id
                    )
            result.logs += len(batch)
            done_bytes += sum(map(_estimate_bytes, batch))
            if progress:
                progress(done_bytes, total_bytes)
        new_annotations = set(target_manifest.annotations) - set(stored_annotations)
        result.marks += sum(row.key != ID_OWNER_KEY for row in new_annotations)
        result.wrote = True

    def _merge_annotations(self, target_manifest: TargetManifest) -> bool:
        """Update `target_manifest.annotations`, and return whether forgotten ones were deleted."""
        stored_rows = target_manifest.annotations
        forgotten_ids = get_forgotten_thread_ids(self._forget_filter.owners, stored_rows)
        is_publish = self._mode is PublishMode.PUBLISH
        local_rows = self._annotations.list_annotation_rows() if is_publish else []
        target_manifest.annotations = merge_annotations(
            self._target, stored_rows, local_rows, self._host_id, forgotten_ids
        )
        return any(
            row.host == self._host_id and row.thread_id in forgotten_ids for row in stored_rows
        )

    def _apply_to_entries(self, target_manifest: TargetManifest, changes: list[LogChange]) -> None:
        for change in changes:
            key = (self._host_id, change.log.name)
            target_manifest.entries.pop(key, None)
            if change.entry:
                target_manifest.entries[key] = change.entry

    def _stage_resolution(
        self, target_manifest: TargetManifest, local_logs: list[CachedLog], withdraws_data: bool
    ) -> list[Statement]:
        """Return the statements that write a new resolution, or none if the latest is current."""
        if compute_input_digest(target_manifest) == target_manifest.resolution.input_digest:
            return []
        local_entries = {(self._host_id, log.name) for log in local_logs}
        resolver = OwnershipResolver(self._target, target_manifest, local_entries)
        resolution, tables = resolver.build_resolution(self._store, self._prices)
        return self._stager.stage_resolution(
            resolution,
            tables,
            resolver.selected,
            previous=target_manifest.own_resolution,
            # Other machines' resolutions contain titles and prompts of the withdrawn threads.
            replaces_all_hosts=withdraws_data,
        )


def _estimate_bytes(change: LogChange) -> int:
    """Return the approximate amount of data that `change` transfers."""
    published_bytes = change.upload.start if change.upload else 0
    return change.log.size - published_bytes + _LOG_OVERHEAD_BYTES


def _split_into_batches(changes: list[LogChange]) -> list[list[LogChange]]:
    """Split `changes` into one or more batches.

    All deletions are in the last batch, with the resolution that no longer selects their logs.
    """
    batches: list[list[LogChange]] = [[]]
    batch_bytes = 0
    for change in sorted(changes, key=lambda change: (change.entry is None, change.log.name)):
        if change.entry and batch_bytes >= BATCH_BYTES:
            batches.append([])
            batch_bytes = 0
        batches[-1].append(change)
        batch_bytes += _estimate_bytes(change)
    return batches
