"""An archived log: its versions, its metadata records, and the archiving of new content."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct, field
from zlib_ng.zlib_ng import crc32

from unspool.core.archive.directory import TEMPORARY_SUFFIX, Archive
from unspool.core.archive.frames import (
    FRAME_BYTES,
    ArchiveDamaged,
    FrameAppender,
    FrameFile,
    Readable,
    sync_directory,
)
from unspool.core.common.jsonl import encode_row, split_lines
from unspool.core.readers.discovery import FileSignature, LogRole, UpdateMode

# The tags and encoded field names of the next four structs are part of the archive format.


class LogHeader(Struct, tag="header"):
    """The first metadata record of a version: the log's name and its first location."""

    name: str
    role: LogRole
    source_id: str
    path: str


class SourceObservation(Struct, tag="sighting"):
    """The state of a source file at one sync. It is written after the content that it covers."""

    source_id: str
    path: str
    signature: FileSignature = field(name="stamp")
    mtime: int
    observed_at_ns: int = field(default=0, name="seen")
    grew: bool = False  # that sync appended content, or created the version


class Enrichment(Struct, tag="finding"):
    """Data from outside the log, such as git's. It is archived because its origin can disappear."""

    key: str
    value: str
    observed_at_ns: int = field(name="seen")

    @property
    def observed_at_ms(self) -> int:
        """The time at the precision with which caches and targets store it."""
        return self.observed_at_ns // 10**6


class PruneRecord(Struct, tag="pruning"):
    """The original content of a pruned version, so that the source file can still be matched.

    All fields are zero if another machine pruned the version.
    """

    size: int = 0  # of the original content
    crc: int = 0
    pruned_size: int = 0  # content after this offset was appended later, and is not pruned


class _RowKey(Struct, frozen=True, order=True):
    table: str
    id: str


MetadataRecord = LogHeader | SourceObservation | Enrichment | PruneRecord

_METADATA_DECODER = msgspec.json.Decoder(MetadataRecord)
_ROW_KEY_DECODER = msgspec.json.Decoder(_RowKey)


def _decode_metadata(payload: bytes) -> MetadataRecord | None:
    """Decode a metadata frame, or return None if it is corrupt or has an unknown tag."""
    try:
        return _METADATA_DECODER.decode(payload)
    except msgspec.DecodeError, UnicodeError:
        return None


