"""The side stores in a Codex home: thread names, thread state, the item projection and logs.

Each store is archived as JSON rows with only the columns that unspool uses.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import override

import msgspec
from msgspec import Struct

from unspool.core.common.jsonl import (
    BoundedCount,
    UnreadableRecord,
    decode_record,
    encode_row,
    to_timestamp_ms,
    validate_timestamp,
)
from unspool.core.common.text import to_single_line
from unspool.core.readers.base import Reader
from unspool.core.readers.sqlite import connect_read_only

_THREAD_COLUMNS = ("name", "archived", "cwd", "model", "tokens_used", "git_origin_url")
_LOG_COLUMNS = ("ts", "level", "target", "thread_id")


class SideStoreRow(Struct):
    """An archived row of any side store, or a line of `session_index.jsonl`."""

    table: str = ""
    id: str = ""
    thread_name: str | None = None
    updated_at: datetime | None = None
    name: str | None = None
    archived: bool | None = None
    items: BoundedCount | None = None
    ts: BoundedCount | None = None
    level: str | None = None
    target: str | None = None
    text: str | None = None
    thread_id: str | None = None


_ROW_DECODER = msgspec.json.Decoder(SideStoreRow, strict=False)


def _fetch_name_rows(path: str, _last_row: bytes) -> Iterator[bytes]:
    """Yield the last name of each thread in `session_index.jsonl`."""
    rows_by_thread_id: dict[str, SideStoreRow] = {}
    with open(path, "rb") as file:
        for line in file:
            with suppress(UnreadableRecord):
                row = decode_record(_ROW_DECODER, line)
                rows_by_thread_id[row.id] = row
    for row in rows_by_thread_id.values():
        yield encode_row("name", row.id, thread_name=row.thread_name, updated_at=row.updated_at)


def _fetch_thread_rows(path: str, _last_row: bytes) -> Iterator[bytes]:
    with connect_read_only(path) as connection:
        for row in map(dict, connection.execute("SELECT id, * FROM threads")):
            columns = {name: row.get(name) for name in _THREAD_COLUMNS}
            yield encode_row("thread", row["id"], **columns)


def _fetch_projection_rows(path: str, _last_row: bytes) -> Iterator[bytes]:
    """Yield each rollout's item count, for `unspool check`. The items repeat the rollouts."""
    with connect_read_only(path) as connection:
        query = "SELECT thread_id, count(*) FROM thread_items GROUP BY 1"
        for rollout_id, item_count in connection.execute(query):
            yield encode_row("projection", rollout_id, items=item_count)


def _fetch_log_rows(path: str, last_row: bytes) -> Iterator[bytes]:
    """Yield the log rows above debug level that follow `last_row`."""
    last_id = int(decode_record(_ROW_DECODER, last_row).id) if last_row else 0
    with connect_read_only(path) as connection:
        max_id = connection.execute("SELECT max(id) FROM logs").fetchone()[0] or 0
        if max_id < last_id:  # The database was recreated.
            last_id = 0
        # Trace and debug rows are most of the bytes, and they contain requests and headers.
        query = "SELECT * FROM logs WHERE id > ? AND level NOT IN ('TRACE', 'DEBUG') ORDER BY id"
        for row in map(dict, connection.execute(query, [last_id])):
            text = row.get("feedback_log_body") or row.get("message")
            columns = {name: row.get(name) for name in _LOG_COLUMNS}
            yield encode_row("log", row["id"], text=text, **columns)


# By the start of the store's file name.
ROW_FETCHERS = {
    "session_index": _fetch_name_rows,
    "state": _fetch_thread_rows,
    "thread_history": _fetch_projection_rows,
    "logs": _fetch_log_rows,
}


class SideStoreReader(Reader):
    """Read log rows as events, and all other rows as metadata of their thread."""

    @override
    def parse_record(self, line: bytes) -> None:
        row = decode_record(_ROW_DECODER, line)
        if row.table == "log":
            self.ts = validate_timestamp((row.ts or 0) * 1000)
            self.add_event("log", row.thread_id, level=row.level, target=row.target, text=row.text)
            return
        thread_metadata = self.ensure_thread_metadata(row.id)
        thread_metadata.title = to_single_line(row.thread_name or row.name or "") or None
        thread_metadata.named_at = to_timestamp_ms(row.updated_at) or 0
        thread_metadata.archived = bool(row.archived)
        thread_metadata.projected_items = row.items
