"""Format table cells for display. The suffix of a column's name determines its unit."""

from datetime import datetime
from decimal import Decimal

from unspool.core.common.formatting import format_compact_number, format_duration
from unspool.core.common.text import to_single_line

_UNITS = ("usd", "share", "ms", "tokens")
_IDENTIFIER_SUFFIXES = ("number", "year", "line", "code")  # integers without digit grouping
_MAX_CELL_CHARACTERS = 200
_MAX_FORMATTED_MAGNITUDE = 1e30


def get_column_unit(column: str) -> str | None:
    """Return the unit of `column`: `usd`, `share` (0 to 1), `ms`, `tokens`, or None."""
    suffix = column.rpartition("_")[2]
    return suffix if suffix in _UNITS else None


def format_column_heading(column: str) -> str:
    """Return `column` with spaces for underscores, and without a unit that each cell displays."""
    return column.removesuffix("_usd").removesuffix("_ms").replace("_", " ")


def is_number(value: object) -> bool:
    """Return whether `value` is numeric. Booleans are not."""
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def format_cell(column: str, value: object) -> str:
    """Return `value` as one line of at most 200 characters. Null becomes an empty string."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int() | float() | Decimal():
            if abs(float(value)) < _MAX_FORMATTED_MAGNITUDE:  # false for infinity and NaN too
                return _format_number(column, value)
            return str(value)
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
        case list():
            text = ", ".join(format_cell(column, element) for element in value)
            return to_single_line(text, _MAX_CELL_CHARACTERS)
    return to_single_line(str(value), _MAX_CELL_CHARACTERS)


def _format_number(column: str, value: int | float | Decimal) -> str:
    match get_column_unit(column):
        case "usd":
            return "<$0.01" if 0 < value < 0.005 else f"${value:,.2f}"
        case "share":
            return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"
        case "ms":
            return f"{value:.0f}ms" if value < 999.5 else format_duration(round(value))
        case "tokens":
            return format_compact_number(float(value))
    if isinstance(value, int):
        return str(value) if column.endswith(_IDENTIFIER_SUFFIXES) else f"{value:,}"
    return f"{value:.2g}" if 0 < abs(float(value)) < 1 else f"{value:,.1f}"
