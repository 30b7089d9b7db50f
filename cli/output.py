"""Print text, tables, JSON, warnings and progress. Secrets are masked here, and not in commands.

A transcript is untrusted, so control characters are also removed from everything that is printed.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
lazy import shutil

import click
import msgspec
lazy from rich.cells import cell_len, set_cell_size

from unspool.core.common.formatting import format_byte_size
from unspool.core.common.progress import ProgressCallback
from unspool.core.common.text import sanitise_text, to_single_line
from unspool.core.secrets.masking import mask_text, mask_value
lazy from unspool.core.model.thread import BodyLoader
lazy from unspool.core.sessions.catalog import Catalog
lazy from unspool.core.sessions.transcript import Transcript

type Style = dict[str, Any]  # keyword arguments of `click.style`

PLAIN: Style = {}
BOLD: Style = {"bold": True}
DIM: Style = {"dim": True}
ID_STYLE: Style = {"fg": "yellow"}
NAME_STYLE: Style = {"fg": "cyan"}

# JSON does not require these to be escaped, but a terminal interprets them.
_TERMINAL_CONTROL_PATTERN = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLUMN_GAP = "  "
_MIN_TRUNCATED_COLUMN_WIDTH = 12
_MAX_PADDING = 200  # so that one huge cell does not inflate every row of a piped table
_PROGRESS_THRESHOLD_BYTES = 20_000_000
_ERASE_PREVIOUS_LINE = "\x1b[A\x1b[2K"


class Output:
    """Standard output, as the options `--json` and `--raw` configure it."""

    def __init__(self, as_json: bool = False, raw: bool = False) -> None:
        self.as_json = as_json
        self.raw = raw
        self.is_terminal = sys.stdout.isatty()
        self.uses_color = self.is_terminal and not os.environ.get("NO_COLOR")
        # Output that does not go to a terminal often goes to a language model.
        self.masks_secrets = not (raw or self.is_terminal)
        self.width = shutil.get_terminal_size().columns if self.is_terminal else None

    def enable_masking(self) -> None:
        """Mask secrets in a terminal too, for output that is meant to be shared. `raw` wins."""
        self.masks_secrets = not self.raw

    # Truncating or escaping a secret can make it unrecognizable, so a command that does either
    # calls one of the next four methods first.

    def mask_secrets[T](self, value: T) -> T:
        """Return `value` with every string in it masked, if this output masks secrets."""
        return mask_value(value) if self.masks_secrets else value

    def truncate_line(self, text: str, max_length: int) -> str:
        """Return `text` masked, and then reduced to one line of at most `max_length` characters."""
        return to_single_line(self.mask_secrets(text), max_length)

    def mask_transcripts(self, catalog: Catalog, *transcripts: Transcript) -> Catalog:
        """Mask `transcripts` in place, and return a `catalog` with their threads masked."""
        if not self.masks_secrets:
            return catalog
        for transcript in transcripts:
            transcript.mask_secrets()
        return catalog.copy_masked(*(transcript.thread for transcript in transcripts))

    def mask_body_loader(self, read_body: BodyLoader) -> BodyLoader:
        """Return a loader that masks the results of `read_body`."""
        return lambda item: self.mask_secrets(read_body(item))

    def print_json(self, value: object) -> None:
        """Print `value` as JSON: indented in a terminal, and on one line otherwise."""
        content = msgspec.json.encode(self.mask_secrets(value), enc_hook=str)
        if self.is_terminal:
            content = msgspec.json.format(content)
        click.echo(_escape_terminal_controls(content.decode()))

    def print_line(self, text: str = "", style: Style = PLAIN) -> None:
        """Print `text` and a newline."""
        self.print_spans((text, style))

    def print_spans(self, *spans: tuple[str, Style]) -> None:
        """Print one line that consists of `spans`, each a text with its style."""
        parts = (
            self._apply_style(self.mask_secrets(sanitise_text(text)), style)
            for text, style in spans
        )
        click.echo("".join(parts))

    def print_premasked(self, text: str, style: Style = PLAIN) -> None:
        """Print `text`, without a newline. It must be constant, or already masked and sanitized."""
        click.echo(self._apply_style(text, style), nl=False)

    def print_premasked_bytes(self, content: bytes) -> None:
        """Print JSON or YAML `content` that is already masked, without a newline."""
        if self.is_terminal:
            click.echo(_escape_terminal_controls(content.decode()), nl=False)
        else:
            click.echo(content, nl=False)

    def print_table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        styles: Sequence[Style] = (),
        numeric_columns: Sequence[bool] = (),
    ) -> None:
        """Print `rows` in aligned columns. In a terminal, the widest columns are truncated to fit.

        `styles` apply to the leading columns. `numeric_columns` are right-aligned; by default they
        are those that contain only numbers.
        """
        rows = list(rows)
        cell_rows = [[self._format_cell(value) for value in row] for row in rows]
        widths = self._compute_column_widths([header, *cell_rows])
        if not numeric_columns:
            numeric_columns = [_is_numeric_column(rows, index) for index in range(len(header))]
        self._print_table_row(header, widths, [BOLD] * len(header), numeric_columns)
        styles = [*styles, *[PLAIN] * (len(header) - len(styles))]
        for cells in cell_rows:
            self._print_table_row(cells, widths, styles, numeric_columns)

    def _format_cell(self, value: object) -> str:
        if value is None:
            return ""
        text = self.mask_secrets(sanitise_text(str(value)))
        return text.replace("\n", "␊").replace("\t", " ")

    def _compute_column_widths(self, rows: list[Sequence[str]]) -> list[int]:
        widths = [max(map(_measure_text, column)) for column in zip(*rows, strict=True)]
        if not self.width:
            return widths
        available_width = self.width - len(_COLUMN_GAP) * (len(widths) - 1)
        while sum(widths) > available_width and max(widths) > _MIN_TRUNCATED_COLUMN_WIDTH:
            index = widths.index(max(widths))
            widths[index] = min(widths[index] - 1, self.width)
        return widths

    def _print_table_row(
        self,
        cells: Sequence[str],
        widths: Sequence[int],
        styles: Sequence[Style],
        numeric_columns: Sequence[bool],
    ) -> None:
        parts = []
        for index, cell in enumerate(cells):
            free_width = widths[index] - _measure_text(cell)
            text = _truncate_cell(cell, widths[index]) if free_width < 0 else cell
            text = self._apply_style(text, styles[index])
            padding = " " * min(free_width, _MAX_PADDING)
            parts.append(padding + text if numeric_columns[index] else text + padding)
        click.echo(_COLUMN_GAP.join(parts).rstrip())

    def _apply_style(self, text: str, style: Style) -> str:
        return click.style(text, **style) if self.uses_color and text and style else text


def print_notice(message: str) -> None:
    """Print a warning, an error or a status to stderr, masked unless stderr is a terminal."""
    text = sanitise_text(message)
    if not sys.stderr.isatty():
        text = mask_text(text)
    click.echo(f"unspool: {text}", err=True)


def require_confirmation(details: Iterable[str], prompt: str) -> None:
    """Print `details` and `prompt` to stderr, and abort the command unless the user confirms."""
    output = Output()
    for line in details:
        click.echo(output.mask_secrets(sanitise_text(line)), err=True)
    if not sys.stdin.isatty():
        raise click.UsageError("cannot ask for confirmation: stdin is not a terminal; add --yes")
    click.confirm(prompt, abort=True, err=True)


@contextmanager
def show_progress(label: str | None = None) -> Iterator[ProgressCallback | None]:
    """Yield a callback that draws a progress bar on stderr, or None if that is not a terminal.

    With `label`, the callback counts items. Without, it counts bytes and draws the bar only for a
    large total. The bar is erased at the end of the block.
    """
    if not sys.stderr.isatty():
        yield None
        return
    format_amount = str if label else format_byte_size
    bar: Any = None  # Click does not export the type of its progress bar

    def update_bar(done: int, total: int) -> None:
        nonlocal bar
        if not label and total <= _PROGRESS_THRESHOLD_BYTES:
            return
        if bar is None or total != bar.length or done < bar.pos:  # a new phase has started
            bar_stack.close()
            bar_stack.callback(click.echo, _ERASE_PREVIOUS_LINE, err=True, nl=False)
            bar = bar_stack.enter_context(
                click.progressbar(
                    length=total,
                    label=label or "Reading",
                    bar_template="%(label)s %(bar)s %(info)s",
                    fill_char="━",
                    empty_char="─",
                    width=24,
                    show_eta=False,
                    show_percent=False,
                    item_show_func=lambda n: f"{format_amount(n or 0)} of {format_amount(total)}",
                    file=sys.stderr,
                )
            )
        bar.update(done - bar.pos, current_item=done)

    with ExitStack() as bar_stack:
        yield update_bar


def _escape_terminal_controls(json_text: str) -> str:
    return _TERMINAL_CONTROL_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


def _is_numeric_column(rows: Sequence[Sequence[object]], index: int) -> bool:
    return bool(rows) and all(isinstance(row[index], int | float | None) for row in rows)


def _measure_text(text: str) -> int:
    """Return the width of `text` in terminal cells. Rich is imported only for non-ASCII text."""
    return len(text) if text.isascii() else cell_len(text)


def _truncate_cell(text: str, width: int) -> str:
    """Return the start of `text` and an ellipsis, exactly `width` cells wide."""
    if text.isascii():
        return text[: width - 1] + "…"
    return set_cell_size(text, width - 1) + "…"
