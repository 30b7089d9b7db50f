"""Splitting and decoding of JSON lines that may be truncated, corrupt, huge or wrongly typed."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec

MAX_LINE_BYTES = 512_000_000

_MIN_TIMESTAMP_MS = 946_684_800_000  # the year 2000
_MAX_TIMESTAMP_MS = 4_102_444_800_000  # the year 2100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

# Field types for records. `decode_record` drops an out-of-range value, so that no sum overflows.
BoundedCount = Annotated[int, msgspec.Meta(ge=0, le=2**36)]
TimestampMs = Annotated[int, msgspec.Meta(ge=_MIN_TIMESTAMP_MS, le=_MAX_TIMESTAMP_MS)]
ExitCode = Annotated[int, msgspec.Meta(ge=-(2**32), le=2**32)]

_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")
_PATH_SEGMENT = re.compile(r"\.(\w+)|\[(\d+)\]")
_MAX_REMOVED_FIELDS = 200
_MAX_INTEGER_DIGITS = 99


class UnreadableRecord(ValueError):
    """A line cannot be decoded. The message is stored as `problems.reason`."""


def split_lines(chunks: Iterable[bytes]) -> Iterator[tuple[bytes | None, int]]:
    """Yield each line in `chunks` with its size in bytes. Only the last can lack a newline.

    A line longer than `MAX_LINE_BYTES` is not buffered, and is yielded as None.
    """
    partial_line: list[bytes] = []
    partial_size = 0
    for chunk in chunks:
        start = 0
        while end := chunk.find(b"\n", start) + 1:
            if partial_size:
                line_size = partial_size + end
                if line_size <= MAX_LINE_BYTES:
                    yield b"".join([*partial_line, chunk[:end]]), line_size
                else:
                    yield None, line_size
                partial_line = []
                partial_size = 0
            else:
                yield chunk[start:end], end - start
            start = end
        partial_size += len(chunk) - start
        if partial_size > MAX_LINE_BYTES:
            partial_line.clear()
        elif partial_size:
            partial_line.append(chunk[start:])
    if 0 < partial_size <= MAX_LINE_BYTES:
        yield b"".join(partial_line), partial_size


def decode_record[T](decoder: msgspec.json.Decoder[T], data: bytes | str) -> T:
    """Decode the JSON record `data`, repairing it if necessary, or raise `UnreadableRecord`.

    An invalid character becomes U+FFFD, and a field that fails validation is dropped.
    """
    try:
        try:
            return decoder.decode(data)
        except msgspec.DecodeError, UnicodeError:
            return _repair_and_decode(decoder, data)
    except RecursionError:
        raise UnreadableRecord("nested too deeply") from None


def _repair_and_decode[T](decoder: msgspec.json.Decoder[T], data: bytes | str) -> T:
    """Parse `data` leniently, then remove invalid fields until `decoder` accepts it."""
    text = data if isinstance(data, str) else data.decode("utf-8-sig", "replace")
    text = text.strip("\0 \r\n").replace("\0", "\ufffd")
    try:
        value = json.loads(
            text,
            strict=False,
            parse_int=_parse_short_integer,
            parse_float=_parse_finite_float,
            parse_constant=_parse_finite_float,
        )
    except ValueError:
        raise UnreadableRecord("not JSON") from None
    for _ in range(_MAX_REMOVED_FIELDS):
        try:
            repaired = _LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))
            return decoder.decode(repaired)
        except msgspec.ValidationError as error:
            _remove_invalid_field(value, error)
        except msgspec.DecodeError:
            break
    raise UnreadableRecord("not a record")


def _parse_short_integer(digits: str) -> int | None:
    return int(digits) if len(digits) <= _MAX_INTEGER_DIGITS else None


def _parse_finite_float(text: str) -> float | None:
    value = float(text)
    return value if math.isfinite(value) else None


def _remove_invalid_field(value: Any, error: msgspec.ValidationError) -> None:
    """Delete the field of `value` that caused `error`.

    msgspec gives the field's path only in the message, as in "- at `$.message.content[0].text`".
    It writes a dict key as `[...]`, in which case the entire dict is deleted.
    """
    path = str(error).rpartition(" - at `$")[2]
    resolvable_path = path.partition("[...]")[0]
    segments = [name or int(index) for name, index in _PATH_SEGMENT.findall(resolvable_path)]
    if not segments or not path.startswith((".", "[")):
        raise UnreadableRecord("not a record")
    for segment in segments[:-1]:
        value = value[segment]
    del value[segments[-1]]


def validate_timestamp(timestamp_ms: int) -> int | None:
    """Return `timestamp_ms` if it is between the years 2000 and 2100, and None otherwise.

    Other values come from a wrong clock, and can be outside the range of `datetime`.
    """
    return timestamp_ms if _MIN_TIMESTAMP_MS <= timestamp_ms <= _MAX_TIMESTAMP_MS else None


def to_timestamp_ms(value: datetime | None) -> int | None:
    """Convert `value` to validated Unix milliseconds. A naive datetime is in UTC."""
    if value is None:
        return None
    if not value.tzinfo:
        value = value.replace(tzinfo=UTC)
    return validate_timestamp((value - _EPOCH) // _MILLISECOND)


def encode_row(table: str, row_id: object, **columns: object) -> bytes:
    """Encode a row of an agent's database as one line of an archived log."""
    return msgspec.json.encode({"table": table, "id": str(row_id), **columns}) + b"\n"
