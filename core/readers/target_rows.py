"""The reader of a log that was pulled from a target without its blobs.

The archive stores the target's rows in place of the original bytes: a header with the log's
metadata, then its messages, tool calls and facts.
"""

from typing import Any, ClassVar, override

import msgspec
from msgspec import Struct

from unspool.core.model.log import LogMetadata
from unspool.core.model.thread import Action, Body, Item
from unspool.core.readers.base import ParsedItem, Reader

HEADER_TABLE = "head"


class TargetRow(Struct):
    """One archived line: a `row` of `table`, or the header if `table` is `HEADER_TABLE`."""

    table: str
    row: dict[str, Any]


_ROW_DECODER = msgspec.json.Decoder(TargetRow)
_HEADER_PREFIX = b'{"table":"%s"' % HEADER_TABLE.encode()


class TargetRowsReader(Reader):
    """Convert archived target rows back into the rows of the cache."""

    resumable: ClassVar[bool] = False

    # The rows refer to the line numbers of the original log, so its counts replace the reader's.
    original_line_count: int = 0
    original_next_line: int = 1

    @override
    def parse_record(self, line: bytes) -> None:
        record = _ROW_DECODER.decode(line)
        if record.table == HEADER_TABLE:
            self.metadata = msgspec.convert(record.row["facts"], LogMetadata)
            self.original_line_count = self.metadata.lines
            self.original_next_line = record.row["next_line"]
        elif record.table == "items":
            position = {"log": self.log, "offset": self.offset, "block": 0, "result_offset": None}
            item = msgspec.convert(record.row | position, Item)
            self.batch.parsed_items.append(ParsedItem(item, _build_body(item)))
        else:
            self.add_row(record.table, record.row | {"log": self.log})

    @override
    def finish_log(self) -> None:
        self.metadata.lines = self.original_line_count
        self.line = self.original_next_line


def _build_body(item: Item) -> Body:
    """Return as much of the original body as the fields of `item` contain."""
    body = Body(text=item.text or "", feedback=item.feedback or "")
    if not item.text and not item.path:
        body.text = item.summary
    if item.action is Action.READ:
        body.path = item.path
    return body


def remove_mentions(line: bytes, thread_ids: set[str], item_ids: frozenset[str]) -> bytes:
    """Return `line` without its metadata on `thread_ids` and its summaries of `item_ids`.

    Only a header has those. Any other line is returned unchanged.
    """
    if not line.startswith(_HEADER_PREFIX) or not line.endswith(b"\n"):
        return line
    header = _ROW_DECODER.decode(line)
    is_changed = False
    for stored_key, removed_ids in (("remarks", thread_ids), ("summaries", item_ids)):
        values_by_id = header.row["facts"].get(stored_key, {})
        for removed_id in values_by_id.keys() & removed_ids:
            del values_by_id[removed_id]
            is_changed = True
    return msgspec.json.encode(header) + b"\n" if is_changed else line
