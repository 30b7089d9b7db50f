"""The format of an archive file: appended zstd frames, which `zstd -d` decompresses to the log.

Everything else is in skippable frames, which zstd ignores. A header frame precedes each data frame
and has its sizes and checksum, so that any offset can be read without decompressing the earlier
data. The other skippable frames are metadata frames, which contain JSON.
"""

import io
import os
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from zlib_ng.zlib_ng import crc32  # at least four times as fast as zlib's, and used on every byte

# Decompresses a frame more than twice as fast as `compression.zstd`, by reusing its context.
lazy import zstandard

from unspool.core.errors import UnspoolError

FRAME_BYTES = 256 * 1024

_SKIPPABLE_HEADER = struct.Struct("<II")  # magic number, payload size
_DATA_HEADER = struct.Struct("<III")  # compressed size, uncompressed size, CRC-32
_DATA_MAGIC = 0x184D2A5D
_METADATA_MAGIC = 0x184D2A5E
_ENCODED_MAGICS = [magic.to_bytes(4, "little") for magic in (_DATA_MAGIC, _METADATA_MAGIC)]
_MAX_PARTIAL_FRAME_BYTES = 2 * FRAME_BYTES
_MAX_CACHED_FRAMES = 64
_COMPRESSION_LEVEL = 1


class ArchiveDamaged(UnspoolError):
    """A data frame cannot be decompressed, or does not match its checksum."""


class Readable(Protocol):
    """The part of a binary file's interface that the archive reads a source through."""

    def read(self, size: int, /) -> bytes: ...


class ChunkReader:
    """A `Readable` over an iterable of chunks of any size."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._buffer = io.BytesIO()

    def read(self, size: int, /) -> bytes:
        """Return the next `size` bytes, or fewer at the end."""
        data = self._buffer.read(size)
        while len(data) < size and (chunk := next(self._chunks, None)) is not None:
            self._buffer = io.BytesIO(chunk)
            data += self._buffer.read(size - len(data))
        return data


class Frame(NamedTuple):
    """The location and checksum of one data frame."""

    offset: int  # in the uncompressed log
    size: int
    position: int  # in the archive file
    stored_size: int
    crc: int


class FrameFile:
    """An archive file, indexed by its frame headers. The file is created by the first append."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.frames: list[Frame] = []
        self.metadata_frames: list[bytes] = []
        self.size = 0  # of the uncompressed log
        self.is_corrupt = False  # damaged before its last frame, so it must not be appended to
        self._valid_end = 0  # the position after the last complete frame
        # A sync parses what it has just appended, so that data is not decompressed again.
        self._appended_data: dict[Frame, bytes] = {}
        if path.exists():
            self._scan_headers()

    def _scan_headers(self) -> None:
        """Index all complete frames, and set `is_corrupt` if more than a partial frame follows."""
        with self.path.open("rb", buffering=4096) as file:
            file_size = os.fstat(file.fileno()).st_size
            while len(header := file.read(_SKIPPABLE_HEADER.size)) == _SKIPPABLE_HEADER.size:
                magic, payload_size = _SKIPPABLE_HEADER.unpack(header)
                end = self._valid_end + _SKIPPABLE_HEADER.size + payload_size
                if magic not in (_DATA_MAGIC, _METADATA_MAGIC) or end > file_size:
                    break
                payload = file.read(payload_size)
                if magic == _METADATA_MAGIC:
                    self.metadata_frames.append(payload)
                elif payload_size == _DATA_HEADER.size:
                    stored_size, size, crc = _DATA_HEADER.unpack(payload)
                    if end + stored_size > file_size:
                        break
                    self.frames.append(Frame(self.size, size, end, stored_size, crc))
                    self.size += size
                    end = file.seek(end + stored_size)
                self._valid_end = end
            file.seek(self._valid_end + 1)
            remainder = file.read(_MAX_PARTIAL_FRAME_BYTES)
        # A crash can only truncate the last frame. A frame after the bad one means disk corruption.
        has_later_frame = any(magic in remainder for magic in _ENCODED_MAGICS)
        self.is_corrupt = has_later_frame or len(remainder) == _MAX_PARTIAL_FRAME_BYTES

    def register_frame(self, frame: Frame, data: bytes) -> None:
        """Add a `frame` that `FrameAppender` has written, with its uncompressed `data`."""
        self.frames.append(frame)
        self.size += frame.size
        if len(self._appended_data) < _MAX_CACHED_FRAMES:
            self._appended_data[frame] = data

    def find_frame_index(self, offset: int) -> int:
        """Return the index in `frames` of the frame that contains the log offset `offset`."""
        return max(0, bisect_right(self.frames, offset, key=lambda frame: frame.offset) - 1)

    def iter_chunks(self, offset: int = 0) -> Iterator[bytes]:
        """Yield the log from `offset` to its end, one frame at a time."""
        if offset >= self.size:
            return
        decompressor = zstandard.ZstdDecompressor()
        with self.path.open("rb", buffering=0) as file:
            for frame in self.frames[self.find_frame_index(offset) :]:
                data = self._appended_data.pop(frame, None)
                if not data:
                    data = self._read_frame(file, frame, decompressor)
                yield data[offset - frame.offset :] if offset > frame.offset else data

    def iter_prefix_chunks(self, size: int) -> Iterator[bytes]:
        """Yield the first `size` bytes of the log. The caller may append while it iterates."""
        for frame, data in zip(self.frames.copy(), self.iter_chunks(), strict=False):
            if frame.offset >= size:
                break
            yield data[: size - frame.offset]

    def _read_frame(
        self, file: BinaryIO, frame: Frame, decompressor: zstandard.ZstdDecompressor
    ) -> bytes:
        file.seek(frame.position)
        try:
            data = decompressor.decompress(file.read(frame.stored_size))
        except zstandard.ZstdError, MemoryError:
            data = b""
        if len(data) != frame.size or crc32(data) != frame.crc:
            raise ArchiveDamaged(f"{self.path} is damaged at byte {frame.position}")
        return data

    def matches_source(self, source: Readable, offset: int = 0) -> bool:
        """Return whether one of `source` and the log from `offset` is a prefix of the other.

        If so, `source` is left at the first byte that is not archived.
        """
        for frame in self.frames:
            if frame.offset < offset:
                continue
            data = source.read(frame.size)
            if len(data) < frame.size:
                if source.read(1):  # the source grew during the comparison
                    return False
                return next(self.iter_chunks(frame.offset)).startswith(data)
            if crc32(data) != frame.crc:
                return False
        return True

    @contextmanager
    def open_for_append(self) -> Iterator[FrameAppender]:
        """Remove a partial last frame, yield an appender, and flush the file to disk afterwards."""
        is_new = not self.path.exists()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.truncate(self._valid_end)
            file.seek(self._valid_end)
            try:
                yield FrameAppender(self, file)
            finally:
                file.flush()
                self._valid_end = file.tell()
            os.fsync(file.fileno())
        if is_new:
            sync_directory(self.path.parent)


