"""Export selected views as JSON lines or as Parquet files."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection
from msgspec import Struct

from unspool.core.cache.masking import build_masked_query
from unspool.core.cache.user_sql import get_thread_id_column, list_public_views, quote_literal
from unspool.core.errors import BadInput
from unspool.core.model.thread import Thread
from unspool.core.secrets.json_lines import mask_json_lines

# For each view with message text, the clause that replaces that text with NULL.
_OMIT_MESSAGES_CLAUSES = {
    "items": """REPLACE (
        if(kind = 'tool', text, NULL) AS text, if(kind = 'tool', summary, NULL) AS summary
    )""",
    "corrections": "REPLACE (NULL::TEXT AS preceded_by)",
}
_TIMESTAMP_COLUMNS = ("ts", "ended_at", "modified_at")  # in order of preference
_ISSUE_ID_COLUMNS = {"issues": "id", "issue_snapshots": "issue"}
_LINKED_ISSUE_CONDITION = """
    (project_path, {issue_id_column}) IN (
        SELECT project_path, issue FROM issue_links WHERE thread_id IN (FROM temp.selected_threads)
    )
"""
_BATCH_ROW_COUNT = 5000
_TEMPORARY_DIRECTORY_PREFIX = ".draft-"
_MARKER_FILE_NAME = "_unspool"  # identifies an export, whose subdirectories may be replaced
_PARQUET_OPTIONS = (
    "FORMAT parquet, COMPRESSION zstd, PARTITION_BY (source, month), ROW_GROUP_SIZE 20000"
)


class ExportSelection(Struct):
    """The views and rows to export. A filter that is None selects every row."""

    tables: tuple[str, ...] = ()  # empty for all views
    since_ms: int | None = None
    threads: list[Thread] | None = None
    project_path: str | None = None  # takes precedence over `threads` in views with that column
    include_messages: bool = False
    raw: bool = False


def iter_json_lines(connection: Connection, selection: ExportSelection) -> Iterator[bytes]:
    """Yield the rows of `selection` in batches of JSON lines. A row's `type` is its view."""
    for view, query in _build_view_queries(connection, selection).items():
        relation = connection.sql(query)
        fields = ", ".join(
            _build_json_field(view, column, str(column_type))
            for column, column_type in zip(relation.columns, relation.types, strict=True)
        )
        result = connection.execute(
            f"SELECT to_json({{'type': '{view}', {fields}}}) FROM ({query})"
        )
        while batch := result.fetchmany(_BATCH_ROW_COUNT):
            lines = "".join(f"{line}\n" for (line,) in batch).encode()
            yield lines if selection.raw else mask_json_lines(lines)


def write_parquet(
    connection: Connection, selection: ExportSelection, output_directory: Path
) -> dict[str, int]:
    """Write each view to a subdirectory, partitioned by source and month. Return the row counts.

    A view's subdirectory is replaced completely, so that no row of a previous export remains. An
    export of all views also removes the subdirectory of a view that it omits.
    """
    queries = _build_view_queries(connection, selection)
    _prepare_output_directory(output_directory)
    row_counts = {}
    for view, query in queries.items():
        partitioned_query = _build_partitioned_query(connection, view, query, selection.raw)
        with tempfile.TemporaryDirectory(
            prefix=_TEMPORARY_DIRECTORY_PREFIX, dir=output_directory
        ) as temporary_directory:
            temporary_path = Path(temporary_directory, view)
            destination = quote_literal(str(temporary_path))
            statement = f"COPY ({partitioned_query}) TO {destination} ({_PARQUET_OPTIONS})"
            row_counts[view] = connection.execute(statement).fetchall()[0][0]
            shutil.rmtree(output_directory / view, ignore_errors=True)
            if row_counts[view]:
                temporary_path.rename(output_directory / view)
    if not selection.tables:
        for view in set(list_public_views(connection)) - row_counts.keys():
            shutil.rmtree(output_directory / view, ignore_errors=True)
    return row_counts


def _build_json_field(view: str, column: str, column_type: str) -> str:
    """Return the `key: value` entry of `column` in a DuckDB struct literal."""
    # The key `type` is reserved for the view's name, so `issues.type` becomes `issue_type`.
    key = f"{view.removesuffix('s')}_type" if column == "type" else column
    if column_type == "TIMESTAMP":
        return f"{quote_literal(key)}: strftime({column}, '%Y-%m-%dT%H:%M:%S.%gZ')"
    return f'{quote_literal(key)}: "{column}"'


