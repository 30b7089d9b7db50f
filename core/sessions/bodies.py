"""Read individual records from the archive, and parse the full content of items from them."""

from functools import lru_cache

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import FrameFile
from unspool.core.archive.log import ArchivedLog
from unspool.core.cache.manifest import CachedLog
from unspool.core.model.thread import Body
from unspool.core.readers.registry import get_reader_type

_MAX_CACHED_FILES = 128
_MAX_CACHED_FRAMES = 24
_MAX_CACHED_BODIES = 200
_MAX_CACHED_BODY_CHARS = 100_000


class BodyReader:
    """Reads item content, with caches of open files, decompressed frames and small bodies.

    Adjacent items share a frame, and a search shows the same hits again on every keystroke.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._get_file = lru_cache(maxsize=_MAX_CACHED_FILES)(_open_file)
        self._get_frame = lru_cache(maxsize=_MAX_CACHED_FRAMES)(_decompress_frame)
        # Not an `lru_cache`, which cannot exclude large values.
        self._cached_bodies: dict[object, Body] = {}

    def read_record(self, log: CachedLog, offset: int) -> bytes:
        """Return the line at `offset` in `log`, without its newline. It can span several frames."""
        file = self._get_file(self._archive, log.stem, log.version, (log.size, log.parse_id))
        chunks = []
        for frame in file.frames[file.find_frame_index(offset) :]:
            data = self._get_frame(file, frame.offset)
            start = max(0, offset - frame.offset)
            end = data.find(b"\n", start)
            if end >= 0:
                chunks.append(data[start:end])
                break
            chunks.append(data[start:])
        return b"".join(chunks)

    def load_body(self, log: CachedLog, offset: int, block: int, result_offset: int | None) -> Body:
        """Return the content of the item at index `block` in the record at `offset`.

        For a tool call, `result_offset` is the offset of the record that has its result.
        """
        key = (log.stem, log.version, log.parse_id, offset, block, result_offset)
        body = self._cached_bodies.get(key)
        if body is None:
            body = self._parse_body(log, offset, block, result_offset)
            if len(self._cached_bodies) >= _MAX_CACHED_BODIES:
                self._cached_bodies.clear()
            char_count = len(body.text) + len(body.output) + len(body.diff)
            if not body.images and char_count < _MAX_CACHED_BODY_CHARS:
                self._cached_bodies[key] = body
        return body

    def _parse_body(
        self, log: CachedLog, offset: int, block: int, result_offset: int | None
    ) -> Body:
        reader = get_reader_type(log.name, log.role)(log=log.key, name=log.name)
        records = [self.read_record(log, offset)]
        if result_offset is not None:
            if reader.needs_lines_between(records[0]):
                next_offset = offset + len(records[0]) + 1
                while next_offset < result_offset:
                    records.append(self.read_record(log, next_offset))
                    next_offset += len(records[-1]) + 1
            records.append(self.read_record(log, result_offset))
        body = reader.read_body(records, block)
        load_external_output(self._archive, body)
        return body


def _open_file(archive: Archive, stem: str, version: int, _cache_key: object) -> FrameFile:
    """Open one version of a log. `_cache_key` changes when a sync, forget or prune changes it."""
    return FrameFile(archive.get_version_path(stem, version))


def _decompress_frame(file: FrameFile, offset: int) -> bytes:
    return next(file.iter_chunks(offset))


def load_external_output(archive: Archive, body: Body) -> dict[str, int]:
    """Replace a truncated `body.output` with the full text that the agent saved to another file.

    Return the size of each of `body.external_output_logs`, or 0 for one that is not archived.
    """
    size_by_name = {}
    for name in reversed(body.external_output_logs):  # so that the first existing log wins
        version = ArchivedLog(archive, archive.build_stem(name)).get_current_version()
        size_by_name[name] = version.file.size if version else 0
        if version and version.file.size:
            body.output = b"".join(version.file.iter_chunks()).decode(errors="replace")
    return size_by_name
