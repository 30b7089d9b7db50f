"""Prepare a log's original bytes for a target: masked by complete lines, in compressed chunks."""

import os
import zlib
from collections.abc import Iterator
from compression import zstd

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import FrameFile
from unspool.core.cache.manifest import CachedLog
from unspool.core.readers.discovery import LogRole
from unspool.core.secrets.json_lines import mask_bytes, mask_json_lines
from unspool.core.targets.manifest import PublishedBlob

# The uncompressed size of one row. DuckDB loads 2048 rows at once whenever it rewrites a table.
CHUNK_BYTES = 128_000
_SEGMENT_BYTES = 4_000_000  # approximately how much is masked in one call
_COMPRESSION_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class BlobUpload:
    """The bytes of a log that a target lacks.

    `start` is their offset in the log, and `blob` describes the target's copy after the upload.
    """

    def __init__(self, archive: Archive, log: CachedLog, published: PublishedBlob | None) -> None:
        """Continue `published` if it is a prefix of `log`, and otherwise start a new edition."""
        self._file = FrameFile(archive.get_version_path(log.stem, log.version))
        self._role = log.role
        parsed_size = log.offset if log.role is LogRole.TRANSCRIPT else log.size
        end = min(parsed_size, self._file.size)
        if (
            published
            and published.size <= end
            and published.fingerprint == self._compute_fingerprint(published.size)
        ):
            self.start = published.size
            edition = published.edition
        else:
            self.start = 0
            edition = int.from_bytes(os.urandom(4))
        self.blob = PublishedBlob(edition, size=end, fingerprint=self._compute_fingerprint(end))

    def build_chunks(self, is_masked: bool) -> list[tuple[int, bytes]]:
        """Return the position and the compressed data of each chunk.

        A position orders the chunks but is not an exact offset, because masking changes lengths.
        """
        mask = mask_bytes if self._role is LogRole.SIDE else mask_json_lines
        compressor = zstd.ZstdCompressor(options=_COMPRESSION_OPTIONS)
        chunks = []
        for offset, segment in self._iter_segments():
            data = mask(segment) if is_masked else segment
            for index, start in enumerate(range(0, len(data), CHUNK_BYTES)):
                chunk = data[start : start + CHUNK_BYTES]
                chunks.append((offset + index, compressor.compress(chunk, compressor.FLUSH_FRAME)))
        return chunks

    def _compute_fingerprint(self, size: int) -> int:
        """Return a checksum of the archive frames that contain the first `size` bytes."""
        frame_checksums = [frame.crc for frame in self._file.frames if frame.offset < size]
        return zlib.crc32(str(frame_checksums).encode())

    def _iter_segments(self) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and content of each run of complete lines.

        A side file is one segment, because a private key in it can span many lines.
        """
        offset = self.start
        buffer = bytearray()
        for data in self._file.iter_chunks(self.start):
            buffer += data[: self.blob.size - offset - len(buffer)]
            if len(buffer) < _SEGMENT_BYTES or self._role is LogRole.SIDE:
                continue
            end = buffer.rfind(b"\n", len(buffer) - len(data)) + 1
            if end:
                yield offset, bytes(buffer[:end])
                offset += end
                buffer = buffer[end:]
        if buffer:
            yield offset, bytes(buffer)
