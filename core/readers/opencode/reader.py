"""The reader of OpenCode's sessions."""

from typing import ClassVar, override

from msgspec import Struct

from unspool.core.common.jsonl import decode_record
from unspool.core.common.text import to_single_line
from unspool.core.model.log import TitleRank
from unspool.core.model.thread import Body, Edge, Kind, Status
from unspool.core.readers.base import PARSE_ERRORS, Reader
from unspool.core.readers.opencode import tools
from unspool.core.readers.opencode.records import (
    IGNORED_PARTS,
    ROW_DECODER,
    RowData,
    Tokens,
    ToolState,
)
from unspool.core.readers.tool_calls import get_text, parse_image_url

_USER_SHELL_TEXT = "The following tool was executed by the user"
_DEFAULT_TITLE_PREFIXES = ("New session - ", "Child session - ")


class _RowState(Struct):
    """The last state of a message or a part, and the offset of its line in the log."""

    id: str
    data: RowData
    offset: int


class OpenCodeSessionReader(Reader):
    """Read the rows of one session.

    OpenCode updates rows in place, and the log has a line for each update. `parse_record` collects
    the last state of each row, and `finish_log` converts them, so a log is always read in full.
    """

    resumable: ClassVar[bool] = False

    messages: dict[str, _RowState] = {}
    parts: dict[str, dict[str, _RowState]] = {}  # By message id, then by part id.
    damaged_row_lines: dict[str, int] = {}  # The line of each row whose last state is not JSON.
    is_user_shell: bool = False  # The current turn is a command that the user ran.

    @override
    def parse_record(self, line: bytes) -> None:
        row = decode_record(ROW_DECODER, line)
        self.metadata.thread_id = self.name.partition("/")[2]
        self.metadata.format = "rows"
        row_key = f"{row.table} {row.id}"
        self.damaged_row_lines.pop(row_key, None)
        if row.data is None:  # Often a file that was read while it was being written.
            self.damaged_row_lines[row_key] = self.line
        elif row.table == "session":
            self._parse_session(row.data)
        elif row.table == "message":
            self.messages[row.id] = _RowState(row.id, row.data, self.offset)
        else:
            message_parts = self.parts.setdefault(row.message or "", {})
            message_parts[row.id] = _RowState(row.id, row.data, self.offset)

    @override
    def finish_log(self) -> None:
        end_offset = self.offset
        for row_key, line_number in self.damaged_row_lines.items():
            self.line = line_number
            self.add_problem(f"{row_key} is not JSON")
        self.metadata.lines = 1 + len(self.messages) + sum(map(len, self.parts.values()))
        messages = self._sort_messages()
        for message_number, message in enumerate(messages, 1):
            # The log's lines are in the order of the updates, so positions use message numbers.
            self.line = message_number
            self.ts = message.data.time.created or self.ts
            self.copied = self.ts is not None and self.ts < (self.metadata.created or 0)
            parts = [part for _, part in sorted(self.parts.get(message.id, {}).items())]
            try:
                if message.data.role == "user":
                    self._parse_user_message(message, parts)
                else:
                    self._parse_assistant_message(message, parts)
            except PARSE_ERRORS as error:
                self.add_problem(repr(error))
        self.offset = end_offset
        self.line = len(messages) + 1

    @override
    def read_body(self, records: list[bytes], block: int) -> Body:
        row = decode_record(ROW_DECODER, records[0])
        state = _RowState(row.id, row.data or RowData(), offset=0)
        if row.table == "message":
            self._parse_message_error(state)
        else:
            self._parse_part(state, text_kind=Kind.ANSWER)
        parsed_items = self.flush_batch(is_last=True).parsed_items
        return parsed_items[0].body if parsed_items else Body()

    def _parse_session(self, session: RowData) -> None:
        metadata = self.metadata
        metadata.cwd = session.directory
        metadata.created = session.time.created
        metadata.archived = bool(session.time.archived)
        if session.parent_id:
            metadata.parent_id = session.parent_id
            metadata.edge = Edge.SUBAGENT
            metadata.subagent = True
        metadata.title = ""
        metadata.title_rank = TitleRank.NONE
        if not (session.title or "").startswith(_DEFAULT_TITLE_PREFIXES):
            self.set_title(session.title, TitleRank.GENERATED)
        self.add_version(session.version)

    def _sort_messages(self) -> list[_RowState]:
        """Sort by creation time, then by id. A message without a time follows the preceding id."""
        sort_keys = []
        created_ms = 0
        for message_id, message in sorted(self.messages.items()):
            created_ms = message.data.time.created or created_ms
            sort_keys.append((created_ms, message_id))
        return [self.messages[message_id] for _, message_id in sorted(sort_keys)]

    def _parse_user_message(self, message: _RowState, parts: list[_RowState]) -> None:
        # A fork gives its copies new ids, but retains their times and token counts.
        self.start_turn(message.id, fingerprint=f"user {self.ts}")
        self.is_user_shell = any(part.data.text == _USER_SHELL_TEXT for part in parts)
        input_kind = Kind.TASK if self.metadata.subagent else Kind.PROMPT
        for part in parts:
            if part.data.type == "text" and not part.data.synthetic:
                self._parse_part(part, text_kind=input_kind)
                input_kind = Kind.CONTEXT  # A message is at most one prompt.
            else:
                self._parse_part(part, text_kind=Kind.CONTEXT)

    def _parse_assistant_message(self, message: _RowState, parts: list[_RowState]) -> None:
        data = message.data
        if any(part.data.type == "step-finish" for part in parts):
            self._add_response(message.id, data.model_id, data.tokens or Tokens())
        is_compaction = data.summary is True
        if is_compaction:
            self.add_event("compaction")
        for part in parts:
            self._parse_part(part, text_kind=Kind.COMPACTION if is_compaction else Kind.ANSWER)
        self.ts = data.time.completed or self.ts
        status = self._parse_message_error(message)
        if status is None:
            is_final = data.time.completed and data.finish != "tool-calls"
            status = Status.COMPLETED if is_final else Status.OPEN
        self.extend_turn().status = status

    def _add_response(self, message_id: str, model: str | None, tokens: Tokens) -> None:
        response = self.ensure_response(message_id, model, fingerprint=f"{self.ts} {tokens}")
        response.input_tokens = tokens.input
        response.reasoning_tokens = tokens.reasoning
        response.cache_read_tokens = tokens.cache.read
        response.cache_write_tokens = tokens.cache.write
        # Versions differ on whether `output` includes reasoning. `total` always includes it.
        response.output_tokens = max(tokens.output, (tokens.total or 0) - response.context_tokens)

    def _parse_message_error(self, message: _RowState) -> Status | None:
        """Add the error of `message` as an item, and return the turn's status. None if no error."""
        error = message.data.error
        if error is None:
            return None
        self.offset = message.offset
        self.block = 0
        if error.name == "MessageAbortedError":
            self.add_message(message.id, Kind.INTERRUPT, "", summary="Interrupted")
            return Status.INTERRUPTED
        text = get_text(error.data, "message") or error.name
        self.add_message(message.id, Kind.ERROR, text)
        self.add_event("api_error", message=to_single_line(text))
        return Status.FAILED

    def _parse_part(self, part: _RowState, text_kind: Kind) -> None:
        """Add the item of `part`, which gets `text_kind` if it is a text part."""
        data = part.data
        self.offset = part.offset
        self.block = 0
        if data.type == "tool":
            self._parse_tool_part(part.id, data)
        elif data.type in ("text", "reasoning"):
            if data.text.strip():
                kind = Kind.THINKING if data.type == "reasoning" else text_kind
                self.add_message(part.id, kind, data.text)
        elif data.type == "file":
            parsed = self.add_message(part.id, Kind.NOTICE, f"Attached {data.filename or 'a file'}")
            parsed.body.images = parse_image_url(data.url)
            parsed.item.images = len(parsed.body.images)
        elif data.type in IGNORED_PARTS:
            self.ignore_record()
        else:
            self.add_problem(f"unknown part type {data.type!r} in {part.id}")

    def _parse_tool_part(self, part_id: str, data: RowData) -> None:
        state = data.state or ToolState()
        call_id = data.call_id or part_id
        parsed = self.add_tool_call(part_id, call_id, tools.to_tool_call(data.tool, state.input))
        parsed.item.ts = state.time.start or self.ts
        parsed.item.by_user = self.is_user_shell
        status, output = tools.read_result(parsed, state, agent_name=self.name.partition("/")[0])
        self.complete_tool_call(parsed, status, output)
        if state.metadata and state.metadata.session_id:
            self.ensure_thread_metadata(state.metadata.session_id).call_id = call_id
