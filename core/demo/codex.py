"""Build a Codex session with tool calls, forks and sub-agents."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Self, override

from unspool.core.demo.builder import CHARACTERS_PER_TOKEN, JsonObject, build_hunk_lines
from unspool.core.demo.codex_records import CodexRecordBuilder, build_input_text

_SUBAGENT_NICKNAMES = ("Heron", "Kestrel", "Plover", "Avocet", "Dunlin", "Petrel")
# Code mode calls these tools directly, and all others from a script.
_DIRECT_TOOLS = ("spawn_agent", "wait_agent")


class CodexSession(CodexRecordBuilder):
    """Builds a Codex session. `SessionBuilder` documents the steps."""

    @override
    def add_shell_call(
        self, command: str, output: str = "", exit_code: int = 0, seconds: float = 1
    ) -> Self:
        tool_output = (
            f"Chunk ID: {self._generate_hex(6)}\nWall time: {seconds:.4f} seconds\n"
            f"Process exited with code {exit_code}\n"
            f"Original token count: {len(output) // CHARACTERS_PER_TOKEN}\nOutput:\n{output}"
        )
        if self.code_mode:
            result = {"wall_time_seconds": seconds, "exit_code": exit_code, "output": output}
            tool_output = json.dumps(result)
        with self._open_call("exec_command", {"cmd": command}, tool_output, seconds) as item_id:
            item = {
                "id": item_id,
                "command": ["/bin/bash", "-lc", command],
                "cwd": f"file://{self.cwd}",
                "parsed_cmd": [{"type": "unknown", "cmd": command}],
                "source": "unified_exec_startup",
                "status": "failed" if exit_code else "completed",
                "aggregated_output": output,
                "exit_code": exit_code,
                "duration": {"secs": int(seconds), "nanos": round(seconds % 1 * 1e9)},
            }
            self._add_completed_item("CommandExecution", item, seconds)
        return self

    @override
    def add_read_call(self, path: str, content: str) -> Self:
        # Codex has no tool that reads a file.
        return self.add_shell_call(f"cat {shlex.quote(path)}", content, seconds=0.05)

    @override
    def add_edit_call(self, path: str, old: str, new: str, line: int = 1) -> Self:
        body = "".join(f"{hunk_line}\n" for hunk_line in build_hunk_lines(old, new))
        header = f"@@ -{line},{len(old.splitlines())} +{line},{len(new.splitlines())} @@\n"
        change = {"type": "update", "unified_diff": header + body, "move_path": None}
        section = f"*** Update File: {path}\n@@\n{body}"
        return self._add_patch_call(path, section, change, status_letter="M")

    @override
    def add_write_call(self, path: str, content: str) -> Self:
        body = "".join(f"+{line}\n" for line in content.splitlines())
        change = {"type": "add", "content": content}
        section = f"*** Add File: {path}\n{body}"
        return self._add_patch_call(path, section, change, status_letter="A")

    @override
    def add_plan_update(self, steps: list[tuple[str, str]]) -> Self:
        plan = [{"step": step, "status": status} for step, status in steps]
        return self.add_tool_call("update_plan", {"plan": plan}, "Plan updated")

    @override
    def add_tool_call(
        self, name: str, input: JsonObject, output: str = "", error: bool = False
    ) -> Self:
        """Add a call. Codex records no `output` for `web_search`, and `error` only for MCP."""
        if name == "web_search":
            return self._add_web_search(input["query"])
        with self._open_call(name, input, output, seconds=0.5) as item_id:
            if name.startswith("mcp__"):
                _, server, tool = name.split("__", 2)
                invocation = {"server": server, "tool": tool, "arguments": input}
                result = {"content": [{"type": "text", "text": output}], "isError": error}
                status = "failed" if error else "completed"
                self._add_display_record(
                    event_type="mcp_tool_call_end",
                    event={"call_id": item_id, "invocation": invocation, "result": {"Ok": result}},
                    item_type="McpToolCall",
                    item={"id": item_id, **invocation, "status": status, "result": result},
                )
        return self

    @override
    def add_refused_call(self, command: str, reason: str | None = None) -> Self:
        """Add a rejected call. Codex has no field for `reason`, so it becomes the next prompt."""
        self._add_cancelled_command(command, 'exec_command failed: Rejected("rejected by user")')
        if reason is not None:
            self.add_interrupt().add_prompt(reason)
        return self

    @override
    def add_interrupt(self, command: str | None = None) -> Self:
        if command is not None:
            self._add_cancelled_command(command, "aborted by user after 8.0s")
        self.advance_seconds(3)
        notice = "<turn_aborted>\nThe person stopped this turn.\n</turn_aborted>"
        self.add_response_item("message", role="developer", content=build_input_text(notice))
        self.end_turn("turn_aborted", reason="interrupted")
        return self

    @override
    def create_fork(self) -> Self:
        self.advance_seconds(5)
        fork = self._create_thread(self.model)
        fork._parent_fields = {"forked_from_id": self.id}
        fork.total_usage = self.total_usage
        fork._cached_tokens = self._cached_tokens
        fork._prompt_positions = self._prompt_positions.copy()
        if self.legacy:
            fork._start_rollout(fork.id)
            for record in deepcopy(self.records):
                fork.add_record(record["type"], record["payload"])
        else:
            fork._start_rollout(fork.id, self._get_position().build_history_base())
        return fork

    @override
    @contextmanager
    def launch_subagent(
        self, description: str, task: str, *, model: str | None = None
    ) -> Iterator[Self]:
        self._ensure_turn()
        name = re.sub(r"\W+", "_", description.lower())
        child = self._create_subagent(name, model or self.model)
        activity = {"agent_thread_id": child.id, "agent_path": child._agent_path}
        if self.legacy:
            arguments = {"message": task, "fork_context": False}
            result = {"agent_id": child.id, "nickname": child._parent_fields["agent_nickname"]}
        else:
            arguments = {"task_name": name, "message": task, "fork_turns": "none"}
            result = {"task_name": child._agent_path}
        with self._open_call("spawn_agent", arguments, json.dumps(result)) as call_id:
            item = {"id": call_id, "kind": "started", **activity}
            self._add_completed_item("SubAgentActivity", item)
        child.clock = self.clock
        if self.legacy:
            child.add_prompt(task)
        else:
            encrypted_task = {"type": "encrypted_content", "encrypted_content": task}
            child._add_agent_message(self, "NEW_TASK", "", encrypted_task)

        yield child

        self.clock = max(self.clock, child.clock)
        self._add_completed_item("SubAgentActivity", {"kind": "completed", **activity})
        self._add_subagent_result(child)

    def _create_thread(self, model: str) -> Self:
        return type(self)(
            self.root,
            self.cwd,
            self.clock,
            branch=self.branch,
            model=model,
            seed=self._generate_hex(16),
            legacy=self.legacy,
            code_mode=self.code_mode,
        )

    def _create_subagent(self, name: str, model: str) -> Self:
        child = self._create_thread(model)
        child._session_id = self._session_id
        child._agent_path = f"{self._agent_path}/{name}"
        name_fields = {
            "agent_nickname": self._rng.choice(_SUBAGENT_NICKNAMES),
            "agent_path": None if self.legacy else child._agent_path,
        }
        spawn = {"parent_thread_id": self.id, "depth": self._agent_path.count("/"), **name_fields}
        child._parent_fields = {
            "source": {"subagent": {"thread_spawn": spawn}},
            "thread_source": "subagent",
        }
        if not self.legacy:
            child._parent_fields["parent_thread_id"] = self.id
        child._parent_fields |= name_fields
        child._start_rollout(child.id)
        self.subagents.append(child)
        return child

    def _add_subagent_result(self, child: Self) -> None:
        """Add a `wait_agent` call, and the message that carries the last answer of `child`."""
        if self.legacy:
            status = {"completed": child._last_answer}
            output = json.dumps({"status": {child.id: status}, "timed_out": False})
            self.add_tool_call("wait_agent", {"targets": [child.id], "timeout_ms": 600_000}, output)
            notification = json.dumps({"agent_path": child.id, "status": status})
            text = f"<subagent_notification>\n{notification}\n</subagent_notification>"
            self.add_response_item("message", role="user", content=build_input_text(text))
        else:
            output = json.dumps({"message": "Wait completed.", "timed_out": False})
            self.add_tool_call("wait_agent", {"timeout_ms": 600_000}, output)
            self._add_agent_message(child, "FINAL_ANSWER", child._last_answer)

    def _add_agent_message(
        self, sender: Self, message_type: str, payload: str, *attachments: JsonObject
    ) -> None:
        """Add a message that this thread receives from the thread `sender`."""
        text = (
            f"Message Type: {message_type}\nTask name: {self._agent_path}\n"
            f"Sender: {sender._agent_path}\nPayload:\n{payload}"
        )
        self.add_response_item(
            "agent_message",
            author=sender._agent_path,
            recipient=self._agent_path,
            content=[*build_input_text(text), *attachments],
        )

    @contextmanager
    def _open_call(
        self, name: str, arguments: JsonObject | str, output: str, seconds: float = 0.1
    ) -> Iterator[str]:
        """Add a call before the block and its `output` after it. Yield the id for its item."""
        call_id = f"call_{self._generate_hex(24)}"
        item_id = call_id
        result: str | list[JsonObject] = output
        if self.code_mode and name not in _DIRECT_TOOLS:
            arguments = f"text(await tools.{name}({json.dumps(arguments)}));"
            name = "exec"
            item_id = f"exec-{self._generate_uuid4()}"
            header = f"Script completed\nWall time {seconds:.1f} seconds\nOutput:\n"
            result = build_input_text(header, output)
        self._ensure_turn()
        self.advance_for_output(str(arguments))
        if isinstance(arguments, str):
            item_type = "custom_tool_call"
            fields = {"input": arguments}
        else:
            item_type = "function_call"
            fields = {"arguments": json.dumps(arguments)}
        self.add_response_item(item_type, status="completed", call_id=call_id, name=name, **fields)
        usage = self.add_response_usage(str(arguments))
        self.advance_seconds(seconds)

        yield item_id

        self._add_input_tokens(output)
        self.add_response_item(f"{item_type}_output", call_id=call_id, output=result)
        self._add_token_count(usage)

    def _add_cancelled_command(self, command: str, output: str) -> None:
        with self._open_call("exec_command", {"cmd": command}, output, seconds=8):
            pass  # A command that does not finish has no completed item.

    def _add_patch_call(
        self, path: str, section: str, change: JsonObject, status_letter: str
    ) -> Self:
        """Add an `apply_patch` call whose patch is `section` and whose effect is `change`."""
        stdout = f"Success. Updated the following files:\n{status_letter} {path}\n"
        if self.legacy:
            output = json.dumps({"output": stdout, "metadata": {"exit_code": 0}})
        else:
            output = f"Exit code: 0\nWall time: 0 seconds\nOutput:\n{stdout}"
        changes = {self._resolve_path(path): change}
        result = {"changes": changes, "status": "completed", "stdout": stdout, "stderr": ""}
        patch = f"*** Begin Patch\n{section}*** End Patch\n"
        with self._open_call("apply_patch", patch, output) as item_id:
            self._add_display_record(
                event_type="patch_apply_end",
                event={"call_id": item_id, "turn_id": self._turn_id, "success": True, **result},
                item_type="FileChange",
                item={"id": item_id, **result},
            )
        return self

    def _add_web_search(self, query: str) -> Self:
        self._ensure_turn()
        self.advance_seconds(4)
        action = {"type": "search", "query": query}
        if self.legacy:
            call_id = f"ws_{self._generate_hex(48)}"
            self.add_event("web_search_end", call_id=call_id, query=query, action=action)
        self.add_response_item("web_search_call", status="completed", action=action)
        return self
