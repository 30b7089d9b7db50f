"""Write the pruned copy of one archived file, and verify that it parses like the original."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from unspool.core.archive.frames import FrameFile
from unspool.core.archive.log import LogVersion
from unspool.core.model.thread import Action, Body, Status
from unspool.core.readers.discovery import LogRole
from unspool.core.readers.registry import create_pruner, get_reader_type


class PruneVerificationError(Exception):
    """The pruned copy of a file does not parse like the original, so it must not replace it."""


def write_pruned_copy(name: str, version: LogVersion, path: Path) -> FrameFile | None:
    """Write `version` of the log `name` to `path` without its payloads.

    Return None if it has no payloads. The caller deletes `path` in every case.
    """
    pruned_line_count = 0
    read_bytes = 0

    def iter_pruned_lines() -> Iterator[bytes]:
        nonlocal pruned_line_count, read_bytes
        pruner = create_pruner(name)
        for line in version.iter_lines():
            read_bytes += len(line)
            try:
                record = msgspec.json.decode(line, type=dict[str, object])
                original_size = len(msgspec.json.encode(record))
                pruner.prune_record(record)
                pruned_line = msgspec.json.encode(record)
            except ValueError, OverflowError, RecursionError:
                yield line  # a later release may be able to parse it
                continue
            if len(pruned_line) < original_size and line.endswith(b"\n"):
                pruned_line_count += 1
                yield pruned_line + b"\n"
            else:
                yield line

    pruned_file = version.write_replacement(path, iter_pruned_lines(), is_pruned=True)
    if not pruned_line_count:
        return None
    if read_bytes != version.file.size or version.file.is_corrupt:
        raise PruneVerificationError(f"cannot prune {name}: it was not read completely")
    if _hash_parsed_content(name, pruned_file) != _hash_parsed_content(name, version.file):
        raise PruneVerificationError(f"cannot prune {name}: the copy parses differently")
    return pruned_file


def _hash_parsed_content(name: str, file: FrameFile) -> bytes:
    """Return a digest of all that is parsed from `file`, except what pruning may change."""
    reader = get_reader_type(name, LogRole.TRANSCRIPT)(log=0, name=name)
    # Each kind of row has its own hash, because the batches of two files end at different lines.
    hashes = {field: hashlib.sha256() for field in reader.batch.__struct_fields__}
    for batch in reader.read_batches(file.iter_chunks()):
        for parsed_item in batch.parsed_items:
            item = parsed_item.item
            item.offset = 0
            item.result_offset = None
            parsed_item.body.images = []
            if item.action is Action.READ and item.status is Status.COMPLETED:
                item.output_size = 0
                item.lines = 0
                parsed_item.body = Body()
        for field, field_hash in hashes.items():
            rows = getattr(batch, field)
            if isinstance(rows, dict):
                rows = rows.values()
            for row in rows:
                field_hash.update(msgspec.json.encode(row))
    digests = [field_hash.digest() for field_hash in hashes.values()]
    return msgspec.json.encode([reader.metadata, digests])
