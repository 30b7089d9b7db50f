"""Derivation of an item's summary fields, with which items are listed without their bodies."""

import re
import zlib
from collections.abc import Iterable

from unspool.core.common.text import count_lines, to_single_line
from unspool.core.model.thread import Action, Body, Item, PlanStep, Status
from unspool.core.readers.tool_calls import ParsedCall

_COMMIT_PATTERN = re.compile(r"\[[^\]\n]{1,80} [0-9a-f]{7,64}\]")
_RESULT_LINE_PATTERN = re.compile(
    r"[= ]*(?:Tests:? +)?\d+ (?:passed|failed|files? changed)|ok\s|FAIL|OK$|test result:|https://"
)
_BRANCH_SWITCH_PATTERN = re.compile(r"Switched to (?:a new |and reset )?branch '([^\s']{1,250})'")

_MAX_SUMMARY_LENGTH = 160
_MAX_PATH_SUMMARY_LENGTH = 400
_MAX_RESULT_LINE_LENGTH = 80
# Agents truncate only long outputs, and put the marker near the middle or at either end.
_MIN_TRUNCATED_LENGTH = 4002
_MARKER_SEARCH_LENGTH = 400


def set_call_fields(item: Item, call: ParsedCall) -> None:
    """Set the fields of `item` that describe the tool and the input of `call`."""
    body = call.body
    item.tool = call.tool
    item.action = call.action
    item.path = call.path
    max_length = _MAX_PATH_SUMMARY_LENGTH if call.path else _MAX_SUMMARY_LENGTH
    item.summary = to_single_line(call.summary, max_length)
    input_text = body.text or _format_input(body)
    item.size = len(body.text) + len(body.diff) or len(input_text) or len(call.path or "")
    item.digest = zlib.crc32(input_text.encode(errors="replace"))
    if call.action is Action.SHELL:
        item.text = body.text
    elif body.skill:
        item.skill = parse_skill_name(body.skill)
    _count_changed_lines(item, body)


def _format_input(body: Body) -> str:
    """Return the input of a call that has no `body.text`. Its length and checksum are stored."""
    # Omit a diff's three header lines, whose paths differ between two checkouts.
    if hunks := body.diff.split("\n", 3)[-1]:
        return hunks
    if body.arguments:
        return str(body.arguments)
    if body.steps:
        return f"[{', '.join(map(_format_step, body.steps))}]"
    return ""


def _format_step(step: PlanStep) -> str:
    """Format `step` without `repr`, so that stored checksums do not depend on Python names."""
    return (
        f"Step(text={step.text!r}, status={step.status!r}, id={step.id!r}, "
        f"unchanged={step.unchanged!r})"
    )


def parse_skill_name(invocation: str) -> str | None:
    """Return the skill's name in `invocation`, which is `/name arguments` or `name arguments`."""
    return to_single_line(invocation).removeprefix("/").partition(" ")[0] or None


def set_result_fields(
    item: Item, body: Body, output: str, truncation_patterns: Iterable[re.Pattern[str]]
) -> None:
    """Store `output` in `body`, and set the fields of `item` that describe the call's result."""
    body.output = output
    item.output_size = len(output)
    item.lines = count_lines(output)
    item.images = len(body.images)
    item.truncated = bool(body.external_output_logs) or _is_truncated(output, truncation_patterns)
    if body.feedback:
        item.feedback = body.feedback
    elif item.action is Action.SHELL:
        result_line = _find_result_line(output, item).strip("= ")
        item.gist = to_single_line(result_line, _MAX_RESULT_LINE_LENGTH) if result_line else ""
    elif item.status is Status.FAILED:
        first_line = output[:300].lstrip().partition("\n")[0]
        item.gist = to_single_line(first_line, _MAX_RESULT_LINE_LENGTH)
    _count_changed_lines(item, body)


def _find_result_line(output: str, item: Item) -> str:
    """Return the line of a command's `output` that summarises it, or "".

    The last line of a multi-line output is used only if the command failed.
    """
    if commit_match := _COMMIT_PATTERN.match(output):
        return commit_match[0]
    last_lines = output[output.rfind("\n", 0, -300) + 1 :].rstrip().split("\n")[-4:]
    if item.lines > 1:
        for line in reversed(last_lines):
            if _RESULT_LINE_PATTERN.match(line):
                return line
    return last_lines[-1] if item.lines == 1 or item.status is Status.FAILED else ""


def _is_truncated(output: str, truncation_patterns: Iterable[re.Pattern[str]]) -> bool:
    if len(output) < _MIN_TRUNCATED_LENGTH:
        return False
    middle = len(output) // 2
    span = _MARKER_SEARCH_LENGTH
    excerpts = f"{output[:span]}\n{output[middle - span : middle + span]}\n{output[-span:]}"
    return any(pattern.search(excerpts) for pattern in truncation_patterns)


def _count_changed_lines(item: Item, body: Body) -> None:
    """Set `item.added` and `item.removed`. A call that did not succeed changed nothing."""
    if item.status not in (Status.OPEN, Status.COMPLETED):
        item.added = item.removed = 0
    elif diff := body.diff:
        # Each file's header has one line that starts with "+" and one that starts with "-".
        file_count = diff.count("\ndiff ") + int(diff.startswith("diff "))
        item.added = diff.count("\n+") - file_count
        item.removed = diff.count("\n-") - file_count
    elif item.action is Action.WRITE:
        item.added = count_lines(body.text)


def find_switched_branch(item: Item, output: str) -> str | None:
    """Return the branch to which the shell command `item` switched, according to its `output`.

    Some agents record the branch only at the start of a session.
    """
    command = item.text or ""
    if "git checkout" in command or "git switch" in command:
        branches = _BRANCH_SWITCH_PATTERN.findall(output)
        return branches[-1] if branches else None
    return None
