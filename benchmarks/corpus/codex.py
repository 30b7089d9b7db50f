"""Write threads in Codex's rollout format."""

from pathlib import Path
from typing import Any, override

from benchmarks.corpus.constants import JsonObject, encode_json
from benchmarks.corpus.content import ToolCall
from benchmarks.corpus.projects import generate_instructions
from benchmarks.corpus.rng import ANSWER_SIZES, ENCRYPTED_REASONING_SIZES
from benchmarks.corpus.thread_writer import FilePlan, ThreadWriter

_PAGINATED_VERSION = "0.177.4"
_LEGACY_VERSION = "0.142.0"
_PAGINATED_MAX_AGE = 0.67
_CONTEXT_WINDOW_TOKENS = 258_400
_USAGE_FIELDS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
    "total_tokens",
)
_ID_PREFIX_BY_ITEM_TYPE = {"function_call_output": "fco", "custom_tool_call_output": "ctco"}


class CodexWriter(ThreadWriter):
    """Writes a Codex rollout.

    Lineages that start in the oldest third of the history use the legacy format: message events,
    cumulative token counters, and forks that replay their parent. The others use the paginated
    format: ordinals, completed items, usage per response, and forks by reference. Half of those
    call tools through scripts (code mode).
    """

    @override
    def _generate_id_and_path(self) -> tuple[str, Path]:
        thread_id = self.rng.generate_uuid7(self.now)
        date_and_time = self.timestamp[:19]
        date_path = date_and_time[:10].replace("-", "/")
        directory = self.lineage.output_directory / ".codex/sessions" / date_path
        return thread_id, directory / f"rollout-{date_and_time.replace(':', '-')}-{thread_id}.jsonl"

    @override
    def _begin_thread(self) -> None:
        rng = self.rng
        parent = self.parent
        self._is_paginated: bool = (
            parent._is_paginated if parent else self.relative_age < _PAGINATED_MAX_AGE
        )
        self._session_id = parent.id if parent and self.kind == "subagent" else self.id
        self._model = rng.choice(("gpt-5.5", "gpt-5.5", "gpt-5.4", "gpt-5.3-codex"))
        self._is_code_mode = self._is_paginated and rng.draw_boolean(0.5)
        if self._is_code_mode:
            self._model = "gpt-6.1-sol"
        self._first_ordinal = 0
        self._history_sequence = 0
        self.context_tokens = rng.randint(11_000, 19_000)
        self._thread_usage = dict.fromkeys(_USAGE_FIELDS, 0)
        self._prompt_messages: list[JsonObject] = []
        metadata = self._build_session_metadata()
        if parent and self.kind == "fork":
            self._begin_fork(parent, metadata | {"forked_from_id": parent.id})
        else:
            self._write_record("session_meta", metadata)

    @override
    def _begin_turn(self, prompt: str) -> None:
        self._turn_id = self.rng.generate_uuid7(self.now)
        self._turn_start_time = self.now
        self._turn_usage = dict.fromkeys(_USAGE_FIELDS, 0)
        self._turn_id_fields = {"turn_id": self._turn_id}
        if self._is_paginated:
            self._turn_id_fields["root_turn_id"] = self._turn_id
        self._write_event(
            "task_started",
            **self._turn_id_fields,
            started_at=int(self.now),
            model_context_window=_CONTEXT_WINDOW_TOKENS,
            collaboration_mode_kind="default",
        )
        is_first_turn = self.totals["prompts"] == 1
        if is_first_turn and (self._is_paginated or self.kind != "fork"):
            self._write_instructions()
        self._write_turn_context(is_first_turn)
        self._prompt_messages.append(self._write_input_message("user", prompt))
        if self._is_paginated:
            content = [{"type": "text", "text": prompt, "text_elements": []}]
            item_id = self.rng.generate_uuid7(self.now)
            self._write_completed_item("UserMessage", item_id, content=content)
        else:
            self._write_event("user_message", message=prompt, images=[], local_images=[])

    @override
    def _write_response(self, text: str, calls: list[ToolCall]) -> None:
        reasoning_tokens = self._write_assistant_output(text, phase="commentary")
        requests = [self._build_tool_request(call) for call in calls]
        if self._is_code_mode:
            script = "\n".join(
                f"text(await tools.{name}({encode_json(arguments)}));"
                for name, arguments in requests
            )
            requests = [("exec", script)]
        call_ids = [self._write_tool_call(name, arguments) for name, arguments in requests]
        usage = self._write_usage(len(text) + len(str(requests)), reasoning_tokens)
        if self._is_code_mode:
            self._write_script_output(calls, call_ids[0])
        else:
            for call, call_id in zip(calls, call_ids, strict=True):
                self._write_call_output(call, call_id)
        self._write_token_count(usage)

    @override
    def _write_subagent_call(self, plan: FilePlan) -> None:
        task = self.content.generate_prose(self.rng.draw_size(ANSWER_SIZES))
        call_id = self._write_tool_call("spawn_agent", {"agent_type": "explorer", "message": task})
        usage = self._write_usage(len(task), reasoning_tokens=0)
        child, answer = self._run_subagent(plan, task)
        output = encode_json({"agent_id": child.id})
        self._write_item("function_call_output", call_id=call_id, output=output)
        self._write_token_count(usage)
        status = encode_json({"agent_path": child.id, "status": {"completed": answer}})
        notification = f"<subagent_notification>\n{status}\n</subagent_notification>"
        self._write_input_message("user", notification)

    @override
    def _end_turn(self, answer: str | None) -> None:
        if answer is not None:
            reasoning_tokens = self._write_assistant_output(answer, phase="final_answer")
            self._write_token_count(self._write_usage(len(answer), reasoning_tokens))
        fields: JsonObject = {
            **self._turn_id_fields,
            "started_at": int(self._turn_start_time),
            "completed_at": int(self.now),
            "duration_ms": int((self.now - self._turn_start_time) * 1000),
        }
        if answer is None:
            self._write_event("turn_aborted", reason="interrupted", **fields)
        else:
            self._write_event("task_complete", last_agent_message=answer, **fields)

    @override
    def _write_compaction(self) -> None:
        self._advance_clock(45)
        encrypted_content = self.rng.generate_base64(18_000, altchars=b"-_")
        summary = {"type": "compaction", "encrypted_content": encrypted_content}
        history = [*self._prompt_messages[-60:], summary]
        self._write_record("compacted", {"message": "", "replacement_history": history})
        if self._is_paginated:
            self._write_completed_item("ContextCompaction", self.rng.generate_uuid7(self.now))
        else:
            self._write_event("context_compacted")

    def _build_session_metadata(self) -> JsonObject:
        metadata: JsonObject = {
            "session_id": self._session_id,
            "id": self.id,
            "timestamp": self.timestamp,
            "cwd": self.cwd,
            "originator": "codex-tui",
            "cli_version": _PAGINATED_VERSION if self._is_paginated else _LEGACY_VERSION,
            "source": "cli",
            "thread_source": "user",
            "model_provider": "openai",
            "base_instructions": {"text": generate_instructions("base", 21_000)},
            "git": {
                "commit_hash": self.rng.generate_hex(40),
                "branch": self.content.branch,
                "repository_url": f"https://example.com/dev/{self.content.project.name}.git",
            },
        }
        if self._is_paginated:
            metadata["runtime_workspace_roots"] = [self.cwd]
            metadata["history_mode"] = "paginated"
            metadata["context_window"] = {"window_id": self.rng.generate_uuid7(self.now)}
        if self.parent and self.kind == "subagent":
            spawn = {"parent_thread_id": self.parent.id, "depth": 1, "agent_role": "explorer"}
            metadata["source"] = {"subagent": {"thread_spawn": spawn}}
            metadata["thread_source"] = "subagent"
            metadata["parent_thread_id"] = self.parent.id
        return metadata

    def _begin_fork(self, parent: CodexWriter, metadata: JsonObject) -> None:
        """Reference the lines of `parent`, or in the legacy format replay them with a new time.

        The fork inherits the parent's token counters.
        """
        self.context_tokens = parent.context_tokens
        self._thread_usage = dict(parent._thread_usage)
        if self._is_paginated:
            self._first_ordinal = parent._first_ordinal + len(parent.lines)
            metadata["forked_from_ordinal_exclusive"] = self._first_ordinal
            metadata["history_base"] = {
                "thread_id": parent.id,
                "end_ordinal_exclusive": self._first_ordinal,
                "end_byte_offset": parent.size,
            }
        self._write_record("session_meta", metadata)
        if not self._is_paginated:
            prefix = f'{{"timestamp":"{self.timestamp}",'.encode()
            for line in parent.lines:
                self._append_line(prefix + line[len(prefix) :])
        self._advance_clock(self.rng.uniform(10, 60))

    def _write_record(self, record_type: str, payload: JsonObject, **fields: Any) -> None:
        record: JsonObject = {"timestamp": self.timestamp}
        if self._is_paginated:
            record["ordinal"] = self._first_ordinal + len(self.lines)
        record.update(type=record_type, payload=payload, **fields)
        self._append_record(record)

    def _write_event(self, event_type: str, **fields: Any) -> None:
        self._write_record("event_msg", {"type": event_type, **fields})

    def _write_item(self, item_type: str, **fields: Any) -> None:
        fields["internal_chat_message_metadata_passthrough"] = {"turn_id": self._turn_id}
        if not self._is_paginated:
            self._write_record("response_item", {"type": item_type, **fields})
            return
        self._history_sequence += 1
        if "id" not in fields:
            prefix = _ID_PREFIX_BY_ITEM_TYPE.get(item_type, "msg")
            fields = {"id": f"{prefix}_{self.rng.generate_uuid7(self.now)}", **fields}
        metadata = {"history_sequence": self._history_sequence, "client_authored": False}
        self._write_record("response_item", {"type": item_type, **fields}, metadata=metadata)

    def _write_completed_item(self, item_type: str, item_id: str, **fields: Any) -> None:
        now_ms = int(self.now * 1000)
        self._write_event(
            "item_completed",
            thread_id=self.id,
            turn_id=self._turn_id,
            item={"type": item_type, "id": item_id, **fields},
            started_at_ms=now_ms,
            completed_at_ms=now_ms,
        )

    def _write_input_message(self, role: str, *texts: str) -> JsonObject:
        """Write a message to the model, and return it in the form that a compaction stores."""
        content = [{"type": "input_text", "text": text} for text in texts]
        self._write_item("message", role=role, content=content)
        return {"type": "message", "role": role, "content": content}

    def _write_instructions(self) -> None:
        permissions = generate_instructions("permissions", 12_000)
        project_rules = generate_instructions(self.cwd, 5000)
        self._write_input_message(
            "developer", f"<permissions instructions>\n{permissions}\n</permissions instructions>"
        )
        self._write_input_message(
            "user",
            f"# AGENTS.md instructions for {self.cwd}\n\n"
            f"<INSTRUCTIONS>\n{project_rules}\n</INSTRUCTIONS>",
            f"<environment_context>\n  <cwd>{self.cwd}</cwd>\n</environment_context>",
        )

    def _write_turn_context(self, is_first_turn: bool) -> None:
        settings = {"cwd": self.cwd, "approval_policy": "on-request", "model": self._model}
        context: JsonObject = {
            **self._turn_id_fields,
            **settings,
            "effort": "high",
            "summary": "auto",
            "sandbox_policy": {"type": "workspace-write", "network_access": False},
        }
        if not self._is_paginated:
            instructions = generate_instructions("mode", 1000)
            mode_settings = {"model": self._model, "developer_instructions": instructions}
            context["collaboration_mode"] = {"mode": "default", "settings": mode_settings}
        self._write_record("turn_context", context)
        if self._is_paginated and is_first_turn:
            skills = {"body": generate_instructions("skills", 7000)}
            state = {"model": self._model, "host_skills": skills}
            self._write_record("world_state", {"full": True, "state": state})
            settings |= {"model_provider_id": "openai", "reasoning_effort": "high"}
            self._write_event(
                "thread_settings_applied", thread_id=self.id, thread_settings=settings
            )

    def _write_assistant_output(self, text: str, phase: str) -> int:
        """Write a response's reasoning and its message `text`. Return the reasoning tokens."""
        self._advance_clock(self.rng.lognormvariate(1.5, 0.7))
        reasoning_tokens = self._write_reasoning() if self.rng.draw_boolean(0.75) else 0
        if text:
            item_id = self._generate_item_id("msg")
            if self._is_paginated:
                content = [{"type": "Text", "text": text}]
                self._write_completed_item("AgentMessage", item_id, content=content, phase=phase)
            else:
                self._write_event("agent_message", message=text, phase=phase, memory_citation=None)
            content = [{"type": "output_text", "text": text}]
            self._write_item("message", id=item_id, role="assistant", content=content, phase=phase)
        return reasoning_tokens

    def _write_reasoning(self) -> int:
        """Write an encrypted reasoning item, and return its token count."""
        rng = self.rng
        size = rng.draw_size(ENCRYPTED_REASONING_SIZES)
        ciphertext = f"gAAAAAB{rng.generate_base64(size, altchars=b'-_')}"
        item_id = self._generate_item_id("rs")
        titles = [f"**{self.content.generate_title()}**"] if rng.draw_boolean(0.3) else []
        if self._is_paginated:
            self._write_completed_item("Reasoning", item_id, summary_text=titles, raw_content=[])
        summary = [{"type": "summary_text", "text": title} for title in titles]
        self._write_item("reasoning", id=item_id, summary=summary, encrypted_content=ciphertext)
        return len(ciphertext) // 6 - 120

    def _generate_item_id(self, prefix: str) -> str:
        return f"{prefix}_{self.id[-12:]}{self._turn_id[-12:]}{self.rng.generate_hex(26)}"

    def _build_tool_request(self, call: ToolCall) -> tuple[str, JsonObject | str]:
        """Return the name and the arguments of the Codex tool that performs `call`."""
        if call.kind == "image":
            return "view_image", {"path": f"{self.cwd}/{call.path}"}
        if call.kind in ("edit", "write"):
            header = f"Update File: {call.path}\n@@" if call.old_text else f"Add File: {call.path}"
            lines = ["*** Begin Patch", f"*** {header}", *call.build_hunk_lines(), "*** End Patch"]
            return "apply_patch", "\n".join(lines) + "\n"
        return "exec_command", {
            "cmd": call.command,
            "workdir": self.cwd,
            "yield_time_ms": 10_000,
            "max_output_tokens": 12_000,
        }

    def _write_tool_call(self, name: str, arguments: JsonObject | str) -> str:
        """Write a function call, or a custom tool call if `arguments` is text. Return its id."""
        call_id = f"call_{self.rng.generate_base62(24)}"
        if isinstance(arguments, str):
            self._write_item(
                "custom_tool_call",
                name=name,
                call_id=call_id,
                id=self._generate_item_id("ctc"),
                status="completed",
                input=arguments,
            )
        else:
            self._write_item(
                "function_call",
                id=self._generate_item_id("fc"),
                arguments=encode_json(arguments),
                name=name,
                call_id=call_id,
            )
        return call_id

    def _write_call_output(self, call: ToolCall, call_id: str) -> None:
        is_patch = call.kind in ("edit", "write")
        item_type = "custom_tool_call_output" if is_patch else "function_call_output"
        result = self._write_call_events(call, item_id=call_id)
        output = result if isinstance(result, str) else [result]
        self._write_item(item_type, call_id=call_id, output=output)

    def _write_script_output(self, calls: list[ToolCall], call_id: str) -> None:
        seconds = sum(call.seconds for call in calls)
        header = f"Script completed\nWall time {seconds:.1f} seconds\nOutput:\n"
        blocks = [{"type": "input_text", "text": header}]
        for call in calls:
            result = self._write_call_events(call, item_id=f"exec-{self.rng.generate_uuid4()}")
            if isinstance(result, str):
                result = {"type": "input_text", "text": result}
            blocks.append(result)
        self._write_item("custom_tool_call_output", call_id=call_id, output=blocks)

    def _write_call_events(self, call: ToolCall, item_id: str) -> str | JsonObject:
        """Write the events of `call`. Return the text or the image that the model receives."""
        self._advance_clock(call.seconds)
        if call.kind == "image":
            return {"type": "input_image", "image_url": f"data:image/png;base64,{call.output}"}
        if call.kind in ("edit", "write"):
            return self._write_patch_event(call, item_id)
        return self._write_command_event(call, item_id)

    def _write_patch_event(self, call: ToolCall, item_id: str) -> str:
        path = f"{self.cwd}/{call.path}"
        if call.exit_code:
            return f"apply_patch verification failed: Failed to find expected lines in {path}"
        change: JsonObject = {"type": "add", "content": call.new_text}
        if call.old_text:
            header = f"@@ -{call.line_number} +{call.line_number} @@"
            diff = "\n".join([header, *call.build_hunk_lines(), ""])
            change = {"type": "update", "unified_diff": diff, "move_path": None}
        status_letter = "M" if call.old_text else "A"
        stdout = f"Success. Updated the following files:\n{status_letter} {path}\n"
        fields = {"changes": {path: change}, "status": "completed", "stdout": stdout, "stderr": ""}
        if self._is_paginated:
            self._write_completed_item("FileChange", item_id, **fields)
        else:
            self._write_event(
                "patch_apply_end", call_id=item_id, turn_id=self._turn_id, success=True, **fields
            )
        if self._is_code_mode:
            return "{}"
        return f"Exit code: 0\nWall time: 0 seconds\nOutput:\n{stdout}"

    def _write_command_event(self, call: ToolCall, item_id: str) -> str:
        if self._is_paginated:
            self._write_completed_item(
                "CommandExecution",
                item_id,
                process_id=str(self.rng.randrange(1000, 99_999)),
                command=["/bin/bash", "-lc", call.command],
                cwd=f"file://{self.cwd}",
                parsed_cmd=[{"type": "unknown", "cmd": call.command}],
                source="unified_exec_startup",
                status="failed" if call.exit_code else "completed",
                aggregated_output=call.output,
                exit_code=call.exit_code,
                duration={"secs": int(call.seconds), "nanos": int(call.seconds % 1 * 1e9)},
            )
        chunk_id = self.rng.generate_hex(6)
        token_count = len(call.output) // 4
        if self._is_code_mode:
            result = {
                "chunk_id": chunk_id,
                "wall_time_seconds": call.seconds,
                "exit_code": call.exit_code,
                "original_token_count": token_count,
                "output": call.output,
            }
            return encode_json(result)
        return (
            f"Chunk ID: {chunk_id}\nWall time: {call.seconds:.4f} seconds\n"
            f"Process exited with code {call.exit_code}\n"
            f"Original token count: {token_count}\nOutput:\n{call.output}"
        )

    def _write_usage(self, character_count: int, reasoning_tokens: int) -> dict[str, int]:
        """Count one response and return its usage, in which input includes cached input."""
        cached_tokens = self.cached_tokens // 128 * 128 if self.rng.draw_boolean(0.97) else 0
        output_tokens = 30 + character_count // 4 + reasoning_tokens
        usage = {
            "input_tokens": self.context_tokens,
            "cached_input_tokens": cached_tokens,
            "cache_write_input_tokens": 0,
            "output_tokens": output_tokens,
            "reasoning_output_tokens": reasoning_tokens,
            "total_tokens": self.context_tokens + output_tokens,
        }
        self._count_response(
            input_tokens=self.context_tokens - cached_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cached_tokens,
            cache_write_tokens=0,
        )
        for name, token_count in usage.items():
            self._turn_usage[name] += token_count
            self._thread_usage[name] += token_count
        if self._is_paginated:
            payload = {
                "thread_id": self.id,
                "turn_id": self._turn_id,
                "session_id": self._session_id,
                "root_turn_id": self._turn_id,
                "response_id": self._generate_item_id("resp"),
                "model": self._model,
                "usage": usage,
                "turn_token_usage": self._turn_usage,
                "thread_token_usage": self._thread_usage,
            }
            self._write_record("token_usage_record", payload)
        return usage

    def _write_token_count(self, usage: dict[str, int]) -> None:
        info = {
            "total_token_usage": self._thread_usage,
            "last_token_usage": usage,
            "model_context_window": _CONTEXT_WINDOW_TOKENS,
        }
        rate_limits: JsonObject = {"limit_id": "codex", "limit_name": None}
        for name, window_minutes in (("primary", 300), ("secondary", 10_080)):
            window_index, elapsed_minutes = divmod(self.now / 60, window_minutes)
            rate_limits[name] = {
                "used_percent": elapsed_minutes * 80 // window_minutes,
                "window_minutes": window_minutes,
                "resets_at": int(window_index + 1) * window_minutes * 60,
            }
        rate_limits |= {"credits": None, "plan_type": "pro"}
        # Legacy clients repeat the event unchanged when only the rate limits were refreshed.
        event_count = 2 if not self._is_paginated and self.rng.draw_boolean(0.15) else 1
        for _ in range(event_count):
            self._write_event("token_count", info=info, rate_limits=rate_limits)
            self._advance_clock(0.4)
