"""Copy a target's logs into the archive, from which the next sync parses them like any other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct

from unspool.core.annotations.store import AnnotationStore
from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import FRAME_BYTES, ChunkReader, Readable
from unspool.core.archive.log import (
    ArchivedLog,
    Enrichment,
    LogHeader,
    LogVersion,
    SourceObservation,
)
from unspool.core.cache.invalidation import remove_caches
from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.cache.snapshots import run_with_memory_limit
from unspool.core.cache.tables import PER_LOG_TABLES
from unspool.core.config.paths import Store
from unspool.core.config.sources import to_remote_source
from unspool.core.readers.discovery import FileSignature, LogRole, is_forgotten
from unspool.core.readers.registry import DISCOVERY_FUNCTIONS, get_agent_name
from unspool.core.readers.target_rows import HEADER_TABLE, TargetRow
from unspool.core.sync.forget.filter import ForgetFilter
from unspool.core.targets.connection import Target
from unspool.core.targets.manifest import PublishedLog, TargetManifest
from unspool.core.targets.schema import list_columns
lazy from unspool.core.sync.ingest import MAIN_CHECKOUT_KEY

_MAX_BATCH_BYTES = 100_000_000
_MAX_BATCH_LOGS = 500
_JOIN_REQUESTED_LOGS = """
    JOIN (SELECT unnest($hosts::TEXT[]) AS host, unnest($logs::BIGINT[]) AS log,
        unnest($starts::BIGINT[]) AS start) USING (host, log)
