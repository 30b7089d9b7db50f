"""Read the bytes of a log from an agent's directory or from another machine's archive."""

from collections.abc import Generator, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from unspool.core.archive.frames import (
    FRAME_BYTES,
    ArchiveDamaged,
    ChunkReader,
    FrameFile,
    Readable,
)
from unspool.core.readers.discovery import strip_compression_suffix
from unspool.core.sync.jobs import SourceLog


class SourceReadError(Exception):
    """A source file cannot be read. The sync skips it, whereas a store error ends the sync."""


@contextmanager
def translate_source_errors() -> Iterator[None]:
    """Re-raise I/O and decompression errors as `SourceReadError`."""
    try:
        yield
    except (OSError, zstd.ZstdError, ArchiveDamaged) as error:
        raise SourceReadError(getattr(error, "strerror", None) or error) from error


class SourceFile:
    """An open source whose read errors can be told from the write errors of the archive."""

    def __init__(self, file: Readable) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, or raise `SourceReadError`."""
        with translate_source_errors():
            return self._file.read(size)


@contextmanager
def open_source_file(source_log: SourceLog) -> Iterator[SourceFile]:
    """Open the file of `source_log`.

    A compressed file is decompressed, so that it is the same log as its uncompressed original.
    """
    discovered = source_log.discovered
    if discovered.archive_path:
        with translate_source_errors():
            frame_file = FrameFile(Path(discovered.archive_path))
        yield SourceFile(ChunkReader(frame_file.iter_chunks()))
        return
    with translate_source_errors():
        file = open(source_log.native_path, "rb")  # noqa: SIM115
    with file:
        if strip_compression_suffix(discovered.path) == discovered.path:
            yield SourceFile(file)
        else:
            yield SourceFile(ChunkReader(_iter_decompressed_chunks(file)))


def iter_source_chunks(
    source_log: SourceLog, chunk_size: int = FRAME_BYTES, last_row: bytes = b""
) -> Generator[bytes]:
    """Yield the content of `source_log`. A database yields its rows after `last_row` as lines."""
    if source_log.discovered.fetch_rows:
        with translate_source_errors():
            yield from source_log.discovered.fetch_rows(last_row)
    else:
        with open_source_file(source_log) as source:
            yield from iter(partial(source.read, chunk_size), b"")


def _iter_decompressed_chunks(file: BinaryIO) -> Iterator[bytes]:
    """Decompress `file` as far as it has been written, since the agent may still be writing it."""
    with suppress(EOFError), zstd.ZstdFile(file) as decompressed:
        # Unlike `read`, `read1` does not discard the decompressed bytes before a truncation.
        yield from iter(partial(decompressed.read1, FRAME_BYTES), b"")
