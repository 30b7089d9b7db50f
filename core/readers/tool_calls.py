"""Agent-neutral tool calls. Each agent's `tools` module maps its tool names to these builders."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from unspool.core.common.json_values import truncate_depth
from unspool.core.common.text import count_lines, to_single_line
from unspool.core.model.thread import Action, Body, Image, PlanStep
from unspool.core.secrets.masking import format_secret_argument

type Arguments = dict[str, Any]

_SHELL_PATTERN = re.compile(r"(.*[/\\])?(ba|z|da|fi|k)?sh(\.exe)?")
_POWERSHELL_PATTERN = re.compile(r"(.*[/\\])?(pwsh|powershell)(\.exe)?", re.IGNORECASE)
_PATCH_FILE_PATTERN = re.compile(r"\*\*\* (Add|Update|Delete) File: (.*)")
_IMAGE_DATA_URL_PATTERN = re.compile(r"data:(image/[\w.+-]+);base64,")
# The arguments that can serve as the summary of a generic call, in order of preference.
_SUMMARY_KEYS = ("description", "query", "url", "pattern", "skill", "path", "prompt", "message")


class ParsedCall(Struct):
    """A tool call without its result."""

    tool: str
    action: Action
    summary: str
    body: Body
    path: str | None = None  # The files that it reads or changes, one on each line.
    cwd: str | None = None  # Set if the call overrides the session's working directory.


def get_text(arguments: Arguments, *keys: str) -> str:
    """Return the first value of `keys` in `arguments` that is a non-empty string, or ""."""
    for key in keys:
        value = arguments.get(key)
        if isinstance(value, str) and value:
            return value
    return ""


def build_shell_call(tool: str, command: object, cwd: str = "") -> ParsedCall:
    """Build a call that runs `command`, a string or an argument list."""
    text = unwrap_command(command)
    return ParsedCall(tool, Action.SHELL, summary=text, body=Body(text), cwd=cwd or None)


def unwrap_command(command: object) -> str:
    """Return `command` as a user would enter it, without a `bash -c` or PowerShell wrapper."""
    if not isinstance(command, list):
        return command if isinstance(command, str) else ""
    words = [str(word) for word in command]
    if len(words) == 3 and _SHELL_PATTERN.fullmatch(words[0]) and words[1] in ("-c", "-lc", "-ic"):
        return words[2]
    is_powershell = len(words) >= 3 and _POWERSHELL_PATTERN.fullmatch(words[0])
    if is_powershell and words[-2].lower() == "-command":
        return words[-1]
    return shlex.join(words)


def build_read_call(tool: str, path: str) -> ParsedCall:
    """Build a call that reads the file `path`."""
    return ParsedCall(tool, Action.READ, summary=path, body=Body(path=path), path=path)


def build_write_call(tool: str, path: str, content: str) -> ParsedCall:
    """Build a call that writes `content` to the file `path`."""
    return ParsedCall(tool, Action.WRITE, summary=path, body=Body(content), path=path)


def build_edit_call(tool: str, path: str, replacements: Iterable[tuple[str, str]]) -> ParsedCall:
    """Build a call that applies `replacements`, pairs of old and new text, to the file `path`."""
    hunks = "".join(_format_replacement(old_text, new_text) for old_text, new_text in replacements)
    body = Body(diff=format_file_header(path, path) + hunks)
    return ParsedCall(tool, Action.EDIT, summary=path, body=body, path=path)


def _format_replacement(old_text: str, new_text: str) -> str:
    """Return a hunk without line numbers. Common leading and trailing lines become its context."""
    old_lines = old_text.removesuffix("\n").split("\n") if old_text else []
    new_lines = new_text.removesuffix("\n").split("\n") if new_text else []
    max_context = min(len(old_lines), len(new_lines))
    prefix_length = 0
    while prefix_length < max_context and old_lines[prefix_length] == new_lines[prefix_length]:
        prefix_length += 1
    suffix_length = 0
    while (
        prefix_length + suffix_length < max_context
        and old_lines[-1 - suffix_length] == new_lines[-1 - suffix_length]
    ):
        suffix_length += 1
    old_end = len(old_lines) - suffix_length
    new_end = len(new_lines) - suffix_length
    sections = (
        (" ", old_lines[:prefix_length]),
        ("-", old_lines[prefix_length:old_end]),
        ("+", new_lines[prefix_length:new_end]),
        (" ", old_lines[old_end:]),
    )
    return "@@\n" + "".join(f"{sign}{line}\n" for sign, lines in sections for line in lines)


def format_file_header(old_path: str | None, new_path: str | None) -> str:
    """Return a diff's header for one file. A path is None if the file is added or deleted."""
    return (
        f"diff {new_path or old_path}\n"
        f"--- {old_path or '/dev/null'}\n"
        f"+++ {new_path or '/dev/null'}\n"
    )


