"""Conversion of Codex's tool calls and results to the agent-neutral model."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from unspool.core.common.json_values import filter_objects
from unspool.core.common.jsonl import ExitCode, UnreadableRecord, decode_record
from unspool.core.model.thread import Action, Body, Image, Status
from unspool.core.readers import tool_calls
from unspool.core.readers.codex.records import Activity, Change, Part, Payload
from unspool.core.readers.tool_calls import Arguments, ParsedCall, get_text

SCRIPT_CALL_PATTERN = re.compile(r"\btools\.(\w+)\(")

_OUTPUT_HEADER_PATTERN = re.compile(
    r"(?:(?:Chunk ID|Exit code|Wall time|Process|Original token|Total output|Script)\b.*\n)+"
    r"Output:\n?"
)
_EXIT_CODE_PATTERN = re.compile(r"(?:Exit code:|exited with code) (-?\d{1,9})")
_RUNNING_PROCESS_PATTERN = re.compile(r"running with session ID (\d+)")
_FILE_URL_PATTERN = re.compile(r"file://(?:/(?=[A-Za-z]:))?(.*)")
_FAILURE_PATTERN = re.compile(
    r"(apply_patch verification|\w+) failed|failed to |unsupported call|err:"
)


class ToolResult(Struct):
    """The result of a tool call."""

    status: Status
    output: str
    exit_code: int | None = None
    process_id: str | None = None  # Set if the command is still running.
    images: list[Image] = []


class _JsonOutputMetadata(Struct):
    exit_code: ExitCode | None = None


class _JsonOutput(Struct):
    """The output of the oldest shell tool, which is a JSON document in a string."""

    output: str = ""
    metadata: _JsonOutputMetadata | None = None


_JSON_OUTPUT_DECODER = msgspec.json.Decoder(_JsonOutput)
_OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any])


def to_object(value: object) -> Arguments:
    """Return `value` as an object, decoding a JSON string. Other values get the key `input`."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(UnreadableRecord):
            return decode_record(_OBJECT_DECODER, value)
    return {"input": value} if value else {}


def to_tool_call(payload: Payload) -> ParsedCall:
    """Convert the response item `payload`, whose type ends in `_call`."""
    tool = payload.name or payload.type.removesuffix("_call")
    if payload.type == "custom_tool_call":
        arguments: Arguments = {"input": payload.input or ""}
    else:
        arguments = payload.action or to_object(payload.arguments)
    match tool:
        case "exec_command" | "shell" | "shell_command" | "local_shell" | "container.exec":
            command = arguments.get("cmd") or arguments.get("command")
            if isinstance(command, list) and len(command) == 2 and command[0] == "apply_patch":
                return tool_calls.build_patch_call("apply_patch", str(command[1]))
            return tool_calls.build_shell_call(tool, command, cwd=get_text(arguments, "workdir"))
        case "apply_patch":
            return tool_calls.build_patch_call(tool, get_text(arguments, "input"))
        case "update_plan":
            steps = filter_objects(arguments.get("plan"))
            return tool_calls.build_plan_call(tool, steps, text_key="step")
        case "exec":
            source = get_text(arguments, "input")
            tool_names = ", ".join(dict.fromkeys(SCRIPT_CALL_PATTERN.findall(source)))
            return ParsedCall(tool, Action.SCRIPT, summary=tool_names or source, body=Body(source))
        case "spawn_agent":
            task = get_text(arguments, "message", "task_name")
            return tool_calls.build_agent_call(tool, description="", task=task)
        case "write_stdin":
            call = tool_calls.build_generic_call(tool, Action.OTHER, arguments)
            if stdin_text := get_text(arguments, "chars"):
                call.summary = f"types {stdin_text[:200]!r}"
            else:
                call.summary = "waits for the running command"
            return call
        case "view_image":
            return tool_calls.build_read_call(tool, get_text(arguments, "path"))
        case "web_search":
            return tool_calls.build_generic_call(tool, Action.WEB, arguments)
    qualified_name = f"{payload.namespace.rstrip('_')}__{tool}" if payload.namespace else tool
    if qualified_name.startswith("mcp__"):
        mcp_tool = qualified_name.removeprefix("mcp__").replace("__", ".")
        return tool_calls.build_generic_call(mcp_tool, Action.MCP, arguments)
    return tool_calls.build_generic_call(tool, Action.OTHER, arguments)


