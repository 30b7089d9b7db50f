"""Extract commits from the `[branch sha] subject` lines that git prints.

The exit status is ignored, because a command line can commit and then fail.
"""

import re
from typing import override

from msgspec import Struct

from unspool.core.common.files import resolve_agent_path
from unspool.core.extractors.base import ExtractionContext, FactRow, iter_lines_containing
from unspool.core.extractors.shell_parser import ShellCommand, unquote_word
from unspool.core.model.thread import Status

_COMMITTING_SUBCOMMANDS = ("commit", "cherry-pick", "revert", "rebase", "merge")
_SINGLE_COMMIT_ACTIONS = ("commit", "amend")
_OPTIONS_WITH_VALUE = frozenset({"-C", "-c", "--git-dir", "--work-tree", "--namespace"})
# Git translates "(root-commit)" and "detached HEAD", so neither is matched literally. A branch name
# has no spaces, which distinguishes it from the latter.
_COMMIT_LINE = re.compile(
    r"\[(?P<head>[^\]]{1,250}?)(?P<root> \([^()]{1,40}\))? (?P<sha>[0-9a-f]{7,64})\]"
    r"(?: (?P<subject>.*))?"
)
_QUIET_OPTION = re.compile(r"--quiet|-[aensv]*q.*", re.DOTALL)
_SHELL_LOOP = re.compile(r"\b(?:do|xargs)\b")
_NO_COMMIT_MESSAGES = ("nothing to commit", "no changes added to commit", "nothing added to commit")
_MAX_COMMAND_CHARS = 4000
_MAX_COMPARED_SUBJECTS = 100


class CommitRow(FactRow):
    """A commit that a shell call made, or may have made without printing it."""

    position: int  # the index among the commits of the call
    folder: str | None  # the directory that git ran in
    action: str  # commit, amend, cherry-pick, revert, rebase or merge
    sha: str | None = None  # None if git printed none; the row counts once git confirms a commit
    subject: str | None = None
    branch: str | None = None
    root: bool = False
    duration_ms: int | None = None
    command: str | None = None  # set if `sha` is None, to identify the commit by its message

    @override
    def is_certain(self) -> bool:
        """Return whether git printed the commit's sha."""
        return self.sha is not None


class _CommitCommand(Struct):
    """A git invocation that can create commits."""

    action: str
    directory: str | None
    is_quiet: bool


def extract_commits(context: ExtractionContext) -> list[CommitRow]:
    """Return a row for each commit that a shell call printed, then for each it may have hidden."""
    command_line = context.body.text
    if "git" not in context.programs:
        return []
    if not any(map(command_line.__contains__, _COMMITTING_SUBCOMMANDS)):
        return []
    parsed_commands = (_parse_commit_command(command, context.cwd) for command in context.commands)
    commands = [command for command in parsed_commands if command]
    if not commands or context.item.status is Status.REFUSED:
        return []

    verbose_commands = [command for command in commands if not command.is_quiet]
    rows = []
    for position, line in enumerate(_find_commit_lines(context, verbose_commands)):
        command = verbose_commands[min(position, len(verbose_commands) - 1)]
        row = CommitRow(
            *context.get_row_prefix(),
            position=position,
            folder=command.directory,
            action=command.action,
            sha=line["sha"],
            subject=line["subject"] or "",
            branch=None if " " in line["head"] else line["head"],
            root=bool(line["root"]),
            duration_ms=context.item.duration_ms,
        )
        rows.append(row)

    silent_commands = [command for command in commands if command.is_quiet]
    if not any(map(context.output.__contains__, _NO_COMMIT_MESSAGES)):
        # A pipe or a redirection hides the line just as `-q` does.
        silent_commands += verbose_commands[len(rows) :]
    for command in silent_commands:
        if command.action in _SINGLE_COMMIT_ACTIONS:
            row = CommitRow(
                *context.get_row_prefix(),
                position=len(rows),
                folder=command.directory,
                action=command.action,
                branch=context.branch,
                duration_ms=context.item.duration_ms,
                command=command_line[:_MAX_COMMAND_CHARS],
            )
            rows.append(row)
    return rows


def _parse_commit_command(command: ShellCommand, cwd: str | None) -> _CommitCommand | None:
    """Return the action and directory of `command`, or None if it cannot create a commit."""
    if command.program != "git":
        return None
    words = command.words
    directory_changes = list(command.directories)
    index = 0
    while index < len(words) and words[index].startswith("-"):
        if words[index] == "-C":
            directory_changes += words[index + 1 : index + 2]
        index += 2 if words[index] in _OPTIONS_WITH_VALUE else 1
    if index >= len(words):
        return None
    subcommand, *options = words[index:]
    if subcommand not in _COMMITTING_SUBCOMMANDS or "--dry-run" in options or "--help" in options:
        return None
    if subcommand in ("rebase", "merge") and "--continue" not in options:
        return None
    directory = cwd
    for change in directory_changes:
        directory = resolve_agent_path(unquote_word(change), directory)
    return _CommitCommand(
        action="amend" if "--amend" in options else subcommand,
        directory=directory,
        is_quiet=any(map(_QUIET_OPTION.fullmatch, options)),
    )


def _find_commit_lines(
    context: ExtractionContext, commands: list[_CommitCommand]
) -> list[re.Match[str]]:
    """Return the output lines that report a commit by `commands`, one for each sha.

    If there are more lines than `commands` can have created, another program printed the rest.
    Lines whose subject occurs in the command line then have priority, followed by the last lines.
    """
    if not commands:
        return []
    command_line = context.body.text
    candidates = iter_lines_containing(context.output, "] ")
    matches = filter(None, map(_COMMIT_LINE.fullmatch, candidates))
    lines = list({line["sha"]: line for line in matches}.values())
    if (
        len(lines) <= len(commands)
        or any(command.action not in _SINGLE_COMMIT_ACTIONS for command in commands)
        or _SHELL_LOOP.search(command_line)
    ):
        return lines
    lines_with_subject = [
        line
        for line in lines[-_MAX_COMPARED_SUBJECTS:]
        if line["subject"] and line["subject"] in command_line
    ]
    return (lines_with_subject or lines)[-len(commands) :]
