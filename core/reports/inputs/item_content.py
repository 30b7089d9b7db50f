"""Load from the archive the full content of the item that `thread` and `item` select."""

from msgspec import Struct

from unspool.core.archive.directory import Archive
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.reports.context import ReportContext
from unspool.core.search.documents import HitKind, get_searchable_text
from unspool.core.sessions.bodies import BodyReader
from unspool.core.sessions.service import SessionService

_SLOWEST_COMMAND_SQL = """
    SELECT log, seq FROM raw.judged_items
    WHERE own AND {log_condition} AND action = 'shell' AND status <> 'refused'
        AND coalesce(ts >= $since, true) AND coalesce(ts < $until, true)
    ORDER BY duration_ms DESC, ts DESC LIMIT 1
"""
_ITEM_BY_ID_PREFIX_SQL = """
    SELECT log, seq FROM raw.judged_items WHERE {log_condition} AND starts_with(id, $item)
    ORDER BY own DESC, id LIMIT 1
"""
# The position in the archive, then the fields of `ItemContent` from `item_id` to `duration_ms`.
_ITEM_FIELDS_SQL = """
    SELECT "offset", block, result_offset, id, ts, kind, tool, status, exit_code, duration_ms
    FROM raw.items WHERE log = {log_key:d} AND seq = {seq:d}
"""


class ItemContent(Struct):
    """A row of the table `item_content`."""

    thread_id: str
    item_id: str
    ts: int | None
    kind: str
    tool: str | None
    status: str | None
    exit_code: int | None
    duration_ms: int | None
    input: str = ""
    output: str = ""


def load_item_content(context: ReportContext) -> list[ItemContent]:
    """Return the selected item as a list of one row, or an empty list if there is none."""
    position = _find_item_position(context)
    if position is None:
        return []
    log_key, seq = position
    thread, log = context.catalog.by_log[log_key]
    query = _ITEM_FIELDS_SQL.format(log_key=log_key, seq=seq)
    offset, block, result_offset, *fields = context.connection.execute(query).fetchall()[0]
    body = BodyReader(Archive(context.stores.store)).load_body(log, offset, block, result_offset)
    row = ItemContent(thread.id, *fields)
    row.input = body.diff or get_searchable_text(HitKind.CALL, body)
    row.output = body.output
    return [row]


def _find_item_position(context: ReportContext) -> tuple[int, int] | None:
    """Return the log key and seq of the item with the id prefix `item`, or the slowest command."""
    catalog = context.catalog
    threads = context.threads
    if thread_id := str(context.arguments["thread"]):
        sessions = SessionService(context.stores)
        threads = [sessions.resolve_thread(thread_id, context.filters.project)]
    log_keys = {log.key for thread in threads for log in catalog.get_logs(thread)}
    log_condition = build_log_condition(catalog.by_log.keys() & log_keys)
    parameters: dict[str, object]
    if item_prefix := context.arguments["item"]:
        query = _ITEM_BY_ID_PREFIX_SQL.format(log_condition=log_condition)
        parameters = {"item": item_prefix}
    else:
        query = _SLOWEST_COMMAND_SQL.format(log_condition=log_condition)
        parameters = {"since": context.period.since, "until": context.period.until}
    rows = context.connection.execute(query, parameters).fetchall()
    return rows[0] if rows else None