"""


class _Download(Struct):
    """The transfer of one log."""

    entry: PublishedLog  # the copy whose content is downloaded
    other_copies: list[PublishedLog]  # only their locations are recorded
    archived_log: ArchivedLog
    start: int = 0  # the offset in the original log from which chunks are needed
    prefix_version: LogVersion | None = None  # the archived version that has the earlier chunks
    prefix_size: int = 0  # their size in that version, which masking makes differ from `start`


class TargetPuller:
    """Finds the logs of a target that the local `manifest` lacks, and archives them.

    With `is_mirror`, logs that were withdrawn from the target are deleted from the archive too.
    """

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        target: Target,
        target_manifest: TargetManifest,
        *,
        is_mirror: bool,
    ) -> None:
        self._store = store
        self._archive = Archive(store)
        self._manifest = manifest
        self._target = target
        self._address = target.setting.address
        self._is_mirror = is_mirror
        self._forget_filter = ForgetFilter.load(AnnotationStore(store))
        self._published_names = {name for _, name in target_manifest.entries}
        # A copy with a blob is preferred to a longer copy without one. A newer release may have
        # published logs of an agent for which this release has no reader.
        self._copies = {
            name: sorted(copies, key=lambda entry: entry.blob is None)
            for name, copies in target_manifest.group_copies().items()
            if not is_forgotten(name, self._forget_filter.owners)
            and get_agent_name(name) in DISCOVERY_FUNCTIONS
        }
        self._pending = {
            name: copies
            for name, copies in self._copies.items()
            if self._needs_download(manifest.logs.get(name), copies)
        }

    @property
    def has_work(self) -> bool:
        """Whether `pull_logs` would change the archive."""
        return bool(self._pending or self._list_withdrawn_logs())

    def pull_logs(self) -> None:
        """Update the archive from the target. The caller holds the writer lock."""
        self._delete_withdrawn_logs()
        self._archive.write_format_file()
        entries = chain.from_iterable(self._pending.values())
        for source in {source for entry in entries for source in entry.sources}:
            self._archive.add_source(to_remote_source(source, self._address))

        batch: list[_Download] = []
        batch_bytes = 0
        for entry, *other_copies in self._pending.values():
            download = self._plan_download(entry, other_copies)
            batch.append(download)
            batch_bytes += entry.log.size - download.start
            if batch_bytes > _MAX_BATCH_BYTES or len(batch) == _MAX_BATCH_LOGS:
                self._download_batch(batch)
                batch = []
                batch_bytes = 0
        self._download_batch(batch)

    def _needs_download(self, log: CachedLog | None, copies: list[PublishedLog]) -> bool:
        """Return whether `copies` have content or locations that the local `log` lacks."""
        if log is None:
            return True
        if any(not location.is_remote for location in log.locations):
            # This machine's own copy is not masked, so only a longer one with a blob replaces it.
            remote = copies[0].log
            is_complete = log.size >= remote.size or (
                log.pruned and log.next_line >= remote.next_line
            )
            if is_complete or not copies[0].blob:
                return False
        signatures = {
            (location.source_id, location.path): location.signature[:2]
            for location in log.locations
        }
        return any(
            signatures.get(self._get_location(entry)) != _get_signature(entry) for entry in copies
        )

    def _get_location(self, entry: PublishedLog) -> tuple[str, str]:
        """Return the source id and the path under which the archive records `entry`."""
        location = entry.log.locations[0]
        source = next(source for source in entry.sources if source.id == location.source_id)
        return to_remote_source(source, self._address).id, location.path

    def _iter_pulled_logs(self) -> Iterator[CachedLog]:
        """Yield the local logs that have no other source than this target."""
        sources = self._manifest.sources
        for log in self._manifest.logs.values():
            if all(sources[entry.source_id].via == self._address for entry in log.locations):
                yield log

    def _list_withdrawn_logs(self) -> list[CachedLog]:
        """Return the logs that a mirror must delete because the target no longer has them."""
        if not self._is_mirror:
            return []
        return [log for log in self._iter_pulled_logs() if log.name not in self._published_names]

    def _iter_superseded_logs(self) -> Iterator[CachedLog]:
        """Yield the pulled logs of which the archive has bytes that the target has replaced."""
        for log in self._iter_pulled_logs():
            editions = {_get_signature(entry)[1:] for entry in self._copies.get(log.name, ())}
            archived_editions = {location.signature[1:2] for location in log.locations}
            if editions and (log.versions > 1 or archived_editions - editions):
                yield log

    def _delete_withdrawn_logs(self) -> None:
        """Delete the withdrawn logs with their annotations, and every cache."""
        withdrawn_logs = self._list_withdrawn_logs()
        if not withdrawn_logs:
            return
        remove_caches(self._store)
        thread_ids = filter(None, (log.metadata.thread_id for log in withdrawn_logs))
        AnnotationStore(self._store).add_forgotten([], thread_ids, needs_erasure=False)
        # The machine that forgot a session has also replaced the logs that mention it. Their
        # archived versions still have the mentions, so they are deleted and downloaded again.
        for log in [*self._iter_superseded_logs(), *withdrawn_logs]:
            ArchivedLog(self._archive, log.stem).delete_versions()
            if log.name in self._copies:
                self._pending[log.name] = self._copies[log.name]

    def _plan_download(self, entry: PublishedLog, other_copies: list[PublishedLog]) -> _Download:
        """Return the download of `entry`, which continues the last one if the edition matches."""
        archived_log = ArchivedLog(self._archive, self._archive.build_stem(entry.log.name))
        download = _Download(entry, other_copies, archived_log)
        if not entry.blob:
            return download
        latest = archived_log.get_latest_observations().get(self._get_location(entry))
        # Only the signature of a location whose content was downloaded has a third value.
        if latest and len(latest[0].signature) >= 3:
            observation, version = latest
            size, edition, archived_size = observation.signature[:3]
            if edition == entry.blob.edition and version.file.size >= archived_size:
                download.start = size
                download.prefix_version = version
                download.prefix_size = archived_size
        return download

    def _download_batch(self, batch: list[_Download]) -> None:
        """Fetch and archive the content and the enrichments of `batch`."""
        chunks = self._fetch_blob_chunks([download for download in batch if download.entry.blob])
        chunks |= self._fetch_rows([download for download in batch if not download.entry.blob])
        enrichments: dict[int, list[Enrichment]] = defaultdict(list)
        for log_key, key, value, seen_ms in self._query_logs(
            batch, table="findings", columns="log, key, value, seen"
        ):
            enrichments[log_key].append(Enrichment(key, value, observed_at_ns=seen_ms * 10**6))
        for download in batch:
            log = download.entry.log
            self._archive_download(download, chunks.get(log.key, []))
            if log.project_path:
                checkout = Enrichment(MAIN_CHECKOUT_KEY, log.project_path, observed_at_ns=0)
                enrichments[log.key].insert(0, checkout)
            download.archived_log.merge_enrichments(enrichments[log.key])

    def _query_logs(
        self, batch: list[_Download], *, table: str, columns: str, condition: str = "true"
    ) -> list[tuple[Any, ...]]:
        """Select the rows of `batch` from `table`, as `t`. `condition` can use `start`."""
        if not batch:
            return []
        keys = [download.entry.log.key for download in batch]
        run_query = partial(
            self._target.execute,
            f"SELECT {columns} FROM {{rows}}.{table} t {_JOIN_REQUESTED_LOGS} "
            f"WHERE {build_log_condition(keys)} AND {condition}",
            hosts=[download.entry.host for download in batch],
            logs=keys,
            starts=[download.start for download in batch],
        )
        return run_with_memory_limit(self._target.connection, run_query)

    def _fetch_blob_chunks(self, batch: list[_Download]) -> dict[int, list[bytes]]:
        """Return the compressed chunks of each log in `batch`, by log key.

        Chunks that were published after the target's manifest was read are omitted.
        """
        entries = (download.entry for download in batch)
        end_by_key = {entry.log.key: entry.blob.size for entry in entries if entry.blob}
        # With CASE, DuckDB skips the other logs' blobs. Other forms load 2048 of them at a time.
        keys = ", ".join(map(str, end_by_key))
        condition = f"CASE WHEN log IN ({keys}) THEN true ELSE false END AND position >= start"
        rows = self._query_logs(
            batch, table="chunks", columns="log, position, data", condition=condition
        )
        chunks: dict[int, list[bytes]] = defaultdict(list)
        for key, position, data in sorted(rows):
            if position < end_by_key[key]:
                chunks[key].append(data)
        return chunks

    def _fetch_rows(self, batch: list[_Download]) -> dict[int, list[bytes]]:
        """Return the rows of each log without a blob, as one compressed chunk of JSON lines."""
        if not batch:
            return {}
        lines: dict[int, list[bytes]] = {}
        for download in batch:
            log = download.entry.log
            header = TargetRow(HEADER_TABLE, {"facts": log.metadata, "next_line": log.next_line})
            lines[log.key] = [msgspec.json.encode(header)]
        columns_by_table = list_columns(self._target)
        for table in (PER_LOG_TABLES.keys() & columns_by_table.keys()) - {"blobs", "findings"}:
            fields = ", ".join(f'"{name}" := t."{name}"' for name in columns_by_table[table])
            line = f"to_json({{'table': '{table}', 'row': struct_pack({fields})}})"
            for key, text in self._query_logs(batch, table=table, columns=f"log, {line}"):
                lines[key].append(text.encode())
        return {
            key: [zstd.compress(b"\n".join(sorted(log_lines)) + b"\n")]
            for key, log_lines in lines.items()
        }

    def _archive_download(self, download: _Download, chunks: list[bytes]) -> None:
        """Archive the compressed `chunks`, and record the location of every copy."""
        entry = download.entry
        archived_log = download.archived_log
        source_id, path = self._get_location(entry)
        role = entry.log.role if entry.blob else LogRole.TARGET_ROWS
        header = LogHeader(entry.log.name, role, source_id, path)

        # Except in a mirror, a pruned copy or one without a blob never replaces a complete one.
        version = None
        if (entry.log.pruned or not entry.blob) and not self._is_mirror:
            version = archived_log.find_version_with_lines(entry.log.next_line - 1)
        if version:
            copies = [entry, *download.other_copies]
        else:
            self._archive_content(download, header, chunks)
            _, version = archived_log.get_latest_observations()[source_id, path]
            copies = download.other_copies
        for copy in copies:
            copy_source_id, copy_path = self._get_location(copy)
            observation = SourceObservation(
                copy_source_id, copy_path, _get_signature(copy), mtime=0
            )
            archived_log.add_location(header, observation, version)

    def _archive_content(self, download: _Download, header: LogHeader, chunks: list[bytes]) -> None:
        """Archive the previously downloaded prefix followed by `chunks`, as one source file."""

        def open_unfiltered() -> AbstractContextManager[Readable]:
            prefix: Iterable[bytes] = ()
            if download.prefix_version:
                prefix = download.prefix_version.file.iter_prefix_chunks(download.prefix_size)
            return nullcontext(ChunkReader(chain(prefix, map(zstd.decompress, chunks))))

        open_source = partial(
            self._forget_filter.open_filtered, header.name, header.role, open_unfiltered
        )
        if self._forget_filter.applies_to(header.role):
            with open_source() as source:
                archived_size = sum(map(len, iter(partial(source.read, FRAME_BYTES), b"")))
        else:
            archived_size = download.prefix_size + sum(map(_get_decompressed_size, chunks))
        entry = download.entry
        signature = (*_get_signature(entry), archived_size)
        observation = SourceObservation(header.source_id, header.path, signature, entry.mtime)
        download.archived_log.archive_file(header, observation, open_source, entry.log.pruned)


def _get_signature(entry: PublishedLog) -> FileSignature:
    """Return the size of `entry`, and a number that changes whenever its content is replaced."""
    if entry.blob:
        return entry.blob.size, entry.blob.edition
    return entry.log.size, int(entry.revision[:8], 16)


def _get_decompressed_size(chunk: bytes) -> int:
    size = zstd.get_frame_info(chunk).decompressed_size
    return len(zstd.decompress(chunk)) if size is None else size
