"""The subprocess that converts genai-prices' entries to rates. `lookup.py` starts it.

Its optional argument is the path of a downloaded price table. It reads a JSON list of model ids
from stdin, and writes a JSON object with the rates of each model to stdout.
"""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime
from itertools import pairwise, product
from pathlib import Path

import msgspec
from genai_prices import types
from genai_prices.data_snapshot import DataSnapshot, get_snapshot
from msgspec.structs import replace

from unspool.core.common.dates import DAY_MS, to_utc_datetime
from unspool.core.pricing.rates import (
    STANDARD_SPEED,
    UNBOUNDED,
    Rate,
    build_rate,
    list_model_id_variants,
    to_utc_midnight_ms,
)

type _Constraint = types.StartDateConstraint | types.TimeOfDateConstraint | None

_SPEED_KEYS = ("speed", "service_tier")
_TOKEN_TYPES = ("input", "output", "cache_read", "cache_write", "cache_write_5m", "cache_write_1h")
# `Rate` cannot represent these fees. A model that has one is left unpriced, not underpriced.
_UNSUPPORTED_FEES = ("requests_kcount", "output_reasoning_mtok")


def parse_price_table(content: bytes) -> DataSnapshot:
    """Parse a downloaded price table.

    This calls a private function of genai-prices, whose public API only parses a table that it
    downloads itself. tests/core/pricing/test_prices.py fails if that function changes.
    """
    payload = json.loads(content)
    entries = payload["providers"] if isinstance(payload, dict) else payload
    providers = types._providers_from_raw([{**entry, "extractors": None} for entry in entries])
    if not any(provider.models for provider in providers):
        raise ValueError("it lists no models")
    return DataSnapshot(providers, from_auto_update=True)


def find_model_rates(table: DataSnapshot, model: str) -> list[Rate]:
    """Return the rates of the first variant of the id `model` that `table` has."""
    if model.endswith(":free"):  # a reseller's free tier, to which the list price does not apply
        return []
    for model_id in list_model_id_variants(model):
        try:
            provider, entry = table.find_provider_model(model_id, None, None, None)
            entry_name = f"{provider.id}/{entry.id}"
            return [
                replace(rate, priced_as=entry_name, context_window=entry.context_window)
                for rate in _iter_entry_rates(entry)
            ]
        except LookupError:
            continue
    return []


def _iter_entry_rates(entry: types.ModelInfo) -> Iterator[Rate]:
    """Query `entry` once for each speed, date range and time of day that has a constant price."""
    variants = entry.price_variants or []
    conditional_prices = entry.prices if isinstance(entry.prices, list) else []
    constraints = [price.constraint for price in conditional_prices]
    constraints += [variant.constraint for variant in variants]
    speeds = {
        variant.when[key] for variant in variants for key in _SPEED_KEYS if key in variant.when
    }
    speeds = (speeds - {"default"}) | {STANDARD_SPEED}
    for speed, (since, until), (day_start, day_end) in product(
        sorted(speeds), _list_date_ranges(constraints), _list_time_of_day_ranges(constraints)
    ):
        request_time = to_utc_datetime(since + day_start)
        context = dict.fromkeys(_SPEED_KEYS, speed)
        has_variant = any(_is_active(variant, context, request_time) for variant in variants)
        if speed != STANDARD_SPEED and not has_variant:
            continue  # the library would fall back to the standard price, which would be wrong
        for rate in _iter_context_tier_rates(entry.get_prices(request_time, context)):
            yield replace(
                rate, speed=speed, since=since, until=until, day_start=day_start, day_end=day_end
            )


def _is_active(variant: types.PriceVariant, context: dict[str, str], time: datetime) -> bool:
    if variant.constraint is not None and not variant.constraint.active(time):
        return False
    return variant.when.items() <= context.items()


def _list_date_ranges(constraints: list[_Constraint]) -> list[tuple[int, int]]:
    """Split all time, in Unix milliseconds, at the start dates in `constraints`."""
    boundaries = {0, UNBOUNDED}
    for constraint in constraints:
        if isinstance(constraint, types.StartDateConstraint):
            boundaries.add(to_utc_midnight_ms(constraint.start_date))
    return list(pairwise(sorted(boundaries)))


def _list_time_of_day_ranges(constraints: list[_Constraint]) -> list[tuple[int, int]]:
    """Split the UTC day, in milliseconds, at the start and end times in `constraints`."""
    boundaries = {0, DAY_MS}
    for constraint in constraints:
        if isinstance(constraint, types.TimeOfDateConstraint):
            for time in (constraint.start_time, constraint.end_time):
                on_first_day = datetime.combine(date(1970, 1, 1), time, time.tzinfo or UTC)
                boundaries.add(round(on_first_day.timestamp() * 1000) % DAY_MS)
    return list(pairwise(sorted(boundaries)))


def _iter_context_tier_rates(price: types.ModelPrice) -> Iterator[Rate]:
    """Yield one rate for each range of context sizes in `price`."""
    if any(getattr(price, fee) is not None for fee in _UNSUPPORTED_FEES):
        return
    unit_prices = {name: getattr(price, f"{name}_mtok", None) for name in _TOKEN_TYPES}
    boundaries = {0, UNBOUNDED}
    for unit_price in unit_prices.values():
        if isinstance(unit_price, types.TieredPrices):
            boundaries.update(tier.start + 1 for tier in unit_price.tiers)
    for min_context, context_limit in pairwise(sorted(boundaries)):
        dollars = {
            name: float(types.calc_unit_price(unit_price, 1, min_context, 1))
            for name, unit_price in unit_prices.items()
            if unit_price is not None
        }
        if "input" in dollars and "output" in dollars:
            rate = build_rate(
                input=dollars["input"],
                output=dollars["output"],
                cache_read=dollars.get("cache_read"),
                cache_write=dollars.get("cache_write_5m", dollars.get("cache_write")),
                cache_write_1h=dollars.get("cache_write_1h"),
            )
            yield replace(rate, min_context=min_context, context_limit=context_limit)


def main() -> None:
    """Look up the models on stdin, and write their rates to stdout."""
    table = parse_price_table(Path(sys.argv[1]).read_bytes()) if sys.argv[1:] else get_snapshot()
    rates = {model: find_model_rates(table, model) for model in json.load(sys.stdin.buffer)}
    sys.stdout.buffer.write(msgspec.json.encode(rates))


if __name__ == "__main__":
    main()
