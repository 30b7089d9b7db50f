"""Matching of Codex's tool calls with their results.

A result can arrive as the call's output, as an activity, in the output of the script that made
the call, or in the output of a later `write_stdin` call that polls the process.
"""

from msgspec import Struct

from unspool.core.model.thread import Action, Status
from unspool.core.readers.base import ParsedItem, Reader
from unspool.core.readers.codex import scripts, tools
from unspool.core.readers.codex.records import Activity, Payload
from unspool.core.readers.codex.scripts import RunningScript
from unspool.core.readers.codex.tools import ToolResult
from unspool.core.readers.tool_calls import build_shell_call, get_text

# The number of trailing characters to retain of what a command prints while it is polled.
_MAX_LATER_OUTPUT_LENGTH = 100_000


class CallTracker(Struct):
    """The running script and processes of one rollout. Its methods add the calls to `reader`."""

    script: RunningScript | None = None
    call_id_by_process_id: dict[str, str] = {}

    def parse_call(self, reader: Reader, payload: Payload, *, is_legacy: bool) -> None:
        """Add the call in the response item `payload`.

        A legacy rollout has no activities for a script's commands, so its source is parsed.
        """
        call = tools.to_tool_call(payload)
        call_id = payload.call_id or reader.make_log_scoped_id(call.summary)
        item_id = reader.make_unique_id(call_id)
        parsed = reader.add_tool_call(item_id, call_id, call)
        if call.action is Action.SCRIPT:
            self.script = RunningScript.from_source(call_id, call.body.text)
            if is_legacy:
                for command in scripts.find_commands(call.body.text):
                    shell_call = build_shell_call("exec_command", command)
                    reader.add_tool_call(item_id, self.script.command_call_id, shell_call)
        elif not payload.call_id:  # The server ran the tool, and no result follows.
            reader.complete_tool_call(parsed, Status.COMPLETED, output="")

    def parse_output(self, reader: Reader, payload: Payload) -> None:
        """Complete the call whose output is the response item `payload`."""
        call_id = payload.call_id or reader.make_log_scoped_id(payload.output)
        parsed = reader.get_open_call(call_id)
        if parsed is None:
            if not reader.register_id(call_id):
                reader.ignore_record()  # An activity has already provided a more complete result.
                return
            parsed = reader.add_placeholder_call(call_id, call_id)
        result = tools.read_output(payload.output)
        if self.script and self.script.call_id == call_id:
            result = _finish_script(reader, self.script, payload, result)
            parsed.item.wrapper = self.script.is_wrapper
            self.script = None

        if parsed.item.action is Action.AGENT:
            if subagent_id := get_text(tools.to_object(result.output), "agent_id"):
                reader.ensure_thread_metadata(subagent_id).call_id = call_id
        elif result.process_id and parsed.item.action is Action.SHELL:
            self.call_id_by_process_id[result.process_id] = call_id
            result.status = Status.OPEN
        elif parsed.item.tool == "write_stdin":
            process_id = str(parsed.body.arguments.get("session_id"))
            self._apply_poll_result(reader, process_id, result)
        _complete_call(reader, parsed, result)

    def parse_activity(
        self,
        reader: Reader,
        activity_type: str,
        activity: Activity,
        native_id: str | None,
        turn_number: int | None,
    ) -> None:
        """Complete the call `native_id` with a finished command, file change or MCP call.

        In code mode there is no such call, and `activity` becomes one in the turn `turn_number`.
        """
        call, result = tools.read_activity(activity_type, activity)
        call_id = native_id or reader.make_log_scoped_id(activity_type, call.summary)
        parsed = reader.get_open_call(call_id)
        if parsed is None:
            if not reader.register_id(call_id):
                reader.ignore_record()
                return
            parsed = reader.add_tool_call(call_id, call_id, call)
            # Codex writes the activity when its process ends, which can be during a later turn.
            if turn_number is not None:
                parsed.item.turn = turn_number
            parsed.item.by_user = activity.source == "user_shell"
            if self.script:
                self.script.add_result(result.output)
        elif call.action is Action.EDIT and call.path:
            parsed.body.diff = call.body.diff
            parsed.item.path = call.path

        item = parsed.item
        if result.output:
            parsed.later_output = ""  # `result.output` includes it.
        if isinstance(activity.source, str):
            item.execution_source = activity.source
        if item.offset == reader.offset and activity.duration:
            item.duration_ms = activity.duration.secs * 1000 + activity.duration.nanos // 10**6
            item.in_script = True
        _complete_call(reader, parsed, result)

    def _apply_poll_result(self, reader: Reader, process_id: str, poll: ToolResult) -> None:
        """Add the output of `poll` to the polled command, and move its exit code there."""
        command = reader.get_open_call(self.call_id_by_process_id.get(process_id, ""))
        if command:
            command.later_output = (command.later_output + poll.output)[-_MAX_LATER_OUTPUT_LENGTH:]
        if poll.exit_code is None:
            return
        self.call_id_by_process_id.pop(process_id, None)
        if command:
            first_result_offset = command.item.result_offset
            command.item.exit_code = poll.exit_code
            reader.complete_tool_call(command, poll.status, command.body.output)
            command.item.result_offset = first_result_offset
        poll.status = Status.COMPLETED
        poll.exit_code = None


def _finish_script(
    reader: Reader, script: RunningScript, payload: Payload, script_result: ToolResult
) -> ToolResult:
    """Complete the commands of `script`, and return `script_result` without their results."""
    output_parts = payload.output if isinstance(payload.output, list) else []
    commands = list(reader.open_calls.get(script.command_call_id, ()))
    results = scripts.split_results(output_parts, len(commands), script_result)
    for command, result in zip(commands, results, strict=True):
        _complete_call(reader, command, result)
        script.add_result(result.output)
    if not output_parts:
        return script_result
    return tools.read_output(script.remove_call_results(output_parts))


def _complete_call(reader: Reader, parsed: ParsedItem, result: ToolResult) -> None:
    parsed.body.images = result.images
    if parsed.item.action is Action.SHELL:
        parsed.item.exit_code = result.exit_code
    reader.complete_tool_call(parsed, result.status, result.output)
