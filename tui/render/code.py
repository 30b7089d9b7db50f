"""Render source code and diff hunks. Highlighting is incremental, up to the last line displayed."""

import re
import time
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import override

from pygments import token
from rich.style import Style
from rich.text import Span, Text
lazy from pygments.lexer import Lexer
lazy from pygments.lexers import get_all_lexers, get_lexer_by_name
lazy from pygments.util import ClassNotFound

from unspool.tui.render.lines import Canvas, WrappedLines
from unspool.tui.render.palette import Palette, make_style

# Some lexers take quadratic time on unusual input. Text beyond these limits is not highlighted.
_MAX_LINE_CHARACTERS = 400
_MAX_TEXT_CHARACTERS = 100_000
_LEXER_TIMEOUT_SECONDS = 0.1
_LONG_WHITESPACE_PATTERN = re.compile(r"\s{200}")

_HUNK_HEADER_PATTERN = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
# The language for each file extension that several lexers claim.
_LANGUAGE_BY_AMBIGUOUS_EXTENSION = {
    "h": "c",
    "m": "objective-c",
    "pl": "perl",
    "sql": "sql",
    "html": "html",
    "xml": "xml",
    "ts": "typescript",
    "js": "javascript",
    "txt": "text",
}


def detect_language(path: str | None) -> str:
    """Return the Pygments language for the file name in `path`, or "" if there is none."""
    file_name = re.split(r"[/\\]", path or "")[-1]
    extension = file_name.rpartition(".")[2].lower()
    language_by_pattern = _load_language_by_pattern()
    return language_by_pattern.get(file_name) or language_by_pattern.get(f"*.{extension}", "")


@cache
def _load_language_by_pattern() -> dict[str, str]:
    """Map file name patterns to languages. Pygments' own lookup imports every candidate lexer."""
    language_by_pattern = {
        pattern: aliases[0]
        for _, aliases, patterns, _ in get_all_lexers(plugins=False)
        for pattern in patterns
        if aliases and "+" not in aliases[0]
    }
    for extension, language in _LANGUAGE_BY_AMBIGUOUS_EXTENSION.items():
        language_by_pattern[f"*.{extension}"] = language
    return language_by_pattern


@lru_cache(maxsize=64)
def _find_lexer(language: str) -> Lexer | None:
    if not language:
        return None
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _get_token_style(token_type: tuple[str, ...], palette: Palette) -> Style | None:
    # A subtype is listed before its parent type, because the first matching prefix wins.
    colour_by_prefix = {
        token.Comment: palette.muted,
        token.String: palette.green,
        token.Number: palette.accent,
        token.Keyword.Constant: palette.accent,
        token.Keyword.Type: palette.cyan,
        token.Keyword: palette.purple,
        token.Operator.Word: palette.purple,
        token.Name.Function: palette.blue,
        token.Name.Tag: palette.blue,
        token.Name.Class: palette.cyan,
        token.Name.Builtin: palette.cyan,
        token.Name.Decorator: palette.accent,
        token.Generic.Heading: palette.blue,
        token.Generic.Subheading: palette.blue,
        token.Generic.Inserted: palette.green,
        token.Generic.Deleted: palette.red,
    }
    for prefix, colour in colour_by_prefix.items():
        if token_type[: len(prefix)] == prefix:
            return make_style(colour)
    return None


def _iter_line_spans(lexer: Lexer, text: str, palette: Palette) -> Iterator[list[Span]]:
    """Tokenize `text` lazily, and yield the styled spans of each line."""
    spans: list[Span] = []
    column = 0
    for token_type, value in lexer.get_tokens(text):
        style = _get_token_style(token_type, palette)
        for part_index, part in enumerate(value.split("\n")):
            if part_index > 0:
                yield spans
                spans = []
                column = 0
            if style and part:
                spans.append(Span(column, column + len(part), style))
            column += len(part)


