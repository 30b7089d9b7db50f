"""Extract failed tool calls, each with a signature that is equal for repetitions of one error."""

import re

from unspool.core.common.text import to_single_line
from unspool.core.extractors.base import ExtractionContext, FactRow
from unspool.core.extractors.shell_parser import DISPLAY_PROGRAMS
from unspool.core.model.thread import Status

_MAX_SIGNATURE_CHARS = 300
_MAX_ERROR_CHARS = 3 * _MAX_SIGNATURE_CHARS  # before normalisation shortens the text
_MAX_OUTPUT_CHARS = 3000
_TRACEBACK_HEADER = "Traceback (most recent call last):"
_SIGNAL_EXIT_CODES = frozenset({130, 137, 143})  # SIGINT, SIGKILL and SIGTERM
# For these programs, exit status 1 is a negative result (no match, a lint warning), not an error.
_CHECK_PROGRAMS = frozenset(
    """ag black cmp diff eslint flake8 grep isort mypy pgrep prettier pylint pyright rg ruff
    shellcheck which""".split()  # noqa: SIM905
)
# The same holds for a command with one of these arguments.
_CHECK_ARGUMENTS = {"--check", "--exit-code"}
_CHECK_ARGUMENTS_BY_PROGRAM = {"git": {"--quiet", "check-ignore", "grep"}, "gh": {"checks"}}
# Rate limits, network errors, interruptions, refusals, and an exit status without a message.
_IGNORED_ERROR = re.compile(
    r"(?<![\w/.])rate[ -]limit|rate_limit_(?:error|exceeded)|ratelimiterror|too many requests"
    r"|overloaded(?:_error|\b(?! ['‘`\"]| function| method| operator))"
    r"|connection (?:refused|reset|timed out|error)"
    r"|could not resolve host|name resolution|network is unreachable"
    r"|\b(?:econnrefused|econnreset|enotfound|etimedout)\b"
    r"|keyboardinterrupt|cancell?ed by|cancelled: |sibling tool call"
    r"|permission to use|requested permissions"
    r"|user (?:denied|rejected|cancell?ed)|^(?:error: )?exit (?:code|status):? -?\d+$|^killed$"
)
_STACK_FRAME_OR_BANNER = re.compile(r"\s+(?:at \S|File \"|\d+: \S)|===|___")
_FAILED_TEST_PREFIXES = ("FAILED ", "--- FAIL: ")
# Matches error messages, but not source code such as `error {` or `Errorf(`.
_ERROR_LINE = re.compile(
    r"rror(?:[:\[]| [A-Z]+\d)|ERR(?:OR)?[ !:\]]|FAIL|fatal:|panic(?::|ked)|xception:"
)
# The parts of a message that vary between runs: paths, line numbers, addresses and durations.
_PLACEHOLDERS = (
    (re.compile(r"""(?<![\w./\\:>~-])(?:~?/|[A-Za-z]:\\)[^\s'"`:,()\[\]]+"""), "<path>"),
    (re.compile(r"(?<=line )\d+|(?<=[a-z>]:)\d+(?::\d+)?|(?<=[a-z]\()\d+,\d+(?=\))"), "N"),
    (re.compile(r"\b(?:0x[0-9a-f]{6,}|\d{1,9}\.\d{1,9} ?m?s\b)"), "N"),
)


class FailureRow(FactRow):
    """A tool call that failed, or a command that printed a Python traceback."""

    program: str  # the tool name, if the call is not a shell command
    signature: str
    summary: str
    exit_code: int | None
    turn: int | None
    digest: int  # of the call's input, to find later runs of the same call


def extract_failures(context: ExtractionContext) -> list[FailureRow]:
    """Return one row if the tool call failed with a meaningful error, and otherwise none."""
    item = context.item
    output = context.output
    has_failed = item.status == "failed"
    if context.is_display_only and not has_failed:
        return []
    traceback_start = output.rfind(_TRACEBACK_HEADER)
    if traceback_start >= 0 and (has_failed or item.status is Status.COMPLETED):
        error_text = _find_exception_line(output[traceback_start:])
    elif has_failed and item.action != "shell":
        # A tool prints its error first, and then quotes its input.
        error_text = output[:_MAX_OUTPUT_CHARS].strip().partition("\n")[0]
    elif has_failed and not _is_negative_check_result(context):
        error_text = _select_error_lines(output)
    else:
        return []
    signature = _build_signature(error_text)
    if not signature or item.exit_code in _SIGNAL_EXIT_CODES:
        return []
    if not signature.startswith(_FAILED_TEST_PREFIXES) and _IGNORED_ERROR.search(signature.lower()):
        return []
    row = FailureRow(
        *context.get_row_prefix(),
        program=_select_failed_program(context),
        signature=signature,
        summary=item.summary,
        exit_code=item.exit_code,
        turn=item.turn,
        digest=item.digest,
    )
    return [row]


def _select_failed_program(context: ExtractionContext) -> str:
    """Return the last program that does more than display text, else the first, else the tool."""
    for program in reversed(context.programs):
        if program not in DISPLAY_PROGRAMS:
            return program
    if context.programs:
        return context.programs[0]
    return context.item.tool or ""


def _is_negative_check_result(context: ExtractionContext) -> bool:
    """Return whether the call's exit status only reports a negative result, as `grep`'s does."""
    if context.item.exit_code != 1 or not context.commands:
        return False
    *previous_commands, last = context.commands
    check_arguments = _CHECK_ARGUMENTS.union(_CHECK_ARGUMENTS_BY_PROGRAM.get(last.program, ()))
    if last.program not in _CHECK_PROGRAMS and check_arguments.isdisjoint(last.words):
        return False
    return all(
        command.program in DISPLAY_PROGRAMS or command.program in _CHECK_PROGRAMS
        for command in previous_commands
    )


def _find_exception_line(traceback: str) -> str:
    """Return the first line of `traceback` after its header and its indented stack frames."""
    for line in traceback.split("\n")[1:]:
        if line[:1].strip():
            return line
    return ""


def _select_error_lines(output: str) -> str:
    """Return the lines near the end of `output` that describe the error.

    If they are too long for a signature, use those that resemble an error message, or the last few.
    """
    lines = output[-_MAX_OUTPUT_CHARS:].strip().split("\n")
    if len(output) > _MAX_OUTPUT_CHARS and len(lines) > 1:
        del lines[0]  # the slice truncated it
    lines = [line for line in lines if line.strip() and not _STACK_FRAME_OR_BANNER.match(line)]
    # The rest of a test run's output depends on which other tests ran.
    lines = [line for line in lines if line.startswith(_FAILED_TEST_PREFIXES)] or lines
    if sum(map(len, lines)) > _MAX_SIGNATURE_CHARS:
        error_lines = dict.fromkeys(line for line in lines if _ERROR_LINE.search(line))
        lines = list(error_lines) or lines[-3:]
    return "\n".join(lines)


def _build_signature(error_text: str) -> str:
    """Return `error_text` on one line, with placeholders for the parts that vary between runs."""
    text = error_text[:_MAX_ERROR_CHARS]
    for pattern, placeholder in _PLACEHOLDERS:
        text = pattern.sub(placeholder, text)
    return to_single_line(text, _MAX_ERROR_CHARS)[:_MAX_SIGNATURE_CHARS]
