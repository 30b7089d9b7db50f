"""The text and JSON forms of rates, for `unspool prices`."""

from collections.abc import Iterator
from typing import Any

from unspool.core.common.dates import DAY_MS, to_utc_datetime
from unspool.core.pricing.rates import STANDARD_SPEED, UNBOUNDED, Rate

DOLLAR_FIELDS = ("input", "cache_read", "cache_write", "cache_write_1h", "output")

_CONDITION_TEMPLATES = {
    "speed": "{}",
    "since": "since {}",
    "before": "before {}",
    "hours_utc": "{} UTC",
    "above": "context above {:,}",
    "up_to": "context up to {:,}",
}


def _serialize_conditions(rate: Rate) -> dict[str, Any]:
    """Return the conditions under which `rate` applies, with None for an unbounded one."""
    hours = f"{to_utc_datetime(rate.day_start):%H:%M}-{to_utc_datetime(rate.day_end):%H:%M}"
    return {
        "speed": rate.speed,
        "since": f"{to_utc_datetime(rate.since):%Y-%m-%d}" if rate.since else None,
        "before": f"{to_utc_datetime(rate.until):%Y-%m-%d}" if rate.until < UNBOUNDED else None,
        "hours_utc": hours if rate.day_end - rate.day_start < DAY_MS else None,
        "above": rate.min_context - 1 if rate.min_context else None,
        "up_to": rate.context_limit - 1 if rate.context_limit < UNBOUNDED else None,
    }


def format_rate_conditions(rate: Rate) -> str:
    """Describe when `rate` applies, such as `before 2026-03-13, context above 200,000`."""
    phrases = [
        _CONDITION_TEMPLATES[name].format(value)
        for name, value in _serialize_conditions(rate).items()
        if value not in (None, STANDARD_SPEED)
    ]
    return ", ".join(phrases) or STANDARD_SPEED


def serialize_rates(table_name: str, rates: dict[str, list[Rate]]) -> list[dict[str, Any]]:
    """Return one JSON record per rate. A model without a price gets one record with null rates."""
    records = []
    for model, rate in iter_model_rates(rates):
        record: dict[str, Any] = {"model": model}
        if rate:
            record |= _serialize_conditions(rate)
        for name in (*DOLLAR_FIELDS, "priced_as"):
            record[name] = getattr(rate, name) if rate else None
        record["price_table"] = table_name
        records.append(record)
    return records


def iter_model_rates(rates: dict[str, list[Rate]]) -> Iterator[tuple[str, Rate | None]]:
    """Yield `(model, rate)` for each rate, and `(model, None)` for a model without a price."""
    for model, model_rates in rates.items():
        if not model_rates:
            yield model, None
        for rate in model_rates:
            yield model, rate
