"""The input of an extractor, the base class of its rows, and helpers that extractors share."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from unspool.core.config.settings import CaptureSetting
from unspool.core.extractors.shell_parser import ShellCommand
from unspool.core.model.thread import Body, Item

_MAX_LINE_CHARS = 1000


class FactRow(Struct, omit_defaults=True, gc=False):
    """One row of a fact table. These fields copy the item's, so views need not join `items`.

    The field names, including those of subclasses, are column names in shared targets. Renaming
    one changes a stored format.
    """

    log: int
    seq: int
    line: int
    ts: int | None
    item_id: str

    def is_certain(self) -> bool:
        """Return whether the transcript proves the fact. `kind:` finds only certain facts."""
        return True


class ExtractionContext(Struct, gc=False):
    """The input of an extractor: a finished item, its content, and the state it ran in."""

    item: Item
    body: Body
    output: str  # a command's full output, without colour codes
    cwd: str | None
    branch: str | None
    capture: CaptureSetting
    issue_patterns: Sequence[re.Pattern[str]]  # from the settings of the item's project
    commands: list[ShellCommand]  # empty unless the item is a shell call
    programs: list[str]  # the distinct programs of `commands`
    is_display_only: bool  # whether all `programs` are in `DISPLAY_PROGRAMS`

    def get_row_prefix(self) -> tuple[int, int, int, int | None, str]:
        """Return the values of the `FactRow` fields, which precede those of a subclass."""
        item = self.item
        return item.log, item.seq, item.line, item.ts, item.id


def filter_names(names: list[str], globs: tuple[str, ...]) -> list[str]:
    """Return the `names` that `globs` include. The last matching glob wins, and `!` excludes."""
    if globs == ("*",):
        return names
    return [name for name in names if _is_included(name, globs)]


def _is_included(name: str, globs: tuple[str, ...]) -> bool:
    for glob in reversed(globs):
        if fnmatchcase(name, glob.removeprefix("!")):
            return not glob.startswith("!")
    return False


def iter_lines_containing(text: str, marker: str) -> Iterator[str]:
    """Yield the lines of `text` that contain `marker`, truncated and without trailing whitespace.

    This is much faster than a regular expression that is tried at the start of every line.
    """
    line_end = 0
    while (position := text.find(marker, line_end)) >= 0:
        line_start = text.rfind("\n", 0, position) + 1
        line_end = text.find("\n", position + 1)
        if line_end < 0:
            line_end = len(text)
        yield text[line_start : min(line_end, line_start + _MAX_LINE_CHARS)].rstrip()
