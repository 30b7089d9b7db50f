"""Classification of DuckDB's errors, some of which differ only in their message text."""

import re
from enum import Enum, auto

lazy import duckdb

_LOCK_CONFLICT = "set lock|already (open|attached)|handle conflict"


class DuckDbErrorKind(Enum):
    """The cause of a DuckDB error."""

    INTERRUPTED = auto()  # by Ctrl-C or by `Connection.interrupt`
    LOCKED = auto()  # another connection has the database file open
    OUT_OF_MEMORY = auto()
    UNREADABLE_FILE = auto()  # an I/O error, or a corrupt database file
    OTHER = auto()


def classify_duckdb_error(error: BaseException) -> DuckDbErrorKind | None:
    """Return the cause of `error`, or None if DuckDB did not raise it.

    DuckDB is not imported for other errors, so any handler can call this.
    """
    message = str(error)
    if message == "Query interrupted":  # DuckDB raises this `RuntimeError` on Ctrl-C
        return DuckDbErrorKind.INTERRUPTED
    if "duckdb" not in type(error).__module__:
        return None
    if isinstance(error, duckdb.InterruptException):
        return DuckDbErrorKind.INTERRUPTED
    if isinstance(error, duckdb.OutOfMemoryException):
        return DuckDbErrorKind.OUT_OF_MEMORY
    if re.search(_LOCK_CONFLICT, message):
        return DuckDbErrorKind.LOCKED
    if isinstance(error, duckdb.IOException | duckdb.SerializationException):
        return DuckDbErrorKind.UNREADABLE_FILE
    return DuckDbErrorKind.OTHER
