"""Write job results to the next snapshot, search index commit and manifest.

The manifest is replaced last. Until then readers see the previous state, and after a crash the
next sync only has to repeat the uncommitted batch.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import chain

from duckdb import DuckDBPyConnection as Connection
from msgspec import Struct

from unspool.core.annotations.changes import apply_thread_names
from unspool.core.annotations.store import AnnotationStore
from unspool.core.cache import aggregates, lineage, manifest_rows, ownership, snapshots
from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.cache.manifest import (
    CachedLog,
    Manifest,
    MetadataDocument,
    Ownership,
    save_manifest,
)
from unspool.core.cache.row_batch import update_table
from unspool.core.cache.tables import encode_rows
from unspool.core.common.dates import get_now_ms
from unspool.core.common.files import get_file_signature
from unspool.core.config.paths import Store
from unspool.core.model.llm import ThreadInsights, ThreadSummary
from unspool.core.pricing.inputs import PriceInputs
from unspool.core.search.documents import HitKind, build_metadata_document
from unspool.core.search.index import IndexWriter
from unspool.core.search.metadata_documents import collect_metadata_documents
from unspool.core.sessions.catalog import Catalog
from unspool.core.sync.job_result import JobResult
from unspool.core.sync.rates import update_rates
from unspool.core.sync.spool import read_spool


class CacheWriter:
    """Collects changes in batches, and commits each batch as a new generation of the cache.

    The caller holds the writer lock. `manifest` is modified in place.
    """

    def __init__(
        self, store: Store, manifest: Manifest, prices: PriceInputs, index_thread_count: int = 1
    ) -> None:
        self._store = store
        self._manifest = manifest
        self._prices = prices
        self._index = IndexWriter(store, not manifest.generation, index_thread_count)
        self._first_generation = manifest.generation + 1
        self._snapshot: snapshots.PendingSnapshot | None = None
        self._start_batch()

    def drop_log(self, log: CachedLog) -> None:
        """Remove the rows and search documents of `log`."""
        if log.version:
            self._dropped_keys.add(log.key)
            self._rows.drop_log(log.key)
            self._index.remove_log(log.key)
            self._manifest.metadata_documents.pop(log.key, None)

    def add_result(self, result: JobResult) -> None:
        """Add the log of `result` to the manifest, and its spooled rows to the current batch."""
        log = result.log
        if log is None:
            return
        previous = self._manifest.logs.get(log.name)
        self._manifest.logs[log.name] = log
        resume_point = result.resume_point
        if previous and previous.key == log.key and (resume_point or not result.spool_path):
            # The job started from a copy of the log. A commit since then may have changed these.
            log.ownership = previous.ownership
            log.aggregates = previous.aggregates
            log.stale = previous.stale
        if result.spool_path is None:
            return
        if resume_point:
            self._index.remove_items(log.key, resume_point.seq, resume_point.open_seqs)
        else:
            if previous:
                self.drop_log(previous)
            if self._first_generation > 1:
                # A sync that crashed may have committed part of the log to the existing index.
                self._index.remove_log(log.key)
            log.ownership = Ownership()
            log.parse_id = os.urandom(6).hex()
        self._changed_keys.add(log.key)
        for chunk in read_spool(result.spool_path):
            for table, rows in chunk.rows.items():
                self._rows.add_rows(table, rows, is_revision=resume_point is not None)
            self._index.add_documents(chunk.documents)
        self.add_enrichments(result.enrichments, is_revision=False)

    def add_enrichments(self, rows: list[EnrichmentRow], is_revision: bool) -> None:
        """Add `rows` to the batch. With `is_revision`, they replace rows with the same key."""
        if rows:
            self._rows.add_rows("findings", encode_rows(rows), is_revision)
            self._changed_keys |= {row.log for row in rows}

    def prepare_snapshot(self) -> None:
        """Open the next snapshot while the jobs run, unless that needs a copy of the current one.

        The copy is deferred because there may turn out to be nothing to commit.
        """
        generation = self._manifest.generation
        if not generation or snapshots.has_previous_snapshot(self._store, generation):
            self._open_snapshot()

    def commit_snapshot(self, progress: float) -> None:
        """Commit the batch. `progress` is the fraction of all bytes that is now searchable."""
        manifest = self._manifest
        self._rows.write_summary(manifest.snapshot_signature)
        snapshot = self._open_snapshot()
        connection = snapshot.connection
        connection.begin()
        # The first commit of a long sync does not wait for the price table to load.
        self._apply_batch(connection, updates_rates=progress == 1 or manifest.generation > 0)
        metadata_documents = self._write_threads(connection)
        connection.commit()
        snapshot_path = snapshot.commit_snapshot()
        self._snapshot = None
        self._index_metadata_documents(metadata_documents)
        self._index.commit()

        manifest.generation += 1
        manifest.snapshot_signature = get_file_signature(snapshot_path)
        manifest.progress = progress
        manifest.synced = get_now_ms()
        save_manifest(self._store, manifest)
        # Reusing the previous snapshot speeds up live updates, but not the end of a long sync.
        is_first_commit = manifest.generation == self._first_generation
        snapshots.clean_up_snapshots(
            self._store, manifest.generation, retain_previous=is_first_commit
        )
        self._start_batch()

    def close(self) -> None:
        """Discard any uncommitted changes and release the search index."""
        if self._snapshot:
            self._snapshot.discard_changes()
        self._index.close()

    def _start_batch(self) -> None:
        self._rows = snapshots.get_row_batch(self._store, self._manifest.generation + 1)
        self._rows.reset_directory()
        self._changed_keys: set[int] = set()
        self._dropped_keys: set[int] = set()

    def _open_snapshot(self) -> snapshots.PendingSnapshot:
        if self._snapshot is None:
            self._snapshot = snapshots.PendingSnapshot(self._store, self._manifest.generation)
            self._snapshot.open_database()
        return self._snapshot

    def _apply_batch(self, connection: Connection, updates_rates: bool) -> None:
        """Write the batch's rows, and recompute ownership, totals and costs where they changed."""
        manifest = self._manifest
        logs = {log.key: log for log in manifest.logs.values() if log.version}
        # Records that a dropped log owned pass to the other logs that contain them.
        connected_keys = ownership.find_connected_logs(connection, self._dropped_keys)
        self._rows.apply_rows(connection)
        connected_keys |= self._changed_keys
        connected_keys = ownership.find_connected_logs(connection, connected_keys) & logs.keys()

        previous_ownership = {key: logs[key].ownership for key in connected_keys}
        ownership.resolve_ownership(connection, logs, connected_keys)
        affected_keys = {
            key
            for key in connected_keys
            if key in self._changed_keys or logs[key].ownership != previous_ownership[key]
        }
        for key in affected_keys:
            self._remove_copied_documents(logs[key], previous_ownership[key].own_from)
        _update_tables(connection, manifest_rows.build_ownership_rows(logs.values()))

        aggregates.compute_aggregates(connection, logs, affected_keys)
        has_new_rates = updates_rates and update_rates(self._store, self._prices, manifest)
        update_table(connection, "rates", chain.from_iterable(manifest.rates.values()))
        aggregates.compute_costs(connection, logs, logs if has_new_rates else affected_keys)
        aggregates.assign_summaries(connection, logs)

    def _write_threads(self, connection: Connection) -> dict[int, list[MetadataDocument]]:
        """Rebuild the threads and the annotation tables, and return their search documents."""
        manifest = self._manifest
        manifest.annotations_signature = get_file_signature(self._store.annotations)
        annotation_store = AnnotationStore(self._store)
        annotations = annotation_store.list_annotations()
        summaries = annotation_store.load_llm_records(ThreadSummary)
        insights = annotation_store.load_llm_records(ThreadInsights)

        manifest.threads = lineage.build_threads(manifest, annotations)
        documents = collect_metadata_documents(Catalog(manifest, annotations, summaries))
        named_threads = apply_thread_names(manifest.threads, annotations)
        _update_tables(connection, manifest_rows.build_manifest_rows(manifest))
        _update_tables(
            connection,
            {
                "threads": [thread for thread in named_threads if not thread.pending],
                "tags": annotations,
                "summaries": summaries.values(),
                "insights": insights.values(),
            },
        )
        manifest.issues = aggregates.load_linked_issues(connection)
        return documents

    def _remove_copied_documents(self, log: CachedLog, previous_own_from: int) -> None:
        """Remove the search documents of the lines that `log` copied from another log."""
        own_from = log.ownership.own_from
        if own_from < previous_own_from:
            # Documents that were removed as copies are needed again, which takes a new parse.
            log.stale = True
        elif own_from > previous_own_from or (own_from and log.key in self._changed_keys):
            self._index.remove_lines_before(log.key, own_from)

    def _index_metadata_documents(self, documents: dict[int, list[MetadataDocument]]) -> None:
        """Replace the indexed metadata of each log for which `documents` differs."""
        indexed = self._manifest.metadata_documents
        for key in indexed.keys() | documents.keys():
            log_documents = documents.get(key, [])
            if indexed.get(key) == log_documents:
                continue
            self._index.remove_metadata_documents(key)
            search_documents = [
                build_metadata_document(key, number, HitKind(entry.kind), entry.text, entry.ts)
                for number, entry in enumerate(log_documents)
            ]
            self._index.add_documents(encode_rows(search_documents))
        self._manifest.metadata_documents = documents


def _update_tables(connection: Connection, tables: Mapping[str, Iterable[Struct]]) -> None:
    for table, rows in tables.items():
        update_table(connection, table, rows)