def format_file_hunk(sign: str, content: str) -> str:
    """Return the hunk that adds (`sign` is "+") or deletes ("-") a file with `content`."""
    if not content:
        return ""
    line_range = f"1,{count_lines(content)}"
    header = f"@@ -0,0 +{line_range} @@" if sign == "+" else f"@@ -{line_range} +0,0 @@"
    return f"{header}\n{sign}" + content.removesuffix("\n").replace("\n", f"\n{sign}") + "\n"


def build_diff_call(tool: str, paths: list[str], diff: str) -> ParsedCall:
    """Build a call that applies `diff` to the files `paths`."""
    return ParsedCall(
        tool,
        Action.EDIT,
        summary=", ".join(paths),
        body=Body(diff=diff),
        path="\n".join(paths) or None,
    )


def build_patch_call(tool: str, patch: str) -> ParsedCall:
    """Build a call that applies `patch`, in the `*** Begin Patch` notation of OpenAI's models."""
    paths: list[str] = []
    diff_parts: list[str] = []
    for line in patch.removesuffix("\n").split("\n"):
        if not line.startswith("*** "):
            diff_parts.append(line + "\n")
        elif match := _PATCH_FILE_PATTERN.match(line):
            operation = match[1]
            path = match[2].strip()
            old_path = None if operation == "Add" else path
            new_path = None if operation == "Delete" else path
            paths.append(path)
            diff_parts.append(format_file_header(old_path, new_path))
        elif line.startswith("*** Move to: ") and paths:
            diff_parts[-1] = format_file_header(paths[-1], line.removeprefix("*** Move to: "))
    return build_diff_call(tool, paths, "".join(diff_parts))


def build_plan_call(tool: str, raw_steps: Iterable[Arguments], text_key: str) -> ParsedCall:
    """Build a call that sets the plan. Each of `raw_steps` has `text_key` and `status`."""
    steps = [
        PlanStep(text=get_text(step, text_key), status=get_text(step, "status") or "pending")
        for step in raw_steps
    ]
    if len(steps) == 1:
        summary = steps[0].text
    else:
        remaining_steps = [step for step in steps if step.status != "completed"]
        current_text = remaining_steps[0].text if remaining_steps else "all done"
        summary = f"{len(steps) - len(remaining_steps)}/{len(steps)} {current_text}"
    return ParsedCall(tool, Action.PLAN, summary=summary, body=Body(steps=steps))


def build_skill_call(tool: str, skill_name: str, arguments: Arguments) -> ParsedCall:
    """Build a call that invokes the skill `skill_name` with `arguments["args"]`."""
    call = build_generic_call(tool, Action.OTHER, arguments)
    if skill_name:
        call.body.skill = f"{skill_name} {get_text(arguments, 'args')}".strip()
    return call


def build_agent_call(tool: str, description: str, task: str) -> ParsedCall:
    """Build a call that starts a sub-agent with the prompt `task`."""
    return ParsedCall(tool, Action.AGENT, summary=description or task, body=Body(task))


def build_generic_call(tool: str, action: Action, arguments: Arguments) -> ParsedCall:
    """Build a call that is displayed by its `arguments`."""
    summary = get_text(arguments, *_SUMMARY_KEYS)
    if not summary:
        summary = ", ".join(
            format_secret_argument(key, value) or f"{key}={to_single_line(str(value), 80)}"
            for key, value in arguments.items()
            if value != "" and isinstance(value, str | int | float)
        )
    return ParsedCall(tool, action, summary=summary, body=Body(arguments=truncate_depth(arguments)))


def parse_image_url(url: str | None) -> list[Image]:
    """Return a list of the one image in the data URL `url`, or an empty list for any other URL."""
    match = _IMAGE_DATA_URL_PATTERN.match(url or "")
    return [Image(media_type=match[1], base64=match.string[match.end() :])] if match else []
