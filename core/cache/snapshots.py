"""Snapshots: numbered DuckDB files. A committed snapshot is immutable, so readers take no lock."""

import os
import shutil
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.user_sql import CORRUPTION_ERRORS, quote_literal
from unspool.core.common.duckdb_errors import DuckDbErrorKind, classify_duckdb_error
from unspool.core.common.files import generate_unique_suffix
from unspool.core.config.paths import Store
from unspool.core.errors import CacheDamaged, UnspoolError
lazy from unspool.core.cache.row_batch import RowBatch
lazy from unspool.core.cache.tables import create_tables

ENGINE_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # With this optimizer, DuckDB 2.0 assumes that all sums are zero after a LEFT JOIN whose right
    # side has no rows.
    "disabled_optimizers": "statistics_propagation",
}
STORAGE_VERSION_OPTION = "STORAGE_VERSION 'v1.4.0'"  # readable by DuckDB 1.5

# Small row groups reduce the amount that an incremental sync rewrites.
_WRITE_OPTIONS = f"ROW_GROUP_SIZE 16384, {STORAGE_VERSION_OPTION}"
_MAX_REPLAY_BYTES = 8_000_000  # for a larger row batch, copying the snapshot is faster

# DuckDB's file lock only excludes other processes, so this process counts its own readers.
_reader_counts: Counter[Path] = Counter()
# Starting an engine takes as long as a typical query, so one is reused. It has nothing attached.
_idle_engines: deque[Connection] = deque(maxlen=1)
_default_memory_limit: str | None = None


class SnapshotMissing(CacheDamaged):
    """A snapshot cannot be opened, usually because the caller's manifest is out of date."""


def _get_snapshot_path(store: Store, generation: int) -> Path:
    return store.snapshots / f"{generation}.duckdb"


def _attach_as_history(connection: Connection, path: Path, options: str) -> None:
    connection.execute(f"ATTACH {quote_literal(str(path))} AS history ({options}); USE history")


@contextmanager
def close_after_use(connection: Connection) -> Iterator[Connection]:
    """Close `connection` after the block, first cancelling a query that Ctrl-C interrupted.

    DuckDB raises `RuntimeError` on Ctrl-C, but its threads continue the query and delay `close`.
    """
    with closing(connection):
        try:
            yield connection
        except RuntimeError:
            connection.interrupt()
            raise


@contextmanager
def open_connection() -> Iterator[Connection]:
    """Connect to an unshared in-memory engine that neither downloads nor spills to disk."""
    try:
        engine = _idle_engines.pop()
    except IndexError:
        engine = duckdb.connect(config=ENGINE_SETTINGS)
        engine.execute("SET temp_directory = ''")
    reset_statement = _build_memory_limit_reset(engine)
    try:
        with close_after_use(engine.cursor()) as connection:
            yield connection.execute("SET enable_progress_bar = false")
    finally:
        try:
            # This fails if the configuration was locked or no snapshot is attached. Such an engine
            # is in an unknown state, and is not reused.
            engine.execute(f"SET temp_directory = ''; {reset_statement}; DETACH history")
            _idle_engines.append(engine)
        except duckdb.Error:
            engine.close()


def _build_memory_limit_reset(connection: Connection) -> str:
    """Return a statement that restores the default memory limit.

    In DuckDB 1.5, `RESET memory_limit` changes the reported limit but not the enforced one. The
    default is read only once, because each reading is rounded down.
    """
    global _default_memory_limit
    if _default_memory_limit is None:
        query = "SELECT current_setting('memory_limit')"
        _default_memory_limit = str(connection.execute(query).fetchall()[0][0])
    return f"SET memory_limit = {quote_literal(_default_memory_limit)}"


def limit_memory(connection: Connection, store: Store) -> None:
    """Limit `connection` to 500 MB and let it spill to `store`, for work on entire tables."""
    spill_directory = quote_literal(str(store.cache / f"overflow-{generate_unique_suffix()}"))
    connection.execute(f"SET temp_directory = {spill_directory}; SET memory_limit = '500MB'")


def run_with_memory_limit[T](connection: Connection, run_queries: Callable[[], T]) -> T:
    """Call `run_queries` with a limit of 100 MB, and again without it if that is too little.

    DuckDB caches all data that it reads until it reaches its limit, and few queries need more.
    """
    reset_statement = _build_memory_limit_reset(connection)
    try:
        connection.execute("SET memory_limit = '100MB'")
        return run_queries()
    except duckdb.OutOfMemoryException:
        connection.execute(reset_statement)
        return run_queries()
    finally:
        connection.execute(reset_statement)


@contextmanager
def attach_snapshot(connection: Connection, store: Store, generation: int) -> Iterator[None]:
    """Attach snapshot `generation` read-only as `history`, and protect it from reuse in the block.

    The caller must detach it or close `connection`.
    """
    path = _get_snapshot_path(store, generation)
    with ExitStack() as stack:
        _reader_counts[path] += 1
        stack.callback(_reader_counts.subtract, [path])
        try:
            try:
                _attach_as_history(connection, path, "READ_ONLY")
            except duckdb.IOException as error:
                if classify_duckdb_error(error) is not DuckDbErrorKind.LOCKED:
                    raise
                # A shell has opened history.duckdb, a hard link to this file, for writing.
                directory = stack.enter_context(tempfile.TemporaryDirectory())
                _attach_as_history(connection, Path(shutil.copy(path, directory)), "READ_ONLY")
        except (duckdb.Error, FileNotFoundError) as error:
            raise SnapshotMissing(f"cannot open {path}: {error}") from error
        yield