class FrameAppender:
    """Writes frames to the end of a `FrameFile`. Obtain one from `FrameFile.open_for_append`."""

    def __init__(self, frame_file: FrameFile, file: BinaryIO) -> None:
        self._frame_file = frame_file
        self._file = file

    def append_metadata(self, payload: bytes) -> None:
        """Append a metadata frame that contains `payload`."""
        self._file.write(_SKIPPABLE_HEADER.pack(_METADATA_MAGIC, len(payload)) + payload)
        self._frame_file.metadata_frames.append(payload)

    def append_data(self, chunks: Iterable[bytes]) -> None:
        """Compress `chunks` into data frames of at most `FRAME_BYTES` and append them."""
        compressor = zstandard.ZstdCompressor(level=_COMPRESSION_LEVEL)
        for data in _iter_frame_sized_chunks(chunks):
            compressed = compressor.compress(data)
            crc = crc32(data)
            header = _DATA_HEADER.pack(len(compressed), len(data), crc)
            self._file.write(_SKIPPABLE_HEADER.pack(_DATA_MAGIC, len(header)) + header)
            frame = Frame(
                offset=self._frame_file.size,
                size=len(data),
                position=self._file.tell(),
                stored_size=len(compressed),
                crc=crc,
            )
            self._file.write(compressed)
            self._frame_file.register_frame(frame, data)


def _iter_frame_sized_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup `chunks` into chunks of `FRAME_BYTES`. Only the last can be shorter."""
    buffer: list[bytes] = []
    buffered_size = 0
    for chunk in chunks:
        buffer.append(chunk)
        buffered_size += len(chunk)
        if buffered_size < FRAME_BYTES:
            continue
        data = b"".join(buffer)
        buffered_size %= FRAME_BYTES
        for start in range(0, len(data) - buffered_size, FRAME_BYTES):
            yield data[start : start + FRAME_BYTES]
        buffer = [data[-buffered_size:]] if buffered_size else []
    if buffered_size:
        yield b"".join(buffer)


def sync_directory(path: Path) -> None:
    """Flush the directory `path`, so that a file's creation or removal survives a power loss."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
