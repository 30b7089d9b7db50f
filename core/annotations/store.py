"""The database annotations.sqlite: annotations, model results, preferences and forgotten ids.

Unlike the cache, it cannot be rebuilt, so a schema change needs a migration.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import msgspec

from unspool.core.annotations.changes import (
    AnnotationChange,
    AnnotationRow,
    get_forgotten_thread_ids,
)
from unspool.core.common.dates import get_now_ms, to_local_datetime
from unspool.core.config.paths import Store
from unspool.core.errors import NewerStore, UnspoolError
from unspool.core.model.llm import DailySpend, LlmRecord
from unspool.core.model.thread import Tag

# The statements at index N upgrade format N to format N + 1.
_MIGRATIONS = (
    (
        """CREATE TABLE tags (
            subject_kind TEXT NOT NULL, subject_id TEXT NOT NULL, key TEXT NOT NULL, value TEXT,
            thread_id TEXT, author TEXT NOT NULL, ts INTEGER NOT NULL, removed INTEGER NOT NULL,
            PRIMARY KEY (subject_kind, subject_id, key))""",
        "CREATE TABLE preferences (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        """CREATE TABLE forgotten (
            kind TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, value))""",
    ),
    (
        """CREATE TABLE written (
            kind TEXT NOT NULL, id TEXT NOT NULL, thread_id TEXT, project_path TEXT NOT NULL,
            json TEXT NOT NULL, PRIMARY KEY (kind, id))""",
    ),
)
ANNOTATIONS_FORMAT = len(_MIGRATIONS)

_BUSY_TIMEOUT_SECONDS = 10
_TAG_COLUMNS = "subject_kind, subject_id, key, value, thread_id, author, ts"
_REPLACE_ANNOTATION = """
    REPLACE INTO tags
    VALUES (:subject_kind, :subject_id, :key, :value, :thread_id, :author, :ts, :removed)
"""
_SELECT_ANNOTATION_VALUE = """
    SELECT value FROM tags WHERE subject_kind = ? AND subject_id = ? AND key = ? AND NOT removed
"""
# The project-level nodes of a summary tree contain text derived from each of the project's threads.
_DELETE_PROJECT_NODES_OF_THREAD = """
    DELETE FROM written WHERE thread_id IS NULL AND project_path IN (
        SELECT project_path FROM written WHERE kind = 'node' AND thread_id = ?
    )
