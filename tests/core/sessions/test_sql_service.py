"""Cancellation and errors of SQL queries."""

import pytest

from unspool.core.errors import UnspoolError


def test_query_is_cancelled_before_it_starts(demo):
    endless_query = "SELECT sum(hash(range)) FROM range(100_000_000_000)"
    with pytest.raises(UnspoolError, match="cancelled"):
        demo.sql.execute_query(endless_query, is_cancelled=lambda: True)


def test_failing_internal_query_raises_unspool_error(demo):
    with (
        pytest.raises(UnspoolError, match="a query failed"),
        demo.stores.open_snapshot() as (connection, _),
    ):
        connection.execute("SET memory_limit = '1MB'; SELECT list(range) FROM range(10_000_000)")
        connection.fetchall()
