"""Parse a shell command line into the programs that it runs, each with its arguments.

The parser is approximate: it expands nothing and accepts any input. It runs on every shell call of
a sync, so it uses regular expressions and a fast path instead of a full grammar.
"""

import re
import shlex

from msgspec import Struct

_HEREDOC_DELIMITER = re.compile(r"""(?<!<)<<-?[ \t]*\\?['"]?([A-Za-z_][\w-]*)""")
_WORD = r"""(?:[^\s;&|()<>'"`$\\]++|\\.|'[^']*'?|"(?:[^"\\]++|\\.)*+"?|`[^`]*`?|\$(?!\())++"""
_TOKEN = re.compile(
    rf"""
    (?P<ignored> \#.* | \$?\(\([^\n]*?(?:\)\)|$) )
    | (?P<open> [$<>]?\( )
    | (?P<redirection> &>>? | \d?[<>][<>&|-]* )
    | (?P<close> \) )
    | (?P<separator> [;&|\n] )
    | (?P<word> {_WORD} )
    """,
    re.VERBOSE | re.MULTILINE,
)
# A command line without parentheses, redirections and comments needs only `_SIMPLE_TOKEN`.
_COMPLEX_SYNTAX = re.compile(r"[()<>#]")
_SIMPLE_TOKEN = re.compile(rf"{_WORD}|[;&|\n]")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_QUOTE_OR_ESCAPE = re.compile(r"""['"\\]""")
_PROGRAM_NAME = re.compile(r"[^\W\d][\w.+-]*|\d+[a-z]\w*")
_PYTHON = re.compile(r"python[\d.]*")
_DURATION = re.compile(r"[\d.]+[smhd]?")

