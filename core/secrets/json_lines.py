"""Masking of large amounts of JSON. Only the lines that match the prefilter are decoded."""

from collections.abc import Iterator
from typing import Any

import msgspec
import re2

from unspool.core.common.jsonl import UnreadableRecord, decode_record
from unspool.core.secrets.masking import mask_text, mask_value
from unspool.core.secrets.rules import PREFILTER_PATTERN

_ENCODER = msgspec.json.Encoder(enc_hook=str)
_DECODER = msgspec.json.Decoder(Any)
# Some JSON encoders escape an ellipsis, a letter or a slash, which the prefilter would then miss.
_OPTIONAL_ESCAPES = r"\\u(?:2026|00[67])|:\\/\\/"
_PREFILTER = re2.compile(f"{PREFILTER_PATTERN}|{_OPTIONAL_ESCAPES}".encode())


def mask_json_lines(lines: bytes) -> bytes:
    """Mask the complete JSON lines in `lines`. A line without a secret stays byte-identical."""
    parts = []
    previous_end = 0
    for start, end in _iter_candidate_ranges(lines):
        parts += [lines[previous_end:start], _mask_line(lines[start:end])]
        previous_end = end
    if not parts:
        return lines
    return b"".join([*parts, lines[previous_end:]])


def mask_bytes(data: bytes) -> bytes:
    """Mask `data` as UTF-8 text. Use this for content that is not JSON."""
    if not _PREFILTER.search(data):
        return data
    return mask_text(data.decode(errors="replace")).encode()


def mask_values[T](values: list[T]) -> list[T]:
    """Apply `mask_value` to each of `values`, skipping those that cannot contain a secret."""
    return [
        mask_value(value) if _PREFILTER.search(_ENCODER.encode(value)) else value
        for value in values
    ]


def _iter_candidate_ranges(lines: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each line that matches the prefilter."""
    end = 0
    while match := _PREFILTER.search(lines, end):
        start = max(end, lines.rfind(b"\n", 0, match.start()) + 1)
        end = lines.find(b"\n", match.end()) + 1 or len(lines)
        yield start, end


def _mask_line(line: bytes) -> bytes:
    try:
        record = decode_record(_DECODER, line)
        masked_record = mask_value(record)
    except UnreadableRecord, RecursionError:
        return mask_bytes(line)
    if masked_record == record:
        return line
    line_ending = b"\n" if line.endswith(b"\n") else b""
    return msgspec.json.encode(masked_record) + line_ending
