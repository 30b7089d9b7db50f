"""Execution of the user's SQL on a read-only snapshot, and introspection of the public views."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import duckdb
from duckdb import DuckDBPyConnection as Connection

from unspool.core.errors import BadInput
from unspool.core.model.table import Column, Table, View
from unspool.core.model.thread import Tag
lazy from unspool.core.cache.row_batch import build_log_condition
lazy from unspool.core.cache.tables import build_struct_query, encode_rows_parameter

# The errors of an unreadable snapshot file, which rebuilding the cache fixes.
CORRUPTION_ERRORS = (duckdb.IOException, duckdb.SerializationException)

_CANCEL_POLL_SECONDS = 0.02


def override_annotations(connection: Connection, annotations: Iterable[Tag]) -> None:
    """Make the views on `connection` use `annotations`, which can be newer than the snapshot's."""
    statement = f"CREATE TEMP TABLE marks AS {build_struct_query(Tag, 'annotations')}"
    connection.execute(statement, {"annotations": encode_rows_parameter(annotations)})
    for view in ("tags", "notes", "corrections"):
        connection.execute(f"CREATE TEMP VIEW {view} AS FROM raw.{view}_given('temp.marks')")


@contextmanager
def cancel_query_when(connection: Connection, should_cancel: Callable[[], bool]) -> Iterator[None]:
    """Poll `should_cancel` during the block, and interrupt `connection` when it returns true."""
    block_ended = threading.Event()

    def poll_cancellation() -> None:
        # The interrupt is repeated, because DuckDB ignores one that precedes the statement.
        while not block_ended.wait(_CANCEL_POLL_SECONDS):
            if should_cancel():
                connection.interrupt()

    thread = threading.Thread(target=poll_cancellation, daemon=True)
    thread.start()
    try:
        yield
    finally:
        block_ended.set()
        thread.join()


def find_item(
    connection: Connection, log_keys: list[int], row: Mapping[str, object]
) -> tuple[int, int] | None:
    """Return `(log, seq)` of the item in `log_keys` that has the `item_id` or `id` of `row`."""
    item_ids = [str(row[column]) for column in ("item_id", "id") if row.get(column)]
    if not item_ids:
        return None
    condition = f"{build_log_condition(log_keys)} AND list_contains($ids, id)"
    query = f"SELECT log, seq FROM raw.items WHERE {condition}"
    match = connection.execute(query, {"ids": item_ids}).fetchone()
    return (match[0], match[1]) if match else None


def quote_literal(text: str) -> str:
    """Quote `text` as an SQL string literal, for statements that do not accept parameters."""
    return "'" + text.replace("'", "''") + "'"


def list_public_views(connection: Connection) -> list[str]:
    """Return the sorted names of the documented views."""
    query = """
        SELECT view_name FROM duckdb_views()
        WHERE schema_name = 'main' AND database_name = current_database() AND NOT internal
    """
    return sorted(name for (name,) in connection.execute(query).fetchall())


def get_thread_id_column(view: str, columns: list[str]) -> str | None:
    """Return the one of the `columns` of `view` that contains a thread id, if any."""
    column = "id" if view == "threads" else "thread_id"
    return column if column in columns else None


def is_select_query(connection: Connection, query: str) -> bool:
    """Return whether all statements in `query` are SELECTs. Raise `BadInput` on a syntax error."""
    try:
        statements = connection.extract_statements(query)
    except duckdb.Error as error:
        raise BadInput(str(error)) from None
    return all(statement.type == duckdb.StatementType.SELECT for statement in statements)


def disable_external_access(connection: Connection) -> Connection:
    """Permanently block file and network access for the engine of `connection`, and return it."""
    return connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def run_sql(connection: Connection, query: str, limit: int | None = None) -> Table:
    """Run `query` and return at most `limit` rows. Errors in the query are raised as `BadInput`."""
    try:
        relation = connection.sql(query)
        if relation is None:
            return Table([], [])
        columns = relation.columns
        relation = _convert_zoned_times_to_text(relation)
        if limit is not None:
            relation = relation.limit(limit)
        return Table(columns, relation.fetchall())
    except duckdb.InterruptException:
        raise BadInput("cannot finish the query: it was cancelled") from None
    except OverflowError:
        raise BadInput(
            "cannot return the result: a value is too large to fetch; cast it to VARCHAR"
        ) from None
    except CORRUPTION_ERRORS:
        raise
    except duckdb.Error as error:
        raise BadInput(str(error)) from None


def _convert_zoned_times_to_text(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Cast the columns that have a time zone, because DuckDB needs pytz to fetch them."""
    has_time_zone = ["WITH TIME ZONE" in str(column_type) for column_type in relation.types]
    if not any(has_time_zone):
        return relation
    expressions = [
        f"#{position}::VARCHAR" if needs_cast else f"#{position}"
        for position, needs_cast in enumerate(has_time_zone, start=1)
    ]
    return relation.project(", ".join(expressions))


def describe_schema(connection: Connection) -> list[View]:
    """Return the public views with their comments and columns, sorted by name."""
    query = """
        SELECT view_name, v.comment, list([column_name, data_type] ORDER BY column_index)
        FROM duckdb_views() v JOIN duckdb_columns() c ON v.view_oid = c.table_oid
        WHERE v.schema_name = 'main' AND NOT v.internal GROUP BY ALL
    """
    return [
        View(name, description=comment, columns=[Column(*column) for column in columns])
        for name, comment, columns in sorted(connection.execute(query).fetchall())
    ]
