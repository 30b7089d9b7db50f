"""Conversions between Unix milliseconds, datetimes and the dates that users enter."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from unspool.core.errors import BadInput

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
THIS_PREFIX_PATTERN = "this[ _-]?"  # optional before `week` and `month`

_AGE = re.compile(r"(\d{1,4})\s*(h|d|w|mo|y)[a-z]*")
_AGE_UNIT_MS = {"h": HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS, "mo": 30 * DAY_MS, "y": 365 * DAY_MS}
_YEAR_FIRST_DATE = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2}))?")
_YEAR_LAST_DATE = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}")


def get_now_ms() -> int:
    """Return the current time in Unix milliseconds."""
    return round(time.time() * 1000)


def to_local_datetime(timestamp_ms: int) -> datetime:
    """Convert Unix milliseconds to an aware datetime in the local time zone."""
    return datetime.fromtimestamp(timestamp_ms / 1000).astimezone()


def to_utc_datetime(timestamp_ms: int) -> datetime:
    """Convert Unix milliseconds to an aware datetime in UTC."""
    return datetime.fromtimestamp(timestamp_ms / 1000, UTC)


def format_iso_timestamp(timestamp_ms: int | None) -> str | None:
    """Format `timestamp_ms` like `2027-01-31T09:30:00.000Z`. None stays None."""
    if timestamp_ms is None:
        return None
    text = to_utc_datetime(timestamp_ms).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def parse_timestamp_ms(text: str, zone: tzinfo | None = None) -> int:
    """Parse a date that a user entered, and return it in Unix milliseconds.

    `text` is a date, an ISO 8601 time, `today`, `yesterday`, `this-week`, `this-month`, or an age
    such as `7d`. A value without a UTC offset is in `zone`, which defaults to the local time zone.
    """
    normalized = text.strip().lower()
    if age := _AGE.fullmatch(normalized):
        return get_now_ms() - int(age[1]) * _AGE_UNIT_MS[age[2]]
    try:
        parsed = _parse_datetime(normalized, zone)
        return round(parsed.replace(tzinfo=parsed.tzinfo or zone).timestamp() * 1000)
    except ValueError, OverflowError, OSError:
        if _YEAR_LAST_DATE.fullmatch(normalized):
            cause = "could be day-first or month-first"
        else:
            cause = "is not a date"
        raise BadInput(
            f"cannot parse the date: {text!r} {cause}; expected a value such as 2027-01-31, 7d or "
            "yesterday"
        ) from None


def _parse_datetime(text: str, zone: tzinfo | None) -> datetime:
    today = to_local_datetime(get_now_ms()).astimezone(zone).date()
    days_ago_by_name = {"today": 0, "yesterday": 1, "week": today.weekday(), "month": today.day - 1}
    days_ago = days_ago_by_name.get(re.sub(f"^{THIS_PREFIX_PATTERN}", "", text))
    if days_ago is not None:
        day = today - timedelta(days=days_ago)
        return datetime(day.year, day.month, day.day)
    if match := _YEAR_FIRST_DATE.fullmatch(text):
        return datetime(year=int(match[1]), month=int(match[2]), day=int(match[3] or 1))
    return datetime.fromisoformat(text.upper())