"""


class AnnotationStore:
    """Reads and writes annotations.sqlite. Each call uses its own connection.

    The first write creates or migrates the database. Reading never modifies it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def list_annotations(self) -> list[Tag]:
        """Return all current tags, names, notes and correction labels, oldest first."""
        query = f"SELECT {_TAG_COLUMNS} FROM tags WHERE NOT removed ORDER BY ts, key"
        return [Tag(*row) for row in self._select_rows(query)]

    def list_annotation_rows(self) -> list[AnnotationRow]:
        """Return all stored annotations, including removals."""
        annotation_rows = []
        for row in self._select_rows(f"SELECT {_TAG_COLUMNS}, removed FROM tags"):
            annotation_row = AnnotationRow(*row)
            is_removed = bool(annotation_row.removed)  # SQLite returns an integer
            annotation_rows.append(msgspec.structs.replace(annotation_row, removed=is_removed))
        return annotation_rows

    def merge_annotation_rows(self, remote_rows: list[AnnotationRow]) -> None:
        """Store the `remote_rows` that are newer than local rows, except on forgotten threads."""
        local_times = {row.primary_key: row.ts for row in self.list_annotation_rows()}
        forgotten_ids = get_forgotten_thread_ids(self.load_forgotten("owner"), remote_rows)
        newer_rows = [
            msgspec.structs.asdict(row)
            for row in sorted(remote_rows, key=lambda row: row.ts)
            if row.ts > local_times.get(row.primary_key, -1) and row.thread_id not in forgotten_ids
        ]
        if newer_rows:
            with self._open_transaction() as database:
                database.executemany(_REPLACE_ANNOTATION, newer_rows)

    def apply_changes(
        self, changes: Iterable[AnnotationChange], author: str
    ) -> list[AnnotationChange]:
        """Apply `changes` in one transaction, and return the changes that undo them."""
        undo_changes = []
        with self._open_transaction() as database:
            for change in changes:
                if undo_change := _apply_change(database, change, author):
                    undo_changes.append(undo_change)
        return undo_changes[::-1]

    def load_llm_records[R: LlmRecord](
        self, record_type: type[R], record_id: str | None = None
    ) -> dict[str, R]:
        """Return the records of `record_type` by id, or only the one with `record_id`."""
        query = "SELECT id, json FROM written WHERE kind = ?"
        parameters = [record_type.kind]
        if record_id is not None:
            query += " AND id = ?"
            parameters.append(record_id)
        rows = self._select_rows(query, *parameters, min_format=2)
        decoder = msgspec.json.Decoder(record_type)
        return {row_id: decoder.decode(text) for row_id, text in rows}

    def save_llm_records[R: LlmRecord](
        self, records: list[R], unless_forgotten: Iterable[str] = ()
    ) -> None:
        """Insert or replace `records`, unless a log named in `unless_forgotten` is forgotten.

        The check is in the transaction, because a log can be forgotten during a model call.
        """
        if not records:
            return
        with self._open_transaction() as database:
            rows = database.execute("SELECT value FROM forgotten WHERE kind = 'owner'")
            if {log_name for (log_name,) in rows}.isdisjoint(unless_forgotten):
                _replace_llm_records(database, records)

    def update_llm_record[R: LlmRecord](self, default: R, update: Callable[[R], R]) -> None:
        """Atomically replace the record that has the key of `default` with `update(record)`.

        `update` receives `default` if no such record is stored.
        """
        with self._open_transaction() as database:
            query = "SELECT json FROM written WHERE kind = ? AND id = ?"
            row = database.execute(query, (default.kind, default.id)).fetchone()
            record = msgspec.json.decode(row[0], type=type(default)) if row else default
            _replace_llm_records(database, [update(record)])

    def delete_llm_records(self, records: Iterable[LlmRecord]) -> None:
        """Delete the stored records that have the keys of `records`."""
        if keys := [(record.kind, record.id) for record in records]:
            with self._open_transaction() as database:
                database.executemany("DELETE FROM written WHERE kind = ? AND id = ?", keys)

    def get_spend_today(self) -> DailySpend:
        """Return the number and cost of the model calls on the current local day."""
        today = f"{to_local_datetime(get_now_ms()):%Y-%m-%d}"
        return self.load_llm_records(DailySpend, today).get(today) or DailySpend(id=today)

    def load_preferences(self) -> dict[str, str]:
        """Return the explorer's saved preferences."""
        return dict(self._select_rows("SELECT key, value FROM preferences"))

    def set_preference(self, key: str, value: str) -> None:
        """Insert or replace one preference."""
        with self._open_transaction() as database:
            database.execute("INSERT OR REPLACE INTO preferences VALUES (?, ?)", (key, value))

    def load_forgotten(self, kind: str) -> frozenset[str]:
        """Return the forgotten values of `kind`. Those of the kind `owner` are log names."""
        rows = self._select_rows("SELECT value FROM forgotten WHERE kind = ?", kind)
        return frozenset(value for (value,) in rows)

    def add_forgotten(
        self,
        entries: Iterable[tuple[str, str]],
        thread_ids: Iterable[str],
        needs_erasure: bool = True,
    ) -> None:
        """Record `(kind, value)` `entries` as forgotten, and delete all data on `thread_ids`.

        With `needs_erasure`, also delete the saved searches and queries, which can quote the
        threads, and set `is_erasure_pending` until the archive and the cache are erased too.
        """
        with self._open_transaction() as database:
            database.executemany("INSERT OR IGNORE INTO forgotten VALUES (?, ?)", entries)
            parameters = [(thread_id,) for thread_id in thread_ids]
            database.executemany(_DELETE_PROJECT_NODES_OF_THREAD, parameters)
            database.executemany("DELETE FROM tags WHERE thread_id = ?", parameters)
            database.executemany("DELETE FROM written WHERE thread_id = ?", parameters)
            if needs_erasure:
                database.execute("INSERT OR IGNORE INTO forgotten VALUES ('unfinished', '')")
                database.execute("DELETE FROM preferences WHERE key IN ('searches', 'queries')")

    def is_erasure_pending(self) -> bool:
        """Return whether forgotten data may still be in the archive or the cache."""
        return bool(self.load_forgotten("unfinished"))

    def clear_pending_erasure(self) -> None:
        """Record that all forgotten data has been erased."""
        with self._open_transaction() as database:
            database.execute("DELETE FROM forgotten WHERE kind = 'unfinished'")

    def _select_rows(self, query: str, *parameters: str, min_format: int = 1) -> list[Any]:
        """Run `query`, or return no rows if the database is missing or older than `min_format`."""
        if not self._store.annotations.exists():
            return []
        with self._open_connection() as database:
            if self._read_format(database) < min_format:
                return []
            return database.execute(query, parameters).fetchall()

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Begin a write transaction and apply any migrations. An exception rolls both back."""
        self._store.create_home()
        with self._open_connection() as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            if pending_migrations := _MIGRATIONS[self._read_format(database) :]:
                for statement in chain.from_iterable(pending_migrations):
                    database.execute(statement)
                database.execute(f"PRAGMA user_version = {ANNOTATIONS_FORMAT}")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        # WAL mode is not used, because its readers need write access to the directory.
        path = self._store.annotations
        try:
            database = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)
            with closing(database):
                yield database
        except sqlite3.Error as error:
            raise UnspoolError(f"cannot use {path}: {error}") from error

    def _read_format(self, database: sqlite3.Connection) -> int:
        stored_format: int = database.execute("PRAGMA user_version").fetchone()[0]
        if stored_format > ANNOTATIONS_FORMAT:
            raise NewerStore(self._store.annotations, stored_format, ANNOTATIONS_FORMAT)
        return stored_format


def _apply_change(
    database: sqlite3.Connection, change: AnnotationChange, author: str
) -> AnnotationChange | None:
    """Apply `change` and return its inverse, or return None if it has no effect."""
    subject = change.subject
    primary_key = (subject.kind, subject.id, change.key)
    previous_row = database.execute(_SELECT_ANNOTATION_VALUE, primary_key).fetchone()
    if change.remove and previous_row is None:
        return None
    if not change.remove and previous_row == (change.value,):
        return None
    row = AnnotationRow(
        subject_kind=subject.kind,
        subject_id=subject.id,
        key=change.key,
        value=None if change.remove else change.value,
        thread_id=subject.thread_id,
        author=author,
        ts=get_now_ms(),
        removed=change.remove,
    )
    database.execute(_REPLACE_ANNOTATION, msgspec.structs.asdict(row))
    if previous_row is None:
        return AnnotationChange(subject, change.key, remove=True)
    return AnnotationChange(subject, change.key, value=previous_row[0])


def _replace_llm_records(database: sqlite3.Connection, records: Iterable[LlmRecord]) -> None:
    for record in records:
        text = msgspec.json.encode(record).decode()
        database.execute(
            "REPLACE INTO written VALUES (?, ?, ?, ?, ?)",
            (record.kind, record.id, record.thread_id, record.project_path, text),
        )
