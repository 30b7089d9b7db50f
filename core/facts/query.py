"""Query facts in a read-only snapshot, overlaid with enrichments that are not stored yet."""

from collections.abc import Iterable
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.cache.snapshots import run_with_memory_limit
from unspool.core.cache.tables import build_struct_query, encode_rows_parameter
from unspool.core.facts.types import Fact, is_timestamp_field
from unspool.core.model.thread import Thread
from unspool.core.readers.discovery import LogRole
from unspool.core.sessions.catalog import Catalog

_ENRICHED_VIEWS = ("commits", "pull_requests", "file_events")
_VIEWS_WITH_POSITION = ("commits", "pull_requests", "test_runs")
_MAX_ROW_LIMIT = 2**31
# The stored enrichments, with the new ones in place of those that have the same key.
_CREATE_ENRICHMENTS_TABLE = f"""
    CREATE OR REPLACE TEMP TABLE findings AS
    WITH new_rows AS ({build_struct_query(EnrichmentRow, "rows")})
    FROM new_rows UNION ALL FROM raw.findings ANTI JOIN new_rows USING (log, key)
"""


class FactSnapshot:
    """A connection to one snapshot, and the catalog that was committed with it."""

    def __init__(self, connection: Connection, catalog: Catalog) -> None:
        self.catalog = catalog
        self.new_enrichments: list[EnrichmentRow] = []  # for the caller to store
        self._connection = connection

    @property
    def has_issue_files(self) -> bool:
        """Whether any project's issue files have been archived."""
        return any(log.role is LogRole.PROJECT for log in self.catalog.manifest.logs.values())

    def fetch_rows(self, query: str, **parameters: object) -> list[tuple[Any, ...]]:
        """Run `query`, in which `$name` refers to one of `parameters`, and return all its rows."""
        return run_with_memory_limit(
            self._connection, lambda: self._connection.execute(query, parameters).fetchall()
        )

    def build_thread_condition(self, threads: Iterable[Thread]) -> str:
        """Return an SQL condition on the `log` column that selects the rows of `threads`."""
        return build_log_condition(
            log.key for thread in threads for log in self.catalog.get_logs(thread)
        )

    def get_thread(self, log_key: int) -> Thread:
        """Return the thread that the log with `log_key` belongs to."""
        return self.catalog.by_log[log_key][0]

    def load_facts[F: Fact](
        self, fact_type: type[F], condition: str, latest: int | None = None, **parameters: object
    ) -> list[F]:
        """Return the facts of `fact_type` that match the SQL `condition`, oldest first.

        With `latest`, return only that many of the most recent facts, latest first.
        """
        columns = [
            f"epoch_ms({name})" if is_timestamp_field(name) else f'"{name}"'
            for name in fact_type.__struct_fields__
            if name != "thread"
        ]
        sort_columns = ["coalesce(epoch_ms(ts), 0)", "log", "seq"]
        if fact_type.view in _VIEWS_WITH_POSITION:
            sort_columns.append("position")
        query = f"""
            SELECT {", ".join(columns)} FROM {fact_type.view}
            WHERE {condition} ORDER BY ({", ".join(sort_columns)})
        """
        if latest is not None:
            query += f" DESC LIMIT {min(latest, _MAX_ROW_LIMIT):d}"
        rows = self.fetch_rows(query, **parameters)
        return [fact_type(self.get_thread(row[0]), *row) for row in rows]

    def add_enrichments(self, enrichments: list[EnrichmentRow]) -> None:
        """Make `enrichments` visible to later queries, through temporary views."""
        if not enrichments:
            return
        self.new_enrichments += enrichments
        self.fetch_rows(_CREATE_ENRICHMENTS_TABLE, rows=encode_rows_parameter(self.new_enrichments))
        for view in _ENRICHED_VIEWS:
            source = f"raw.{view}_given('temp.findings')"
            self.fetch_rows(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM {source}")
