"""Update the manifest's token rates when a new model appears or the price inputs change."""

from unspool.core.cache.manifest import Manifest
from unspool.core.config.paths import Store
from unspool.core.pricing.inputs import PriceInputs
from unspool.core.pricing.lookup import PricesUnreadable, format_price_table_name, resolve_rates


def update_rates(store: Store, prices: PriceInputs, manifest: Manifest) -> bool:
    """Set `manifest.rates` for every model in its logs, and return whether any rate changed."""
    models = {model for log in manifest.logs.values() for model in log.aggregates.models}
    previous_rates = manifest.rates
    valid_rates = {}
    if prices == manifest.price_inputs:
        valid_rates = {model: previous_rates[model] for model in models & previous_rates.keys()}
    manifest.price_inputs = prices
    manifest.price_table = format_price_table_name(prices)
    try:
        manifest.rates = valid_rates | resolve_rates(store, prices, models - valid_rates.keys())
    except PricesUnreadable as error:
        # Missing prices must not fail the sync. The next commit looks them up again.
        manifest.rates = valid_rates
        manifest.price_table = str(error)
    return manifest.rates != previous_rates
