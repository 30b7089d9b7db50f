"""Format tables and report results as Markdown, CSV or JSON. Only Markdown rounds values."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from unspool.core.common.text import escape_markdown
from unspool.core.model.table import Table
from unspool.core.reports.cell_format import format_cell, format_column_heading, is_number
lazy from unspool.core.reports.result import ReportResult

_FORMULA_START_PATTERN = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def detect_numeric_columns(table: Table) -> list[bool]:
    """Return, for each column of `table`, whether it contains only numbers and nulls."""
    return [
        all(row[index] is None or is_number(row[index]) for row in table.rows)
        for index in range(len(table.columns))
    ]


def format_rows(table: Table) -> list[list[str]]:
    """Return the rows of `table` with each cell formatted for display."""
    return [list(map(format_cell, table.columns, row, strict=True)) for row in table.rows]


def to_markdown(table: Table) -> str:
    """Return `table` as a Markdown table, with numeric columns aligned right."""
    headings = [escape_markdown(format_column_heading(column)) for column in table.columns]
    alignments = ["--:" if is_numeric else "---" for is_numeric in detect_numeric_columns(table)]
    lines = [_format_markdown_row(headings), _format_markdown_row(alignments)]
    for row in format_rows(table):
        lines.append(_format_markdown_row(map(escape_markdown, row)))
    return "".join(lines)


def _format_markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def to_csv(table: Table) -> str:
    """Return `table` as CSV with a header row."""
    return _format_csv_rows([table.columns, *table.rows])


def format_row_as_text(values: Sequence[object]) -> str:
    """Return a single value as plain text, and several `values` as one CSV row."""
    if len(values) == 1:
        return "" if values[0] is None else str(values[0])
    return _format_csv_rows([values]).removesuffix("\n")


def _format_csv_rows(rows: Sequence[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_escape_csv_cell, row) for row in rows)
    return buffer.getvalue()


def _escape_csv_cell(value: object) -> object:
    """Prefix text that starts like a formula with `'`, so that a spreadsheet does not run it."""
    if value is None or is_number(value):
        return value
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    if _FORMULA_START_PATTERN.match(text):
        text = f"'{text}"
    return re.sub(r"\r\n?", "\n", text)


def to_json(table: Table) -> str:
    """Return `table` as an indented JSON array with one object for each row."""
    encoded = msgspec.json.encode(table.to_dicts(), enc_hook=str)
    return msgspec.json.format(encoded).decode() + "\n"


TABLE_WRITERS: dict[str, Callable[[Table], str]] = {
    "markdown": to_markdown,
    "csv": to_csv,
    "json": to_json,
}


def build_footnotes(result: ReportResult) -> list[str]:
    """Return the sentences below a report's table: its total cost, caveat and price table."""
    footnotes = []
    if result.total_cost:
        footnotes.append(f"These rows add up to {format_cell('cost_usd', result.total_cost)}.")
    footnotes.append(result.caveat)
    if result.price_table:
        footnotes.append(f"List prices from {result.price_table}.")
    return footnotes


def build_export_table(result: ReportResult) -> Table:
    """Return the table for a format without footnotes: costs get a `price_table` column."""
    table = result.table
    if not result.price_table:
        return table
    rows = [(*row, result.price_table) for row in table.rows]
    return msgspec.structs.replace(table, columns=[*table.columns, "price_table"], rows=rows)


def format_report(result: ReportResult, format_name: str) -> str:
    """Return `result` in the format `format_name`, which is a key of `TABLE_WRITERS`."""
    if format_name != "markdown":
        return TABLE_WRITERS[format_name](build_export_table(result))
    title = result.definition.title
    if result.scope:
        title += f" ({result.scope})"
    footnotes = escape_markdown(" ".join(build_footnotes(result)))
    return f"## {escape_markdown(title)}\n\n{to_markdown(result.table)}\n{footnotes}\n"


def serialize_report(result: ReportResult) -> dict[str, Any]:
    """Return the form of `result` that the API and `report --all --json` use."""
    return {
        "name": result.definition.name,
        "title": result.definition.title,
        "caveat": result.caveat,
        "price_table": result.price_table,
        "elapsed_ms": result.elapsed_ms,
        "rows": result.table.to_dicts(),
    }
