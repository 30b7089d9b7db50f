"""The state of one report run, which the runner shares with the input tables."""

from duckdb import DuckDBPyConnection as Connection
from msgspec import Struct

from unspool.core.model.thread import Thread
from unspool.core.reports.definition import ReportFilters
from unspool.core.reports.period import ReportPeriod
from unspool.core.search.service import SearchService
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.stores import Stores
lazy from unspool.core.cache.tables import build_struct_query, encode_rows_parameter


class ReportContext(Struct, kw_only=True):
    """The open snapshot and the parsed arguments of one report run."""

    stores: Stores
    search: SearchService
    connection: Connection
    catalog: Catalog
    filters: ReportFilters
    period: ReportPeriod
    arguments: dict[str, int | str]  # a value for each of the report's parameters
    threads: list[Thread]  # those that match `filters` and were active during `period`

    def create_table[Row: Struct](self, name: str, row_type: type[Row], rows: list[Row]) -> None:
        """Create the temporary table `name` from `rows`, with a column for each field.

        A field named `ts` or `*_at` contains Unix milliseconds, and becomes a timestamp column.
        """
        columns = []
        for field in row_type.__struct_fields__:
            if field == "ts" or field.endswith("_at"):
                columns.append(f'epoch_ms("{field}") AS "{field}"')
            else:
                columns.append(f'"{field}"')
        rows_sql = build_struct_query(row_type, "rows")
        self.connection.execute(
            f"CREATE TEMP TABLE {name} AS SELECT {', '.join(columns)} FROM ({rows_sql})",
            {"rows": encode_rows_parameter(rows)},
        )