# Keywords that can precede a command.
_PREFIX_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{"})
# Builtins and keywords that are not reported as programs.
_BUILTINS = frozenset(
    """break case cd continue declare done esac exit export false fi for function local popd pushd
    read return set shift source test trap true unset wait""".split()  # noqa: SIM905
)
# Commands that run another program, each with its options that have a value.
_LAUNCHERS = {
    "bundle exec": "",
    "bunx": "-p --package",
    "command": "",
    "env": "-u -C",
    "exec": "",
    "nice": "-n",
    "nohup": "",
    "npm exec": "-p --package",
    "npx": "-p --package",
    "pipenv run": "",
    "pipx run": "--spec",
    "pnpm dlx": "",
    "pnpm exec": "",
    "poetry run": "",
    "sudo": "-u -g",
    "time": "",
    "timeout": "-s -k",
    "uv run": "-p --python --with --extra --group --project --package --directory --env-file",
    "uvx": "-p --python --with --from",
    "xargs": "-I -n -P -L -d",
    "yarn dlx": "",
}
# Programs that mainly display or rearrange text. A test summary or a traceback in their output was
# produced by some other process.
DISPLAY_PROGRAMS = frozenset(
    """ag awk bat cat cut diff echo fd find gh git grep head jq less ls mkdir nl printf pwd rg sed
    sleep sort tail tee tr uniq wc""".split()  # noqa: SIM905
)
_SHELLS = frozenset({"bash", "sh", "zsh"})
# Sentinels in the result of `_split_commands`, compared by identity.
_SUBSHELL_START = ["("]
_SUBSHELL_END = [")"]
_MAX_WORD_CHARS = 2000
_MAX_SCRIPT_CHARS = 100_000
_MAX_PREVIOUS_DIRECTORIES = 8


class ShellCommand(Struct, gc=False):
    """One invocation of a program."""

    program: str  # the name, without its directory
    words: list[str]  # the arguments, still quoted
    directories: tuple[str, ...] = ()  # the argument of each preceding `cd`, still quoted

    def get_arguments(self) -> list[str]:
        """Return `words` without quotes and escapes."""
        return [unquote_word(word) for word in self.words]


def parse_commands(command_line: str) -> list[ShellCommand]:
    """Return the commands of `command_line` in order, without launchers such as `sudo`.

    Quoted text and heredocs are not parsed, except for the script of `bash -c`.
    """
    commands: list[ShellCommand] = []
    directories: tuple[str, ...] = ()
    directory_stack: list[tuple[str, ...]] = []  # one entry for each enclosing subshell
    for words in _split_commands(_strip_heredocs(command_line).replace("\\\n", " ")):
        if not words:
            continue
        if words is _SUBSHELL_START:
            directory_stack.append(directories)
        elif words is _SUBSHELL_END:
            directories = directory_stack.pop()
        elif words[0] == "cd":
            destination = words[-1] if len(words) > 1 else "~"
            directories = (*directories[-_MAX_PREVIOUS_DIRECTORIES:], destination)
        elif command := _parse_command(words):
            command.directories = directories
            commands.append(command)
            if command.program in _SHELLS and command.words[:1] in (["-c"], ["-lc"]):
                script = unquote_word("".join(command.words[1:2]), _MAX_SCRIPT_CHARS)
                for nested_command in parse_commands(script):
                    nested_command.directories = directories + nested_command.directories
                    commands.append(nested_command)
    return commands


def unquote_word(word: str, max_chars: int = _MAX_WORD_CHARS) -> str:
    """Remove the quotes and escapes from the first `max_chars` of `word`.

    Return `word` unchanged if it has none, or if its quotes are unbalanced.
    """
    if not _QUOTE_OR_ESCAPE.search(word):
        return word
    try:
        return "".join(shlex.split(word[:max_chars]))
    except ValueError:
        return word


def _strip_heredocs(command_line: str) -> str:
    """Return `command_line` without the body and closing delimiter of each heredoc."""
    if "<<" not in command_line:
        return command_line
    lines = command_line.split("\n")
    last_index_by_line = {line.strip(): index for index, line in enumerate(lines)}
    command_lines: list[str] = []
    open_delimiters: list[str] = []
    for index, line in enumerate(lines):
        if not open_delimiters:
            command_lines.append(line)
            # Without a closing delimiter, `<<` is a shift operator or part of quoted text.
            open_delimiters = [
                delimiter
                for delimiter in _HEREDOC_DELIMITER.findall(line)
                if last_index_by_line.get(delimiter, 0) > index
            ]
        elif line.strip() == open_delimiters[0]:
            del open_delimiters[0]
    return "\n".join(command_lines)


def _split_commands(command_line: str) -> list[list[str]]:
    """Return the words of each simple command, in the order in which the commands start.

    `_SUBSHELL_START` and `_SUBSHELL_END` enclose the commands of a subshell or a substitution.
    """
    words: list[str] = []
    commands = [words]
    if not _COMPLEX_SYNTAX.search(command_line):  # the common case, and several times faster
        for word in _SIMPLE_TOKEN.findall(command_line):
            if word in ";&|\n":
                words = []
                commands.append(words)
            else:
                words.append(word)
        return commands

    enclosing_commands: list[list[str]] = []
    previous_kind = None
    for token in _TOKEN.finditer(command_line):
        kind = token.lastgroup
        # A substitution is a word, or a part of one, with unknown text.
        continues_word = (
            previous_kind in ("word", "close") and not command_line[token.start() - 1].isspace()
        )
        is_word = kind == "word" or token[0] == "$("
        if is_word and previous_kind != "redirection" and not continues_word:
            words.append(token[0])
        if kind == "close" and enclosing_commands:
            words = enclosing_commands.pop()
            commands.append(_SUBSHELL_END)
            if previous_kind == "open":  # `name()` defines a function
                words.clear()
        elif kind == "close":  # the end of a pattern in a case statement
            words.clear()
        elif kind in ("open", "separator"):
            if kind == "open":
                enclosing_commands.append(words)
                commands.append(_SUBSHELL_START)
            words = []
            commands.append(words)
        previous_kind = kind
    return commands


def _parse_command(words: list[str]) -> ShellCommand | None:
    """Return the program that `words` run, after any keywords, assignments and launchers.

    Return None for a builtin. A launcher without a program is itself the program.
    """
    if words[0] in DISPLAY_PROGRAMS:
        return ShellCommand(words[0], words[1:])
    launcher = None
    index = 0
    while index < len(words):
        word = words[index]
        name = word.strip("'\"").rpartition("/")[2]
        index += 1
        next_word = words[index] if index < len(words) else ""
        if word in _PREFIX_KEYWORDS or _ASSIGNMENT.match(word):
            continue
        if launcher == "command" and word == "-v":  # prints the program's path without running it
            return None
        if launcher and (word.startswith("-") or _DURATION.fullmatch(word)):
            if word in _LAUNCHERS[launcher].split():
                index += 1  # the option's value
        elif name in _LAUNCHERS:
            launcher = name
        elif f"{name} {next_word}" in _LAUNCHERS:
            launcher = f"{name} {next_word}"
            index += 1
        elif next_word == "-m" and _PYTHON.fullmatch(name):
            index += 1  # the module is the program
        else:
            name = name.partition("@")[0]  # without the version in `npx name@version`
            if name in _BUILTINS or not _PROGRAM_NAME.fullmatch(name):
                return None
            return ShellCommand(name, words[index:])
    return ShellCommand(launcher.partition(" ")[0], []) if launcher else None
