"""Save a reader's state, so that a log that grows is not parsed from its start again."""

from compression import zstd
from contextlib import suppress
from pathlib import Path

import msgspec

from unspool.core.cache.manifest import CachedLog
from unspool.core.config.paths import Store
from unspool.core.readers.base import Reader
from unspool.core.readers.registry import get_reader_type

# A log that has grown since it was first parsed gets a checkpoint above this size.
MIN_CHECKPOINT_BYTES = 256_000
# Most logs never grow, so at its first parse a log must be larger by this factor.
_FIRST_PARSE_FACTOR = 30
_COMPRESSION_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def load_reader(store: Store, log: CachedLog) -> Reader:
    """Return the reader that was saved at `log.offset`, or a new one if none is usable."""
    reader_type = get_reader_type(log.name, log.role)
    if log.offset:
        with suppress(OSError, EOFError, RecursionError, msgspec.DecodeError, zstd.ZstdError):
            # A stream does not allocate the size that a damaged frame header declares.
            with zstd.open(_get_checkpoint_path(store, log), "rb") as checkpoint:
                reader = msgspec.json.decode(checkpoint.read(), type=reader_type)
            if reader.offset == log.offset:
                return reader
    return reader_type(log=log.key, name=log.name)


def save_reader(store: Store, log: CachedLog, reader: Reader) -> None:
    """Save `reader` if it can be resumed and has read enough. `log` is as before the parse."""
    min_bytes = MIN_CHECKPOINT_BYTES if log.offset else MIN_CHECKPOINT_BYTES * _FIRST_PARSE_FACTOR
    if not reader.resumable or reader.mid_line or reader.offset <= min_bytes:
        return
    with suppress(RecursionError):
        # MessagePack cannot encode every number that the arguments of an open tool call contain.
        content = zstd.compress(msgspec.json.encode(reader), options=_COMPRESSION_OPTIONS)
        _get_checkpoint_path(store, log).write_bytes(content)


def _get_checkpoint_path(store: Store, log: CachedLog) -> Path:
    return store.checkpoints / str(log.key)
