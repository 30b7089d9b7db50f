"""The result of a report, and the search query for the sessions behind one of its rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from unspool.core.model.table import Table
from unspool.core.reports.definition import ReportDefinition, ReportFilters
from unspool.core.reports.period import ReportPeriod

_SEARCH_FILTER_BY_COLUMN = {
    "project": "project",
    "agent": "agent",
    "model": "model",
    "branch": "branch",
    "action": "tool",
    "tool": "tool",
}


class ReportResult(Struct, dict=True):
    """The rows of a report, with the definition and filters that produced them."""

    definition: ReportDefinition
    filters: ReportFilters
    period: ReportPeriod
    table: Table
    elapsed_ms: float
    price_table: str | None  # the price table's name, if `table` has a `_usd` column

    @property
    def caveat(self) -> str:
        """The limits of the report's numbers."""
        return self.definition.caveat

    @cached_property
    def total_cost(self) -> float | None:
        """The sum of the column `cost_usd`, or None unless at least two rows have a cost."""
        if "cost_usd" not in self.table.columns:
            return None
        costs: list[float] = [row["cost_usd"] for row in self.table.to_dicts() if row["cost_usd"]]
        return sum(costs) if len(costs) > 1 else None

    @property
    def scope(self) -> str:
        """The active filters in words, or an empty string if there are none."""
        parts = (self.filters.project, self.filters.agent, self.period.format_description())
        return ", ".join(filter(None, parts))

    def build_session_query(self, row: Sequence[Any]) -> str | None:
        """Return a search query for the sessions behind `row`, or None if no column selects any."""
        cells = {
            column: str(value)
            for column, value in zip(self.table.columns, row, strict=True)
            if value
        }
        if session_id := cells.get("thread_id") or cells.get("lineage_id"):
            return _format_search_filter("session", session_id)

        row_filters = {
            name: cells[column]
            for column, name in _SEARCH_FILTER_BY_COLUMN.items()
            if column in cells
        }
        day_or_month = cells.get("day") or cells.get("month")
        if not row_filters and not day_or_month:
            return None
        period = self.period.clamp_to(day_or_month) if day_or_month else self.period
        filters = {
            "project": self.filters.project,
            "agent": self.filters.agent,
            **row_filters,
            "after": _format_search_time(period, period.since),
            "before": _format_search_time(period, period.until),
        }
        return " ".join(
            _format_search_filter(name, value) for name, value in filters.items() if value
        )


def _format_search_time(period: ReportPeriod, timestamp_ms: int | None) -> str | None:
    """Format `timestamp_ms` for a search, which reads a time without a UTC offset as local."""
    if timestamp_ms is None:
        return None
    time = period.to_datetime(timestamp_ms)
    if period.zone:
        return time.isoformat(timespec="seconds")
    return f"{time:%Y-%m-%dT%H:%M:%S}".removesuffix("T00:00:00")


def _format_search_filter(name: str, value: str) -> str:
    """Return `name:value`, with quotes around a `value` that contains whitespace."""
    if value.split() == [value]:
        return f"{name}:{value}"
    # A search cannot escape a quote, but matches substrings, so use the longest part without one.
    substring = max(value.split('"'), key=len)
    return f'{name}:"{substring}"'
