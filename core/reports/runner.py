"""Run a report. The filters are applied here, by wrapping each view that its SQL reads."""

import re
from time import perf_counter

import duckdb
from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.user_sql import CORRUPTION_ERRORS, get_thread_id_column
from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.errors import BadInput, UnspoolError
from unspool.core.model.table import Table
from unspool.core.model.thread import Thread
from unspool.core.readers.registry import AGENTS
from unspool.core.reports.context import ReportContext
from unspool.core.reports.definition import ReportDefinition, ReportFilters
from unspool.core.reports.inputs.registry import create_input_table
from unspool.core.reports.period import parse_period
from unspool.core.reports.result import ReportResult
from unspool.core.search.service import SearchService
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.stores import Stores
lazy from unspool.core.search.filters import filter_threads
lazy from unspool.core.search.query import EXACT_PROJECT, build_filters

# The last digits of a floating-point sum depend on the order of its rows, which varies.
_FLOAT_DIGITS = 9


def run_report(
    definition: ReportDefinition,
    filters: ReportFilters,
    *,
    stores: Stores,
    search: SearchService,
    connection: Connection,
    catalog: Catalog,
) -> ReportResult:
    """Run `definition` on the rows that match `filters`, in the snapshot open on `connection`."""
    start_time = perf_counter()
    period = parse_period(filters, stores.settings.report_days)
    threads = [
        thread
        for thread in _select_threads(catalog, filters)
        if period.overlaps_interval(thread.started, thread.ended)
    ]
    context = ReportContext(
        stores=stores,
        search=search,
        connection=connection,
        catalog=catalog,
        filters=filters,
        period=period,
        arguments=definition.parse_arguments(filters.parameters),
        threads=threads,
    )
    try:
        table = _execute_report_sql(context, definition)
    except CORRUPTION_ERRORS:
        raise
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise UnspoolError(f"cannot run the report {definition.name}: {cause}") from error

    price_table = None
    if any(column.endswith("_usd") for column in table.columns):
        price_table = catalog.manifest.price_table or None
    return ReportResult(
        definition=definition,
        filters=filters,
        period=period,
        table=table,
        elapsed_ms=round((perf_counter() - start_time) * 1000, 1),
        price_table=price_table,
    )


def _select_threads(catalog: Catalog, filters: ReportFilters) -> list[Thread]:
    """Return the threads that match the project and agent of `filters`.

    Threads older than `window_days` are included, because the view `coverage` has rows for them.
    """
    if filters.agent and filters.agent not in AGENTS:
        raise BadInput(f"unknown agent {filters.agent!r}; expected one of: {', '.join(AGENTS)}")
    pairs = []
    if filters.project:
        pairs.append((EXACT_PROJECT if filters.is_exact else "project", filters.project))
    if filters.agent:
        pairs.append(("agent", filters.agent))
    if not pairs:
        return catalog.manifest.threads
    return filter_threads(catalog, build_filters(pairs), candidates=catalog.manifest.threads)


def _execute_report_sql(context: ReportContext, definition: ReportDefinition) -> Table:
    """Create the macro and input tables that `definition` uses, and run it on filtered views."""
    connection = context.connection
    sql = definition.sql
    if "local(" in sql:
        _define_local_time_macro(context)

    # A common table expression with the name of a view shadows it with the filtered rows.
    filtered_views = []
    for view in definition.list_table_names():
        create_input_table(context, view)
        if conditions := " AND ".join(_build_view_conditions(context, view)):
            filtered_views.append(
                f"{view} AS NOT MATERIALIZED (FROM main.{view} WHERE {conditions})"
            )
    if filtered_views:
        sql = f"WITH {', '.join(filtered_views)} FROM (\n{sql}\n)"

    rows = connection.execute(sql, _select_sql_parameters(context, sql)).fetchall()
    rounded_rows = [
        tuple(round(value, _FLOAT_DIGITS) if type(value) is float else value for value in row)
        for row in rows
    ]
    return Table([column[0] for column in connection.description], rounded_rows)


def _select_sql_parameters(context: ReportContext, sql: str) -> dict[str, int | str]:
    """Return the values of the `$name` parameters in `sql`. DuckDB rejects unused ones."""
    used_names = set(re.findall(r"\$(\w+)", re.sub(r"(?m)^ *--.*", "", sql)))
    parameters = {name: value for name, value in context.arguments.items() if name in used_names}
    if "thread_ids" in used_names:
        parameters["thread_ids"] = "\n".join(thread.id for thread in context.threads)
    return parameters


def _define_local_time_macro(context: ReportContext) -> None:
    """Define `local(utc)`, which converts a timestamp to the report's time zone."""
    timestamps = [
        timestamp
        for thread in context.threads
        for timestamp in (thread.started, thread.ended)
        if timestamp
    ]
    timestamps.append(get_now_ms())
    expression = context.period.build_local_time_sql(
        "utc", first_ms=min(timestamps) - DAY_MS, last_ms=max(timestamps) + DAY_MS
    )
    context.connection.execute(f"CREATE TEMP MACRO local(utc) AS {expression}")


def _build_view_conditions(context: ReportContext, view: str) -> list[str]:
    """Return the SQL conditions that exclude copied rows from `view` and apply the filters."""
    columns = context.connection.sql(f"FROM main.{view}").columns
    period = context.period
    conditions = []
    if "origin" in columns:
        conditions.append("origin = 'own'")

    needs_thread_filter = bool(context.filters.project or context.filters.agent)
    if "ts" in columns:
        if period.since is not None:
            conditions.append(f"ts >= epoch_ms({period.since:d})")
        if period.until is not None:
            conditions.append(f"ts < epoch_ms({period.until:d})")
    elif period.since is not None or period.until is not None:
        needs_thread_filter = True  # a row without a time is selected by its thread's dates

    thread_column = get_thread_id_column(view, columns)
    if thread_column and needs_thread_filter:
        conditions.append(f"{thread_column} IN (SELECT unnest(string_split($thread_ids, chr(10))))")
    return conditions
