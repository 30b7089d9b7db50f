"""Conversion of OpenCode's tool calls and results to the agent-neutral model."""

import re

from unspool.core.common.json_values import filter_objects
from unspool.core.model.thread import Action, Status
from unspool.core.readers import tool_calls
from unspool.core.readers.base import ParsedItem
from unspool.core.readers.opencode.records import ToolMetadata, ToolState
from unspool.core.readers.tool_calls import Arguments, ParsedCall, get_text

_NUMBERED_LINE_PATTERN = re.compile(r"^(\d{1,9})[:|] ?(.*)", re.MULTILINE)
_FILE_HEADER_PATTERN = re.compile(r"^Index: (.*)\n=+\n--- .*\n\+\+\+ .*\n", re.MULTILINE)


def to_tool_call(tool: str, arguments: Arguments) -> ParsedCall:
    """Convert a call of OpenCode's `tool` with `arguments`."""
    path = get_text(arguments, "filePath")
    match tool:
        case "bash":
            cwd = get_text(arguments, "workdir")
            return tool_calls.build_shell_call(tool, arguments.get("command"), cwd=cwd)
        case "read":
            return tool_calls.build_read_call(tool, path)
        case "write":
            return tool_calls.build_write_call(tool, path, get_text(arguments, "content"))
        case "edit" | "multiedit":
            edits = filter_objects(arguments.get("edits")) or [arguments]
            replacements = [
                (get_text(edit, "oldString"), get_text(edit, "newString")) for edit in edits
            ]
            return tool_calls.build_edit_call(tool, path, replacements)
        case "apply_patch" | "patch":
            return tool_calls.build_patch_call(tool, get_text(arguments, "patchText"))
        case "todowrite":
            steps = filter_objects(arguments.get("todos"))
            return tool_calls.build_plan_call(tool, steps, text_key="content")
        case "skill":
            return tool_calls.build_skill_call(tool, get_text(arguments, "name"), arguments)
        case "task":
            description = get_text(arguments, "description")
            return tool_calls.build_agent_call(tool, description, get_text(arguments, "prompt"))
        case "grep" | "glob" | "list":
            return tool_calls.build_generic_call(tool, Action.SEARCH, arguments)
        case "webfetch" | "websearch" | "codesearch":
            return tool_calls.build_generic_call(tool, Action.WEB, arguments)
    # An MCP tool is named <server>_<tool>.
    action = Action.MCP if "_" in tool else Action.OTHER
    return tool_calls.build_generic_call(tool, action, arguments)


def read_result(parsed: ParsedItem, state: ToolState, agent_name: str) -> tuple[Status, str]:
    """Add the details of `state` to the call `parsed`, and return its status and output.

    `agent_name` is the prefix of the name of the log that holds a truncated output in full.
    """
    item = parsed.item
    body = parsed.body
    if state.time.start and state.time.end:
        item.duration_ms = max(0, state.time.end - state.time.start)
    if state.status == "error":
        if state.error.removeprefix("Error: ").startswith("The user rejected"):
            body.feedback = state.error.partition("feedback: ")[2]
            return Status.REFUSED, ""
        if "execution aborted" in state.error:
            return Status.INTERRUPTED, state.error
        return Status.FAILED, state.error
    if state.status != "completed":
        return Status.OPEN, ""

    metadata = state.metadata or ToolMetadata()
    output = state.output
    item.exit_code = metadata.exit
    if metadata.output_path:
        file_name = re.split(r"[/\\]", metadata.output_path)[-1]
        body.external_output_logs = [f"{agent_name}/tool-output/{file_name}"]
    if metadata.diff and metadata.diff.startswith("Index: "):
        body.diff = _convert_diff(metadata.diff, adds_or_deletes_files="/dev/null\n" in body.diff)
    if item.action is Action.READ and (numbered_lines := _NUMBERED_LINE_PATTERN.findall(output)):
        body.first_line = int(numbered_lines[0][0])
        output = "\n".join(text for _, text in numbered_lines)
    status = Status.FAILED if metadata.exit else Status.COMPLETED
    return status, output


def _convert_diff(diff: str, *, adds_or_deletes_files: bool) -> str:
    """Replace the `Index:` headers of `diff` with the headers of `format_file_header`."""

    def convert_header(match: re.Match[str]) -> str:
        old_path: str | None = match[1]
        new_path: str | None = match[1]
        if adds_or_deletes_files:
            # Only the range of a file's first hunk shows that the file is added or deleted.
            hunk_header = diff[match.end() : match.end() + 50].partition("\n")[0]
            if hunk_header.startswith("@@ -0,0 "):
                old_path = None
            if " +0,0 " in hunk_header:
                new_path = None
        return tool_calls.format_file_header(old_path, new_path)

    return _FILE_HEADER_PATTERN.sub(convert_header, diff).replace("\n\ndiff ", "\ndiff ")
