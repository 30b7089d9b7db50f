"""Spool files, which pass a job's rows and search documents to the cache writer.

A spool file is a sequence of MessagePack chunks, each preceded by its length.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

_LENGTH_BYTES = 8


class SpoolChunk(Struct):
    """The output of one parsed batch, as JSON lines."""

    rows: dict[str, bytes]  # by table name
    documents: bytes


def write_chunk(spool: BinaryIO, chunk: SpoolChunk) -> None:
    """Append `chunk` to the open file `spool`."""
    content = msgspec.msgpack.encode(chunk)
    spool.writelines((len(content).to_bytes(_LENGTH_BYTES), content))


def read_spool(path: Path) -> Iterator[SpoolChunk]:
    """Yield the chunks in the file `path`, and then delete it."""
    with path.open("rb") as spool:
        while length := int.from_bytes(spool.read(_LENGTH_BYTES)):
            yield msgspec.msgpack.decode(spool.read(length), type=SpoolChunk)
    path.unlink()