class Highlighter:
    """Computes the syntax highlighting of `source_lines` as far as it is requested."""

    def __init__(self, source_lines: list[str], language: str, canvas: Canvas) -> None:
        self._spans_by_line: list[list[Span]] = []
        self._remaining_lines: Iterator[list[Span]] | None = None
        lexer = _find_lexer(language) if canvas.highlights else None
        if lexer and sum(map(len, source_lines)) + len(source_lines) < _MAX_TEXT_CHARACTERS:
            text = "\n".join(
                line if len(line) < _MAX_LINE_CHARACTERS else "" for line in source_lines
            )
            if not _LONG_WHITESPACE_PATTERN.search(text):
                self._remaining_lines = _iter_line_spans(lexer, text, canvas.palette)

    def get_spans(self, line_index: int, start: int, end: int) -> list[Span]:
        """Return the spans between `start` and `end` of a line, relative to `start`."""
        if self._remaining_lines and len(self._spans_by_line) <= line_index:
            self._tokenize_through(line_index, self._remaining_lines)
        if len(self._spans_by_line) <= line_index:
            return []
        return [
            Span(max(span.start, start) - start, min(span.end, end) - start, span.style)
            for span in self._spans_by_line[line_index]
            if span.start < end and span.end > start
        ]

    def _tokenize_through(self, line_index: int, remaining_lines: Iterator[list[Span]]) -> None:
        """Consume `remaining_lines` up to `line_index`. A timeout ends highlighting for good."""
        deadline = time.process_time() + _LEXER_TIMEOUT_SECONDS
        while len(self._spans_by_line) <= line_index:
            spans = next(remaining_lines, None)
            if spans is None or time.process_time() > deadline:
                self._remaining_lines = None
                return
            self._spans_by_line.append(spans)


class CodeLines(WrappedLines):
    """Highlighted source code, with line numbers if `first_line_number` is not None."""

    def __init__(
        self, text: str, language: str, canvas: Canvas, first_line_number: int | None = None
    ) -> None:
        self._first_line_number = first_line_number
        self._palette = canvas.palette
        self._digit_count = 0
        width = canvas.text_width
        if first_line_number is not None:
            self._digit_count = len(str(first_line_number + text.count("\n")))
            width -= self._digit_count + 2
        super().__init__(text, width)
        self._highlighter = Highlighter(self.source_lines, language, canvas)

    @override
    def render_segment(self, line_index: int, start: int, end: int) -> Text:
        spans = self._highlighter.get_spans(line_index, start, end)
        code = Text(self.source_lines[line_index][start:end], spans=spans)
        if self._first_line_number is None:
            return code
        number = "" if start else str(self._first_line_number + line_index)
        gutter = f"{number:>{self._digit_count}}  "
        return Text.assemble((gutter, make_style(self._palette.muted)), code)


class HunkLines(WrappedLines):
    """The highlighted hunks of one file's diff, with line numbers if the hunk headers have them."""

    def __init__(self, text: str, language: str, canvas: Canvas) -> None:
        self._palette = canvas.palette
        self._signs: list[str] = []  # The first character of each diff line.
        self._line_numbers: list[int | None] = []
        code_lines: list[str] = []
        has_line_numbers = False
        old_number = new_number = 0
        for line in text.removesuffix("\n").replace("\r", "").split("\n"):
            sign = line[:1]
            line_number = None
            if sign == "@":
                header = _HUNK_HEADER_PATTERN.match(line)
                has_line_numbers = header is not None
                if header:
                    old_number = int(header[1])
                    new_number = int(header[2])
                if not code_lines:
                    continue  # The first hunk needs no separator.
            elif has_line_numbers and sign != "\\":  # "\ No newline at end of file" has no number.
                line_number = old_number if sign == "-" else new_number
                if sign != "+":
                    old_number += 1
                if sign != "-":
                    new_number += 1
            self._signs.append(sign)
            self._line_numbers.append(line_number)
            code_lines.append("" if sign == "@" else line[1:])
        max_line_number = max(filter(None, self._line_numbers), default=None)
        self._digit_count = len(str(max_line_number)) if max_line_number else 0
        super().__init__("\n".join(code_lines) + "\n", canvas.text_width - self._digit_count - 3)
        self._highlighter = Highlighter(self.source_lines, language, canvas)

    @override
    def render_segment(self, line_index: int, start: int, end: int) -> Text:
        palette = self._palette
        sign = " "
        line_number = None
        if line_index < len(self._signs):
            sign = self._signs[line_index]
            line_number = self._line_numbers[line_index]
        if sign == "@":
            return Text(" " * self._digit_count + " ⋮", make_style(palette.muted))

        colour = background = None
        if sign == "+":
            colour = palette.green
            background = palette.added
        elif sign == "-":
            colour = palette.red
            background = palette.removed
        code = Text(self.source_lines[line_index][start:end])
        if colour and not background:
            # Without a background, the text colour shows the change instead of the syntax.
            code.style = make_style(colour)
        else:
            code.spans = self._highlighter.get_spans(line_index, start, end)

        number_label = str(line_number) if line_number and start == 0 else ""
        sign_label = sign if colour and start == 0 else " "
        line = Text.assemble(
            (f"{number_label:>{self._digit_count}} ", make_style(palette.muted)),
            (f"{sign_label} ", make_style(colour, bold=True)),
            code,
            style=make_style(background=background),
        )
        if background:
            line.pad_right(max(0, self.width - code.cell_len))
        return line
