"""The lookup of models' rates in the price table, combined with the user's `[[prices]]`."""

import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from datetime import date

import msgspec
from msgspec.structs import replace

from unspool.core.config.paths import Store
from unspool.core.config.settings import PriceSetting
from unspool.core.errors import UnspoolError
from unspool.core.pricing.inputs import PriceInputs, get_download_path
from unspool.core.pricing.rates import (
    STANDARD_SPEED,
    Rate,
    build_rate,
    list_model_id_variants,
    resolve_overlapping_rates,
    to_utc_midnight_ms,
)

_WORKER_MODULE = "unspool.core.pricing.genai_worker"
_WORKER_TIMEOUT_SECONDS = 60

# The worker's results, by the file signature of the downloaded table and the model id.
_cached_rates: dict[tuple[tuple[int, ...], str], list[Rate]] = {}
_cache_lock = threading.Lock()


class PricesUnreadable(UnspoolError):
    """The price lookup failed. The message is displayed in place of the price table's name."""

    def __init__(self, price_inputs: PriceInputs, reason: object) -> None:
        super().__init__(f"{format_price_table_name(price_inputs)} (unreadable: {reason})")


def format_price_table_name(price_inputs: PriceInputs) -> str:
    """Name the source of the prices, such as `genai-prices 0.4.2, with your own prices`."""
    name = f"genai-prices {price_inputs.library_version}"
    if price_inputs.download_signature:
        _size, mtime_ns = price_inputs.download_signature
        name += f", refreshed {date.fromtimestamp(mtime_ns / 1e9)}"
    if price_inputs.overrides:
        name += ", with your own prices"
    return name


def resolve_rates(
    store: Store, price_inputs: PriceInputs, models: Collection[str]
) -> dict[str, list[Rate]]:
    """Return the non-overlapping rates of each of `models`. An unpriced model has an empty list."""
    overrides_by_model = {model: _find_overrides(price_inputs, model) for model in models}
    aliased_models = {
        override.same_as
        for overrides in overrides_by_model.values()
        for override in overrides
        if override.same_as
    }
    list_rates = _get_list_rates(store, price_inputs, {*models, *aliased_models})
    resolved_rates = {}
    for model, overrides in overrides_by_model.items():
        rates = list(list_rates[model])
        context_window = rates[0].context_window if rates else None
        for override in overrides:
            if override.same_as:
                rates += list_rates[override.same_as]
            else:
                rates.append(_build_override_rate(override, context_window))
        resolved_rates[model] = [
            replace(rate, model=model) for rate in resolve_overlapping_rates(rates)
        ]
    return resolved_rates


def prefetch_rates(store: Store, models: Collection[str]) -> None:
    """Look up `models` in a background thread, ahead of the first sync of a new `store`."""

    def fetch_rates() -> None:
        with suppress(PricesUnreadable):  # the sync retries, and reports the error
            resolve_rates(store, PriceInputs(), models)

    threading.Thread(target=fetch_rates, daemon=True).start()


def clear_rate_cache() -> None:
    """Discard the rates that this process has looked up."""
    with _cache_lock:
        _cached_rates.clear()


def _find_overrides(price_inputs: PriceInputs, model: str) -> list[PriceSetting]:
    model_ids = list_model_id_variants(model)
    return [override for override in price_inputs.overrides if override.model.lower() in model_ids]


def _build_override_rate(override: PriceSetting, context_window: int | None) -> Rate:
    assert override.input is not None and override.output is not None
    rate = build_rate(
        input=override.input,
        output=override.output,
        cache_read=override.cache_read,
        cache_write=override.cache_write,
        cache_write_1h=override.cache_write_1h,
    )
    return replace(
        rate,
        priced_as="settings",
        speed=override.speed or STANDARD_SPEED,
        since=to_utc_midnight_ms(override.since) if override.since else 0,
        min_context=override.above + 1 if override.above else 0,
        context_window=context_window,
    )


def _get_list_rates(
    store: Store, price_inputs: PriceInputs, models: set[str]
) -> dict[str, list[Rate]]:
    """Return the price table's rates for `models`. The worker runs only for uncached models."""
    signature = price_inputs.download_signature
    with _cache_lock:
        if uncached_models := [
            model for model in models if (signature, model) not in _cached_rates
        ]:
            for model, rates in _run_worker(store, price_inputs, uncached_models).items():
                _cached_rates[signature, model] = rates
        return {model: _cached_rates[signature, model] for model in models}


def _run_worker(
    store: Store, price_inputs: PriceInputs, models: list[str]
) -> dict[str, list[Rate]]:
    """Look up `models` in a subprocess. Importing genai-prices would permanently use 30 MB."""
    command = [sys.executable, "-P", "-m", _WORKER_MODULE]
    if price_inputs.download_signature:
        command.append(str(get_download_path(store)))
    try:
        process = subprocess.run(
            command,
            input=msgspec.json.encode(models),
            capture_output=True,
            timeout=_WORKER_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PricesUnreadable(price_inputs, error) from error
    if process.returncode:
        last_error_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise PricesUnreadable(price_inputs, last_error_line)
    return msgspec.json.decode(process.stdout, type=dict[str, list[Rate]])
