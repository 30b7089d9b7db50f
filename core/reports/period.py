"""Parse the date range that a report covers, and the time zone of its days and hours."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta, tzinfo
lazy from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from unspool.core.common.dates import (
    DAY_MS,
    THIS_PREFIX_PATTERN,
    get_now_ms,
    parse_timestamp_ms,
    to_utc_datetime,
)
from unspool.core.errors import BadInput
from unspool.core.reports.definition import ReportFilters

_MONTH_PATTERN = re.compile(rf"\d{{4}}[-/.]\d{{1,2}}|({THIS_PREFIX_PATTERN})?month")
_WEEK_PATTERN = re.compile(f"({THIS_PREFIX_PATTERN})?week")
_DAY_PATTERN = re.compile(r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{8}|today|yesterday")
_OFFSET_SCAN_STEP_MS = 7 * DAY_MS  # no time zone changes its UTC offset twice in a week

# Outside this range, Python's date functions fail in some time zones.
_MIN_TIMESTAMP_MS = -DAY_MS
_MAX_TIMESTAMP_MS = 2**47


class ReportPeriod(Struct, frozen=True):
    """A half-open range of Unix milliseconds, and a time zone. A bound of None is unlimited."""

    since: int | None = None
    until: int | None = None  # exclusive
    zone: tzinfo | None = None  # None is the local time zone

    def to_datetime(self, timestamp_ms: int) -> datetime:
        """Convert `timestamp_ms` to a datetime in the period's time zone."""
        return to_utc_datetime(timestamp_ms).astimezone(self.zone)

    def overlaps_interval(self, started: int | None, ended: int | None) -> bool:
        """Return whether the interval overlaps the period. An unknown time satisfies no bound."""
        if self.since is not None and (ended is None or ended < self.since):
            return False
        return self.until is None or (started is not None and started < self.until)

    def clamp_to(self, day_or_month: str) -> ReportPeriod:
        """Return the intersection of the period with `day_or_month`, such as `2027-01`."""
        start_ms = _parse_start_ms(day_or_month, self.zone)
        end_ms = _parse_end_ms(day_or_month, self.zone)
        return ReportPeriod(
            since=max(start_ms, self.since or start_ms),
            until=min(end_ms, self.until or end_ms),
            zone=self.zone,
        )

    def format_description(self) -> str:
        """Describe the period in words. Return "" if it is unlimited and in the local time zone."""
        parts = []
        for word, timestamp_ms in (("since", self.since), ("before", self.until)):
            if timestamp_ms is not None:
                text = f"{word} {self.to_datetime(timestamp_ms):%Y-%m-%d %H:%M}"
                parts.append(text.removesuffix(" 00:00"))
        if self.zone:
            parts.append(str(self.zone))
        return ", ".join(parts)

    def build_local_time_sql(self, column: str, first_ms: int, last_ms: int) -> str:
        """Return SQL that converts the UTC `column` to the period's time zone.

        It is correct for values from `first_ms` to `last_ms`. DuckDB's own conversion costs more
        per row than the rest of a report does.
        """
        cases = []
        for change_ms in self._iter_offset_changes(first_ms, last_ms):
            previous_offset = self._get_offset_seconds(change_ms - 1000)
            cases.append(f"WHEN {column} < epoch_ms({change_ms}) THEN {previous_offset}")
        offset_sql = str(self._get_offset_seconds(last_ms))
        if cases:
            offset_sql = f"CASE {' '.join(cases)} ELSE {offset_sql} END"
        return f"{column} + to_seconds({offset_sql})"

    def _get_offset_seconds(self, timestamp_ms: int) -> int:
        offset = self.to_datetime(timestamp_ms).utcoffset() or timedelta()
        return round(offset.total_seconds())

    def _iter_offset_changes(self, first_ms: int, last_ms: int) -> Iterator[int]:
        """Yield each time at which the UTC offset changes, by a binary search within each week."""
        for low in range(first_ms, last_ms, _OFFSET_SCAN_STEP_MS):
            high = min(low + _OFFSET_SCAN_STEP_MS, last_ms)
            old_offset = self._get_offset_seconds(low)
            if old_offset == self._get_offset_seconds(high):
                continue
            while high - low > 1:
                middle = (low + high) // 2
                if self._get_offset_seconds(middle) == old_offset:
                    low = middle
                else:
                    high = middle
            yield high


def parse_period(filters: ReportFilters, default_days: int | None) -> ReportPeriod:
    """Parse `filters.since` and `filters.until`. Without either, cover the last `default_days`."""
    zone = _parse_time_zone(filters.tz) if filters.tz else None
    since = filters.since or None
    until = filters.until or None
    if default_days and since is None and until is None:
        first_day = _to_date(get_now_ms(), zone) - timedelta(days=default_days - 1)
        since = first_day.isoformat()
    if isinstance(since, str):
        since = None if since.strip().lower() == "all" else _parse_start_ms(since, zone)
    if isinstance(until, str):
        until = _parse_end_ms(until, zone)
    if since is not None and until is not None and since >= until:
        raise BadInput(
            f"cannot use the period from {filters.since!r} until {filters.until!r}: "
            "it ends before it begins"
        )
    return ReportPeriod(since=since, until=until, zone=zone)


def _to_date(timestamp_ms: int, zone: tzinfo | None) -> date:
    return to_utc_datetime(timestamp_ms).astimezone(zone).date()


def _parse_time_zone(name: str) -> tzinfo:
    """Return the IANA time zone `name`, ignoring case."""
    keys_by_lowercase = {key.lower(): key for key in ("UTC", *available_timezones())}
    try:
        return ZoneInfo(keys_by_lowercase.get(name.lower(), name))
    except LookupError, ValueError, OSError:
        raise BadInput(
            f"unknown time zone {name!r}; expected a name such as UTC or Europe/Paris"
        ) from None


def _parse_start_ms(text: str, zone: tzinfo | None) -> int:
    """Return the time at which the date `text` begins in `zone`."""
    timestamp_ms = parse_timestamp_ms(text, zone)
    if not _MIN_TIMESTAMP_MS <= timestamp_ms < _MAX_TIMESTAMP_MS:
        raise BadInput(f"cannot use the date {text!r}: it is too far from the present")
    return timestamp_ms


def _parse_end_ms(text: str, zone: tzinfo | None) -> int:
    """Return the start of the day, week or month after `text`. A point in time is its own end."""
    start_ms = _parse_start_ms(text, zone)
    first_day = _to_date(start_ms, zone)
    normalized_text = text.strip().lower()
    if _MONTH_PATTERN.fullmatch(normalized_text):
        return _parse_start_ms(f"{first_day + timedelta(days=31):%Y-%m}", zone)
    if _WEEK_PATTERN.fullmatch(normalized_text):
        return _parse_start_ms(str(first_day + timedelta(days=7)), zone)
    if _DAY_PATTERN.fullmatch(normalized_text):
        return _parse_start_ms(str(first_day + timedelta(days=1)), zone)
    return start_ms
