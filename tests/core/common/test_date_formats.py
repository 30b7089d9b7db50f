"""Tests of the date formats that options accept."""

import pytest

from unspool.core.common.dates import parse_timestamp_ms


@pytest.mark.parametrize("text", ["2026-03-02", "2026/3/2", "2026-03-02T01:00+01:00", " 20260302 "])
def test_date_formats_parse_to_same_timestamp(text):
    assert parse_timestamp_ms(text) == 1_772_409_600_000
