"""Loading of rows into DuckDB as JSON lines, the fastest method that versions 1.5 and 2 share."""

import glob
import hashlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.tables import (
    PER_LOG_TABLES,
    REVISION_KEY_COLUMNS,
    build_file_query,
    build_text_query,
    encode_rows,
)
from unspool.core.common.files import get_file_signature


class _Bucketing(NamedTuple):
    """The same assignment of rows to buckets, in Python and in SQL."""

    get_bucket: Callable[[Any], int]
    sql_expression: str


_SINGLE_BUCKET = _Bucketing(lambda _: 0, "0")
_BUCKET_BY_LOG = _Bucketing(lambda row: row.log % 256, "log % 256")
_BUCKET_BY_START = _Bucketing(
    lambda thread: abs(thread.started or 0) % 251, "abs(coalesce(started, 0)) % 251"
)
# The global tables that have a row for each log or thread.
_BUCKETING_BY_TABLE = {
    "ownership": _BUCKET_BY_LOG,
    "logs": _BUCKET_BY_LOG,
    "places": _BUCKET_BY_LOG,
    "threads": _BUCKET_BY_START,
}


class _BatchSummary(Struct):
    dropped_logs: list[int] = field(default_factory=list, name="dropped")
    max_chunk_bytes: int = field(default=0, name="longest_chunk")
    # The file signature of the snapshot that the batch was built on.
    base_signature: tuple[int, ...] = field(default=(), name="base")


class RowBatch:
    """The changes to the per-log tables between two snapshots, stored as files in `directory`.

    The next sync can replay the batch on the older snapshot instead of copying the newer one.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._summary_path = directory / "summary.json"
        self._summary = _BatchSummary()

    def reset_directory(self) -> None:
        """Create `directory`, deleting any previous content."""
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)

    def drop_log(self, log_key: int) -> None:
        """Schedule the deletion of all existing rows of the log `log_key`."""
        self._summary.dropped_logs.append(log_key)

    def add_rows(self, table: str, rows: bytes, is_revision: bool) -> None:
        """Append the JSON lines `rows` for `table`.

        With `is_revision`, they continue a log that was parsed before, and replace its rows that
        have the same value in the table's `REVISION_KEY_COLUMNS` column.
        """
        self._summary.max_chunk_bytes = max(self._summary.max_chunk_bytes, len(rows))
        path = self._get_rows_path(table, is_revision=is_revision and table in REVISION_KEY_COLUMNS)
        with path.open("ab") as file:
            file.write(rows)

    def _get_rows_path(self, table: str, is_revision: bool) -> Path:
        suffix = ".revised.jsonl" if is_revision else ".jsonl"
        return self.directory / f"{table}{suffix}"

    def write_summary(self, base_signature: tuple[int, ...]) -> None:
        """Mark the batch as complete, and as built on the snapshot with `base_signature`."""
        self._summary.base_signature = base_signature
        self._summary_path.write_bytes(msgspec.json.encode([self._summary, self.get_size()]))

    def applies_to(self, snapshot_path: Path) -> bool:
        """Load the summary, and return whether the batch can be replayed on `snapshot_path`.

        It cannot if a DuckDB shell has modified the snapshot, or a power loss truncated a file.
        """
        try:
            content = self._summary_path.read_bytes()
            self._summary, size = msgspec.json.decode(content, type=tuple[_BatchSummary, int])
        except OSError, msgspec.DecodeError:
            return False
        is_same_snapshot = self._summary.base_signature == get_file_signature(snapshot_path)
        return is_same_snapshot and size == self.get_size()

    def get_size(self) -> int:
        """Return the total size of the row files in bytes."""
        return sum(path.stat().st_size for path in self.directory.glob("*.jsonl"))

    def apply_rows(self, connection: Connection) -> None:
        """Delete the dropped and revised rows, and insert the new ones."""
        dropped_condition = build_log_condition(self._summary.dropped_logs)
        for table in PER_LOG_TABLES:
            if self._summary.dropped_logs:
                connection.execute(f"DELETE FROM raw.{table} WHERE {dropped_condition}")
            file_query = build_file_query(table, self._summary.max_chunk_bytes)
            revised_path = self._get_rows_path(table, is_revision=True)
            if revised_path.exists():
                key = f"log, {REVISION_KEY_COLUMNS[table]}"
                connection.execute(
                    f"DELETE FROM raw.{table} WHERE ({key}) IN (SELECT {key} FROM ({file_query}))",
                    _build_path_parameter(revised_path),
                )
            for path in (revised_path, self._get_rows_path(table, is_revision=False)):
                if path.exists():
                    statement = f"INSERT INTO raw.{table} {file_query}"
                    connection.execute(statement, _build_path_parameter(path))


def _build_path_parameter(path: Path) -> dict[str, str]:
    return {"path": glob.escape(str(path))}  # DuckDB treats a path as a glob


def build_log_condition(log_keys: Iterable[int]) -> str:
    """Return an SQL condition that the `log` column is one of `log_keys`.

    It uses a subquery, because DuckDB scans every row for `IN` with a list of literals.
    """
    keys = ",".join(map(str, log_keys))
    if not keys:
        return "false"
    if keys.isdecimal():
        return f"log = {keys}"
    return f"log IN (SELECT unnest('[{keys}]'::BIGINT[]))"


def replace_table(connection: Connection, table: str, rows: Iterable[Struct]) -> None:
    """Replace the contents of `raw.TABLE` with `rows`."""
    connection.execute(f"DELETE FROM raw.{table}")
    _insert_json_lines(connection, table, encode_rows(rows))


def update_table(connection: Connection, table: str, rows: Iterable[Struct]) -> None:
    """Replace the contents of `raw.TABLE` with `rows`, rewriting only the buckets that changed.

    `raw.digests` stores a digest of each bucket's rows.
    """
    get_bucket, bucket_expression = _BUCKETING_BY_TABLE.get(table, _SINGLE_BUCKET)
    rows_by_bucket: dict[int, list[Struct]] = defaultdict(list)
    for row in rows:
        rows_by_bucket[get_bucket(row)].append(row)
    lines_by_bucket = {bucket: encode_rows(members) for bucket, members in rows_by_bucket.items()}
    digests = {bucket: _hash_lines(lines) for bucket, lines in lines_by_bucket.items()}
    query = f"SELECT bucket, digest FROM raw.digests WHERE name = '{table}'"
    stored_digests = connection.execute(query).fetchall()
    changed_buckets = {bucket for bucket, _ in digests.items() ^ stored_digests}
    if not changed_buckets:
        return

    bucket_list = ", ".join(map(str, changed_buckets))
    connection.execute(f"DELETE FROM raw.{table} WHERE {bucket_expression} IN ({bucket_list})")
    connection.execute(
        f"DELETE FROM raw.digests WHERE name = '{table}' AND bucket IN ({bucket_list})"
    )
    if nonempty_buckets := sorted(changed_buckets & digests.keys()):
        lines = b"".join(lines_by_bucket[bucket] for bucket in nonempty_buckets)
        _insert_json_lines(connection, table, lines)
        values = (f"('{table}', {bucket}, {digests[bucket]})" for bucket in nonempty_buckets)
        connection.execute(f"INSERT INTO raw.digests VALUES {', '.join(values)}")


def _hash_lines(lines: bytes) -> int:
    return int.from_bytes(hashlib.sha1(lines, usedforsecurity=False).digest()[:7])


def _insert_json_lines(connection: Connection, table: str, lines: bytes) -> None:
    if lines:
        statement = f"INSERT INTO raw.{table} {build_text_query(table)}"
        connection.execute(statement, {"rows": lines.decode()})
