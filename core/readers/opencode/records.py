"""The schema of OpenCode's rows, limited to the fields that unspool reads."""

from typing import Any

import msgspec
from msgspec import Struct, field

from unspool.core.common.jsonl import BoundedCount, ExitCode, TimestampMs


class Times(Struct, frozen=True):
    """The times of a session, a message or a tool call, in Unix milliseconds."""

    created: TimestampMs | None = None
    completed: TimestampMs | None = None
    archived: TimestampMs | None = None
    start: TimestampMs | None = None
    end: TimestampMs | None = None


class CacheTokens(Struct, frozen=True):
    """Cached input tokens. Stored claim keys hash its `repr`: do not rename."""

    read: BoundedCount = 0
    write: BoundedCount = 0


class Tokens(Struct, frozen=True):
    """The token counts of a response. Stored claim keys hash its `repr`: do not rename."""

    total: BoundedCount | None = None
    input: BoundedCount = 0
    output: BoundedCount = 0
    reasoning: BoundedCount = 0
    cache: CacheTokens = CacheTokens()


class Failure(Struct):
    """The error that ended an assistant message."""

    name: str = ""
    data: dict[str, Any] = {}


class ToolMetadata(Struct, rename="camel", frozen=True):
    """The tool-specific details of a result."""

    exit: ExitCode | None = None
    diff: str | None = None
    output_path: str | None = None
    session_id: str | None = None


class ToolState(Struct):
    """The input, progress and result of a tool call."""

    status: str = ""
    input: dict[str, Any] = {}
    output: str = ""
    error: str = ""
    metadata: ToolMetadata | None = None
    time: Times = Times()


class RowData(Struct):
    """The JSON content of a session, a message or a part."""

    time: Times = Times()
    parent_id: str | None = field(default=None, name="parentID")
    # session
    directory: str | None = None
    title: str | None = None
    version: str | None = None
    # message
    role: str = ""
    model_id: str | None = field(default=None, name="modelID")
    tokens: Tokens | None = None
    finish: str | None = None
    summary: Any = None
    error: Failure | None = None
    # part
    type: str = ""
    text: str = ""
    synthetic: bool | None = None
    tool: str = ""
    call_id: str | None = field(default=None, name="callID")
    state: ToolState | None = None
    url: str | None = None
    filename: str | None = None


class OpenCodeRow(Struct):
    """One line of the log, as `stores` writes it. `data` is None if the row is damaged."""

    table: str = ""
    id: str = ""
    message: str | None = None
    data: RowData | None = None


ROW_DECODER = msgspec.json.Decoder(OpenCodeRow, strict=False)

IGNORED_PARTS = frozenset(
    {"agent", "compaction", "patch", "retry", "snapshot", "step-finish", "step-start", "subtask"}
)
