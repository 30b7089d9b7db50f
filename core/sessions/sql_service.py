"""Run the user's SQL on a snapshot."""

from collections.abc import Callable, Mapping

from unspool.core.model.thread import Thread
from unspool.core.sessions.stores import Stores
lazy from unspool.core.cache import snapshots
lazy from unspool.core.cache.sandbox import run_sandboxed_sql
lazy from unspool.core.cache.user_sql import cancel_query_when, describe_schema, find_item, run_sql
lazy from unspool.core.model.table import Table, View
lazy from unspool.core.sessions.project import Project


class SqlService:
    """Read-only SQL on the documented views."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    def execute_query(
        self, query: str, limit: int | None = None, is_cancelled: Callable[[], bool] = lambda: False
    ) -> Table:
        """Return at most `limit` rows of `query`. Interrupt it when `is_cancelled` returns true."""
        with (
            self._stores.open_user_connection(query) as connection,
            cancel_query_when(connection, is_cancelled),
        ):
            return run_sql(connection, query, limit)

    def run_sandboxed_query(
        self, query: str, project: Project | None, limit: int | None, raw: bool = False
    ) -> Table:
        """Run a SELECT on views that have only the rows of `project`, masked unless `raw`."""
        with self._stores.open_annotated_snapshot() as (connection, _):
            if project is None:
                return run_sandboxed_sql(connection, query, limit=limit, raw=raw)
            return run_sandboxed_sql(
                connection,
                query,
                limit=limit,
                raw=raw,
                thread_ids=[thread.id for thread in project.threads],
                project_path=project.path,
            )

    def find_row_item(self, thread: Thread, row: Mapping[str, object]) -> tuple[int, int] | None:
        """Return the log key and sequence number of the item of `thread` that `row` refers to."""
        with self._stores.open_snapshot() as (connection, catalog):
            log_keys = [log.key for log in catalog.get_logs(thread)]
            return find_item(connection, log_keys, row)

    def describe_views(self) -> list[View]:
        """Return the documented views with their columns. This needs no synced history."""
        with snapshots.open_snapshot(self._stores.store, generation=0) as connection:
            return describe_schema(connection)
