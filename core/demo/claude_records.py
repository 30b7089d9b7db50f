"""Build the records of a Claude Code 2.1.358 transcript, linked by `parentUuid`."""

import re
from datetime import datetime
from pathlib import Path
from typing import Self, override

from unspool.core.demo.builder import PROJECT_RULES, JsonObject, SessionBuilder, encode_json_lines


class ClaudeRecordBuilder(SessionBuilder):
    """Builds records and turns. `ClaudeSession` adds tool calls, forks and sub-agents."""

    def __init__(
        self,
        root: Path,
        cwd: str,
        start: datetime,
        *,
        branch: str = "main",
        model: str = "claude-opus-5-6",
        seed: int | str | None = None,
    ) -> None:
        super().__init__(root, cwd, start, branch=branch, model=model, seed=seed)
        self.id = self._generate_uuid4()
        self.path = root / "projects" / re.sub("[^A-Za-z0-9]", "-", cwd) / f"{self.id}.jsonl"
        self.records = []
        self.leaf_uuid: str | None = None  # The parent of the next linked record.
        self._session_id = self.id  # A sub-agent's records have its session's id, not its own.
        self._session_directory = self.path.with_suffix("")
        self._side_files: dict[Path, str] = {}
        self._subagent_depth = 0
        self._prompt_parent_uuids: list[str | None] = []
        self._turn_start = start
        self._open_response: JsonObject | None = None
        self._status_by_task: dict[str, str] = {}  # In the order of the task ids.

    @override
    def add_prompt(self, text: str) -> Self:
        self.apply_user_input(text)
        self._turn_start = self.clock
        self._prompt_parent_uuids.append(self.leaf_uuid)
        fields: JsonObject = {"promptId": self._generate_uuid4()}
        if not self._subagent_depth:
            fields.update(origin={"kind": "human"}, promptSource="typed", permissionMode="default")
        self.add_user_record(text, **fields)
        if len(self._prompt_parent_uuids) == 1:
            rules = {"path": f"{self.cwd}/CLAUDE.md", "type": "Project", "content": PROJECT_RULES}
            attachment = {"type": "instructions", "files": [rules]}
            self.add_linked_record("attachment", attachment=attachment)
            reminder = f"<system-reminder>\nDate: {self.clock:%Y-%m-%d}\n</system-reminder>"
            self.add_user_record(reminder, isMeta=True)
        return self

    @override
    def add_thinking(self, text: str) -> Self:
        signature = self._generate_hex(64)
        self._add_assistant_block({"type": "thinking", "thinking": text, "signature": signature})
        return self

    @override
    def add_commentary(self, text: str) -> Self:
        self._add_assistant_block({"type": "text", "text": text})
        return self

    @override
    def add_answer(self, text: str) -> Self:
        self._add_assistant_block({"type": "text", "text": text}, stop_reason="end_turn")
        self._last_answer = text
        if not self._subagent_depth:
            duration_ms = self._get_elapsed_ms(self._turn_start)
            self.add_linked_record(
                "system", subtype="turn_duration", durationMs=duration_ms, isMeta=False
            )
        return self

    def add_slash_command(self, name: str, args: str = "", output: str = "") -> Self:
        """Add the user's run of a built-in command such as `model`, which prints `output`."""
        name = name.removeprefix("/")
        self.apply_user_input(args)
        command = (
            f"<command-name>/{name}</command-name>\n"
            f"            <command-message>{name}</command-message>\n"
            f"            <command-args>{args}</command-args>"
        )
        contents = (command, f"<local-command-stdout>{output}</local-command-stdout>")
        if name in ("rename", "branch"):
            for content in contents:
                self.add_linked_record(
                    "system", subtype="local_command", content=content, level="info"
                )
        else:
            caveat = "<local-command-caveat>Run locally.</local-command-caveat>"
            self.add_user_record(caveat, isMeta=True)
            for content in contents:
                self.add_user_record(content, rowSource="local")
        return self

    @override
    def add_compaction(self, summary: str) -> Self:
        metadata = {"trigger": "auto", "preTokens": self._cached_tokens + self._unsent_tokens}
        self.reset_context(summary)
        self.add_linked_record(
            "system",
            subtype="compact_boundary",
            content="Conversation compacted",
            parentUuid=None,
            logicalParentUuid=self.leaf_uuid,
            compactMetadata=metadata,
        )
        self.add_user_record(
            f"This session is being continued from a summary.\n\nSummary:\n{summary}",
            isCompactSummary=True,
            isVisibleInTranscriptOnly=True,
        )
        return self

    @override
    def add_title(self, text: str) -> Self:
        self.records.append({"type": "custom-title", "customTitle": text, "sessionId": self.id})
        title_path = self._session_directory / "custom-title.json"
        self._side_files[title_path] = encode_json_lines([{"customTitle": text}])
        return self

    @override
    def rewind_last_turn(self) -> Self:
        # A rewind has no record. It is visible only in the `parentUuid` of the next prompt.
        self.leaf_uuid = self._prompt_parent_uuids.pop()
        return self

    def add_linked_record(self, record_type: str, /, **fields: object) -> None:
        """Append a record with `fields` as the child of `leaf_uuid`, and make it the leaf."""
        record: JsonObject = {"parentUuid": self.leaf_uuid, "isSidechain": self._subagent_depth > 0}
        if self._subagent_depth:
            record["agentId"] = self.id
        record |= {
            "type": record_type,
            **fields,
            "uuid": self._generate_uuid4(),
            "timestamp": self.generate_timestamp(),
            "userType": "external",
            "entrypoint": "cli",
            "cwd": self.cwd,
            "sessionId": self._session_id,
            "version": "2.1.358",
            "gitBranch": self.branch,
        }
        self.records.append(record)
        self.leaf_uuid = record["uuid"]

    def add_user_record(self, content: str | list[JsonObject], **fields: object) -> None:
        """Append a `user` record with `content`. This ends the open response."""
        self._open_response = None
        self.add_linked_record("user", message={"role": "user", "content": content}, **fields)

    @override
    def _serialize_files(self) -> dict[Path, str]:
        return {**self._side_files, self.path: encode_json_lines(self.records)}

    def _add_assistant_block(self, block: JsonObject, stop_reason: str | None = None) -> None:
        """Add `block` to the open response, in a record that repeats its id and usage."""
        self.advance_for_output(str(block))
        response = self._open_response or self._start_response(str(block))
        self._open_response = None if stop_reason else response
        message = {**response, "content": [block], "stop_reason": stop_reason}
        request_id = response["id"].replace("msg", "req")
        self.add_linked_record("assistant", message=message, requestId=request_id)

    def _start_response(self, output: str) -> JsonObject:
        """Count a new response, and return the message fields that all its records share."""
        usage = self.count_response(output)
        return {
            "model": self.model,
            "id": f"msg_01{self._generate_hex(22)}",
            "type": "message",
            "role": "assistant",
            "usage": {
                "input_tokens": usage.input_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cache_read_tokens,
                "output_tokens": usage.output_tokens,
                "service_tier": "standard",
                "cache_creation": {
                    "ephemeral_1h_input_tokens": 0,
                    "ephemeral_5m_input_tokens": usage.cache_write_tokens,
                },
            },
        }

    def _list_active_records(self) -> list[JsonObject]:
        """Return the leaf and its ancestors, oldest first. Omits rewound and compacted turns."""
        records = []
        expected_uuid = self.leaf_uuid
        for record in reversed(self.records):
            if expected_uuid and record.get("uuid") == expected_uuid:
                records.append(record)
                expected_uuid = record["parentUuid"]
        return records[::-1]
