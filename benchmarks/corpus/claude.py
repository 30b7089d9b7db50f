"""Write threads in Claude Code's transcript format."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple, override

from benchmarks.corpus.constants import JsonObject, encode_json
from benchmarks.corpus.content import ToolCall
from benchmarks.corpus.projects import generate_instructions
from benchmarks.corpus.rng import ANSWER_SIZES, ATTACHMENT_SIZES, SIGNATURE_SIZES
from benchmarks.corpus.thread_writer import FilePlan, ThreadWriter

_REQUEST_LOGGING_MAX_AGE = 0.15


class _ToolExchange(NamedTuple):
    """A tool call and its result in Claude Code's format."""

    tool_use: JsonObject
    content: str | list[JsonObject]
    details: JsonObject | str  # The record's `toolUseResult`, which is a string on failure.


class ClaudeWriter(ThreadWriter):
    """Writes a Claude Code session or sub-agent file.

    Threads that start in the newest 15% of the history also log their API requests, which contain
    a second copy of the conversation.
    """

    @override
    def _generate_id_and_path(self) -> tuple[str, Path]:
        if self.parent and self.kind == "subagent":
            agent_id = f"a{self.rng.generate_hex(16)}"
            directory = self.parent.path.with_suffix("") / "subagents"
            return agent_id, directory / f"agent-{agent_id}.jsonl"
        session_id = self.rng.generate_uuid4()
        project_slug = re.sub(r"[^A-Za-z0-9]", "-", self.cwd)
        directory = self.lineage.output_directory / ".claude/projects" / project_slug
        return session_id, directory / f"{session_id}.jsonl"

    @override
    def _begin_thread(self) -> None:
        rng = self.rng
        self._is_sidechain = self.kind == "subagent"
        self._session_id = self.parent.id if self.parent and self._is_sidechain else self.id
        self._model = "claude-opus-4-8" if rng.draw_boolean(0.8) else "claude-sonnet-4-6"
        if self._is_sidechain and rng.draw_boolean(0.3):
            self._model = "claude-haiku-4-5-20251001"
        self._common_fields = {
            "userType": "external",
            "entrypoint": "cli",
            "cwd": self.cwd,
            "sessionId": self._session_id,
            "version": f"2.1.{358 - int(self.relative_age * 138)}",
            "gitBranch": self.content.branch,
        }
        self._leaf_uuid: str | None = None
        self._context_start_index = 0  # The first line after the latest compaction.
        self._title = self.content.generate_title()
        self.context_tokens = rng.randint(14_000, 26_000)
        self._file_backups: JsonObject = {}
        self._unlogged_messages: list[JsonObject] = []  # Added since the last API request.
        if not self._is_sidechain:
            self._write_metadata("permission-mode", permissionMode="default")
        if self.parent and self.kind == "continuation":
            self._copy_parent_context(self.parent)

    @override
    def _begin_turn(self, prompt: str) -> None:
        self._prompt = prompt
        self._prompt_id = self.rng.generate_uuid4()
        self._turn_start_time = self.now
        if self._is_sidechain:
            self._write_user_record(prompt)
            return
        content: str | list[JsonObject] = prompt
        if self.rng.draw_boolean(0.008):
            image = _build_image_block(self.rng.generate_png())
            content = [{"type": "text", "text": prompt}, image]
        self._prompt_uuid = self._write_user_record(
            content, permissionMode="default", promptSource="typed"
        )
        self._write_file_snapshot(is_update=False)
        if self.totals["prompts"] == 1:
            attachment = {
                "type": "skill_listing",
                "content": generate_instructions("skills", 7000),
                "skillCount": 14,
                "isInitial": True,
            }
            self._write_linked_record("attachment", attachment=attachment)

    @override
    def _write_response(self, text: str, calls: list[ToolCall]) -> None:
        rng = self.rng
        exchanges = [self._serialize_call(call) for call in calls]
        source_uuids = self._write_assistant_records(
            text, [exchange.tool_use for exchange in exchanges]
        )
        for call, exchange, source_uuid in zip(calls, exchanges, source_uuids, strict=True):
            self._advance_clock(call.seconds)
            self._write_tool_result(exchange, source_uuid)
            if call.kind == "edit" and not self._is_sidechain and rng.draw_boolean(0.25):
                self._file_backups[call.path] = {
                    "backupFileName": f"{rng.generate_hex(16)}@v1",
                    "version": 1,
                    "backupTime": self.timestamp,
                }
                self._write_file_snapshot(is_update=True)
        if rng.draw_boolean(0.21):
            self._write_attachment()
        if not self._is_sidechain and rng.draw_boolean(0.17):
            self._write_status_records()

    @override
    def _write_subagent_call(self, plan: FilePlan) -> None:
        title = self.content.generate_title()
        task = self.content.generate_prose(self.rng.draw_size(ANSWER_SIZES))
        agent_type = self.rng.choice(("Explore", "general-purpose"))
        tool_use = self._build_tool_use(
            "Agent", {"description": title, "subagent_type": agent_type, "prompt": task}
        )
        (source_uuid,) = self._write_assistant_records("", [tool_use])
        child, answer = self._run_subagent(plan, task)
        metadata = {
            "agentType": agent_type,
            "description": title,
            "toolUseId": tool_use["id"],
            "spawnDepth": 1,
        }
        child.path.with_suffix(".meta.json").write_text(encode_json(metadata), "utf-8")
        answer_block = {"type": "text", "text": answer}
        details = {
            "status": "completed",
            "prompt": task,
            "agentId": child.id,
            "agentType": agent_type,
            "content": [answer_block],
            "totalDurationMs": int((child.now - child.start_time) * 1000),
            "totalTokens": child.context_tokens,
            "totalToolUseCount": child.totals["tool_calls"],
        }
        content = [answer_block, {"type": "text", "text": f"agentId: {child.id}"}]
        self._write_tool_result(_ToolExchange(tool_use, content, details), source_uuid)

    @override
    def _end_turn(self, answer: str | None) -> None:
        if answer is None:
            self._write_user_record([{"type": "text", "text": "[Request interrupted by user]"}])
            return
        self._write_assistant_records(answer, [])
        if not self._is_sidechain:
            duration_ms = int((self.now - self._turn_start_time) * 1000)
            self._write_linked_record(
                "system", subtype="turn_duration", durationMs=duration_ms, isMeta=False
            )
            self._write_status_records()

    @override
    def _write_compaction(self) -> None:
        self._advance_clock(60)
        self._context_start_index = len(self.lines)
        previous_uuid = self._leaf_uuid
        self._leaf_uuid = None
        self._write_linked_record(
            "system",
            logicalParentUuid=previous_uuid,
            subtype="compact_boundary",
            content="Conversation compacted",
            level="info",
            compactMetadata={"trigger": "auto", "preTokens": self.context_tokens},
        )
        summary = (
            "This session is being continued from a previous conversation that ran out of "
            f"context.\n\nSummary:\n{self.content.generate_prose(9000)}"
        )
        self._write_user_record(summary, isVisibleInTranscriptOnly=True, isCompactSummary=True)

    def _copy_parent_context(self, parent: ClaudeWriter) -> None:
        """Copy the records of `parent` since its last compaction, as the commands below do."""
        command = self.rng.choice(("branch", "fork", "background"))
        for line in parent.lines[parent._context_start_index :]:
            if not line.startswith(b'{"parentUuid"'):
                continue
            record = json.loads(line) | {"sessionId": self.id}
            record.pop("forkedFrom", None)
            if record["type"] == "assistant":
                record.setdefault("requestSessionId", parent.id)
            if command == "branch":
                record["forkedFrom"] = {"sessionId": parent.id, "messageUuid": record["uuid"]}
            self._append_record(record)
        self._leaf_uuid = parent._leaf_uuid
        self.context_tokens = parent.context_tokens
        if command == "background":
            parent._write_metadata(
                "continued-in", timestamp=self.timestamp, continuedInSessionId=self.id
            )

    def _write_metadata(self, record_type: str, **fields: Any) -> None:
        """Write a record that is outside the parentUuid chain."""
        self._append_record({"type": record_type, **fields, "sessionId": self._session_id})

    def _write_linked_record(self, record_type: str, **fields: Any) -> str:
        """Add a record to the parentUuid chain, and return its uuid."""
        record: JsonObject = {"parentUuid": self._leaf_uuid, "isSidechain": self._is_sidechain}
        if self._is_sidechain:
            record["agentId"] = self.id
        uuid = self.rng.generate_uuid4()
        self._leaf_uuid = uuid
        record.update(type=record_type, **fields, uuid=uuid, timestamp=self.timestamp)
        if not self._is_sidechain and (record_type == "assistant" or "toolUseResult" in fields):
            record["session_id"] = self._session_id
        self._append_record(record | self._common_fields)
        return uuid

    def _write_user_record(self, content: str | list[JsonObject], **fields: Any) -> str:
        message = {"role": "user", "content": content}
        self._unlogged_messages.append(message)
        return self._write_linked_record(
            "user", promptId=self._prompt_id, message=message, **fields
        )

    def _write_assistant_records(self, text: str, tool_uses: list[JsonObject]) -> list[str]:
        """Write one response as one record per block. Return the uuids of `tool_uses`' records."""
        rng = self.rng
        blocks = []
        output_tokens = 20 + (len(text) + len(str(tool_uses))) // 4
        if rng.draw_boolean(0.4):
            signature = rng.generate_base64(rng.draw_size(SIGNATURE_SIZES))
            thinking = ""
            if "haiku" in self._model:
                thinking = self.content.generate_prose(len(signature) // 3)
            blocks.append({"type": "thinking", "thinking": thinking, "signature": signature})
            output_tokens += len(signature) // 12
        if text:
            blocks.append({"type": "text", "text": text})
        blocks += tool_uses
        self._write_request_log()
        self._unlogged_messages.append({"role": "assistant", "content": blocks})

        token_counts = self._generate_token_counts(output_tokens)
        final_usage = token_counts | {
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "inference_geo": "not_available",
            "iterations": [token_counts | {"type": "message"}],
            "speed": "standard",
        }
        stop_reason = "tool_use" if tool_uses else "end_turn"
        message_id = f"msg_01{rng.generate_base62(22)}"
        request_id = f"req_011C{rng.generate_base62(20)}"
        uuids = []
        for block in blocks:
            self._advance_clock(1 + output_tokens / 70 / len(blocks))
            # A sub-agent writes all blocks but the last before the output count is available.
            is_partial = self._is_sidechain and block is not blocks[-1]
            message = {
                "model": self._model,
                "id": message_id,
                "type": "message",
                "role": "assistant",
                "content": [block],
                "stop_reason": None if is_partial else stop_reason,
                "stop_sequence": None,
                "stop_details": None,
                "usage": token_counts | {"output_tokens": 3} if is_partial else final_usage,
            }
            uuid = self._write_linked_record("assistant", message=message, requestId=request_id)
            uuids.append(uuid)
        return uuids[len(blocks) - len(tool_uses) :]

    def _generate_token_counts(self, output_tokens: int) -> JsonObject:
        """Count one response in `totals`, and return the token fields of its usage."""
        input_tokens = self.rng.randint(1, 9)
        read_tokens = self.cached_tokens if self.rng.draw_boolean(0.985) else 0
        written_tokens = self.context_tokens - read_tokens
        one_hour_tokens = 0 if self._is_sidechain else written_tokens
        self._count_response(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=read_tokens,
            cache_write_tokens=written_tokens,
        )
        return {
            "input_tokens": input_tokens,
            "cache_creation_input_tokens": written_tokens,
            "cache_read_input_tokens": read_tokens,
            "output_tokens": output_tokens,
            "cache_creation": {
                "ephemeral_1h_input_tokens": one_hour_tokens,
                "ephemeral_5m_input_tokens": written_tokens - one_hour_tokens,
            },
        }

    def _write_request_log(self) -> None:
        messages = self._unlogged_messages
        self._unlogged_messages = []
        if self.relative_age > _REQUEST_LOGGING_MAX_AGE:
            return
        digests = [self.rng.generate_hex(64) for _ in messages]
        for digest, message in zip(digests, messages, strict=True):
            self._write_metadata("api-request-blob", hash=digest, message=message)
        self._write_metadata(
            "api-request",
            id=self.rng.generate_uuid4(),
            timestamp=self.timestamp,
            querySource="repl_main_thread",
            params={"model": self._model, "max_tokens": 32_000, "thinking": {"type": "adaptive"}},
            tail=digests,
            requestDigest=self.rng.generate_hex(64),
        )

    def _write_file_snapshot(self, is_update: bool) -> None:
        snapshot = {
            "messageId": self._prompt_uuid,
            "trackedFileBackups": dict(list(self._file_backups.items())[-12:]),
            "timestamp": self.timestamp,
        }
        self._append_record(
            {
                "type": "file-history-snapshot",
                "messageId": self._prompt_uuid,
                "snapshot": snapshot,
                "isSnapshotUpdate": is_update,
            }
        )

    def _write_attachment(self) -> None:
        path = self.content.choose_path()
        size = self.rng.draw_size(ATTACHMENT_SIZES)
        attachment: JsonObject = {"type": "task_reminder", "content": [], "itemCount": 0}
        if size > 300:
            attachment = {
                "type": "edited_text_file",
                "filename": f"{self.cwd}/{path}",
                "snippet": self.content.read_excerpt(path, size).text,
            }
        self._write_linked_record("attachment", attachment=attachment)

    def _write_status_records(self) -> None:
        self._write_metadata("last-prompt", lastPrompt=self._prompt[:200], leafUuid=self._leaf_uuid)
        self._write_metadata("ai-title", aiTitle=self._title)
        self._write_metadata("permission-mode", permissionMode="default")

    def _write_tool_result(self, exchange: _ToolExchange, source_uuid: str) -> None:
        tool_use, content, details = exchange
        block = {"tool_use_id": tool_use["id"], "type": "tool_result", "content": content}
        is_error = isinstance(details, str)
        if is_error or tool_use["name"] == "Bash":
            block["is_error"] = is_error
        self._write_user_record([block], toolUseResult=details, sourceToolAssistantUUID=source_uuid)

    def _build_tool_use(self, name: str, arguments: JsonObject) -> JsonObject:
        return {
            "type": "tool_use",
            "id": f"toolu_01{self.rng.generate_base62(22)}",
            "name": name,
            "input": arguments,
            "caller": {"type": "direct"},
        }

    def _serialize_call(self, call: ToolCall) -> _ToolExchange:
        path = f"{self.cwd}/{call.path}"
        match call.kind:
            case "read":
                return self._serialize_read(call, path)
            case "image":
                return self._serialize_image_read(call, path)
            case "write":
                return self._serialize_write(call, path)
            case "edit":
                return self._serialize_edit(call, path)
            case "shell":
                return self._serialize_command(call)

    def _serialize_read(self, call: ToolCall, path: str) -> _ToolExchange:
        lines = call.output.splitlines()
        tool_use = self._build_tool_use(
            "Read", {"file_path": path, "offset": call.line_number, "limit": len(lines)}
        )
        file = {
            "filePath": path,
            "content": call.output,
            "numLines": len(lines),
            "startLine": call.line_number,
            "totalLines": call.file_text.count("\n"),
        }
        content = "\n".join(
            [f"{number}\t{line}" for number, line in enumerate(lines, call.line_number)]
        )
        return _ToolExchange(tool_use, content, {"type": "text", "file": file})

    def _serialize_image_read(self, call: ToolCall, path: str) -> _ToolExchange:
        tool_use = self._build_tool_use("Read", {"file_path": path})
        image = call.output
        file = {"base64": image, "type": "image/png", "originalSize": len(image) * 3 // 4}
        return _ToolExchange(tool_use, [_build_image_block(image)], {"type": "image", "file": file})

    def _serialize_write(self, call: ToolCall, path: str) -> _ToolExchange:
        tool_use = self._build_tool_use("Write", {"file_path": path, "content": call.new_text})
        details = {
            "type": "create",
            "filePath": path,
            "content": call.new_text,
            "structuredPatch": [],
            "originalFile": None,
            "userModified": False,
        }
        return _ToolExchange(tool_use, f"File created successfully at: {path}", details)

    def _serialize_edit(self, call: ToolCall, path: str) -> _ToolExchange:
        arguments = {
            "replace_all": False,
            "file_path": path,
            "old_string": call.old_text,
            "new_string": call.new_text,
        }
        tool_use = self._build_tool_use("Edit", arguments)
        if call.exit_code:
            error = f"String to replace not found in file.\nString: {call.old_text}"
            content = f"<tool_use_error>{error}</tool_use_error>"
            return _ToolExchange(tool_use, content, f"Error: {error}")
        hunk = {
            "oldStart": call.line_number,
            "oldLines": call.old_text.count("\n"),
            "newStart": call.line_number,
            "newLines": call.new_text.count("\n"),
            "lines": call.build_hunk_lines(),
        }
        details = {
            "filePath": path,
            "oldString": call.old_text,
            "newString": call.new_text,
            "originalFile": call.file_text if self.rng.draw_boolean(0.3) else None,
            "structuredPatch": [hunk],
            "userModified": False,
            "replaceAll": False,
        }
        return _ToolExchange(tool_use, f"The file {path} has been updated successfully.", details)

    def _serialize_command(self, call: ToolCall) -> _ToolExchange:
        tool_use = self._build_tool_use(
            "Bash", {"command": call.command, "description": self.content.generate_title()}
        )
        if call.exit_code:
            error = f"Exit code {call.exit_code}\n{call.output}"
            return _ToolExchange(tool_use, error, f"Error: {error}")
        details: JsonObject = {
            "stdout": call.output,
            "stderr": "",
            "interrupted": False,
            "isImage": False,
            "noOutputExpected": False,
        }
        if call.commit_sha:
            details["gitOperation"] = {"commit": {"sha": call.commit_sha, "kind": "committed"}}
        return _ToolExchange(tool_use, call.output, details)


def _build_image_block(png_base64: str) -> JsonObject:
    source = {"type": "base64", "media_type": "image/png", "data": png_base64}
    return {"type": "image", "source": source}
