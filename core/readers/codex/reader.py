"""The reader of Codex's rollouts, in the legacy and the paginated format, from version 0.40 on.

A rollout has events and response items, which mostly repeat each other. Messages are read from
events, because only those distinguish user input from injected text. Reasoning and tool calls are
read from response items.
"""

import re
from typing import ClassVar, override

from msgspec import field
from msgspec.structs import astuple

from unspool.core.common.jsonl import decode_record, to_timestamp_ms
from unspool.core.model.log import TitleRank
from unspool.core.model.thread import Kind, Response, Status, Turn
from unspool.core.readers.base import ParsedItem, Reader
from unspool.core.readers.codex import messages, records, session_metadata, tools, usage
from unspool.core.readers.codex.call_tracker import CallTracker
from unspool.core.readers.codex.records import Activity, Payload, TokenInfo, Tokens
from unspool.core.readers.item_fields import parse_skill_name
from unspool.core.readers.tool_calls import build_agent_call, get_text, parse_image_url

_UUID7_PATTERN = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7.*")


class RolloutReader(Reader):
    """Read one rollout file.

    Generated ids are scoped to the log and not to the thread, because a reverted thread continues
    in a new rollout and often repeats a prompt.
    """

    truncation_patterns: ClassVar[tuple[re.Pattern[str], ...]] = (
        re.compile(r"truncated(?<= truncated)(?:…|\] \.\.\.|\.\.\.| output| for persistence)"),
        re.compile(r"\[\.\.\. omitted \d"),
    )

    ordinal: int | None = None  # The current line's position. None in the legacy format.
    in_copied_prefix: bool = False
    running_turn_id: str | None = None  # Set between the start and the end event of a turn.
    turn_numbers: dict[str, int] = {}  # By Codex's turn id.
    # The numbers of the turns that a rollback counts: those with a prompt that are not undone.
    prompted_turns: list[int] = []
    model: str | None = None
    effort: str | None = None
    service_tier: str | None = None
    usage_tracker: usage.UsageTracker = field(default_factory=usage.UsageTracker)
    call_tracker: CallTracker = field(default_factory=CallTracker)
    review_call_id: str | None = None  # The call that represents the running review.
    reviewer_started: bool = False

    @staticmethod
    @override
    def needs_lines_between(call_record: bytes) -> bool:
        """Return True for a script, whose output omits the results of the calls that it made."""
        return b'"custom_tool_call"' in call_record and b'"exec"' in call_record

    @override
    def parse_record(self, line: bytes) -> None:
        record = decode_record(records.LINE_DECODER, line)
        payload = record.payload or Payload()
        self.ordinal = record.ordinal
        self.ts = to_timestamp_ms(record.timestamp) or self.ts
        if self.metadata.thread_id is None and record.payload:
            self.metadata.thread_id = self.name.removeprefix("codex/")
            self.metadata.created = self.ts
            # If the first line is damaged, the next can be a copy of an ancestor's `session_meta`.
            is_own_record = not self.metadata.lines or payload.id == self.metadata.thread_id
            if record.type == "session_meta" and is_own_record:
                self._parse_session_metadata(payload)
                return
        match record.type:
            case "response_item":
                self._parse_response_item(payload)
            case "event_msg":
                self._parse_event(payload)
            case "token_usage_record":
                self._parse_usage_record(payload)
            case "turn_context":
                self.model = payload.model or self.model
                self.effort = payload.effort
                self.cwd = payload.cwd or self.cwd
            case "compacted":
                self._add_text(Kind.COMPACTION, payload.message or "")
                self.add_event("compaction")
            case "session_meta":  # A copy of an ancestor's.
                self.ignore_record()
            case line_type if line_type in records.IGNORED_TYPES:
                self.ignore_record()
            case line_type:
                self.add_problem(f"unknown line type {line_type!r}")

    @override
    def start_turn(
        self, turn_id: str, status: Status = Status.OPEN, fingerprint: str | None = None
    ) -> Turn:
        turn = super().start_turn(turn_id, status, fingerprint)
        turn.ordinal = self.ordinal
        self.usage_tracker.start_turn()
        return turn

    def _parse_session_metadata(self, payload: Payload) -> None:
        session_metadata.read_session_metadata(self.metadata, payload)
        if payload.forked_from_id and not payload.history_base:
            self.in_copied_prefix = True
            # Without turn ids the end of the copy is unmarked. The parent's counters determine it.
            self.copied = session_metadata.has_turn_ids(payload)

    def _add_text(self, kind: Kind, text: str, summary: str | None = None) -> ParsedItem:
        """Add a message with a generated id, because a migration replaces Codex's item ids."""
        return self.add_message(self.make_log_scoped_id(kind, text), kind, text, summary)

    def _parse_response_item(self, payload: Payload) -> None:
        item_type = payload.type
        if item_type == "message":
            self._parse_injected_message(payload)
        elif item_type == "reasoning":
            reasoning, _ = tools.split_content(payload.summary, separator="\n\n")
            if reasoning:
                self._add_text(Kind.THINKING, reasoning, summary=reasoning.replace("**", ""))
        elif item_type.endswith("_call"):
            turn = self.extend_turn()
            if self.running_turn_id is None:
                turn.status = Status.OPEN
            self.call_tracker.parse_call(self, payload, is_legacy=self.ordinal is None)
        elif item_type.endswith("_output"):
            self.call_tracker.parse_output(self, payload)
        elif item_type == "agent_message" and isinstance(payload.content, list):
            kind, text = messages.parse_agent_message(payload.content)
            self._add_text(kind, text)
        elif item_type in records.IGNORED_RESPONSE_ITEMS:
            self.ignore_record()
        else:
            self.add_problem(f"unknown response item {item_type!r}")

    def _parse_injected_message(self, message: Payload) -> None:
        if not isinstance(message.content, list):
            return
        for part in message.content:
            if injected := messages.parse_injected_text(message.role, part.text):
                kind, text, summary = injected
                parsed = self._add_text(kind, text, summary)
                parsed.body.skill = messages.find_skill_name(part.text)
                parsed.item.skill = parse_skill_name(parsed.body.skill)

    def _parse_event(self, event: Payload) -> None:
        match event.type:
            case "token_count":
                self._parse_token_count(event)
            case "item_completed" if event.item:
                self.metadata.completed_items += 1
                self._parse_activity(event.item.type, event.item, event.item.id, event)
            case event_type if event_type in records.ACTIVITY_TYPE_BY_EVENT:
                activity_type = records.ACTIVITY_TYPE_BY_EVENT[event_type]
                self._parse_activity(activity_type, event, event.call_id or event.event_id, event)
            case "task_started" if self.review_call_id and not self.reviewer_started:
                self.reviewer_started = True
            case "task_started":
                self._end_review(Status.INTERRUPTED)  # A review is open if the client was killed.
                self._start_native_turn(event.turn_id)
            case "task_complete" | "turn_aborted":
                self._end_turn(event)
            case "thread_rolled_back" if event.num_turns:
                self._roll_back_turns(event.num_turns)
            case "thread_name_updated" if not self.copied:
                self.set_title(event.thread_name, TitleRank.USER_DEFINED)
            case "thread_settings_applied":
                settings = event.thread_settings
                self.service_tier = settings.service_tier if settings else None
            case "error":
                self._fail_turn(event.message or "")
            case "thread_rolled_back" | "thread_name_updated":
                self.ignore_record()
            case event_type if event_type in records.IGNORED_EVENTS:
                self.ignore_record()
            case event_type:
                self.add_problem(f"unknown event {event_type!r}")

    # Turns

    def _start_native_turn(self, native_id: str | None) -> None:
        """Start a turn that Codex announced with an event."""
        if native_id and _UUID7_PATTERN.fullmatch(native_id):
            turn_id = self.make_unique_id(native_id)
            if self.in_copied_prefix:
                # UUIDv7 sorts by time, and a turn that is older than its thread is a copy.
                self.copied = self.in_copied_prefix = native_id < (self.metadata.thread_id or "")
        else:
            # An id that a migration generated, such as "rollout-6", recurs in every thread.
            turn_id = self.make_log_scoped_id(native_id)
        self.running_turn_id = native_id or turn_id
        self.turn_numbers[self.running_turn_id] = self.start_turn(turn_id).number

    def _roll_back_turns(self, turn_count: int) -> None:
        if turn_numbers := self.prompted_turns[-turn_count:]:
            self.undo_turns(self.turns[turn_numbers[0] :])
            del self.prompted_turns[-turn_count:]
        self.add_event("rewind")

    def _end_turn(self, event: Payload) -> None:
        self.running_turn_id = None
        self.call_tracker.script = None
        self._end_review(Status.INTERRUPTED)
        turn = self.extend_turn()
        turn.first_token_ms = event.time_to_first_token_ms
        if event.type == "turn_aborted":
            turn.status = Status.INTERRUPTED
            # A sub-agent's copy of its parent ends with an abort that the user did not cause.
            if not (self.copied and self.metadata.subagent):
                self._add_text(Kind.INTERRUPT, "", summary="Interrupted")
        elif event.error:
            self._fail_turn(get_text(tools.to_object(event.error), "message", "input"))
        elif turn.status is not Status.FAILED:
            turn.status = Status.COMPLETED

    def _fail_turn(self, message: str) -> None:
        """Fail the turn with `message`, which is plain text or an API's JSON error response."""
        api_error = tools.to_object(tools.to_object(message).get("error"))
        parsed = self._add_text(Kind.ERROR, get_text(api_error, "message") or message)
        self.add_event("api_error", message=parsed.item.summary)
        self.extend_turn().status = Status.FAILED

    # Usage

    def _parse_token_count(self, event: Payload) -> None:
        info = event.info
        if info and info.total_token_usage != self.usage_tracker.last_total:
            # A rollout that continues another can start with a repeat of that one's last count.
            if self.usage_tracker.add_token_count(info) and not self.metadata.base:
                self._add_counter_response(info)
        elif info or not event.rate_limits:
            self.ignore_record()
            return
        self.batch.counters.append(usage.build_counter_sample(self.log, self.line, self.ts, event))

    def _add_counter_response(self, info: TokenInfo) -> None:
        """Add a response that has no usage record, and so no id.

        A fork's copy repeats the counts and, if the client writes one, the turn id.
        """
        counts = str(astuple(info.total_token_usage) + astuple(info.last_token_usage))
        if _UUID7_PATTERN.fullmatch(self.running_turn_id or ""):
            response_id = self.make_content_id(self.running_turn_id, counts)
            fingerprint = None
        else:
            response_id = self.make_log_scoped_id(counts)
            fingerprint = self.make_content_id(counts)
        response = self.ensure_response(
            response_id, self.model, basis="counter", fingerprint=fingerprint
        )
        self._set_usage(response, info.last_token_usage)

    def _parse_usage_record(self, record: Payload) -> None:
        tokens = record.usage or Tokens()
        self.usage_tracker.add_usage_record(tokens)
        response_id = record.response_id or self.make_log_scoped_id(tokens)
        self._set_usage(self.ensure_response(response_id, record.model or self.model), tokens)

    def _set_usage(self, response: Response, tokens: Tokens) -> None:
        usage.set_token_counts(response, tokens)
        response.speed = self.service_tier
        self.extend_turn().effort = self.effort

    # Activities

    def _parse_activity(
        self, activity_type: str, activity: Activity, native_id: str | None, event: Payload
    ) -> None:
        """Parse a paginated item, or a legacy event, for which `activity` is `event` itself."""
        if activity_type == "ExitedReviewMode":
            if self.review_call_id and not self.reviewer_started:
                # An old client writes neither the reviewer's start nor the end of the turn.
                self.running_turn_id = None
                self.extend_turn().status = Status.COMPLETED
            self._end_review(Status.COMPLETED)
        elif self.review_call_id:
            # The reviewer has its own thread, whose items these lines repeat.
            if event.thread_id and event.thread_id != self.metadata.thread_id:
                self.ensure_thread_metadata(event.thread_id).call_id = self.review_call_id
        elif activity_type == "UserMessage":
            self._parse_user_message(activity, event)
        elif activity_type in ("AgentMessage", "Plan"):
            self._parse_answer(activity, event)
        elif activity_type in ("CommandExecution", "FileChange", "McpToolCall"):
            turn_number = self.turn_numbers.get(event.turn_id or "")
            self.call_tracker.parse_activity(self, activity_type, activity, native_id, turn_number)
        elif activity_type == "EnteredReviewMode":
            self._start_review(activity, native_id, event)
        elif activity.agent_thread_id and activity.kind == "started":
            self.ensure_thread_metadata(activity.agent_thread_id).call_id = native_id
        else:
            self.ignore_record()

    def _parse_user_message(self, activity: Activity, event: Payload) -> None:
        text, images = tools.split_content(activity.content, separator="")
        editor_context, text = messages.split_editor_context(event.message or text)
        if self.running_turn_id is None:
            self.start_turn(self.make_log_scoped_id("turn", text))
        turn = self.turns[-1]
        if turn.number not in self.prompted_turns[-1:]:
            self.prompted_turns.append(turn.number)
            if self.running_turn_id and not _UUID7_PATTERN.fullmatch(self.running_turn_id):
                # Restore the id that the turn had before the rollout was migrated.
                self.update_turn(turn).id = self.make_log_scoped_id("turn", text)
        if editor_context:
            self._add_text(Kind.CONTEXT, editor_context, summary="editor context")
        is_task = self.metadata.subagent and not self.copied
        parsed = self._add_text(Kind.TASK if is_task else Kind.PROMPT, text)
        for url in event.images or ():
            images += parse_image_url(url)
        parsed.body.images = images
        parsed.item.images = len(images)

    def _parse_answer(self, activity: Activity, event: Payload) -> None:
        text = event.message or activity.text
        if not text:
            text, _ = tools.split_content(activity.content, separator="")
        if text.strip():
            turn = self.extend_turn()
            self._add_text(Kind.ANSWER, text)
            if self.running_turn_id is None and turn.status is Status.OPEN:
                turn.status = Status.COMPLETED

    def _start_review(self, activity: Activity, native_id: str | None, event: Payload) -> None:
        if self.running_turn_id is None:
            self._start_native_turn(event.turn_id)
        if native_id:
            self.review_call_id = self.make_unique_id(native_id)
        else:
            self.review_call_id = self.make_log_scoped_id("EnteredReviewMode")
        description = f"Review {activity.user_facing_hint or 'the changes'}"
        call = build_agent_call("review", description, task="")
        self.add_tool_call(self.review_call_id, self.review_call_id, call)

    def _end_review(self, status: Status) -> None:
        if self.review_call_id and (parsed := self.get_open_call(self.review_call_id)):
            self.complete_tool_call(parsed, status, output="")
        self.review_call_id = None
        self.reviewer_started = False
