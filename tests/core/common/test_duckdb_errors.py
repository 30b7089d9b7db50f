"""Classification of real DuckDB errors, whose message texts can change between releases."""

import subprocess
import sys

import duckdb
import pytest

from unspool.core.common.duckdb_errors import DuckDbErrorKind, classify_duckdb_error

LOCKING_SCRIPT = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1])
print("locked", flush=True)
sys.stdin.read()
"""


def classify_statement_error(statement):
    with duckdb.connect() as connection, pytest.raises(duckdb.Error) as error_info:
        connection.execute(statement)
    return classify_duckdb_error(error_info.value)


def test_file_open_in_another_process_is_locked(home):
    path = home / "locked.duckdb"
    command = [sys.executable, "-c", LOCKING_SCRIPT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        assert classify_statement_error(f"ATTACH '{path}' (READ_ONLY)") is DuckDbErrorKind.LOCKED


def test_corrupt_file_is_unreadable(home):
    path = home / "corrupt.duckdb"
    path.write_bytes(b"x" * 20_000)
    assert classify_statement_error(f"ATTACH '{path}'") is DuckDbErrorKind.UNREADABLE_FILE


def test_syntax_error_is_other():
    assert classify_statement_error("SELEC 1") is DuckDbErrorKind.OTHER


def test_error_from_other_library_is_not_classified():
    assert classify_duckdb_error(OSError("cannot set lock")) is None
