"""Build a Claude Code session with tool calls, forks and sub-agents."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Self, override

from unspool.core.demo.builder import JsonObject, build_hunk_lines, encode_json_lines
from unspool.core.demo.claude_records import ClaudeRecordBuilder

# The reader identifies a rejected call by this prefix, which is Claude Code's own text.
_REJECTION_MESSAGE = "The user doesn't want to proceed with this tool use."
_MAX_INLINE_OUTPUT_CHARACTERS = 30_000
_COMMIT_PATTERN = re.compile(r"^\[(?P<branch>\S+) (?P<sha>[0-9a-f]{7,})\] ", re.MULTILINE)
_PULL_REQUEST_PATTERN = re.compile(r"https://github\.com/(?P<repository>\S+)/pull/(?P<number>\d+)")


class ClaudeSession(ClaudeRecordBuilder):
    """Builds a Claude Code session. `SessionBuilder` documents the steps."""

    @override
    def add_shell_call(
        self, command: str, output: str = "", exit_code: int = 0, seconds: float = 1
    ) -> Self:
        call_id = self._add_tool_use("Bash", {"command": command}, seconds)
        if exit_code:
            return self._add_tool_error(call_id, f"Exit code {exit_code}\n{output}")
        details: JsonObject = {
            "stdout": output[:_MAX_INLINE_OUTPUT_CHARACTERS],
            "stderr": "",
            "interrupted": False,
        }
        if "git commit" in command and (commit := _COMMIT_PATTERN.search(output)):
            details["gitOperation"] = {"commit": {**commit.groupdict(), "kind": "committed"}}
        if "gh pr create" in command and (url := _PULL_REQUEST_PATTERN.search(output)):
            details["gitOperation"] = {"pr": self._add_pull_request_link(url)}
        if len(output) > _MAX_INLINE_OUTPUT_CHARACTERS:
            path = self._session_directory / "tool-results" / f"b{self._generate_hex(8)}.txt"
            self._side_files[path] = output
            # The recorded path has a fixed home, so the records do not depend on `root`.
            recorded_path = f"/home/dev/.claude/{path.relative_to(self.root).as_posix()}"
            details |= {"persistedOutputPath": recorded_path, "persistedOutputSize": len(output)}
            output = (
                f"<persisted-output>\nOutput too large ({len(output) / 1024:.1f}KB). "
                f"Full output saved to: {recorded_path}\n\n"
                f"Preview (first 2KB):\n{output[:2000]}\n...\n</persisted-output>"
            )
        return self._add_tool_result(call_id, output, details)

    @override
    def add_read_call(self, path: str, content: str) -> Self:
        path = self._resolve_path(path)
        lines = content.split("\n")
        file = {"filePath": path, "content": content, "startLine": 1, "numLines": len(lines)}
        output = "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
        call_id = self._add_tool_use("Read", {"file_path": path})
        return self._add_tool_result(call_id, output, {"type": "text", "file": file})

    @override
    def add_edit_call(self, path: str, old: str, new: str, line: int = 1) -> Self:
        path = self._resolve_path(path)
        hunk = {
            "oldStart": line,
            "oldLines": len(old.splitlines()),
            "newStart": line,
            "newLines": len(new.splitlines()),
            "lines": build_hunk_lines(old, new),
        }
        details = {"filePath": path, "oldString": old, "newString": new, "structuredPatch": [hunk]}
        arguments = {"file_path": path, "old_string": old, "new_string": new}
        call_id = self._add_tool_use("Edit", arguments)
        output = f"The file {path} has been updated successfully."
        return self._add_tool_result(call_id, output, details)

    @override
    def add_write_call(self, path: str, content: str) -> Self:
        path = self._resolve_path(path)
        details = {"type": "create", "filePath": path, "content": content, "structuredPatch": []}
        call_id = self._add_tool_use("Write", {"file_path": path, "content": content})
        return self._add_tool_result(call_id, f"File created successfully at: {path}", details)

    @override
    def add_plan_update(self, steps: list[tuple[str, str]]) -> Self:
        # Each call of a task tool changes one task, so only the differences are recorded.
        for subject, _ in steps:
            if subject not in self._status_by_task:
                self._add_task(subject)
        for subject, status in steps:
            if self._status_by_task[subject] != status:
                self._update_task(subject, status)
        return self

    @override
    def add_tool_call(
        self, name: str, input: JsonObject, output: str = "", error: bool = False
    ) -> Self:
        call_id = self._add_tool_use(name, input, seconds=2)
        if error:
            return self._add_tool_error(call_id, output)
        return self._add_tool_result(call_id, output, {"result": output})

    @override
    def add_refused_call(self, command: str, reason: str | None = None) -> Self:
        if reason is None:
            return self._add_cancelled_command(command)
        call_id = self._add_tool_use("Bash", {"command": command})
        self.apply_user_input(reason)
        text = f"{_REJECTION_MESSAGE} To tell you how to proceed, the user said:\n{reason}"
        return self._add_tool_error(
            call_id, text, toolDenialKind="user-rejected", userFeedback=reason
        )

    @override
    def add_interrupt(self, command: str | None = None) -> Self:
        if command is not None:
            return self._add_cancelled_command(command, toolCallEnded="stopped_during_run")
        self.advance_seconds(3)
        self.add_user_record([{"type": "text", "text": "[Request interrupted by user]"}])
        return self

    @override
    def create_fork(self) -> Self:
        fork = self._create_thread(self.model)
        for record in deepcopy(self._list_active_records()):
            record["sessionId"] = fork.id
            record["forkedFrom"] = {"sessionId": self.id, "messageUuid": record["uuid"]}
            if record["type"] == "assistant":
                record.setdefault("requestSessionId", self.id)
            fork.records.append(record)
        fork.leaf_uuid = self.leaf_uuid
        fork._prompt_parent_uuids = self._prompt_parent_uuids.copy()
        fork._cached_tokens = self._cached_tokens
        fork._status_by_task.update(self._status_by_task)
        for subagent in self._iter_descendants():
            for path, text in subagent._serialize_files().items():
                relative_path = path.relative_to(self._session_directory)
                fork._side_files[fork._session_directory / relative_path] = text
        return fork.add_slash_command("branch", output="Branched session.")

    @override
    @contextmanager
    def launch_subagent(
        self,
        description: str,
        task: str,
        *,
        model: str | None = None,
        agent_type: str = "general-purpose",
    ) -> Iterator[Self]:
        arguments = {
            "description": description,
            "prompt": task,
            "subagent_type": agent_type,
            "run_in_background": False,
        }
        call_id = self._add_tool_use("Agent", arguments)
        start = self.clock
        child = self._create_thread(model or self.model)
        child.id = f"a{self._generate_hex(16)}"
        child.path = self._session_directory / "subagents" / f"agent-{child.id}.jsonl"
        child._session_id = self._session_id
        child._session_directory = self._session_directory
        child._subagent_depth = self._subagent_depth + 1
        metadata: JsonObject = {
            "agentType": agent_type,
            "description": description,
            "toolUseId": call_id,
        }
        if self._subagent_depth:
            metadata["parentAgentId"] = self.id
        metadata["spawnDepth"] = child._subagent_depth
        child._side_files[child.path.with_suffix(".meta.json")] = encode_json_lines([metadata])
        self.subagents.append(child)

        yield child.add_prompt(task)

        self.clock = max(self.clock, child.clock)
        content = [{"type": "text", "text": child._last_answer}]
        details = {
            "status": "completed",
            "prompt": task,
            "agentId": child.id,
            "agentType": agent_type,
            "content": content,
            "totalDurationMs": self._get_elapsed_ms(start),
            "totalTokens": child._cached_tokens,
        }
        self._add_tool_result(call_id, content, details)

    def _create_thread(self, model: str) -> Self:
        seed = self._generate_hex(16)
        return type(self)(
            self.root, self.cwd, self.clock, branch=self.branch, model=model, seed=seed
        )

    def _iter_descendants(self) -> Iterator[Self]:
        for subagent in self.subagents:
            yield subagent
            yield from subagent._iter_descendants()

    def _add_task(self, subject: str) -> None:
        self._status_by_task[subject] = "pending"
        task = {"id": str(len(self._status_by_task)), "subject": subject}
        call_id = self._add_tool_use("TaskCreate", {"subject": subject, "description": subject})
        output = f"Task #{task['id']} created successfully: {subject}"
        self._add_tool_result(call_id, output, {"task": task})

    def _update_task(self, subject: str, status: str) -> None:
        task_id = str(list(self._status_by_task).index(subject) + 1)
        change = {"from": self._status_by_task[subject], "to": status}
        self._status_by_task[subject] = status
        call_id = self._add_tool_use("TaskUpdate", {"taskId": task_id, "status": status})
        details = {"success": True, "taskId": task_id, "statusChange": change}
        self._add_tool_result(call_id, f"Updated task #{task_id} status", details)

    def _add_tool_use(self, name: str, arguments: JsonObject, seconds: float = 0.1) -> str:
        """Add a call that takes `seconds`, and return its id."""
        call_id = f"toolu_01{self._generate_hex(22)}"
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        self._add_assistant_block(block, stop_reason="tool_use")
        self.advance_seconds(seconds)
        return call_id

    def _add_tool_result(
        self, call_id: str, content: str | list[JsonObject], details: JsonObject
    ) -> Self:
        self._add_input_tokens(str(content))
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        if self._subagent_depth:  # Claude Code omits `toolUseResult` from a sub-agent's file.
            self.add_user_record([block])
        else:
            self.add_user_record([block], toolUseResult=details)
        return self

    def _add_tool_error(self, call_id: str, text: str, **fields: object) -> Self:
        self._add_input_tokens(text)
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": True}
        self.add_user_record([block], toolUseResult=f"Error: {text}", **fields)
        return self

    def _add_cancelled_command(self, command: str, **fields: object) -> Self:
        call_id = self._add_tool_use("Bash", {"command": command}, seconds=8)
        self._add_tool_error(call_id, _REJECTION_MESSAGE, toolDenialKind="user-rejected", **fields)
        marker = "[Request interrupted by user for tool use]"
        self.add_user_record([{"type": "text", "text": marker}])
        return self

    def _add_pull_request_link(self, url: re.Match[str]) -> JsonObject:
        """Add a `pr-link` record, and return the pull request's entry for `gitOperation`."""
        number = int(url["number"])
        self.records.append(
            {
                "type": "pr-link",
                "sessionId": self._session_id,
                "prNumber": number,
                "prUrl": url[0],
                "prRepository": url["repository"],
                "timestamp": self.generate_timestamp(),
            }
        )
        return {"number": number, "action": "created", "url": url[0]}
