"""List the files that the report's threads wrote last and that are not committed now."""

from unspool.core.archive.host_id import get_host_id
from unspool.core.common.dates import get_now_ms
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.uncommitted import create_uncommitted_table
from unspool.core.reports.context import ReportContext


def create_uncommitted_view(context: ReportContext, name: str, *, include_unknown: bool) -> None:
    """Create the temporary view `name` with the files that git reports as dirty.

    `include_unknown` adds the files that git has no status for, with a null `status`.
    """
    snapshot = FactSnapshot(context.connection, context.catalog)
    host_id = get_host_id(context.stores.store)
    create_uncommitted_table(snapshot, context.threads, host_id, include_unknown)
    context.connection.execute(f"""
        CREATE TEMP VIEW {name} AS
        SELECT
            thread_id, epoch_ms(ts) AS ts, file AS path, repository, status,
            epoch_ms({get_now_ms():d}) AS checked_at
        FROM uncommitted JOIN raw.logs USING (log)
    """)
