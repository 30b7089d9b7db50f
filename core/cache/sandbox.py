"""Execution of SQL from programs and agents, in a database that contains only masked text.

Masking the result would not be enough, because a query can split a secret into substrings. Instead,
the columns that the query uses are copied and masked, and the snapshot is detached before it runs.
"""

import time
from collections.abc import Sequence
from contextlib import closing

lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.masking import build_masked_query
from unspool.core.cache.sql_parser import get_column_names, get_table_names, parse_select
from unspool.core.cache.user_sql import (
    cancel_query_when,
    disable_external_access,
    get_thread_id_column,
    list_public_views,
    quote_literal,
    run_sql,
)
from unspool.core.errors import BadInput
from unspool.core.model.table import Table

QUERY_TIMEOUT_SECONDS = 30

_MEMORY_LIMIT = "4GB"


def run_sandboxed_sql(
    connection: Connection,
    query: str,
    *,
    limit: int | None = None,
    raw: bool = False,
    thread_ids: Sequence[str] | None = None,
    project_path: str | None = None,
) -> Table:
    """Run the SELECT `query` on copies of the public views, masked unless `raw` is true.

    `thread_ids` restricts the views that have a thread column, and `project_path` the other views
    that have a project column. `connection` is unusable afterwards.
    """
    connection.execute(f"ATTACH ':memory:' AS masked; SET memory_limit = '{_MEMORY_LIMIT}'")
    disable_external_access(connection)
    nodes = parse_select(connection, query)
    used_columns = get_column_names(nodes)
    connection.execute(
        "CREATE TEMP TABLE selected_threads AS SELECT unnest($1::TEXT[]) AS id",
        [list(thread_ids or ())],
    )
    for view in get_table_names(nodes).intersection(list_public_views(connection)):
        columns = connection.sql(f"FROM {view}").columns
        thread_column = get_thread_id_column(view, columns)
        view_query = f"FROM {view}"
        if thread_ids is not None and thread_column:
            view_query += f" WHERE {thread_column} IN (FROM temp.selected_threads)"
        elif project_path is not None and "project_path" in columns:
            view_query += f" WHERE project_path = {quote_literal(project_path)}"
        if not raw:
            # The first column is always copied, because `count(*)` names none.
            copied_columns = None if used_columns is None else {columns[0], *used_columns}
            view_query = build_masked_query(connection, view_query, copied_columns)
        connection.execute(f"CREATE TABLE masked.{view} AS {view_query}")
    connection.execute("USE masked; DETACH DATABASE IF EXISTS history")
    # A second connection cannot see this one's temporary tables, which contain unmasked values.
    with closing(connection.cursor().execute("USE masked")) as sandbox_connection:
        return _run_with_timeout(sandbox_connection, query, limit)


def _run_with_timeout(connection: Connection, query: str, limit: int | None) -> Table:
    deadline = time.monotonic() + QUERY_TIMEOUT_SECONDS
    with cancel_query_when(connection, lambda: time.monotonic() >= deadline):
        try:
            return run_sql(connection, query, limit)
        except BadInput:
            if time.monotonic() < deadline:
                raise
            raise BadInput(
                f"cannot finish the query: it took more than {QUERY_TIMEOUT_SECONDS} seconds; "
                "add a filter or simplify it"
            ) from None
