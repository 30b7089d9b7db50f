"""Export the history for other programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.snapshots import limit_memory
from unspool.core.common.json_values import Record
from unspool.core.export.tables import ExportSelection, iter_json_lines, write_parquet
from unspool.core.facts.service import FactService
from unspool.core.sessions.stores import Stores
lazy from unspool.core.export.fixtures import load_fixtures


class ExportService:
    """Exports as JSON lines, Parquet files or skill fixtures."""

    def __init__(self, stores: Stores, facts: FactService) -> None:
        self._stores = stores
        self._facts = facts

    def iter_json_lines(self, selection: ExportSelection) -> Iterator[bytes]:
        """Yield the rows of `selection` as JSON lines."""
        with self._open_connection() as connection:
            yield from iter_json_lines(connection, selection)

    def write_parquet(self, selection: ExportSelection, output_directory: Path) -> dict[str, int]:
        """Write each table of `selection` as Parquet files, and return the row counts."""
        with self._open_connection() as connection:
            return write_parquet(connection, selection, output_directory)

    def load_fixtures(self, selection: ExportSelection, skill: str, limit: int) -> list[Record]:
        """Return at most `limit` uses of `skill` in the threads of `selection`."""
        with self._facts.open_fact_snapshot() as snapshot:
            all_threads = snapshot.catalog.threads.values()
            threads = all_threads if selection.threads is None else selection.threads
            return load_fixtures(
                snapshot,
                threads,
                skill=skill,
                since_ms=selection.since_ms,
                limit=limit,
                raw=selection.raw,
            )

    @contextmanager
    def _open_connection(self) -> Iterator[Connection]:
        with self._stores.open_annotated_snapshot() as (connection, _):
            limit_memory(connection, self._stores.store)
            yield connection
