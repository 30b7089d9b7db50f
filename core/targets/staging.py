"""Stage the rows of a publish in the in-memory database, and build the statements that send them.

Masking and compression happen here, before the transaction on the target begins.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.masking import build_masked_query
from unspool.core.cache.row_batch import build_log_condition, replace_table
from unspool.core.cache.tables import PER_LOG_TABLES
from unspool.core.sync.pool import count_cpus
from unspool.core.targets.manifest import PublishedLog, Resolution
from unspool.core.targets.ownership import RowsByTable
from unspool.core.targets.publish_plan import LogChange, build_block_expression
from unspool.core.targets.schema import RESOLUTION_TABLES

_CHUNK_COLUMNS = {"log": "BIGINT", "position": "BIGINT", "data": "BLOB"}
_ENTRY_COLUMNS = {"name": "TEXT", "entry": "TEXT", "blocks": "TEXT"}


class Statement(NamedTuple):
    """The arguments of one call to `Target.execute`."""

    sql: str
    parameters: dict[str, object]


class Stager:
    """Stages rows of one machine in `scratch`, from the snapshot that is attached as `history`."""

    def __init__(self, connection: Connection, host_id: str, is_masked: bool) -> None:
        self._connection = connection
        self._host_id = host_id
        self._is_masked = is_masked

    def stage_changes(self, changes: list[LogChange]) -> list[Statement]:
        """Return the statements that apply `changes`. They are valid until the next call."""
        # zstd and RE2 release the GIL, so the blobs are prepared while the rows are staged.
        with ThreadPoolExecutor(count_cpus()) as executor:
            futures = [
                (change.log.key, executor.submit(change.upload.build_chunks, self._is_masked))
                for change in changes
                if change.upload
            ]
            statements = list(self._stage_log_rows(changes))
            chunks = [
                (key, position, data)
                for key, future in futures
                for position, data in future.result()
            ]

        replaced = [change.previous for change in changes if change.previous and change.drops_blob]
        if replaced:
            condition = build_log_condition(entry.log.key for entry in replaced)
            statements.append(self._build_delete("chunks", condition))
        if chunks:
            statements.append(self._stage_values("chunks", _CHUNK_COLUMNS, chunks))

        if names := [change.log.name for change in changes if change.previous]:
            delete = self._build_delete("ledger", "list_contains($names, name)", names=names)
            statements.append(delete)
        entries = [
            (change.log.name, _encode_json(change.entry), _encode_json(change.blocks))
            for change in changes
            if change.entry
        ]
        if entries:
            statements.append(self._stage_values("ledger", _ENTRY_COLUMNS, entries))
        return statements

    def stage_resolution(
        self,
        resolution: Resolution,
        tables: RowsByTable,
        selected: dict[int, PublishedLog],
        *,
        previous: Resolution,
        replaces_all_hosts: bool,
    ) -> list[Statement]:
        """Return the statements that replace `previous`, this machine's last resolution.

        With `replaces_all_hosts`, the resolutions of all other machines are deleted too.
        """

        def build_delete(table: str) -> Statement:
            if replaces_all_hosts:
                return Statement(f"DELETE FROM {{rows}}.{table}", {})
            return self._build_delete(table)

        statements = []
        for table in RESOLUTION_TABLES:
            is_changed = resolution.table_digests[table] != previous.table_digests.get(table)
            if is_changed or replaces_all_hosts:
                replace_table(self._connection, table, tables[table])
                statements.append(build_delete(table))
                statements.append(self._build_insert(table, f"scratch.raw.{table}"))
        selected_copies = [{"host": entry.host, "log": key} for key, entry in selected.items()]
        insert = Statement(
            "INSERT INTO {rows}.verdicts VALUES ($host, $ts, $selected::JSON, $resolution)",
            {
                "host": self._host_id,
                "ts": resolution.ts,
                "selected": _encode_json(selected_copies),
                "resolution": resolution.encode(),
            },
        )
        return [*statements, build_delete("verdicts"), insert]

    def _stage_log_rows(self, changes: list[LogChange]) -> Iterator[Statement]:
        """Yield the statements that replace the changed blocks of each per-log table."""
        for table in PER_LOG_TABLES:
            stale_blocks = [
                block for change in changes for block in change.list_stale_blocks(table)
            ]
            if stale_blocks:
                yield self._build_delete(table, _build_block_condition(table, stale_blocks))
            new_blocks = [block for change in changes for block in change.list_new_blocks(table)]
            if new_blocks:
                query = (
                    f"FROM history.raw.{table} WHERE {_build_block_condition(table, new_blocks)}"
                )
                if self._is_masked:
                    query = build_masked_query(self._connection, query)
                yield self._stage_query(table, query)

    def _stage_values(
        self, table: str, column_types: dict[str, str], rows: Sequence[tuple[object, ...]]
    ) -> Statement:
        """Stage `rows`, passed as one list per column, and return their INSERT into `table`."""
        columns = ", ".join(
            f"unnest(?::{sql_type}[]) AS {name}" for name, sql_type in column_types.items()
        )
        values = [list(column) for column in zip(*rows, strict=True)]
        return self._stage_query(table, f"SELECT {columns}", values)

    def _stage_query(self, table: str, query: str, values: Sequence[object] = ()) -> Statement:
        """Stage the result of `query`, and return its INSERT into `table`."""
        staged_table = f"scratch.staged.{table}"
        self._connection.execute(f"CREATE OR REPLACE TABLE {staged_table} AS {query}", values)
        return self._build_insert(table, staged_table)

    def _build_insert(self, table: str, staged_table: str) -> Statement:
        sql = f"INSERT INTO {{rows}}.{table} BY NAME SELECT $host AS host, * FROM {staged_table}"
        return Statement(sql, {"host": self._host_id})

    def _build_delete(self, table: str, condition: str = "true", **parameters: object) -> Statement:
        sql = f"DELETE FROM {{rows}}.{table} WHERE host = $host AND {condition}"
        return Statement(sql, {"host": self._host_id, **parameters})


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _build_block_condition(table: str, blocks: list[tuple[int, int]]) -> str:
    """Return the SQL condition for the rows in `blocks`, each a log key and a block number."""
    log_condition = build_log_condition({key for key, _ in blocks})
    pairs = ", ".join(f"({key}, {number})" for key, number in blocks)
    return f"{log_condition} AND (log, {build_block_expression(table)}) IN (VALUES {pairs})"
