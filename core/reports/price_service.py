"""List and update the model prices that costs are computed from."""

from collections.abc import Callable

from unspool.core.pricing.inputs import get_price_inputs
from unspool.core.pricing.rates import Rate
from unspool.core.sessions.stores import Stores
lazy from unspool.core.pricing.download import download_price_table
lazy from unspool.core.pricing.lookup import format_price_table_name, resolve_rates


class PriceService:
    """The price table of one history."""

    def __init__(self, stores: Stores, refresh_history: Callable[[], object]) -> None:
        """`refresh_history` runs a sync, which recomputes costs if the prices have changed."""
        self._stores = stores
        self._refresh_history = refresh_history

    def get_rates(self, model: str | None = None) -> tuple[str, dict[str, list[Rate]]]:
        """Return the price table's name, and the rates of `model` or of every model in use."""
        store = self._stores.store
        manifest = self._stores.get_manifest()
        inputs = get_price_inputs(store, self._stores.settings)
        if model is None and inputs == manifest.price_inputs and manifest.rates:
            return manifest.price_table, dict(sorted(manifest.rates.items()))
        models = sorted(manifest.rates) if model is None else [model]
        return format_price_table_name(inputs), resolve_rates(store, inputs, models)

    def update_table(self) -> None:
        """Download the latest price table, and recompute all costs with it."""
        download_price_table(self._stores.store, self._stores.settings.price_url)
        self._refresh_history()
