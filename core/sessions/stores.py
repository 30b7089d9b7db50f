"""Access to the last committed state of a history: its catalog, snapshot and annotations."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import override

lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.annotations.changes import ID_OWNER_KEY, AnnotationChange
from unspool.core.archive.directory import Archive
from unspool.core.cache.manifest import Manifest, load_manifest
from unspool.core.common.files import get_file_signature
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings
from unspool.core.model.llm import ThreadSummary
from unspool.core.sessions.catalog import Catalog
lazy from unspool.core.annotations.store import AnnotationStore
lazy from unspool.core.cache import snapshots
lazy from unspool.core.cache.user_sql import disable_external_access, override_annotations
lazy from unspool.core.config.sources import get_os_user


class Stores(ABC):
    """The data that the services read: the local stores, or a shared target."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        Archive(store).check_format()

    @cached_property
    def annotations(self) -> AnnotationStore:
        """The local annotations database."""
        return AnnotationStore(self.store)

    @abstractmethod
    def get_signature(self) -> object:
        """Return a value that changes whenever `get_catalog` would return a new catalog."""

    @abstractmethod
    def get_manifest(self) -> Manifest:
        """Return the last committed manifest."""

    @abstractmethod
    def get_catalog(self) -> Catalog:
        """Return the last committed sessions with their annotations. A catalog is immutable."""

    @abstractmethod
    def open_snapshot(self) -> AbstractContextManager[tuple[Connection, Catalog]]:
        """Open the latest snapshot, together with the catalog that was committed with it."""

    @abstractmethod
    def open_annotated_snapshot(self) -> AbstractContextManager[tuple[Connection, Catalog]]:
        """Open the latest snapshot, with views that include annotations newer than it."""

    @abstractmethod
    def open_user_connection(self, query: str) -> AbstractContextManager[Connection]:
        """Open a connection on which the user's `query` cannot modify anything."""

    @abstractmethod
    def write_annotations(self, changes: Iterable[AnnotationChange]) -> list[AnnotationChange]:
        """Write tags, names, notes or correction labels, and return the changes that undo them."""

    @abstractmethod
    def discard_cache(self) -> None:
        """Invalidate a damaged cache, so that the next sync rebuilds it from the archive."""

    def _add_id_pins(self, changes: Iterable[AnnotationChange]) -> list[AnnotationChange]:
        """Return `changes`, plus the changes that bind each shortened id to its current thread."""
        changes = list(changes)
        return changes + self.get_catalog().build_id_pin_changes(changes)


class LocalStores(Stores):
    """The archive, annotations and cache in one directory. Reading takes no lock."""

    def __init__(self, store: Store, settings: Settings, tracks_annotations: bool = True) -> None:
        """With `tracks_annotations` false, the catalog is reloaded only after a sync."""
        super().__init__(store, settings)
        self._tracks_annotations = tracks_annotations
        # Each cached value is stored with its file signature, so one assignment replaces both.
        self._cached_manifest: tuple[object, Manifest] | None = None
        self._cached_catalog: tuple[object, Catalog] | None = None

    @override
    def get_signature(self) -> object:
        manifest_signature = get_file_signature(self.store.manifest)
        if self._tracks_annotations:
            return manifest_signature, get_file_signature(self.store.annotations)
        return manifest_signature

    @override
    def get_manifest(self) -> Manifest:
        signature = get_file_signature(self.store.manifest)
        cached = self._cached_manifest
        if cached is None or cached[0] != signature:
            cached = self._cached_manifest = (signature, load_manifest(self.store))
        return cached[1]

    def invalidate_manifest(self) -> None:
        """Make the next `get_manifest` read the file again."""
        self._cached_manifest = None

    @override
    def get_catalog(self) -> Catalog:
        signature = self.get_signature()
        cached = self._cached_catalog
        if cached is None or cached[0] != signature:
            cached = self._cached_catalog = (signature, self._load_catalog())
        return cached[1]

    def _load_catalog(self) -> Catalog:
        if not self.store.annotations.exists():
            return Catalog(self.get_manifest(), [], {})
        annotations = self.annotations.list_annotations()
        summaries = self.annotations.load_llm_records(ThreadSummary)
        return Catalog(self.get_manifest(), annotations, summaries)

    @override
    @contextmanager
    def open_snapshot(self) -> Iterator[tuple[Connection, Catalog]]:
        with ExitStack() as stack:
            while True:
                catalog = self.get_catalog()
                try:
                    snapshot = snapshots.open_snapshot(self.store, catalog.manifest.generation)
                    connection = stack.enter_context(snapshot)
                    break
                except snapshots.SnapshotMissing:
                    # A concurrent sync may have replaced the snapshot; if so, try its successor.
                    if self.get_catalog().manifest is catalog.manifest:
                        raise
            yield connection, catalog

    @override
    @contextmanager
    def open_annotated_snapshot(self) -> Iterator[tuple[Connection, Catalog]]:
        with self.open_snapshot() as (connection, catalog):
            if get_file_signature(self.store.annotations) != catalog.manifest.annotations_signature:
                override_annotations(connection, catalog.annotations)
            yield connection, catalog

    @override
    @contextmanager
    def open_user_connection(self, query: str) -> Iterator[Connection]:
        with self.open_annotated_snapshot() as (connection, _):
            yield disable_external_access(connection)

    @override
    def write_annotations(self, changes: Iterable[AnnotationChange]) -> list[AnnotationChange]:
        undo_changes = self.annotations.apply_changes(self._add_id_pins(changes), get_os_user())
        self._cached_catalog = None
        return [change for change in undo_changes if change.key != ID_OWNER_KEY]

    @override
    def discard_cache(self) -> None:
        with suppress(OSError):
            self.store.manifest.unlink()
