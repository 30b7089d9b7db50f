"""Build the records of a Codex rollout, in the paginated (0.177) or the legacy (0.130) format."""

import posixpath
import uuid
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self, override

from unspool.core.demo.builder import (
    PROJECT_RULES,
    JsonObject,
    SessionBuilder,
    TokenUsage,
    encode_json_lines,
)

_CONTEXT_WINDOW_TOKENS = 258_400


@dataclass(frozen=True)
class RolloutPosition:
    """A prefix of a rollout, from which a fork or a revert can continue."""

    rollout_id: str
    records: list[JsonObject]
    total_usage: TokenUsage

    def build_history_base(self) -> JsonObject:
        """Return the `history_base` field by which another rollout refers to this position."""
        return {
            "thread_id": self.rollout_id,
            "end_ordinal_exclusive": self.records[0]["ordinal"] + len(self.records),
            "end_byte_offset": len(encode_json_lines(self.records).encode()),
        }


def serialize_usage(usage: TokenUsage) -> JsonObject:
    """Return `usage` in the API's format, in which `input_tokens` includes cached tokens."""
    input_tokens = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    fields = {"input_tokens": input_tokens, "cached_input_tokens": usage.cache_read_tokens}
    if usage.cache_write_tokens:
        fields["cache_write_input_tokens"] = usage.cache_write_tokens
    return fields | {
        "output_tokens": usage.output_tokens,
        "reasoning_output_tokens": usage.output_tokens // 3,
        "total_tokens": input_tokens + usage.output_tokens,
    }


def build_input_text(*texts: str) -> list[JsonObject]:
    """Return one `input_text` content block for each of `texts`."""
    return [{"type": "input_text", "text": text} for text in texts]


def _get_default_model(legacy: bool, code_mode: bool) -> str:
    if code_mode:
        return "gpt-6.1-sol"
    return "gpt-5.4" if legacy else "gpt-5.5"