def _prepare_output_directory(output_directory: Path) -> None:
    """Create `output_directory`, or remove the temporary files of an interrupted export from it."""
    marker = output_directory / _MARKER_FILE_NAME
    if output_directory.exists() and any(output_directory.iterdir()) and not marker.exists():
        raise BadInput(
            f"cannot export to {output_directory}: directory is not empty; "
            "use an empty directory or a previous export"
        )
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.touch()
    for temporary_directory in output_directory.glob(f"{_TEMPORARY_DIRECTORY_PREFIX}*"):
        shutil.rmtree(temporary_directory)


def _build_partitioned_query(connection: Connection, view: str, query: str, raw: bool) -> str:
    """Return `query` with the partition columns `source` and `month`, masked unless `raw`."""
    columns = connection.sql(query).columns
    if not raw:
        query = build_masked_query(connection, query)
    thread_id_column = get_thread_id_column(view, columns)
    timestamp_column = _find_timestamp_column(columns)
    source = "NULL"
    join = ""
    if "source_id" in columns:
        source = "r.source_id"
    elif thread_id_column:
        source = "t.source_id"
        join = f"LEFT JOIN raw.threads t ON t.id = r.{thread_id_column}"
    month = f"strftime(r.{timestamp_column}, '%Y-%m')" if timestamp_column else "NULL"
    return f"""
        SELECT r.*, coalesce({source}, 'none') AS source, coalesce({month}, 'none') AS month
        FROM ({query}) r {join}
    """


def _find_timestamp_column(columns: Collection[str]) -> str | None:
    return next((name for name in _TIMESTAMP_COLUMNS if name in columns), None)


def _build_view_queries(connection: Connection, selection: ExportSelection) -> dict[str, str]:
    """Map each view of `selection` to the query for its selected rows."""
    views = _resolve_views(connection, selection)
    thread_ids = [thread.id for thread in selection.threads or ()]
    connection.execute(
        "CREATE TEMP TABLE selected_threads AS SELECT unnest($1::TEXT[]) AS id", [thread_ids]
    )
    queries = {}
    for view in views:
        columns = connection.sql(f"FROM {view}").columns
        conditions = [_build_scope_condition(view, columns, selection)]
        timestamp_column = _find_timestamp_column(columns)
        if selection.since_ms is not None and timestamp_column:
            conditions.append(f"{timestamp_column} >= epoch_ms({selection.since_ms:d})")
        clause = "" if selection.include_messages else _OMIT_MESSAGES_CLAUSES.get(view, "")
        queries[view] = f"SELECT * {clause} FROM {view} WHERE {' AND '.join(conditions)}"
    return queries


def _resolve_views(connection: Connection, selection: ExportSelection) -> list[str]:
    """Return the views that `selection.tables` names, or by default all that it permits."""
    public_views = list_public_views(connection)
    if not selection.tables:
        return [view for view in public_views if view != "prompts" or selection.include_messages]
    views = list(dict.fromkeys(name.lower().replace("-", "_") for name in selection.tables))
    for view in views:
        if view not in public_views:
            raise BadInput(f"unknown table {view!r}; expected one of: {', '.join(public_views)}")
    if "prompts" in views and not selection.include_messages:
        raise BadInput("cannot export 'prompts': it contains message text; add --include-messages")
    return views


def _build_scope_condition(view: str, columns: list[str], selection: ExportSelection) -> str:
    """Return SQL that restricts `view` to the project or the threads of `selection`."""
    if selection.project_path and "project_path" in columns:
        return f"project_path = {quote_literal(selection.project_path)}"
    if selection.threads is None:
        return "true"
    if thread_id_column := get_thread_id_column(view, columns):
        return f"{thread_id_column} IN (FROM temp.selected_threads)"
    if "project_path" not in columns:
        return "true"
    if view in _ISSUE_ID_COLUMNS:
        return _LINKED_ISSUE_CONDITION.format(issue_id_column=_ISSUE_ID_COLUMNS[view])
    return "false"
