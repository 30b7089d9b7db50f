"""Aggregate the rows of a report result into the values that its chart displays."""

import re
from collections import defaultdict
from datetime import date, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from unspool.core.reports.cell_format import format_cell
lazy from unspool.core.reports.result import ReportResult

_SEQUENCE_COLUMNS = ("day", "month", "hour", "response")
_MAX_SERIES_COUNT = 4
_MAX_DATE_RANGE = timedelta(days=3660)


class ChartData(Struct):
    """The bars of a bar chart, or the rows of a heatmap."""

    column: str  # the name of the value column, which determines the unit
    series: list[str]
    bars: list[tuple[str, list[float]]]  # a label, and a value for each series
    is_sequence: bool  # whether the labels are consecutive, as days are


class _BarKey(NamedTuple):
    label: Any
    row_index: int = 0  # distinguishes sessions that have the same title


def build_chart_data(result: ReportResult) -> ChartData | None:
    """Return the chart of `result`, or None if it defines no chart or all its values are zero."""
    chart = result.definition.chart
    if chart is None:
        return None
    values_by_bar: dict[_BarKey, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
    totals_by_series: dict[Any, float] = defaultdict(float)
    for row_index, row in enumerate(result.table.to_dicts()):
        key = _BarKey(row[chart.label], row_index if chart.label == "title" else 0)
        series = row[chart.series] if chart.series else ""
        value = float(row[chart.value] or 0)
        values_by_bar[key][series] += value
        totals_by_series[series] += value
    if not any(totals_by_series.values()):
        return None

    if chart.kind == "heatmap":
        series_groups = {str(hour): [hour] for hour in range(24)}
    else:
        series_groups = _group_series(totals_by_series)

    keys = list(values_by_bar)
    is_sequence = chart.kind == "bars" and chart.label in _SEQUENCE_COLUMNS
    if is_sequence:
        labels = sorted(key.label for key in keys if key.label is not None)
        keys = [_BarKey(label) for label in _fill_gaps(labels)]

    bars = []
    for key in keys:
        values = values_by_bar[key]
        sums = [sum(values[series] for series in group) for group in series_groups.values()]
        bars.append((format_cell(chart.label, key.label), sums))
    return ChartData(
        column=chart.value,
        series=list(series_groups) if chart.series else [""],
        bars=bars,
        is_sequence=is_sequence,
    )


def _group_series(totals_by_series: dict[Any, float]) -> dict[str, list[Any]]:
    """Map each legend entry to its series, largest first. Surplus series become "others"."""
    ranked_series = [series for series, total in totals_by_series.items() if total]
    ranked_series.sort(key=lambda series: -totals_by_series[series])
    named_count = len(ranked_series)
    if named_count > _MAX_SERIES_COUNT:
        named_count = _MAX_SERIES_COUNT - 1
    groups = {
        format_cell("", series) or "unknown": [series] for series in ranked_series[:named_count]
    }
    if other_series := ranked_series[named_count:]:
        groups["others"] = other_series
    return groups


def _fill_gaps(labels: list[Any]) -> list[Any]:
    """Add the missing integers, days or `YYYY-MM` months between the sorted `labels`."""
    if not labels:
        return labels
    first, last = labels[0], labels[-1]
    if isinstance(first, int):
        return list(range(first, last + 1))
    if isinstance(first, date):
        return _list_days(first, last)
    if all(re.fullmatch(r"\d{4}-\d\d", str(label)) for label in labels):
        days = _list_days(date.fromisoformat(f"{first}-01"), date.fromisoformat(f"{last}-01"))
        return list(dict.fromkeys(f"{day:%Y-%m}" for day in days))
    return labels


def _list_days(first_day: date, last_day: date) -> list[date]:
    """Return the days from `first_day` to `last_day`, limited to the last `_MAX_DATE_RANGE`."""
    first_day = max(first_day, last_day - _MAX_DATE_RANGE)
    day_count = (last_day - first_day).days + 1
    return [first_day + timedelta(days=offset) for offset in range(day_count)]
