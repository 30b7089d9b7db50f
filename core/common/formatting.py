"""Short display forms of numbers, sizes, durations, dates and model names."""

from unspool.core.common.dates import DAY_MS, HOUR_MS, get_now_ms, to_local_datetime

CHARACTERS_PER_TOKEN = 4  # for estimates

_AGE_UNITS = ((365 * DAY_MS, "y"), (DAY_MS, "d"), (HOUR_MS, "h"), (60_000, "m"))
_MAX_DAYS_WITHOUT_YEAR = 300


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`: `1 turn`, `1,200 turns`."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_compact_number(number: float) -> str:
    """Abbreviate `number` with k, M or B: 1,234,000 becomes `1.2M`."""
    for suffix in ("", "k", "M", "B"):
        if number < 999.5 or suffix == "B":
            break
        number /= 1000
    if suffix and number < 9.95:
        return f"{number:.1f}{suffix}"
    return f"{number:.0f}{suffix}"


def format_byte_size(byte_count: int) -> str:
    """Format `byte_count` in decimal units: `12 B`, `2.1 GB`."""
    compact = format_compact_number(byte_count)
    if compact[-1].isdigit():
        return f"{compact} B"
    unit_prefix = compact[-1].replace("B", "G")
    return f"{compact[:-1]} {unit_prefix}B"


def format_duration(duration_ms: int) -> str:
    """Format `duration_ms` in at most two units: `0.4s`, `1m 01s`, `2h 01m`, `3d`."""
    if duration_ms < 9950:
        return f"{duration_ms / 1000:.1f}s"
    seconds = round(duration_ms / 1000)
    if seconds < 60:
        return f"{seconds}s"
    if seconds < 600:
        return f"{seconds // 60}m {seconds % 60:02}s"
    if seconds < 3600:
        return f"{seconds // 60}m"
    if seconds < 48 * 3600:
        return f"{seconds // 3600}h {seconds // 60 % 60:02}m"
    return f"{seconds // 86_400}d"


def format_age(timestamp_ms: int | None) -> str:
    """Format the time since `timestamp_ms` in one unit: `now`, `5m`, `3d`."""
    if timestamp_ms is None:
        return ""
    elapsed_ms = get_now_ms() - timestamp_ms
    for unit_ms, unit in _AGE_UNITS:
        if elapsed_ms >= unit_ms:
            return f"{elapsed_ms // unit_ms}{unit}"
    return "now"


def format_day(timestamp_ms: int | None) -> str:
    """Format the local day of `timestamp_ms`: `Today`, `Mon 4 Jan`, `Tue 6 Jan 2026`."""
    if timestamp_ms is None:
        return "Undated"
    day = to_local_datetime(timestamp_ms).date()
    days_ago = (to_local_datetime(get_now_ms()).date() - day).days
    if days_ago == 0:
        return "Today"
    if days_ago == 1:
        return "Yesterday"
    label = f"{day:%a} {day.day} {day:%b}"
    if 0 < days_ago <= _MAX_DAYS_WITHOUT_YEAR:
        return label
    return f"{label} {day.year}"


def format_timestamp(timestamp_ms: int | None) -> str:
    """Format `timestamp_ms` in local time, to the minute."""
    if timestamp_ms is None:
        return ""
    return f"{to_local_datetime(timestamp_ms):%Y-%m-%d %H:%M}"


def format_model_name(model: str) -> str:
    """Remove the `claude-` prefix and the date suffix from the id `model`.

    The agent's name and the session's time are displayed next to it, and imply both.
    """
    name, _, suffix = model.rpartition("-")
    if len(suffix) == 8 and suffix.isdigit():
        model = name
    return model.removeprefix("claude-")
