"""Check the invariants of the cache. Each file in `checks/` selects the rows that violate one."""

from typing import Any

from msgspec import Struct
lazy import duckdb
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.config.paths import TARGET_FORMAT
from unspool.core.reports.sql_files import SqlFile, load_sql_files
lazy from unspool.core.cache.user_sql import CORRUPTION_ERRORS

_MAX_EXAMPLE_COUNT = 5


class CheckResult(Struct):
    """The outcome of one check. Field names are `--json` keys."""

    name: str
    description: str
    must_be_zero: bool  # false for an informational check, which passes with any `value`
    value: int | None = None  # the row count, or None if the query failed
    passed: bool = False
    error: str | None = None
    examples: list[dict[str, Any]] = []


def run_integrity_checks(connection: Connection) -> list[CheckResult]:
    """Run every check on `connection`. The results of the informational checks come last."""
    connection.execute(f"SET VARIABLE schema_version = {TARGET_FORMAT}")
    results = [_run_check(connection, sql_file) for sql_file in load_sql_files("checks")]
    return sorted(results, key=lambda result: not result.must_be_zero)


def _run_check(connection: Connection, sql_file: SqlFile) -> CheckResult:
    description, expectation = sql_file.header
    result = CheckResult(sql_file.name, description, must_be_zero=expectation == "must be zero")
    # The last column is the row count before the LIMIT.
    query = f"""
        SELECT *, count(*) OVER () FROM ({sql_file.sql}) ORDER BY ALL LIMIT {_MAX_EXAMPLE_COUNT}
    """
    try:
        rows = connection.execute(query).fetchall()
    except CORRUPTION_ERRORS:
        raise
    except duckdb.Error as error:
        result.error = str(error).partition("\n")[0]
        return result
    column_names = [column[0] for column in connection.description[:-1]]
    result.value = rows[0][-1] if rows else 0
    result.passed = result.value == 0 or not result.must_be_zero
    result.examples = [dict(zip(column_names, row[:-1], strict=True)) for row in rows]
    return result
