"""Formatting of cells, and of tables as CSV, Markdown and JSON."""

import csv
import io
import json
from datetime import date

import pytest

from unspool.core.model.table import Table
from unspool.core.reports.cell_format import format_cell
from unspool.core.reports.writers import to_csv, to_json, to_markdown

COMMAND_TABLE = Table(["command", "cost_usd"], [("a | <b> my_file", 1.239)])


@pytest.mark.parametrize(
    ("column", "value", "expected_text"),
    [
        ("cost_usd", 1234.567, "$1,234.57"),
        ("cost_usd", 0.0004, "<$0.01"),
        ("cost_usd", None, ""),
        ("cache_share", 0.8765, "87.6%"),
        ("unpriced_share", 0.0001, "<0.1%"),
        ("median_ms", 250.0, "250ms"),
        ("span_ms", 3_900_000, "1h 05m"),
        ("tokens", 1_234_000, "1.2M"),
        ("calls", 12_345, "12,345"),
        ("number", 12_345, "12345"),
        ("mean", float("nan"), "nan"),
        ("day", date(2026, 3, 2), "2026-03-02"),
        ("command", "a\n\x1b[31mb", "a b"),
    ],
)
def test_cell_is_formatted_by_column_unit(column, value, expected_text):
    assert format_cell(column, value) == expected_text


@pytest.mark.parametrize(
    ("value", "expected_text"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-rf", "'-rf"),
        ("+x", "'+x"),
        ("\tx", "'\tx"),
        ('say "a,b"\nc', 'say "a,b"\nc'),
        (-2.5, "-2.5"),
        (None, ""),
        (["=a", "b"], "'=a, b"),
    ],
)
def test_csv_escapes_formulas_but_not_numbers(value, expected_text):
    text = to_csv(Table(["=x", "n"], [(value, 1)]))
    assert list(csv.reader(io.StringIO(text))) == [["'=x", "n"], [expected_text, "1"]]


def test_markdown_escapes_text_and_rounds_numbers():
    assert to_markdown(COMMAND_TABLE).splitlines() == [
        "| command | cost |",
        "| --- | --: |",
        r"| a \| \<b\> my_file | $1.24 |",
    ]


def test_json_has_exact_values():
    assert json.loads(to_json(COMMAND_TABLE)) == [{"command": "a | <b> my_file", "cost_usd": 1.239}]