class CodexRecordBuilder(SessionBuilder):
    """Builds records and turns. `CodexSession` adds tool calls, forks and sub-agents.

    `legacy` selects the 0.130 format. With `code_mode`, tools are called from scripts.
    """

    def __init__(
        self,
        root: Path,
        cwd: str,
        start: datetime,
        *,
        branch: str = "main",
        model: str | None = None,
        seed: int | str | None = None,
        legacy: bool = False,
        code_mode: bool = False,
    ) -> None:
        model = model or _get_default_model(legacy, code_mode)
        super().__init__(root, cwd, start, branch=branch, model=model, seed=seed)
        self.legacy = legacy
        self.code_mode = code_mode
        self.id = self.generate_uuid7()
        self.total_usage = TokenUsage()  # Codex's running total, which a fork inherits.
        self._session_id = self.id
        self._agent_path = "/root"
        self._parent_fields: JsonObject = {}  # The fields of `session_meta` that name a parent.
        self._turn_id: str | None = None
        self._turn_start = start
        self._prompt_positions: list[RolloutPosition] = []  # The position before each prompt.
        self._reverted_files: dict[Path, str] = {}
        self._unsaved_index_entry: JsonObject | None = None
        self._start_rollout(self.id)

    @override
    def add_prompt(self, text: str) -> Self:
        self.apply_user_input(text)
        self._prompt_positions.append(self._get_position())
        self.add_response_item("message", role="user", content=build_input_text(text))
        content = [{"type": "text", "text": text, "text_elements": []}]
        self._add_display_record(
            event_type="user_message",
            event={"message": text},
            item_type="UserMessage",
            item={"content": content},
        )
        return self

    @override
    def add_thinking(self, text: str) -> Self:
        self.advance_for_output(text)
        self._add_display_record(
            event_type="agent_reasoning",
            event={"text": text},
            item_type="Reasoning",
            item={"summary_text": [text]},
        )
        self.add_response_item(
            "reasoning",
            summary=[{"type": "summary_text", "text": text}],
            content=None,
            encrypted_content=self._generate_hex(64),
        )
        return self

    @override
    def add_commentary(self, text: str) -> Self:
        self._add_assistant_message(text, phase="commentary")
        return self

    @override
    def add_answer(self, text: str) -> Self:
        self._add_assistant_message(text, phase="final_answer")
        self._add_token_count(self.add_response_usage(text))
        self._last_answer = text
        self.end_turn("task_complete", last_agent_message=text)
        return self

    @override
    def add_compaction(self, summary: str) -> Self:
        is_between_turns = self._turn_id is None
        self._ensure_turn()
        self._add_token_count(self.add_response_usage(summary))
        self.reset_context(summary)
        history = [{"type": "message", "role": "user", "content": build_input_text(summary)}]
        self.add_record("compacted", {"message": summary, "replacement_history": history})
        self._add_display_record(
            event_type="context_compacted", event={}, item_type="ContextCompaction", item={}
        )
        if is_between_turns:
            self.end_turn("task_complete", last_agent_message=None)
        return self

    @override
    def add_title(self, text: str) -> Self:
        timestamp = self.generate_timestamp()
        self._unsaved_index_entry = {"id": self.id, "thread_name": text, "updated_at": timestamp}
        return self

    @override
    def rewind_last_turn(self) -> Self:
        """Add a rollback event if `legacy`. Otherwise point `path` and `records` to a new file."""
        position = self._prompt_positions.pop()
        self.advance_seconds(5)
        self._turn_id = None
        if self.legacy:
            self.add_event("thread_rolled_back", num_turns=1)
        else:
            self._reverted_files = self._serialize_files()
            self.total_usage = position.total_usage
            self._start_rollout(self.generate_uuid7(), position.build_history_base())
        return self

    @override
    def save_transcripts(self) -> Self:
        super().save_transcripts()
        if self._unsaved_index_entry:
            with (self.root / "session_index.jsonl").open("ab") as index_file:
                index_file.write(encode_json_lines([self._unsaved_index_entry]).encode())
            self._unsaved_index_entry = None
        return self

    def add_record(self, record_type: str, payload: JsonObject) -> None:
        """Append one line with `payload` to the rollout."""
        record: JsonObject = {"timestamp": self.generate_timestamp()}
        if not self.legacy:
            record["ordinal"] = self._first_ordinal + len(self.records)
        self.records.append(record | {"type": record_type, "payload": payload})

    def add_event(self, event_type: str, /, **fields: object) -> None:
        """Append an `event_msg` record."""
        self.add_record("event_msg", {"type": event_type, **fields})

    def add_response_item(self, item_type: str, /, **fields: object) -> None:
        """Append a `response_item` record, after starting a turn if none is running."""
        self._ensure_turn()
        self.add_record("response_item", {"type": item_type, **fields})

    def add_response_usage(self, output: str) -> TokenUsage:
        """Count a response with `output`, record its usage and return it.

        The caller adds the `token_count` event later, after the output of any tool call.
        """
        usage = self.count_response(output, reports_cache_writes=not self.legacy)
        self.total_usage += usage
        if self.legacy:
            self._add_token_count(usage)  # Codex 0.130 writes each count twice.
        else:
            payload = {
                "thread_id": self.id,
                "turn_id": self._turn_id,
                "session_id": self._session_id,
                "response_id": f"resp_{self._generate_hex(48)}",
                "model": self.model,
                "usage": serialize_usage(usage),
                "thread_token_usage": serialize_usage(self.total_usage),
            }
            self.add_record("token_usage_record", payload)
        return usage

    def generate_uuid7(self) -> str:
        """Return a time-ordered id. The reader uses the order to identify a fork's copied turns."""
        now_ms = round(self.clock.timestamp() * 1000)
        return str(uuid.UUID(f"{now_ms:012x}7{self._generate_hex(3)}8{self._generate_hex(15)}"))

    @override
    def _serialize_files(self) -> dict[Path, str]:
        return {**self._reverted_files, self.path: encode_json_lines(self.records)}

    def _start_rollout(self, rollout_id: str, history_base: JsonObject | None = None) -> None:
        """Start a new file with a `session_meta` record. It continues `history_base` if set."""
        file_id = self.id if rollout_id == self.id else f"{self.id}_{rollout_id}"
        relative_path = f"{self.clock:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{file_id}.jsonl"
        self.path = self.root / "sessions" / relative_path
        self.records = []
        self._rollout_id = rollout_id
        self._first_ordinal: int = history_base["end_ordinal_exclusive"] if history_base else 0
        metadata = {
            "id": self.id,
            "timestamp": self.generate_timestamp(),
            "cwd": self.cwd,
            "originator": "codex-tui",
            "cli_version": "0.130.0" if self.legacy else "0.177.4",
            "source": "cli",
            "model_provider": "openai",
            "git": {
                "commit_hash": self._generate_hex(40),
                "branch": self.branch,
                "repository_url": f"git@github.com:example-org/{posixpath.basename(self.cwd)}.git",
            },
        }
        if not self.legacy:
            metadata |= {"session_id": self._session_id, "history_mode": "paginated"}
        if history_base:
            metadata["history_base"] = history_base
        self.add_record("session_meta", metadata | self._parent_fields)

    def _get_position(self) -> RolloutPosition:
        return RolloutPosition(self._rollout_id, self.records.copy(), self.total_usage)

    def _ensure_turn(self) -> str:
        """Start a turn if none is running, and return the id of the running turn."""
        if self._turn_id is None:
            self._turn_id = self.generate_uuid7()
            self._turn_start = self.clock
            is_first_turn = len(self.records) == 1 and self._first_ordinal == 0
            self.add_event(
                "task_started", turn_id=self._turn_id, model_context_window=_CONTEXT_WINDOW_TOKENS
            )
            if is_first_turn:
                self._add_instructions()
            context = {
                "turn_id": self._turn_id,
                "cwd": self.cwd,
                "model": self.model,
                "effort": "medium",
            }
            self.add_record("turn_context", context)
        return self._turn_id

    def _add_instructions(self) -> None:
        permissions = (
            "<permissions instructions>\nStay in the project.\n</permissions instructions>"
        )
        rules = f"<INSTRUCTIONS>\n{PROJECT_RULES}\n</INSTRUCTIONS>"
        context = build_input_text(
            f"# AGENTS.md instructions for {self.cwd}\n\n{rules}",
            f"<environment_context>\n  <cwd>{self.cwd}</cwd>\n</environment_context>",
        )
        self.add_response_item("message", role="developer", content=build_input_text(permissions))
        self.add_response_item("message", role="user", content=context)

    def end_turn(self, event_type: str, /, **fields: object) -> None:
        """End the running turn with an event of `event_type` that has `fields`."""
        turn_id = self._ensure_turn()
        duration_ms = self._get_elapsed_ms(self._turn_start)
        self.add_event(event_type, turn_id=turn_id, **fields, duration_ms=duration_ms)
        self._turn_id = None

    def _add_assistant_message(self, text: str, phase: str) -> None:
        self.advance_for_output(text)
        self._add_display_record(
            event_type="agent_message",
            event={"message": text, "phase": phase},
            item_type="AgentMessage",
            item={"content": [{"type": "Text", "text": text}], "phase": phase},
        )
        content = [{"type": "output_text", "text": text}]
        self.add_response_item("message", role="assistant", content=content, phase=phase)

    def _add_token_count(self, usage: TokenUsage) -> None:
        info = {
            "total_token_usage": serialize_usage(self.total_usage),
            "last_token_usage": serialize_usage(usage),
            "model_context_window": _CONTEXT_WINDOW_TOKENS,
        }
        self.add_event("token_count", info=info, rate_limits=None)

    def _add_display_record(
        self, *, event_type: str, event: JsonObject, item_type: str, item: JsonObject
    ) -> None:
        """Record what Codex displayed: `event` in the legacy format, and otherwise `item`."""
        self._ensure_turn()
        if self.legacy:
            self.add_event(event_type, **event)
        else:
            self._add_completed_item(item_type, item)

    def _add_completed_item(self, item_type: str, item: JsonObject, seconds: float = 0) -> None:
        """Add an `item_completed` event that took `seconds`. Does nothing if `legacy`."""
        if self.legacy:
            return
        now_ms = round(self.clock.timestamp() * 1000)
        self.add_event(
            "item_completed",
            thread_id=self.id,
            turn_id=self._turn_id,
            item={"type": item_type, "id": self.generate_uuid7(), **item},
            started_at_ms=now_ms - round(seconds * 1000),
            completed_at_ms=now_ms,
        )
