"""Conversion of Claude Code's tool calls and results to the agent-neutral model."""

import re

import msgspec

from unspool.core.common.json_values import filter_objects
from unspool.core.model.thread import Action, Image, Status
from unspool.core.readers import tool_calls
from unspool.core.readers.base import ParsedItem
from unspool.core.readers.claude.records import (
    ClaudeRecord,
    ContentBlock,
    Hunk,
    ImageSource,
    ToolDetail,
)
from unspool.core.readers.tool_calls import Arguments, ParsedCall, get_text

_EXIT_CODE_PATTERN = re.compile(r"Exit code (-?\d{1,9})\n?")
_FIRST_LINE_NUMBER_PATTERN = re.compile(r" *(\d{1,9})[\t→]")
_LINE_NUMBER_PATTERN = re.compile(r"\n *\d+[\t→]")
_PERSISTED_OUTPUT_PATTERN = re.compile(r"<persisted-output>\n.*saved to: (.+)")
_TASK_CREATED_PATTERN = re.compile(r"Task #(\w+) created")
_REJECTION_PREFIX = "The user doesn't want to proceed"
_FEEDBACK_MARKER = "the user said:\n"
_REMINDER_MARKER = "\n\n<system-reminder>"


def to_tool_call(tool: str, arguments: Arguments) -> ParsedCall:
    """Convert a call of Claude Code's `tool` with `arguments`."""
    path = get_text(arguments, "file_path", "notebook_path")
    match tool:
        case "Bash" | "PowerShell":
            return tool_calls.build_shell_call(tool, arguments.get("command"))
        case "Read":
            return tool_calls.build_read_call(tool, path)
        case "Write":
            return tool_calls.build_write_call(tool, path, get_text(arguments, "content"))
        case "Edit" | "MultiEdit" | "NotebookEdit":
            edits = filter_objects(arguments.get("edits")) or [arguments]
            replacements = [
                (get_text(edit, "old_string"), get_text(edit, "new_string", "new_source"))
                for edit in edits
            ]
            return tool_calls.build_edit_call(tool, path, replacements)
        case "TodoWrite":
            steps = filter_objects(arguments.get("todos"))
            return tool_calls.build_plan_call(tool, steps, text_key="content")
        case "TaskCreate":
            return _build_task_call(tool, arguments, task_id=get_text(arguments, "subject"))
        case "TaskUpdate":
            return _build_task_call(tool, arguments, task_id=str(arguments.get("taskId")))
        case "Skill":
            skill_name = get_text(arguments, "skill", "command")
            return tool_calls.build_skill_call(tool, skill_name, arguments)
        case "Agent" | "Task":
            description = get_text(arguments, "description")
            return tool_calls.build_agent_call(tool, description, get_text(arguments, "prompt"))
        case "Grep" | "Glob" | "LS":
            return tool_calls.build_generic_call(tool, Action.SEARCH, arguments)
        case "WebFetch" | "WebSearch" | "web_fetch" | "web_search":
            return tool_calls.build_generic_call(tool, Action.WEB, arguments)
    if tool.startswith("mcp__"):
        mcp_tool = tool.removeprefix("mcp__").replace("__", ".")
        return tool_calls.build_generic_call(mcp_tool, Action.MCP, arguments)
    return tool_calls.build_generic_call(tool, Action.OTHER, arguments)


def _build_task_call(tool: str, arguments: Arguments, task_id: str) -> ParsedCall:
    """Build a plan call that changes only the task `task_id`."""
    subject = get_text(arguments, "subject") or f"Task {task_id}"
    call = tool_calls.build_plan_call(tool, [{**arguments, "subject": subject}], text_key="subject")
    step = call.body.steps[0]
    step.id = task_id or subject
    if not get_text(arguments, "subject"):
        step.unchanged.append("text")
    if not get_text(arguments, "status"):
        step.unchanged.append("status")
    return call


def split_content(content: object) -> tuple[str, list[Image]]:
    """Return the text and the images of `content`: a string, a list of blocks, or other JSON."""
    if isinstance(content, str):
        return content, []
    if not content:
        return "", []
    if not isinstance(content, list):
        return msgspec.json.encode(content).decode(), []
    blocks: list[ContentBlock] = content
    texts = []
    images = []
    for block in blocks:
        if text := block.text or block.tool_name or f"{block.title} {block.url}".strip():
            texts.append(text)
        if block.type == "image" and isinstance(block.source, ImageSource):
            images.append(Image(block.source.media_type, block.source.data))
    return "\n".join(texts), images


def read_result(
    parsed: ParsedItem, result: ContentBlock, record: ClaudeRecord
) -> tuple[Status, str]:
    """Add the details of `result` to the call `parsed`, and return its status and output."""
    item = parsed.item
    body = parsed.body
    output, body.images = split_content(result.content)
    if result.is_error:
        return _read_failure(parsed, output, record)

    detail = record.tool_use_result
    if not isinstance(detail, ToolDetail):
        detail = ToolDetail()
    if detail.structured_patch and item.path:
        hunks = "".join(map(_format_hunk, detail.structured_patch))
        body.diff = tool_calls.format_file_header(item.path, item.path) + hunks
    output_path = detail.persisted_output_path
    if not output_path and (match := _PERSISTED_OUTPUT_PATTERN.match(output)):
        output_path = match[1]
    if output_path:
        body.external_output_logs = _list_output_log_names(output_path, record.session_id)

    if item.action is Action.SHELL:
        item.exit_code = 0
    elif item.tool == "TaskCreate" and (match := _TASK_CREATED_PATTERN.match(output)):
        body.steps[0].id = match[1]
    elif item.action is Action.READ and (match := _FIRST_LINE_NUMBER_PATTERN.match(output)):
        body.first_line = int(match[1])
        numbered_lines = output.partition(_REMINDER_MARKER)[0][match.end() :]
        output = _LINE_NUMBER_PATTERN.sub("\n", numbered_lines)
    return Status.COMPLETED, output


def _read_failure(parsed: ParsedItem, output: str, record: ClaudeRecord) -> tuple[Status, str]:
    if record.tool_call_ended or output.startswith("[Request interrupted"):
        return Status.INTERRUPTED, ""
    if output.startswith(_REJECTION_PREFIX):
        quoted_feedback = output.partition(_FEEDBACK_MARKER)[2].partition(_REMINDER_MARKER)[0]
        parsed.body.feedback = record.user_feedback or quoted_feedback
        return Status.REFUSED, ""
    if match := _EXIT_CODE_PATTERN.match(output):
        parsed.item.exit_code = int(match[1])
        output = output[match.end() :]
    status = Status.REFUSED if record.tool_denial_kind else Status.FAILED
    return status, output.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")


def _format_hunk(hunk: Hunk) -> str:
    header = f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@"
    return "\n".join([header, *hunk.lines, ""])


def _list_output_log_names(path: str, session_id: str | None) -> list[str]:
    """Return the names under which the output file `path` can be in the archive.

    It belongs to `session_id` or to the session in `path`. `path` is untrusted and never opened.
    """
    components = re.split(r"[/\\]", path.strip())
    session_ids = dict.fromkeys([session_id, *components[-3:-2]])
    return [f"claude/{session}/tool-results/{components[-1]}" for session in session_ids if session]
