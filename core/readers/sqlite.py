"""Read-only access to an agent's SQLite database, without locks or writes in its directory."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
lazy import shutil
lazy import sqlite3
lazy from tempfile import TemporaryDirectory

from unspool.core.readers.discovery import FileSignature, get_stat_signature

_BUSY_TIMEOUT_SECONDS = 2
_COPY_FILE_NAME = "copy"


def get_database_signature(path: str) -> FileSignature:
    """Return the signature of `path` and its write-ahead log, which can hold the latest changes."""
    signature = get_stat_signature(os.stat(path))
    with suppress(FileNotFoundError):
        # Omit the log's change time: SQLite sets it on opening when it runs as root.
        wal_stat = os.stat(f"{os.path.realpath(path)}-wal")
        signature += (wal_stat.st_size, wal_stat.st_mtime_ns)
    return signature


@contextmanager
def connect_read_only(path: str) -> Iterator[sqlite3.Connection]:
    """Open the database `path` in one read transaction.

    SQLite errors, and the errors that an unexpected schema causes in the block, become `OSError`.
    """
    path = os.path.realpath(path)  # The write-ahead log is beside the target of a symbolic link.
    # A plain read-only connection would create the -wal and -shm files if they are missing.
    if not os.path.exists(f"{path}-wal"):
        options = "immutable=1"
    elif os.path.exists(f"{path}-shm"):
        options = "mode=ro&readonly_shm=1"
    else:
        copy_directory = _copy_database(path, get_database_signature(path))
        path = os.path.join(copy_directory.name, _COPY_FILE_NAME)
        options = "mode=ro"
    try:
        uri = f"{Path(path).absolute().as_uri()}?{options}"
        with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_SECONDS)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN")
            yield connection
    except (sqlite3.Error, LookupError, TypeError, ValueError) as error:
        raise OSError(str(error)) from error


@lru_cache(maxsize=1)
def _copy_database(path: str, _signature: FileSignature) -> TemporaryDirectory[str]:
    """Copy `path` and its write-ahead log to a temporary directory.

    Each session opens its own connection, so the copy is cached until `_signature` changes. The
    directory is deleted when it leaves the cache.
    """
    directory = TemporaryDirectory(prefix="unspool-")
    for suffix in ("-wal", ""):
        shutil.copyfile(path + suffix, os.path.join(directory.name, _COPY_FILE_NAME + suffix))
    return directory
