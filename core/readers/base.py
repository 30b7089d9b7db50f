"""The base class of all readers: a resumable state machine over the lines of one log."""

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from msgspec import Struct, field

from unspool.core.common.files import resolve_agent_path
from unspool.core.common.jsonl import MAX_LINE_BYTES, UnreadableRecord, split_lines
from unspool.core.common.text import compute_digest, count_lines, to_single_line
from unspool.core.model.labels import format_call_label
from unspool.core.model.log import (
    CounterSample,
    LogEvent,
    LogMetadata,
    ParseProblem,
    RecordClaim,
    ThreadMetadata,
    TitleRank,
)
from unspool.core.model.thread import (
    Action,
    Body,
    Item,
    Kind,
    PrecedingEvent,
    Response,
    Status,
    Turn,
)
from unspool.core.readers.item_fields import (
    find_switched_branch,
    parse_skill_name,
    set_call_fields,
    set_result_fields,
)
from unspool.core.readers.tool_calls import ParsedCall

# `read_batches` yields a batch after this many bytes of input, which bounds its memory use.
BATCH_BYTES = 2_000_000
TURN_START_KINDS = frozenset({Kind.PROMPT, Kind.TASK, Kind.SLASH})
# What a record with an unexpected structure can raise. Its line is skipped, and the sync continues.
PARSE_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

_PADDING_BYTES = b"\xef\xbb\xbf\0 \t\r\n"  # A byte order mark, NUL and whitespace.
_PRECEDING_EVENT_BY_STATUS = {
    Status.FAILED: PrecedingEvent.TOOL_ERROR,
    Status.REFUSED: PrecedingEvent.REJECTED_TOOL,
    Status.INTERRUPTED: PrecedingEvent.INTERRUPT,
}


class ParsedItem(Struct):
    """An item with its body, and the context that the extractors need."""

    item: Item
    body: Body
    cwd: str | None = None  # The working directory of a tool call.
    branch: str | None = None
    later_output: str = ""  # Output of a long command that arrived in other calls' results.


class ParsedBatch(Struct):
    """The rows parsed since the previous batch. A row replaces a previous one at its position."""

    parsed_items: list[ParsedItem] = []
    turns: dict[int, Turn] = {}
    responses: dict[str, Response] = {}
    claims: list[RecordClaim] = []
    counters: list[CounterSample] = []
    events: list[LogEvent] = []
    problems: list[ParseProblem] = []
    extra_rows: dict[str, list[Any]] = {}  # Rows of other tables, by table name.


def compute_key(name: str) -> int:
    """Hash `name` to a positive 63-bit integer, which DuckDB and Tantivy compare quickly."""
    return int(compute_digest(name)[:16], 16) >> 1