@contextmanager
def open_snapshot(store: Store, generation: int) -> Iterator[Connection]:
    """Connect to snapshot `generation`, or to empty tables if it is 0.

    DuckDB errors in the block are raised as `CacheDamaged` or `UnspoolError`.
    """
    # The stack exits last, so the reader is counted until the snapshot is detached.
    with ExitStack() as stack, open_connection() as connection:
        if generation:
            stack.enter_context(attach_snapshot(connection, store, generation))
        else:
            create_tables(connection)
        try:
            yield connection
        except CORRUPTION_ERRORS as error:
            path = _get_snapshot_path(store, generation)
            raise CacheDamaged(f"cannot read {path}: {error}") from error
        except duckdb.Error as error:  # for example, out of memory
            raise UnspoolError(f"a query failed: {error}") from error


class PendingSnapshot:
    """The snapshot after `current_generation`, while a sync writes it through `connection`."""

    def __init__(self, store: Store, current_generation: int) -> None:
        self._store = store
        self._current_generation = current_generation
        self._path = store.snapshots / "draft.duckdb"
        self.connection = duckdb.connect(config={**ENGINE_SETTINGS, "threads": 1})
        self.connection.execute("SET enable_progress_bar = false")
        self.connection.execute("SET write_buffer_row_group_count = 1")  # uses 80% less memory

    def open_database(self) -> None:
        """Create and attach the file, with the per-log rows of the current snapshot."""
        self._delete_files()
        if self._try_reuse_previous_snapshot():
            return
        self._delete_files()
        if self._current_generation:
            shutil.copyfile(_get_snapshot_path(self._store, self._current_generation), self._path)
        _attach_as_history(self.connection, self._path, _WRITE_OPTIONS)
        if not self._current_generation:
            create_tables(self.connection)

    def _try_reuse_previous_snapshot(self) -> bool:
        """Replay the last row batch on the previous snapshot, and return whether that was possible.

        This writes much less than copying the current snapshot.
        """
        previous_path = _get_snapshot_path(self._store, self._current_generation - 1)
        last_batch = get_row_batch(self._store, self._current_generation)
        if not previous_path.exists() or not last_batch.applies_to(previous_path):
            return False
        if _reader_counts[previous_path]:
            return False
        try:
            previous_path.rename(self._path).chmod(0o600)
            _attach_as_history(self.connection, self._path, _WRITE_OPTIONS)
        except duckdb.Error, OSError:
            return False  # another process still has it open
        last_batch.apply_rows(self.connection)
        return True

    def _delete_files(self) -> None:
        self._path.unlink(missing_ok=True)
        self._path.with_suffix(".duckdb.wal").unlink(missing_ok=True)

    def discard_changes(self) -> None:
        """Close the connection and delete the file."""
        self.connection.close()
        self._delete_files()

    def commit_snapshot(self) -> Path:
        """Close the connection, rename the file to the next generation, and return its path."""
        self.connection.execute("CHECKPOINT history")
        self.connection.close()
        self._path.chmod(0o444)
        return self._path.replace(_get_snapshot_path(self._store, self._current_generation + 1))


def has_previous_snapshot(store: Store, current_generation: int) -> bool:
    """Return whether the snapshot before `current_generation` still exists."""
    return _get_snapshot_path(store, current_generation - 1).exists()


def get_row_batch(store: Store, generation: int) -> RowBatch:
    """Return the row batch that leads from the previous snapshot to snapshot `generation`."""
    return RowBatch(store.snapshots / f"{generation}.rows")


def clean_up_snapshots(store: Store, generation: int, retain_previous: bool) -> None:
    """Link history.duckdb to the new snapshot `generation`, and delete the older files.

    With `retain_previous`, the previous snapshot and a small row batch remain for the next sync to
    reuse. Errors are ignored: some systems cannot delete an open file, and the next sync retries.
    """
    current_path = _get_snapshot_path(store, generation)
    with suppress(OSError):
        _link_public_database(store, current_path)
    retained_paths = {current_path}
    batch = get_row_batch(store, generation)
    if retain_previous and batch.get_size() <= _MAX_REPLAY_BYTES:
        retained_paths |= {batch.directory, _get_snapshot_path(store, generation - 1)}
    for path in set(store.snapshots.iterdir()) - retained_paths:
        with suppress(OSError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _link_public_database(store: Store, snapshot_path: Path) -> None:
    """Atomically replace history.duckdb with a hard link to `snapshot_path`, or with a copy."""
    temporary_path = store.public_database.with_suffix(".new")
    temporary_path.unlink(missing_ok=True)
    try:
        os.link(snapshot_path, temporary_path)
    except OSError:
        shutil.copy(snapshot_path, temporary_path)
    store.public_database.with_suffix(".duckdb.wal").unlink(missing_ok=True)
    temporary_path.replace(store.public_database)