class LogVersion:
    """One version of an archived log, which is one archive file."""

    def __init__(self, number: int, file: FrameFile) -> None:
        self.number = number
        self.file = file
        self._decoded_metadata: list[MetadataRecord | None] = []

    def list_metadata(self) -> list[MetadataRecord]:
        """Return the valid metadata records, oldest first.

        Each frame is decoded only once, because an active session gains one with every sync.
        """
        new_frames = self.file.metadata_frames[len(self._decoded_metadata) :]
        self._decoded_metadata += map(_decode_metadata, new_frames)
        return list(filter(None, self._decoded_metadata))

    def get_header(self) -> LogHeader | None:
        """Return the header, or None if it is missing or corrupt."""
        headers = (record for record in self.list_metadata() if isinstance(record, LogHeader))
        return next(headers, None)

    def list_observations(self) -> list[SourceObservation]:
        """Return the observations of all source files, oldest first."""
        return [record for record in self.list_metadata() if isinstance(record, SourceObservation)]

    def get_source_mtime(self) -> int:
        """Return the latest modification time of a source file that contributed content."""
        observations = self.list_observations()
        return max(
            (observation.mtime for observation in observations if observation.grew), default=0
        )

    def get_prune_record(self) -> PruneRecord | None:
        """Return the latest prune record, or None if this version is not pruned."""
        records = reversed(self.list_metadata())
        return next((record for record in records if isinstance(record, PruneRecord)), None)

    def iter_lines(self) -> Iterator[bytes]:
        """Yield each line with its newline, except lines longer than `MAX_LINE_BYTES`."""
        return (line for line, _ in split_lines(self.file.iter_chunks()) if line)

    def iter_intact_lines(self) -> Iterator[bytes]:
        """Yield the complete lines that precede the first damaged frame."""
        with suppress(ArchiveDamaged):
            yield from (line for line in self.iter_lines() if line.endswith(b"\n"))

    def count_lines(self) -> int:
        """Count all lines. This decompresses the entire version."""
        return sum(1 for _ in split_lines(self.file.iter_chunks()))

    def read_tail(self, size: int) -> bytes:
        """Return the last `size` bytes."""
        return b"".join(self.file.iter_chunks(max(0, self.file.size - size)))

    def matches_source(self, source: Readable) -> bool:
        """Like `FrameFile.matches_source`, but compare a pruned prefix by its original checksum."""
        prune_record = self.get_prune_record() or PruneRecord()
        crc = 0
        remaining_size = prune_record.size
        while remaining_size and (data := source.read(min(remaining_size, FRAME_BYTES))):
            crc = crc32(data, crc)
            remaining_size -= len(data)
        if remaining_size or crc != prune_record.crc:
            return False
        return self.file.matches_source(source, offset=prune_record.pruned_size)

    @contextmanager
    def open_for_append(self, header: LogHeader) -> Iterator[FrameAppender]:
        """Yield an appender. `header` is written first if the file is new."""
        with self.file.open_for_append() as appender:
            if not self.file.metadata_frames:
                appender.append_metadata(msgspec.json.encode(header))
            yield appender

    # The remaining methods replace archived content. Only forget and prune use them.

    @property
    def temporary_path(self) -> Path:
        """The path at which a replacement of this version is written."""
        return self.file.path.with_suffix(TEMPORARY_SUFFIX)

    def write_replacement(
        self, path: Path, chunks: Iterable[bytes], is_pruned: bool = False
    ) -> FrameFile:
        """Write a file at `path` with this version's metadata and the content `chunks`.

        With `is_pruned`, add a `PruneRecord` that describes the original content.
        """
        path.unlink(missing_ok=True)
        replacement = FrameFile(path)
        with replacement.open_for_append() as appender:
            for payload in self.file.metadata_frames:
                appender.append_metadata(payload)
            appender.append_data(chunks)
            if is_pruned:
                prune_record = self._build_prune_record(pruned_size=replacement.size)
                appender.append_metadata(msgspec.json.encode(prune_record))
        return replacement

    def _build_prune_record(self, pruned_size: int) -> PruneRecord:
        """Extend the previous prune record, if any, by the content that was appended after it."""
        previous = self.get_prune_record() or PruneRecord()
        size = previous.size
        crc = previous.crc
        for data in self.file.iter_chunks(previous.pruned_size):
            size += len(data)
            crc = crc32(data, crc)
        return PruneRecord(size=size, crc=crc, pruned_size=pruned_size)

    def commit_replacement(self, replacement: FrameFile) -> None:
        """Atomically replace this version's file with the result of `write_replacement`."""
        self.file = FrameFile(replacement.path.replace(self.file.path))
        self._decoded_metadata = []
        sync_directory(self.file.path.parent)

    def rewrite_content(self, chunks: Iterable[bytes]) -> None:
        """Atomically replace the content with `chunks`, and retain the metadata."""
        self.commit_replacement(self.write_replacement(self.temporary_path, chunks))