def split_content(
    content: list[Part] | str | None, separator: str = "\n"
) -> tuple[str, list[Image]]:
    """Return the text parts of `content`, joined with `separator`, and its images."""
    if not isinstance(content, list):
        return content or "", []
    images = [image for part in content for image in tool_calls.parse_image_url(part.image_url)]
    return separator.join(part.text for part in content if part.text), images


def read_output(output: str | list[Part] | dict[str, Any] | None) -> ToolResult:
    """Parse `output` as the model received it, with a header whose format depends on the client."""
    if isinstance(output, dict):
        output = get_text(output, "content")
    text, images = split_content(output)
    result = ToolResult(Status.COMPLETED, text, images=images)
    # Some versions repeat the command, which can have several lines, before the header.
    header_start = text.find("\nChunk ID: ") + 1 if text.startswith("Command: ") else 0
    if header_match := _OUTPUT_HEADER_PATTERN.match(text, header_start):
        header = header_match[0]
        result.output = text[header_match.end() :]
        if match := _EXIT_CODE_PATTERN.search(header):
            result.exit_code = int(match[1])
        elif match := _RUNNING_PROCESS_PATTERN.search(header):
            result.process_id = match[1]
        elif header.startswith("Script failed"):
            result.status = Status.FAILED
    elif text.startswith('{"output"'):
        with suppress(UnreadableRecord):
            json_output = decode_record(_JSON_OUTPUT_DECODER, text)
            if json_output.metadata:
                result.output = json_output.output
                result.exit_code = json_output.metadata.exit_code
    elif "aborted by user" in text[:80] or text == "aborted":
        result.status = Status.INTERRUPTED
    elif "rejected by user" in text[:200]:
        result.status = Status.REFUSED
    elif _FAILURE_PATTERN.match(text):
        result.status = Status.FAILED
    if result.exit_code:
        result.status = Status.FAILED
    return result


def read_activity(activity_type: str, activity: Activity) -> tuple[ParsedCall, ToolResult]:
    """Return the call and the result of a finished command, file change or MCP call."""
    if activity_type == "CommandExecution":
        cwd = _parse_cwd(activity.cwd or "")
        call = tool_calls.build_shell_call("exec_command", activity.command, cwd=cwd)
        output = activity.aggregated_output or ""
        has_failed = bool(activity.exit_code)
    elif activity_type == "FileChange":
        changes = activity.changes or {}
        diff = "".join(_format_file_diff(path, change) for path, change in changes.items())
        call = tool_calls.build_diff_call("apply_patch", list(changes), diff)
        output = (activity.stdout or "") + (activity.stderr or "")
        has_failed = activity.success is False
    else:
        call, output, has_failed = _read_mcp_activity(activity)
    if activity.status == "declined":
        status = Status.REFUSED
    elif has_failed or activity.status == "failed":
        status = Status.FAILED
    else:
        status = Status.COMPLETED
    return call, ToolResult(status, output, activity.exit_code)


def _parse_cwd(cwd: str) -> str:
    """Return `cwd` as a path. Recent clients write a `file://` URL."""
    match = _FILE_URL_PATTERN.fullmatch(cwd)
    return unquote(match[1]) if match else cwd


def _format_file_diff(path: str, change: Change) -> str:
    if change.type == "add":
        header = tool_calls.format_file_header(None, path)
        return header + tool_calls.format_file_hunk("+", change.content)
    if change.type == "delete":
        header = tool_calls.format_file_header(path, None)
        return header + tool_calls.format_file_hunk("-", change.content)
    header = tool_calls.format_file_header(path, change.move_path or path)
    hunks = change.unified_diff.partition("\n\nMoved to: ")[0].removesuffix("\n")
    return f"{header}{hunks}\n" if hunks else header


def _read_mcp_activity(activity: Activity) -> tuple[ParsedCall, str, bool]:
    """Return the call, its output, and whether it failed."""
    invocation = activity.invocation or {}
    server = activity.server or invocation.get("server")
    tool = activity.tool or invocation.get("tool")
    arguments = to_object(activity.arguments or invocation.get("arguments"))
    call = tool_calls.build_generic_call(f"{server}.{tool}", Action.MCP, arguments)

    # A legacy event wraps the result in `Ok` or `Err`.
    envelope = to_object(activity.result)
    result = to_object(envelope.get("Ok", envelope))
    error = get_text(envelope, "Err") or get_text(to_object(activity.error), "message", "input")
    output = "\n".join(get_text(part, "text") for part in filter_objects(result.get("content")))
    return call, output or error, bool(error or result.get("isError"))
