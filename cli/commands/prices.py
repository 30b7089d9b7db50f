"""The `prices` command."""

import click

from unspool.cli.invocation import TargetAccess, pass_history
from unspool.cli.output import Output
from unspool.core.history import History
from unspool.core.pricing.rates import Rate
from unspool.core.pricing.records import (
    DOLLAR_FIELDS,
    format_rate_conditions,
    iter_model_rates,
    serialize_rates,
)


@click.command()
@click.argument("model", required=False)
@click.option("--refresh", is_flag=True, help="Download the latest price table first.")
@pass_history(target_access=TargetAccess.UNSUPPORTED)
def prices(history: History, output: Output, model: str | None, refresh: bool) -> None:
    """Show the prices of the models in the history, or of any MODEL."""
    if refresh:
        history.prices.update_table()
    table_name, rates_by_model = history.prices.get_rates(model)
    if output.as_json:
        output.print_json(serialize_rates(table_name, rates_by_model))
        return
    rows = [_build_rate_row(name, rate) for name, rate in iter_model_rates(rates_by_model)]
    if rows:
        price_headings = [field.upper().replace("_", " ") for field in DOLLAR_FIELDS]
        output.print_table(("MODEL", "WHEN", *price_headings, "PRICED AS"), rows)
    output.print_line(f"Dollars per million tokens, from {table_name}.")
    if not all(rates_by_model.values()):
        output.print_line(
            "Give a model a price under [[prices]] in the settings: see `unspool config`."
        )


def _build_rate_row(model: str, rate: Rate | None) -> list[object]:
    if rate is None:
        empty_prices = [None for _ in DOLLAR_FIELDS]
        return [model, "no price", *empty_prices, None]
    dollar_prices = [getattr(rate, field) for field in DOLLAR_FIELDS]
    return [model, format_rate_conditions(rate), *dollar_prices, rate.priced_as]
