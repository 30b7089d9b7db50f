"""Short forms of the SQL and search queries that many tests make."""


def query_rows(history, query):
    """Return the rows of the SQL `query` as tuples."""
    return history.sql.execute_query(query).rows


def search_hits(history, query):
    """Return the thread id and the kind of each hit of the search `query`, sorted."""
    return sorted(
        (hit.thread.id, hit.kind) for hit in history.search.run_query(query).get_top_hits(10_000)
    )
