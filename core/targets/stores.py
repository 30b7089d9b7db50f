"""`Stores` that read a shared target: directly, or through a local mirror."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import override

from msgspec.structs import replace
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.annotations.changes import AnnotationChange, AnnotationRow, resolve_annotations
from unspool.core.archive.host_id import get_host_id
from unspool.core.cache.manifest import Manifest
from unspool.core.common.dates import get_now_ms
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings, SourceSetting, TargetSetting
from unspool.core.config.sources import get_os_user
from unspool.core.errors import BadInput
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.stores import LocalStores, Stores
lazy from unspool.core.cache import aggregates, lineage
lazy from unspool.core.cache.user_sql import disable_external_access, is_select_query
lazy from unspool.core.targets.annotations import (
    merge_annotations,
    read_annotations,
    write_annotations,
)
lazy from unspool.core.targets.connection import Target, open_target
lazy from unspool.core.targets.manifest import decode_resolution
lazy from unspool.core.targets.schema import require_schema


class MirrorStores(LocalStores):
    """Stores inside the local cache directory, whose only source is one target."""

    def __init__(self, local_store: Store, settings: Settings, target: TargetSetting) -> None:
        directory = local_store.caches / "targets" / f"{zlib.crc32(target.address.encode()):08x}"
        mirror_settings = replace(
            settings,
            sources=[SourceSetting(target=target.name, mirror=True)],
            targets=[target],
            default_sources=False,
            model=None,
            window_days=None,
        )
        super().__init__(Store(directory), mirror_settings)
        self._target = target
        self._host_id = get_host_id(local_store)

    @override
    def write_annotations(self, changes: Iterable[AnnotationChange]) -> list[AnnotationChange]:
        """Write `changes` to the target first, and then to the mirror."""
        changes = self._add_id_pins(changes)
        _write_target_annotations(self._target, self._host_id, changes)
        return super().write_annotations(changes)


class TargetStores(Stores):
    """The target database itself, which has rows but no archive or search index."""

    def __init__(self, local_store: Store, settings: Settings, target: TargetSetting) -> None:
        super().__init__(local_store, settings)
        self._target = target
        self._catalog: Catalog | None = None

    @override
    def get_signature(self) -> object:
        return self.get_catalog()

    @override
    def get_manifest(self) -> Manifest:
        return self.get_catalog().manifest

    @override
    def get_catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = self._load_catalog()
        return self._catalog

    def _load_catalog(self) -> Catalog:
        """Build a catalog from the target's latest resolution and its annotations."""
        with self._open_target() as target:
            encoded_resolution = target.execute("SELECT max(verdict) FROM {rows}.latest")[0][0]
            manifest = decode_resolution(encoded_resolution).manifest
            logs = {log.key: log for log in manifest.logs.values()}
            aggregates.compute_costs(target.use_catalog(), logs, logs)
            annotations = resolve_annotations(read_annotations(target))
            manifest.threads = lineage.build_threads(manifest, annotations)
            manifest.issues = aggregates.load_linked_issues(target.connection)
            return Catalog(manifest, annotations, {})

    @contextmanager
    def _open_target(self) -> Iterator[Target]:
        with open_target(self._target, writable=False) as target:
            require_schema(target, with_views=True)
            yield target

    @override
    @contextmanager
    def open_snapshot(self) -> Iterator[tuple[Connection, Catalog]]:
        catalog = self.get_catalog()
        with self._open_target() as target:
            yield target.use_catalog(), catalog

    @override
    def open_annotated_snapshot(self) -> AbstractContextManager[tuple[Connection, Catalog]]:
        return self.open_snapshot()  # a target's views always read its current annotations

    @override
    @contextmanager
    def open_user_connection(self, query: str) -> Iterator[Connection]:
        with self._open_target() as target:
            # MotherDuck has no read-only connection, so the statement itself is checked.
            if not is_select_query(target.use_catalog(), query):
                raise BadInput(f"cannot run this statement on {self._target}; expected a SELECT")
            if self._target.duckdb:
                disable_external_access(target.connection)
            yield target.connection

    @override
    def write_annotations(self, changes: Iterable[AnnotationChange]) -> list[AnnotationChange]:
        """Write `changes` to the target. They cannot be undone, so the result is empty."""
        _write_target_annotations(self._target, get_host_id(self.store), self._add_id_pins(changes))
        self._catalog = None
        return []

    @override
    def discard_cache(self) -> None:
        """Do nothing, because a target has no cache."""


def _write_target_annotations(
    setting: TargetSetting, local_host_id: str, changes: list[AnnotationChange]
) -> None:
    """Write `changes` to the target as rows of the machine `local_host_id`."""
    with open_target(setting, writable=True, create=False) as target:
        require_schema(target)
        stored = read_annotations(target)
        # Later than every stored annotation, even if another machine's clock is ahead.
        timestamp_ms = max([get_now_ms(), *(annotation.ts + 1 for annotation in stored)])
        new_annotations = {}
        for subject, key, value, remove in changes:
            new_annotations[subject, key] = AnnotationRow(
                subject_kind=subject.kind,
                subject_id=subject.id,
                key=key,
                value=value,
                thread_id=subject.thread_id,
                author=get_os_user(),
                ts=timestamp_ms,
                removed=remove,
            )
        merged = merge_annotations(target, stored, new_annotations.values(), local_host_id)
        with target.open_transaction():
            write_annotations(target, stored, merged, local_host_id)