class Reader(Struct, kw_only=True, forbid_unknown_fields=True):
    """Parse one log into items, turns and responses.

    A subclass implements `parse_record` with the `add_*`, `ensure_*` and `start_turn` methods. All
    of its state must be in fields: a sync encodes the reader as a checkpoint, and decodes it when
    the log has grown. A checkpoint with an unknown field is rejected, so fields can be renamed.
    """

    # False if the log must always be parsed from its start.
    resumable: ClassVar[bool] = True
    # The markers that the agent inserts where it truncates a tool's output. A pattern that starts
    # with literal text is searched much faster, hence the lookbehind.
    truncation_patterns: ClassVar[tuple[re.Pattern[str], ...]] = (
        re.compile(r"truncated(?<= truncated)(?:\] )?\.\.\."),
    )

    log: int  # The log's key in the cache.
    name: str
    metadata: LogMetadata = field(default_factory=LogMetadata)
    batch: ParsedBatch = field(default_factory=ParsedBatch)

    # The position of the current record, and of the next item.
    offset: int = 0
    line: int = 1
    mid_line: bool = False  # The last record had no newline, so appended bytes could invalidate it.
    block: int = 0  # The index of the next item within the record.
    seq: int = 0  # The index of the next item within the log.

    # Properties of the current record, which the subclass sets.
    ts: int | None = None
    copied: bool = False  # It is marked as a copy of another thread's record.
    nested: bool = False  # It belongs to a sub-agent that has no thread of its own.
    cwd: str | None = None
    branch: str | None = None

    # The values of `Item.after` and `Item.gist` for the next prompt.
    preceding_event: str | None = None
    last_action: str = ""

    turns: list[Turn] = []
    responses: dict[str, Response] = {}
    open_calls: dict[str, list[ParsedItem]] = {}  # Calls without a final result, by call id.
    id_counts: dict[str, int] = {}

    def parse_record(self, line: bytes) -> None:
        """Parse one non-blank line. An exception in `PARSE_ERRORS` marks the line as a problem."""
        raise NotImplementedError

    def finish_log(self) -> None:
        """Run after the last line that the log has at present. The default does nothing."""

    @staticmethod
    def needs_lines_between(call_record: bytes) -> bool:
        """Return whether `read_body` needs the records between `call_record` and its result."""
        return False

    def read_batches(self, chunks: Iterable[bytes]) -> Iterator[ParsedBatch]:
        """Parse `chunks`, the log's bytes from `offset` on, and yield the rows in batches.

        A partially written last line is not consumed, so the next call parses it again.
        """
        flush_offset = self.offset + BATCH_BYTES
        for line, line_size in split_lines(chunks):
            is_terminated = line is None or line.endswith(b"\n")
            self.block = 0
            try:
                if line is None:
                    raise UnreadableRecord(f"longer than the limit of {MAX_LINE_BYTES // 10**6} MB")
                if line.lstrip(_PADDING_BYTES):
                    self.parse_record(line)
                    self.metadata.lines += 1
            except PARSE_ERRORS as error:
                if not is_terminated:
                    break
                self.metadata.lines += 1
                self.add_problem(str(error) if isinstance(error, UnreadableRecord) else repr(error))
            self.offset += line_size
            self.mid_line = not is_terminated
            if is_terminated:
                self.line += 1
            if self.offset >= flush_offset:
                flush_offset = self.offset + BATCH_BYTES
                yield self.flush_batch(is_last=False)
        self.finish_log()
        yield self.flush_batch(is_last=True)

    def flush_batch(self, *, is_last: bool) -> ParsedBatch:
        """Return `batch` and start a new one. The last batch also includes the open calls."""
        batch = self.batch
        if is_last:
            self.batch = ParsedBatch()
            for calls in self.open_calls.values():
                batch.parsed_items += calls
        else:
            # Later lines change turns and responses, so they move to the next batch.
            self.batch = ParsedBatch(turns=batch.turns, responses=batch.responses)
            batch.turns = {}
            batch.responses = {}
        return batch

    def read_body(self, records: list[bytes], block: int) -> Body:
        """Return the body of item `block` of `records[0]`. The other records hold its result."""
        lines = [record.rstrip() + b"\n" for record in records]
        for batch in self.read_batches(lines):
            for parsed in batch.parsed_items:
                if parsed.item.offset == 0 and parsed.item.block == block:
                    return parsed.body
        return Body()

    # Ids

    def register_id(self, native_id: str) -> bool:
        """Record `native_id`, and return whether this is its first occurrence in the log."""
        if native_id in self.id_counts:
            return False
        self.id_counts[native_id] = 1
        return True

    def make_content_id(self, *parts: object) -> str:
        """Return a stable id from the hash of `parts` and the number of its occurrence."""
        digest = compute_digest(*parts)
        count = self.id_counts[digest] = self.id_counts.get(digest, 0) + 1
        return digest if count == 1 else f"{digest}-{count}"

    def make_log_scoped_id(self, *parts: object) -> str:
        """Return a content id that differs from the id of equal `parts` in any other log."""
        return self.make_content_id(self.name, *parts)

    def make_unique_id(self, native_id: str) -> str:
        """Return `native_id` on its first occurrence in the log, and a derived id afterwards."""
        return native_id if self.register_id(native_id) else self.make_content_id(native_id)

    # Turns and responses

    def start_turn(
        self, turn_id: str, status: Status = Status.UNANSWERED, fingerprint: str | None = None
    ) -> Turn:
        """Start a turn at the current record, and claim it. See `add_claim` for `fingerprint`."""
        turn = Turn(
            log=self.log,
            line=self.line,
            number=len(self.turns),
            id=turn_id,
            ts=self.ts,
            ended=self.ts,
            status=status,
            copied=self.copied,
        )
        self.turns.append(turn)
        self.add_claim(turn_id, fingerprint=fingerprint)
        return self.update_turn(turn)

    def update_turn(self, turn: Turn) -> Turn:
        """Include `turn` in the batch, so that changes to it are stored, and return it."""
        self.batch.turns[turn.number] = turn
        return turn

    def extend_turn(self) -> Turn:
        """Extend the last turn to the current record, and return it. Start one if there is none."""
        if not self.turns:
            self.start_turn(compute_digest(self.name, "opening"))
        turn = self.update_turn(self.turns[-1])
        if self.ts and (not turn.ended or turn.ended < self.ts):
            turn.ended = self.ts
        return turn

    def undo_turns(self, turns: Iterable[Turn]) -> None:
        """Mark `turns` as withdrawn by a rewind."""
        for turn in turns:
            self.update_turn(turn).undone = True

    def add_claim(
        self, native_id: str, is_response: bool = False, fingerprint: str | None = None
    ) -> RecordClaim:
        """Record that this log contains `native_id`, so that copies in other logs can be matched.

        If the agent gives copies new ids, pass a `fingerprint` of the values that a copy retains.
        """
        claim = RecordClaim(
            log=self.log,
            line=self.line,
            key=compute_key(fingerprint or native_id),
            ts=self.ts,
            response=is_response,
            copied=self.copied,
            weak=fingerprint is not None,
        )
        self.batch.claims.append(claim)
        return claim

    def ensure_response(
        self,
        response_id: str,
        model: str | None,
        basis: str = "record",
        fingerprint: str | None = None,
    ) -> Response:
        """Return the response `response_id` for updating. Create and claim it if it is new."""
        response = self.responses.get(response_id)
        if response is None:
            turn = self.extend_turn()
            turn.model = model or turn.model
            response = self.responses[response_id] = Response(
                log=self.log,
                line=self.line,
                id=response_id,
                turn=turn.number,
                ts=self.ts,
                model=model,
                basis=basis,
                copied=self.copied,
            )
            self.add_claim(response_id, is_response=True, fingerprint=fingerprint)
        self.batch.responses[response_id] = response
        return response

    # Items

    def add_message(
        self, item_id: str, kind: Kind, text: str, summary: str | None = None
    ) -> ParsedItem:
        """Add an item that is not a tool call. `summary` defaults to the start of `text`."""
        item = self._create_item(item_id, kind)
        item.size = len(text)
        item.lines = count_lines(text)
        item.digest = zlib.crc32(text.encode(errors="replace"))
        if kind is not Kind.ANSWER:
            item.summary = to_single_line(text if summary is None else summary)
        if kind in TURN_START_KINDS or kind is Kind.ANSWER:
            item.text = text
        if kind in (Kind.PROMPT, Kind.TASK) and not self.metadata.first_prompt:
            self.metadata.first_prompt = item.summary

        if kind is Kind.SLASH:
            item.skill = parse_skill_name(text)
        elif kind is Kind.PROMPT:
            item.gist = to_single_line(self.last_action, 100)
            if self.preceding_event:
                item.after = self.preceding_event
                self.preceding_event = PrecedingEvent.ANSWER
            elif self.metadata.base:
                item.after = PrecedingEvent.ANSWER
        elif kind is Kind.ANSWER:
            self._set_last_action(PrecedingEvent.ANSWER, text[:200])
        elif kind is Kind.INTERRUPT and self.preceding_event != PrecedingEvent.REJECTED_TOOL:
            self.preceding_event = PrecedingEvent.INTERRUPT

        parsed = ParsedItem(item, Body(text), branch=self.branch or self.metadata.branch)
        self.batch.parsed_items.append(parsed)
        return parsed

    def add_tool_call(self, item_id: str, call_id: str, call: ParsedCall) -> ParsedItem:
        """Add a tool call, which stays in `open_calls` until `complete_tool_call`."""
        item = self._create_item(item_id, Kind.TOOL)
        item.call_id = call_id
        item.status = Status.OPEN
        set_call_fields(item, call)
        self._set_last_action(PrecedingEvent.ANSWER, f"{format_call_label(item)} {item.summary}")
        cwd = self.cwd or self.metadata.cwd
        if call.cwd:
            cwd = resolve_agent_path(call.cwd, cwd)
        parsed = ParsedItem(item, call.body, cwd=cwd, branch=self.branch or self.metadata.branch)
        self.open_calls.setdefault(call_id, []).append(parsed)
        return parsed

    def get_open_call(self, call_id: str) -> ParsedItem | None:
        """Return the oldest open call with `call_id`, or None."""
        calls = self.open_calls.get(call_id)
        return calls[0] if calls else None

    def add_placeholder_call(self, item_id: str, call_id: str) -> ParsedItem:
        """Add a call for a result whose call is missing from the log, so the result is retained."""
        call = ParsedCall(tool="result", action=Action.OTHER, summary="", body=Body())
        return self.add_tool_call(item_id, call_id, call)

    def complete_tool_call(self, parsed: ParsedItem, status: Status, output: str) -> None:
        """Set the result of the call `parsed`. With `Status.OPEN`, it stays open for another."""
        item = parsed.item
        item.status = status
        if self.offset != item.offset:
            item.result_offset = self.offset
            if item.duration_ms is None and status is not Status.OPEN and self.ts and item.ts:
                item.duration_ms = max(0, self.ts - item.ts)
        set_result_fields(item, parsed.body, output, self.truncation_patterns)
        self.branch = find_switched_branch(item, output) or self.branch
        if status in _PRECEDING_EVENT_BY_STATUS and not item.by_user:
            description = f"{format_call_label(item)} {item.summary}"
            self._set_last_action(_PRECEDING_EVENT_BY_STATUS[status], description)
        if status is not Status.OPEN:
            call_id = item.call_id or ""
            self.open_calls[call_id].remove(parsed)
            if not self.open_calls[call_id]:
                del self.open_calls[call_id]
            self.batch.parsed_items.append(parsed)

    def _create_item(self, item_id: str, kind: Kind) -> Item:
        item = Item(
            log=self.log,
            seq=self.seq,
            id=f"{item_id}:{self.block}" if self.block else item_id,
            kind=kind,
            line=self.line,
            offset=self.offset,
            block=self.block,
            turn=len(self.turns) - 1 if self.turns else None,
            ts=self.ts,
            copied=self.copied,
            nested=self.nested,
        )
        self.seq += 1
        self.block += 1
        return item

    def _set_last_action(self, event: PrecedingEvent, description: str) -> None:
        if not self.nested:
            self.preceding_event = event
            self.last_action = description

    # Metadata and other rows

    def set_title(self, title: str | None, rank: TitleRank) -> None:
        """Set the thread's title, unless `title` is empty or the current one has a higher rank."""
        if title and rank >= self.metadata.title_rank:
            self.metadata.title = to_single_line(title)
            self.metadata.title_rank = rank

    def add_version(self, version: str | None) -> None:
        """Record that the client `version` wrote to this log."""
        if version and version not in self.metadata.versions:
            self.metadata.versions.append(version)

    def ensure_thread_metadata(self, thread_id: str) -> ThreadMetadata:
        """Return, for updating, what this log records about the other thread `thread_id`."""
        return self.metadata.thread_metadata.setdefault(thread_id, ThreadMetadata())

    def add_event(self, kind: str, thread_id: str | None = None, **data: Any) -> None:
        """Add a row to the `events` table. `thread_id` defaults to the log's own thread."""
        event = LogEvent(self.log, self.line, ts=self.ts, kind=kind, data=data, about=thread_id)
        self.batch.events.append(event)

    def add_row(self, table: str, row: object) -> None:
        """Add `row` to a `table` for which `ParsedBatch` has no field."""
        self.batch.extra_rows.setdefault(table, []).append(row)

    def ignore_record(self) -> None:
        """Count the current record as recognised but without useful content."""
        self.metadata.ignored_lines += 1

    def add_problem(self, reason: str) -> None:
        """Report the current line as damaged or of an unknown type."""
        self.batch.problems.append(ParseProblem(self.log, self.line, to_single_line(reason)))
