"""The reader of Claude Code's transcripts, from version 1.0 on."""

from collections.abc import Iterable
from typing import override

from unspool.core.common.jsonl import decode_record, to_timestamp_ms
from unspool.core.common.text import to_single_line
from unspool.core.model.log import RecordClaim, TitleRank
from unspool.core.model.thread import Edge, Image, Kind, Status
from unspool.core.readers.base import ParsedItem, Reader
from unspool.core.readers.claude import markup, tools
from unspool.core.readers.claude.ids import SUBAGENT_FILE_PREFIX, get_subagent_id
from unspool.core.readers.claude.records import (
    IGNORED_TYPES,
    RECORD_DECODER,
    ClaudeRecord,
    CompactMetadata,
    ContentBlock,
    Message,
    Usage,
)
from unspool.core.readers.claude.usage import update_token_counts
from unspool.core.readers.tool_calls import build_shell_call

# A command that the user runs with `!` has no call id, so it gets one with this prefix.
_USER_SHELL_ID_PREFIX = "user-shell"
# Titles of the sub-agents that the client starts by itself, by the first part of their id.
_HELPER_TITLES = {"acompact": "Compaction", "aprompt_suggestion": "Prompt suggestion"}


class ClaudeTranscriptReader(Reader):
    """Read the transcript of a session or of a sub-agent."""

    # The session that wrote the current record, according to the record.
    producer_id: str | None = None
    task_subjects: dict[str, str] = {}  # By task id.
    # The parent's response that a forked sub-agent repeats. It is "" until that response is read.
    launching_response_id: str | None = None
    # The number of the turn that follows each record, by the record's UUID. It detects rewinds.
    turn_by_parent_uuid: dict[str, int] = {}

    @property
    def is_subagent(self) -> bool:
        """Whether the log is a sub-agent's transcript."""
        return self.name.startswith(f"claude/{SUBAGENT_FILE_PREFIX}")

    @override
    def parse_record(self, line: bytes) -> None:
        record = decode_record(RECORD_DECODER, line)
        match record.type:
            case "assistant" | "user" | "attachment" | "system":
                uuid = record.uuid or self.make_content_id(line.strip())
                self._parse_conversation_record(record, uuid)
            case "custom-title":
                self.set_title(record.custom_title, TitleRank.USER_DEFINED)
            case "ai-title":
                self.set_title(record.ai_title, TitleRank.GENERATED)
            case "summary" if record.leaf_uuid and record.summary:
                self.metadata.summaries[record.leaf_uuid] = to_single_line(record.summary)
            case "continued-in" if record.continued_in_session_id:
                self.metadata.continued_in.append(record.continued_in_session_id)
            case "fork-context-ref":
                self.metadata.edge = Edge.SUBAGENT_FORK
                self.launching_response_id = ""
            case "cost-state":
                self._add_cost_snapshot(record)
            case "file-history-snapshot" if (
                record.snapshot and record.snapshot.tracked_file_backups
            ):
                self.add_event("file_snapshot", files=list(record.snapshot.tracked_file_backups))
            case "pr-link":
                self.add_event("pull_request_link", url=record.pr_url)
            case "summary" | "continued-in" | "file-history-snapshot":
                self.ignore_record()
            case record_type if record_type in IGNORED_TYPES:
                self.ignore_record()
            case record_type:
                self.add_problem(f"unknown record type {record_type!r}")

    @override
    def add_claim(
        self, native_id: str, is_response: bool = False, fingerprint: str | None = None
    ) -> RecordClaim:
        claim = super().add_claim(native_id, is_response, fingerprint)
        if self.producer_id != self.metadata.thread_id:
            claim.producer = self.producer_id
        return claim

    def _parse_conversation_record(self, record: ClaudeRecord, uuid: str) -> None:
        if record.uuid and not self.register_id(uuid):
            self.ignore_record()
            return
        self.ts = to_timestamp_ms(record.timestamp) or self.ts
        self.metadata.last_record = uuid
        self._update_session_metadata(record)
        if record.type == "assistant":
            self._parse_assistant_record(record, uuid, record.message or Message())
        elif record.type == "user":
            self._parse_user_record(record, uuid, record.message or Message())
        elif record.type == "attachment":
            self._parse_attachment(record, uuid)
        else:
            self._parse_system_record(record, uuid)

    def _update_session_metadata(self, record: ClaudeRecord) -> None:
        """Read the fields that every conversation record repeats, and detect copied records."""
        metadata = self.metadata
        if metadata.thread_id is None:
            self._initialize_thread(record)
        metadata.cwd = metadata.cwd or record.cwd
        if record.git_branch and record.git_branch != "HEAD":
            metadata.branch = self.branch = record.git_branch
        self.cwd = record.cwd or self.cwd
        self.add_version(record.version)
        if metadata.subagent:
            return

        self.nested = bool(record.is_sidechain)
        self.producer_id = record.process_session_id
        if self.producer_id or record.request_session_id:
            metadata.names_producers = True
        forked_from_id = record.forked_from.session_id if record.forked_from else None
        author_id = forked_from_id or record.request_session_id or record.session_id
        self.copied = bool(author_id) and author_id != metadata.thread_id
        if self.copied:
            metadata.parent_id = author_id
            metadata.edge = Edge.FORK
        elif record.entrypoint:
            metadata.originator = record.entrypoint
            metadata.scripted = metadata.scripted is not False and record.entrypoint == "sdk-cli"

    def _initialize_thread(self, first_record: ClaudeRecord) -> None:
        metadata = self.metadata
        metadata.thread_id = self.name.partition("/")[2].removeprefix(SUBAGENT_FILE_PREFIX)
        metadata.created = self.ts
        if self.is_subagent:
            metadata.subagent = True
            metadata.parent_id = first_record.session_id
            metadata.edge = metadata.edge or Edge.SUBAGENT
            if helper_title := _HELPER_TITLES.get(metadata.thread_id.partition("-")[0]):
                metadata.helper = True
                self.set_title(helper_title, TitleRank.GENERATED)

    def _parse_assistant_record(self, record: ClaudeRecord, uuid: str, message: Message) -> None:
        if message.model == "<synthetic>":
            if record.is_api_error_message:
                error_text, _ = tools.split_content(message.content)
                self._add_api_error(uuid, error_text)
                self.extend_turn().status = Status.FAILED
            return

        response_id = message.id or record.request_id or uuid
        if self.launching_response_id is not None:
            self.launching_response_id = self.launching_response_id or response_id
            self.copied = response_id == self.launching_response_id
        response = self.ensure_response(response_id, message.model)
        update_token_counts(response, message.usage or Usage())

        content = message.content or []
        blocks = [ContentBlock("text", content)] if isinstance(content, str) else content
        for block in blocks:
            if block.type == "text" and block.text.strip():
                self.add_message(uuid, Kind.ANSWER, block.text)
            elif block.type == "thinking" and block.thinking.strip():
                self.add_message(uuid, Kind.THINKING, block.thinking)
            elif block.type.endswith("tool_use"):
                call = tools.to_tool_call(block.name, block.input or {})
                self.add_tool_call(uuid, block.id, call)
            elif block.type.endswith("tool_result"):
                self._parse_tool_result(record, uuid, block)

        turn = self.extend_turn()
        if record.is_aborted_mid_stream:
            self.add_event("aborted_stream")
        if self.nested:
            return
        if record.is_aborted_mid_stream:
            is_final = False
        elif message.stop_reason:
            is_final = message.stop_reason != "tool_use"
        else:  # Old clients record no stop reason, so a response that ends in text ends the turn.
            is_final = bool(blocks) and blocks[-1].type == "text"
        turn.status = Status.COMPLETED if is_final else Status.INTERRUPTED
        turn.effort = record.effort or turn.effort

    def _parse_user_record(self, record: ClaudeRecord, uuid: str, message: Message) -> None:
        content = message.content or ""
        blocks = [ContentBlock("text", content)] if isinstance(content, str) else content
        result_blocks = [block for block in blocks if block.type == "tool_result"]
        for block in result_blocks:
            self._parse_tool_result(record, uuid, block)
        if self.launching_response_id:
            self.copied = False
        if len(result_blocks) == len(blocks):
            return

        injected_blocks = [block for block in blocks if markup.is_injected(block.text)]
        other_blocks = [block for block in blocks if block not in injected_blocks]
        text, images = tools.split_content(other_blocks)
        if text.startswith(("<bash-input>", "<bash-stdout>", "<bash-stderr>")):
            self._parse_user_shell_text(uuid, text)
        elif text.strip() or images:
            kind = markup.classify_user_text(record, text, has_tool_result=bool(result_blocks))
            self._update_turns_for_user_text(record, uuid, kind, text)
            self._add_marked_up_message(uuid, kind, text, images)
        for block in injected_blocks:
            self._add_marked_up_message(uuid, Kind.CONTEXT, block.text)

    def _update_turns_for_user_text(
        self, record: ClaudeRecord, uuid: str, kind: Kind, text: str
    ) -> None:
        starts_turn = (
            kind in (Kind.PROMPT, Kind.TASK)
            or markup.is_model_command(text)
            or text.startswith("<task-notification>")
        )
        if starts_turn and not self.nested:
            self._detect_rewind(record, kind)
            self.start_turn(uuid)
        elif kind in (Kind.SLASH, Kind.COMPACTION):
            self.add_claim(uuid)
        elif kind is Kind.INTERRUPT and self.turns and not self.nested:
            self.extend_turn().status = Status.INTERRUPTED
        if kind is Kind.TASK and text == "Warmup" and self.metadata.subagent:
            self.metadata.helper = True

    def _add_marked_up_message(
        self, uuid: str, kind: Kind, text: str, images: Iterable[Image] = ()
    ) -> None:
        """Add `text` without the client's markup. A notice that is then empty is skipped."""
        text, summary = markup.strip_markup(kind, text)
        if kind is not Kind.NOTICE or text.strip():
            parsed = self.add_message(uuid, kind, text, summary)
            parsed.body.images = list(images)
            parsed.item.images = len(parsed.body.images)

    def _detect_rewind(self, record: ClaudeRecord, kind: Kind) -> None:
        """Undo the turns from a previous prompt that has the same parent record as `record`."""
        if kind is Kind.NOTICE or self.is_subagent or record.parent_uuid == "":
            return
        parent_uuid = record.parent_uuid or ""
        if parent_uuid in self.turn_by_parent_uuid:
            self.undo_turns(self.turns[self.turn_by_parent_uuid[parent_uuid] :])
            self.add_event("rewind")
        self.turn_by_parent_uuid[parent_uuid] = len(self.turns)

    def _parse_tool_result(self, record: ClaudeRecord, uuid: str, block: ContentBlock) -> None:
        call_id = block.tool_use_id
        # A result uses one block index whether or not it needs a placeholder, so ids are stable.
        next_block = self.block + 1
        parsed = self.get_open_call(call_id) or self.add_placeholder_call(uuid, call_id)
        self.block = next_block
        status, output = tools.read_result(parsed, block, record)
        self.complete_tool_call(parsed, status, output)
        self._describe_task_call(parsed)
        if agent_id := getattr(record.tool_use_result, "agent_id", None):
            subagent = self.ensure_thread_metadata(get_subagent_id(agent_id, record.session_id))
            subagent.call_id = call_id
            subagent.title = parsed.item.summary or None
        if self.turns:
            self.extend_turn()

    def _describe_task_call(self, parsed: ParsedItem) -> None:
        """Give a task update, which has only the task's id, the task's subject and new status."""
        item = parsed.item
        for step in parsed.body.steps:
            if not step.id:
                continue
            if "text" in step.unchanged:
                item.summary = self.task_subjects.get(step.id, item.summary)
            else:
                self.task_subjects[step.id] = item.summary
            if "status" not in step.unchanged:
                item.gist = to_single_line(step.status.replace("_", " "), 20)

    def _parse_user_shell_text(self, uuid: str, text: str) -> None:
        """Parse the input or the output of a command that the user ran with `!`."""
        call_id = _USER_SHELL_ID_PREFIX + uuid
        if text.startswith("<bash-input>"):
            self.add_claim(uuid)
            call = build_shell_call("Bash", markup.get_tag_content(text, "bash-input").strip())
            self.add_tool_call(uuid, call_id, call).item.by_user = True
            return
        open_ids = (
            key for key in reversed(self.open_calls) if key.startswith(_USER_SHELL_ID_PREFIX)
        )
        parsed = self.get_open_call(next(open_ids, "")) or self.add_placeholder_call(uuid, call_id)
        stdout = markup.get_tag_content(text, "bash-stdout")
        stderr = markup.get_tag_content(text, "bash-stderr")
        self.complete_tool_call(parsed, Status.COMPLETED, stdout + stderr)

    def _parse_attachment(self, record: ClaudeRecord, uuid: str) -> None:
        attachment = record.attachment
        if attachment and attachment.type == "queued_command":
            text, images = tools.split_content(attachment.prompt)
            kind = markup.detect_kind(text)
            if kind is None:
                is_prompt = attachment.command_mode in ("prompt", None) and not record.is_sidechain
                kind = Kind.PROMPT if is_prompt else Kind.NOTICE
            if kind is Kind.PROMPT:
                self.add_claim(uuid)
            self._add_marked_up_message(uuid, kind, text, images)
        elif attachment and isinstance(attachment.content, str) and attachment.content.strip():
            summary = attachment.type.replace("_", " ")
            self.add_message(uuid, Kind.CONTEXT, attachment.content, summary)
        else:
            self.ignore_record()

    def _parse_system_record(self, record: ClaudeRecord, uuid: str) -> None:
        text = record.content if isinstance(record.content, str) else ""
        if record.subtype == "compact_boundary":
            details = record.compact_metadata or CompactMetadata()
            self.add_event("compaction", trigger=details.trigger, tokens_before=details.pre_tokens)
        elif record.subtype == "api_error":
            status = record.error.get("status") if isinstance(record.error, dict) else None
            self._add_api_error(uuid, f"API error {status or 'without a status'}, retried")
        elif record.subtype == "local_command":
            kind = markup.detect_kind(text) or Kind.NOTICE
            if kind is Kind.SLASH:
                self.add_claim(uuid)
            self._add_marked_up_message(uuid, kind, text)
        elif record.subtype == "away_summary" and text:
            self.add_message(uuid, Kind.NOTICE, text)
        else:
            self.ignore_record()

    def _add_api_error(self, uuid: str, message: str) -> None:
        parsed = self.add_message(uuid, Kind.ERROR, message)
        self.add_event("api_error", message=parsed.item.summary)

    def _add_cost_snapshot(self, record: ClaudeRecord) -> None:
        model_usages = (record.model_usage or {}).values()
        self.add_event(
            "cost_snapshot",
            cost_usd=record.total_cost_usd,
            since=record.start_time,
            cache_read_tokens=sum(usage.cache_read_input_tokens for usage in model_usages),
            cache_write_tokens=sum(usage.cache_creation_input_tokens for usage in model_usages),
        )
