"""Create and migrate a target's tables, and the views that make it equivalent to the local cache.

Every row in the schema `unspool_rows` has the `host` that wrote it. The per-log tables contain each
machine's own logs. `RESOLUTION_TABLES` contain each machine's resolution of all logs, as of its
last publish: the selected copy of each log, the inherited records, and the threads. The views in
the schema `raw` show the latest resolution.

The table names are part of the stored format: `ledger` has the manifest entries, `chunks` the
blobs, `verdicts` the resolutions, and `unspool_tags.marks` the annotations.
"""

import shlex

import duckdb

from unspool.core.cache.tables import (
    GLOBAL_TABLES,
    PER_LOG_TABLES,
    build_column_definitions,
    read_view_definitions,
)
from unspool.core.config.paths import TARGET_FORMAT
from unspool.core.errors import NewerStore, TargetFailed
from unspool.core.targets.connection import Target

RESOLUTION_TABLES = ("ownership", "raised", "logs", "places", "sources", "threads", "rates")

# The cache's tables that a target has too. Its `raw.tags` is a view of the annotations instead.
_CACHE_TABLES = [table for table in PER_LOG_TABLES | GLOBAL_TABLES if table != "tags"]
_CREATE_TARGET_TABLES = (
    """CREATE TABLE IF NOT EXISTS unspool_tags.marks (
        host TEXT, subject_kind TEXT, subject_id TEXT, key TEXT, value TEXT, thread_id TEXT,
        author TEXT, ts BIGINT, removed BOOLEAN
    )""",
    """CREATE TABLE IF NOT EXISTS unspool_rows.ledger (
        host TEXT, name TEXT, entry TEXT, blocks TEXT
    )""",
    """CREATE TABLE IF NOT EXISTS unspool_rows.chunks (
        host TEXT, log BIGINT, position BIGINT, data BLOB USING COMPRESSION uncompressed
    )""",
    """CREATE TABLE IF NOT EXISTS unspool_rows.verdicts (
        host TEXT, ts BIGINT, chosen STRUCT(host TEXT, log BIGINT)[], verdict BLOB
    )""",
)
_CREATE_TARGET_VIEWS = """
    CREATE VIEW unspool_rows.latest AS
    FROM unspool_rows.verdicts ORDER BY ts DESC, host LIMIT 1;
    CREATE VIEW unspool_rows.chosen AS
    SELECT unnest(chosen, recursive := true) FROM unspool_rows.latest;
    CREATE VIEW raw.tags AS
    SELECT * EXCLUDE (host, removed) FROM unspool_tags.marks
    QUALIFY NOT removed AND 1 = row_number() OVER (
        PARTITION BY subject_kind, subject_id, key ORDER BY ts DESC, host
    );
"""
# By target format: the statement that fills the columns that it added, in the existing rows.
_BACKFILLS = {
    5: """
        UPDATE unspool_rows.items SET in_script = true
        WHERE duration_ms NOT NULL AND result_offset IS NULL
            AND log IN (SELECT log FROM unspool_rows.logs WHERE agent = 'codex')
    """
}


def read_target_format(target: Target) -> int:
    """Return the format of `target`, or 0 if it is new. Raise `NewerStore` if it is unsupported."""
    try:
        stored_format: int = target.execute("SELECT max(version) FROM {rows}.format")[0][0]
    except duckdb.CatalogException:
        return 0
    if stored_format > TARGET_FORMAT:
        raise NewerStore(f"the target {target.setting}", stored_format, TARGET_FORMAT)
    return stored_format


def require_schema(target: Target, with_views: bool = False) -> None:
    """Raise `TargetFailed` unless `target` can be read.

    The rows of any older format can be read, but `with_views` requires the current format.
    """
    stored_format = read_target_format(target)
    if not stored_format:
        raise TargetFailed(target.setting, "nothing has been published to it")
    if with_views and stored_format < TARGET_FORMAT:
        command = shlex.join(["unspool", "sync", "--target", str(target.setting)])
        raise TargetFailed(
            target.setting,
            f"it has format {stored_format}, from an older unspool; "
            f"run `{command}` to upgrade it to format {TARGET_FORMAT}",
        )


def list_columns(target: Target) -> dict[str, list[str]]:
    """Map each table and view in `unspool_rows` to its column names, except `host`."""
    target.use_catalog()
    query = """
        SELECT table_name, list(column_name ORDER BY column_index) FROM duckdb_columns()
        WHERE database_name = current_database() AND schema_name = 'unspool_rows'
            AND column_name <> 'host'
        GROUP BY table_name
    """
    return dict(target.execute(query))


def migrate_schema(target: Target) -> None:
    """Create or upgrade the schema of `target`.

    Tables and columns are only ever added, so that no other machine loses a row.
    """
    stored_format = read_target_format(target)
    if stored_format == TARGET_FORMAT:
        return
    is_new = stored_format == 0
    existing_columns = list_columns(target)
    # In a new target, an existing `raw` schema or view belongs to the user, and is an error.
    statements = [
        "CREATE SCHEMA IF NOT EXISTS unspool_rows",
        "CREATE SCHEMA IF NOT EXISTS unspool_tags",
        "CREATE SCHEMA raw" if is_new else "CREATE SCHEMA IF NOT EXISTS raw",
        *_CREATE_TARGET_TABLES,
    ]
    for table in _CACHE_TABLES:
        if table in existing_columns:
            _add_missing_columns(target, table, existing_columns[table])
        else:
            columns = ", ".join(build_column_definitions(table).values())
            statements.append(f"CREATE TABLE unspool_rows.{table} (host TEXT, {columns})")
    if not is_new:
        statements += [sql for version, sql in _BACKFILLS.items() if version > stored_format]
    statements += _build_view_statements(target, replaces_existing=not is_new)
    statements.append(
        f"CREATE OR REPLACE TABLE unspool_rows.format AS SELECT {TARGET_FORMAT} AS version"
    )
    with target.open_transaction():
        for statement in statements:
            target.execute(statement)


def _add_missing_columns(target: Target, table: str, existing_columns: list[str]) -> None:
    """Add columns immediately, as DuckDB 1.5 cannot alter and update in one transaction."""
    for name, definition in build_column_definitions(table, with_defaults=True).items():
        if name not in existing_columns:
            target.execute(f"ALTER TABLE unspool_rows.{table} ADD COLUMN {definition}")


def _build_view_statements(target: Target, replaces_existing: bool) -> list[str]:
    """Return one statement for each view and macro of a target."""
    raw_views = "".join(map(_build_raw_view, _CACHE_TABLES))
    script = _CREATE_TARGET_VIEWS + raw_views + read_view_definitions()
    if replaces_existing:
        script = script.replace("CREATE VIEW", "CREATE OR REPLACE VIEW")
        script = script.replace("CREATE MACRO", "CREATE OR REPLACE MACRO")
    return [statement.query for statement in target.connection.extract_statements(script)]


def _build_raw_view(table: str) -> str:
    """Return the view of the rows of `table` that belong to the latest resolution."""
    columns = "t.* EXCLUDE (host)"
    if table == "items":
        columns += ", t.rowid AS rowid"  # `raw.with_text` joins on it
    if table in PER_LOG_TABLES:
        join = "SEMI JOIN unspool_rows.chosen USING (host, log)"
    else:
        join = "SEMI JOIN unspool_rows.latest USING (host)"
    return f"CREATE VIEW raw.{table} AS SELECT {columns} FROM unspool_rows.{table} t {join};\n"
