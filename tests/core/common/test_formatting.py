"""The short forms of numbers, durations and sizes."""

import pytest

from unspool.core.common.formatting import format_byte_size, format_compact_number, format_duration


@pytest.mark.parametrize(
    ("number", "expected"),
    [(999, "999"), (1000, "1.0k"), (9949, "9.9k"), (999_600, "1.0M"), (12e6, "12M")],
)
def test_format_compact_number(number, expected):
    assert format_compact_number(number) == expected


@pytest.mark.parametrize(
    ("duration_ms", "expected"),
    [(400, "0.4s"), (59_000, "59s"), (61_000, "1m 01s"), (900_000, "15m"), (7_260_000, "2h 01m")],
)
def test_format_duration(duration_ms, expected):
    assert format_duration(duration_ms) == expected


@pytest.mark.parametrize(("byte_count", "expected"), [(12, "12 B"), (2_100_000_000, "2.1 GB")])
def test_format_byte_size(byte_count, expected):
    assert format_byte_size(byte_count) == expected