class ArchivedLog:
    """All versions of the log with the stem `stem`. `versions` is empty for a new log."""

    def __init__(self, archive: Archive, stem: str) -> None:
        self._archive = archive
        self.stem = stem
        self.versions: list[LogVersion] = []
        for number in count(1):
            path = archive.get_version_path(stem, number)
            if not path.exists():
                break
            self.versions.append(LogVersion(number, FrameFile(path)))

    def get_header(self) -> LogHeader | None:
        """Return the first readable header of any version."""
        return next(filter(None, (version.get_header() for version in self.versions)), None)

    def get_latest_observations(
        self,
    ) -> dict[tuple[str, str], tuple[SourceObservation, LogVersion]]:
        """Map each `(source_id, path)` to its latest observation and the matching version."""
        observations = [
            (observation, version)
            for version in self.versions
            for observation in version.list_observations()
        ]
        if not observations and (header := self.get_header()):  # the first sync was interrupted
            placeholder = SourceObservation(header.source_id, header.path, signature=(), mtime=0)
            observations = [(placeholder, self.versions[0])]
        observations.sort(key=lambda pair: pair[0].observed_at_ns)
        return {
            (observation.source_id, observation.path): (observation, version)
            for observation, version in observations
        }

    def get_current_version(self) -> LogVersion | None:
        """Return the version to parse: the newest one that is the latest at some location."""
        candidates = {version for _, version in self.get_latest_observations().values()}
        return max(
            candidates,
            key=lambda version: (version.get_source_mtime(), version.number),
            default=None,
        )

    def find_version_with_lines(self, min_line_count: int) -> LogVersion | None:
        """Return the current version if it is an intact transcript of at least `min_line_count`.

        In that case, a pruned copy or a target's rows with that many lines would add nothing.
        """
        version = self.get_current_version()
        if version is None or version.file.is_corrupt:
            return None
        header = version.get_header()
        if header is None or header.role is LogRole.TARGET_ROWS:
            return None
        try:
            return version if version.count_lines() >= min_line_count else None
        except ArchiveDamaged:
            return None

    def iter_enrichments(self) -> Iterator[Enrichment]:
        """Yield the enrichments of all versions, oldest first."""
        for version in self.versions:
            for record in version.list_metadata():
                if isinstance(record, Enrichment):
                    yield record

    def get_enrichment_values(self) -> dict[str, str]:
        """Return the latest value of each enrichment key."""
        return {enrichment.key: enrichment.value for enrichment in self.iter_enrichments()}

    def add_enrichment(self, key: str, value: str) -> None:
        """Append one enrichment with the current time."""
        self.add_enrichments([Enrichment(key, value, observed_at_ns=time.time_ns())])

    def add_enrichments(self, enrichments: Iterable[Enrichment]) -> None:
        """Append `enrichments` to the last version. Do nothing if its file is corrupt."""
        file = self.versions[-1].file
        if file.is_corrupt:
            return
        with file.open_for_append() as appender:
            for enrichment in enrichments:
                appender.append_metadata(msgspec.json.encode(enrichment))

    def merge_enrichments(self, enrichments: Iterable[Enrichment]) -> None:
        """Append those of another machine's `enrichments` that are newer than the local ones."""
        local_times = {local.key: local.observed_at_ms for local in self.iter_enrichments()}
        newer_enrichments = [
            remote
            for remote in enrichments
            if remote.observed_at_ms > local_times.get(remote.key, -1)
        ]
        if newer_enrichments:
            self.add_enrichments(newer_enrichments)

    def add_location(
        self, header: LogHeader, observation: SourceObservation, version: LogVersion
    ) -> None:
        """Record `observation` for a source file that has no content beyond `version`."""
        self._append_content(version, header, observation, chunks=())

    def archive_file(
        self,
        header: LogHeader,
        observation: SourceObservation,
        open_source: Callable[[], AbstractContextManager[Readable]],
        is_pruned: bool = False,
    ) -> None:
        """Append a file's new bytes to the version that it matches, or start a new version.

        `open_source` opens the file at its start, and is called once per version that is compared.
        """
        for version in self._list_append_candidates(observation):
            with open_source() as source:
                if version.matches_source(source):
                    self._append_content(
                        version, header, observation, _iter_reads(source), is_pruned
                    )
                    return
        with open_source() as source:
            self._append_content(None, header, observation, _iter_reads(source), is_pruned)

    def _list_append_candidates(self, observation: SourceObservation) -> list[LogVersion]:
        """Return the intact versions, newest first, but led by the one last seen at this path."""
        candidates = self.versions[::-1]
        if previous := self.get_latest_observations().get(
            (observation.source_id, observation.path)
        ):
            _, previous_version = previous
            candidates.remove(previous_version)
            candidates.insert(0, previous_version)
        return [version for version in candidates if not version.file.is_corrupt]

    def archive_rows(
        self,
        header: LogHeader,
        observation: SourceObservation,
        update_mode: UpdateMode,
        fetch_rows: Callable[[bytes], Iterable[bytes]],
    ) -> None:
        """Append the new or changed rows of a database session, as `update_mode` specifies.

        `fetch_rows(last_row)` returns the encoded rows after `last_row`, or all of them for `b""`.
        """
        version = self.get_current_version()
        if version is None:
            self._append_content(None, header, observation, fetch_rows(b""))
            return
        is_append_only = update_mode is UpdateMode.APPEND
        is_corrupt = version.file.is_corrupt
        if not is_append_only and not is_corrupt and self._is_older_copy(observation, version):
            self.add_location(header, observation, version)
            return
        if is_corrupt or version.read_tail(1) not in (b"", b"\n"):
            version = self._copy_intact_lines(version, header)
        if is_append_only:
            self._append_content(version, header, observation, fetch_rows(_read_last_row(version)))
            return

        archived_hashes = {_ROW_KEY_DECODER.decode(row): hash(row) for row in version.iter_lines()}
        rows = {_ROW_KEY_DECODER.decode(row): row for row in fetch_rows(b"")}
        deleted_keys = archived_hashes.keys() - rows.keys()
        if deleted_keys and update_mode is UpdateMode.MIRROR:
            self._append_content(None, header, observation, rows.values())
            return
        if update_mode is UpdateMode.MERGE_WITH_TOMBSTONES:
            for key in sorted(deleted_keys):
                rows[key] = encode_row(key.table, key.id, gone=True)
        changed_rows = (row for key, row in rows.items() if archived_hashes.get(key) != hash(row))
        self._append_content(version, header, observation, changed_rows)

    def _is_older_copy(self, observation: SourceObservation, version: LogVersion) -> bool:
        """Return whether `observation` is older than `version`, and is new or unchanged."""
        if observation.mtime >= version.get_source_mtime():
            return False
        previous = self.get_latest_observations().get((observation.source_id, observation.path))
        return previous is None or previous[0].signature == observation.signature

    def _copy_intact_lines(self, damaged_version: LogVersion, header: LogHeader) -> LogVersion:
        """Start a version with the readable rows, including those deleted from the source."""
        version = self._create_version()
        with version.open_for_append(header) as appender:
            appender.append_data(damaged_version.iter_intact_lines())
        return version

    def _create_version(self) -> LogVersion:
        number = len(self.versions) + 1
        version = LogVersion(number, FrameFile(self._archive.get_version_path(self.stem, number)))
        self.versions.append(version)
        return version

    def _append_content(
        self,
        version: LogVersion | None,
        header: LogHeader,
        observation: SourceObservation,
        chunks: Iterable[bytes],
        is_pruned: bool = False,
    ) -> None:
        """Append `chunks` and then `observation` to `version`; None starts a new version."""
        # Observation times must increase even if the system clock was set back.
        observation.observed_at_ns = time.time_ns()
        for previous, _ in self.get_latest_observations().values():
            observation.observed_at_ns = max(
                observation.observed_at_ns, previous.observed_at_ns + 1
            )
        version = version or self._create_version()
        previous_size = version.file.size
        with version.open_for_append(header) as appender:
            if is_pruned and not version.get_prune_record():
                appender.append_metadata(msgspec.json.encode(PruneRecord()))
            appender.append_data(chunks)
            observation.grew = version.file.size > previous_size or not version.list_observations()
            appender.append_metadata(msgspec.json.encode(observation))

    def delete_versions(self) -> None:
        """Delete all files. Version 1 is last, so that a partially deleted log is still listed."""
        while self.versions:
            path = self.versions.pop().file.path
            path.unlink()
            sync_directory(path.parent)


def _iter_reads(source: Readable) -> Iterator[bytes]:
    return iter(partial(source.read, FRAME_BYTES), b"")


def _read_last_row(version: LogVersion) -> bytes:
    """Return the last line of `version`, or `b""` if there is none or it is very long."""
    tail = version.read_tail(4 * FRAME_BYTES)
    last_line = tail[tail.rfind(b"\n", 0, -1) + 1 :]
    return last_line if last_line.startswith(b'{"table"') else b""
