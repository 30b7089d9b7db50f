"""The rows of each report, derived from the table in tests/support/report_history.py."""

import re
import sqlite3
import time
from contextlib import closing
from datetime import date, datetime
from unittest.mock import ANY

import duckdb
import pytest

from tests.support.paths import DOCS_DIRECTORY
from tests.support.report_history import (
    GPT_LARGE_RESPONSE_USD,
    GPT_RESPONSE_USD,
    OPUS_RESPONSE_USD,
    OPUS_SMALL_RESPONSE_USD,
)
from unspool.core.cache.sql_parser import get_table_names, parse_select
from unspool.core.reports.definition import load_report_definitions

FEB_28 = date(2026, 2, 28)
MAR_1 = date(2026, 3, 1)
MAR_2 = date(2026, 3, 2)
API_COST = 7 * GPT_RESPONSE_USD + GPT_LARGE_RESPONSE_USD
API_TOKENS = 7 * 1030 + 240_030
MAIN_TOKENS = 9 * 1030 + 430
SHOP_TOKENS = MAIN_TOKENS + 2060 + 1030 + 1030

# Keys are a report's name and parameters. "<name>" stands for that attribute of `report_history`.
EXPECTED_ROWS = {
    "cost-by-month": [
        ("2026-02", "record", 7 * OPUS_RESPONSE_USD, 7210, 0, 0, 0),
        (
            "2026-03",
            "record",
            3 * OPUS_RESPONSE_USD + OPUS_SMALL_RESPONSE_USD + API_COST,
            250_760,
            2060,
            2060 / 252_820,
            1,
        ),
        ("2026-03", "counter", GPT_RESPONSE_USD, 1030, 0, 0, 0),
    ],
    "cost-by-day": [
        (FEB_28, 7 * OPUS_RESPONSE_USD, 7, 700, 5600, 700, 210, 0),
        (
            MAR_1,
            2 * OPUS_RESPONSE_USD + OPUS_SMALL_RESPONSE_USD,
            5,
            500,
            3400,
            500,
            150,
            2060 / 4550,
        ),
        (MAR_2, OPUS_RESPONSE_USD + API_COST + GPT_RESPONSE_USD, 10, 1100, 247_000, 900, 300, 0),
    ],
    "cost-by-model": [
        (FEB_28, "claude-opus-5-6", 7 * OPUS_RESPONSE_USD, 7, 7210, 0, 0),
        (MAR_1, "claude-opus-5-6", 2 * OPUS_RESPONSE_USD + OPUS_SMALL_RESPONSE_USD, 3, 2490, 0, 0),
        (MAR_1, "mystery-1", None, 2, 2060, 0, 1),
        (MAR_2, "claude-opus-5-6", OPUS_RESPONSE_USD, 1, 1030, 0, 0),
        (MAR_2, "gpt-5.4", GPT_RESPONSE_USD, 1, 1030, 0, 0),
        (MAR_2, "gpt-5.5", API_COST, 8, API_TOKENS, 0, 0),
    ],
    "project-totals": [
        ("api", 1, 1, API_TOKENS, API_COST, 0, datetime(2026, 3, 2, 10, 0, 35, 500_000)),
        (
            "shop",
            2,
            6,
            SHOP_TOKENS,
            10 * OPUS_RESPONSE_USD + OPUS_SMALL_RESPONSE_USD + GPT_RESPONSE_USD,
            2060 / SHOP_TOKENS,
            ANY,
        ),
    ],
    "largest-sessions": [
        ("Build it", "api", API_TOKENS, API_COST, 1, 0, 0, 35_500, "<api>"),
        ("Fix the walrus", "shop", SHOP_TOKENS - 1030, None, 2, 1, 1, 119_402_000, "<main>"),
        ("List the files", "shop", 1030, GPT_RESPONSE_USD, 1, 0, 0, 303_000, "<legacy>"),
    ],
    "rate-limits": [(MAR_2, "codex", 1, 0.14, 6 + 1, 1, "pro")],
    "cache-by-response": [
        (1, 7, (6 * 0.8 + 0.5) / 7, 6400 / 7),
        (2, 4, 0.8, 1000),
        *((response, 2, 0.8, 1000) for response in range(3, 8)),
        (8, 1, 239_800 / 240_000, 240_000),
    ],
    "usage-by-model": [
        ("gpt-5.5", "medium", 1, 8, API_TOKENS, 240, 245_400 / 247_000),
        ("claude-opus-5-6", None, 4, 11, 10_730, 330, 8200 / 10_400),
        ("mystery-1", None, 1, 2, 2060, 60, 0.8),
        ("gpt-5.4", "medium", 1, 1, 1030, 30, 0.8),
    ],
    "peak-context": [
        ("claude", 3, 1000, 1000, 1000, 0, 1),
        ("codex", 2, 120_500, 1000 + 0.95 * 239_000, 240_000, 1, 0),
    ],
    "compactions": [("claude", 1, 1, 1000, 400)],
    "subagents": [("Fix the walrus", 1, 2060, 2060 / (2060 + MAIN_TOKENS), 4100, "<main>")],
    "reasoning-share min_responses=8": [
        ("gpt-5.5", "medium", 8, 240, 80, 1 / 3),
        ("claude-opus-5-6", None, 11, 330, None, None),
    ],
    "reasoning-share": [],
    "term-matches term=walrus": [("output", 6, 2), ("prompt", 1, 1)],
    "repositories": [
        ("example-org/api", "api", 1, API_TOKENS, 6, 5 / 6),
        ("example-org/shop", "shop", 4, SHOP_TOKENS, 6, 2 / 6),
    ],
    "edits-by-month": [("2026-02", 3, 4, 3, 1, 1)],
    "reworked-files": [("/home/dev/shop/a.py", 3, 4, 3, "<main>")],
    # Shell calls took 1, 3, 3, 3, 3, 3, 4, 4, 4, 8 and 10 s, and one is open.
    "tool-calls": [
        ("shell", 12, 3000, 9000, 10_000, 7, 1, 7, 0, 8 / 12),
        ("edit", 3, 100, 100, 100, 0, 0, 0, 0, 0),
        ("agent", 1, 4200, 4200, 4200, 0, 0, 0, 0, 0),
        ("mcp", 1, 500, 500, 500, 1, 0, 0, 1, 1),
        ("read", 1, 100, 100, 100, 0, 0, 0, 0, 0),
    ],
    "commands-by-source": [
        ("codex", "unified_exec_startup", "failed", 5, 0, 5),
        ("claude", "agent", "failed", 2, 0, 2),
        ("claude", "agent", "completed", 1, 0, 0),
        ("claude", "agent", "refused", 1, 0, 0),
        ("codex", "agent", "completed", 1, 0, 0),
        ("codex", "agent", "open", 1, 0, 0),
        ("codex", "unified_exec_startup", "completed", 1, 0, 0),
    ],
    "codex-tool-waits": [
        ("codex", "exec_command", 7, 20_000, 3000, 3700.0, 4000),
        ("codex", "tracker.search", 1, 500, 500, 500, 500),
    ],
    "slowest-commands limit=2": [
        (
            10_000,
            "pytest",
            "completed",
            0,
            datetime(2026, 2, 28, 23, 50, 20, 300_000),
            "<main>",
            ANY,
        ),
        (4000, "cat build.log", "completed", 0, ANY, "<api>", ANY),
    ],
    "item-by-id": [
        ("<main>", ANY, ANY, "tool", "Bash", "completed", 0, 10_000, "pytest", "fine\nall fine")
    ],
    "commands-by-program limit=3": [
        ("make", 5, 1, 15_000, 3000, 5, 0),
        ("pytest", 3, 2 / 3, 18_000, 4000, 3, 0),
        ("cat", 1, 0, 4000, 4000, 0, 1),
    ],
    "repeated-commands": [
        ("make", 5, 5, datetime(2026, 3, 2, 10, 0, 2), "<api>", ANY),
        ("pytest", 3, 2, datetime(2026, 2, 28, 23, 50, 2), "<main>", ANY),
    ],
    # Claude's completed turns took 2, 4.1, 8.2 and 32.3 s, of which 0, 0.1, 4.2 and 18.3 in tools.
    "turn-time": [
        ("claude", 4, 46_600, 6150, 8200 + 0.85 * 24_100, None, 22_600 / 46_600, 3),
        ("codex", 1, 35_500, 35_500, 35_500, None, 19_500 / 35_500, 8),
    ],
    "turns-by-length": [("1", 3, 1, 1 / 3), ("2-5", 2, 0, 0), ("6-20", 2, 0, 0)],
    "turns-by-hour": [
        (0, 1, 20 * 60_000),
        (1, 1, 60 * 60_000),
        (9, 1, None),
        (10, 1, None),
        (14, 2, 5 * 60_000),
        (23, 1, None),
    ],
    "activity-by-weekday": [
        (day, hour, prompt_counts.get(hour, 0))
        for day, prompt_counts in {
            "Mon": {9: 1, 10: 1, 14: 2},
            **{day: {} for day in ("Tue", "Wed", "Thu", "Fri")},
            "Sat": {23: 1},
            "Sun": {0: 1, 1: 1},
        }.items()
        for hour in range(24)
    ],
    "duty-cycle": [
        (FEB_28, 1, 32_300, 32_300, 1),
        (MAR_1, 2, 3_610_200, 8200 + 2000, 10_200 / 3_610_200),
        (MAR_2, 3, 18_303_000, 2000 + 35_500 + 303_000, 340_500 / 18_303_000),
    ],
    "client-versions": [
        ("claude", "2.1.358", "cli", 3, 5, 9800 / 12_400, 0, 1, 1 / 5),
        ("codex", "0.177.4", "codex-tui", 1, 1, 245_400 / 247_000, 0, 0, 0),
        ("codex", "0.130.0", "codex-tui", 1, 2, 0.8, 1, 0, 1 / 2),
    ],
    "usage-coverage": [("claude", 3, 3, 5, 0, 13), ("codex", 2, 2, 2, 1, 9)],
    "thread-coverage": [
        ("claude", "jsonl", 3, 3, 3, 3, "<claude_lines>", 0),
        ("codex", "legacy", 1, 1, 1, 1, "<legacy_lines>", 1),
        ("codex", "paginated", 1, 1, 1, 1, "<api_lines>", 0),
    ],
    "warning-signs": [
        ("open turns", 1, 1, datetime(2026, 3, 2, 14, 5, 3), "<legacy>"),
        ("open tool calls", 1, 1, datetime(2026, 3, 2, 14, 5, 3), "<legacy>"),
        ("commands run 5 times or more in a turn", 1, 1, ANY, "<api>"),
        ("threads with context above 90%", 1, 1, ANY, "<api>"),
        ("errored turns", 1, 1, datetime(2026, 3, 2, 14), "<legacy>"),
        ("log warnings in 7 days", 0, 0, None, None),
    ],
}


@pytest.mark.parametrize("arguments", EXPECTED_ROWS)
def test_report_returns_expected_rows(report_history, run_report, arguments):
    def resolve_cell(cell):
        if isinstance(cell, str) and cell.startswith("<"):
            return getattr(report_history, cell.strip("<>"))
        return pytest.approx(cell) if isinstance(cell, float) else cell

    name, *parameters = arguments.split()
    result = run_report(name, parameters=dict(parameter.split("=") for parameter in parameters))
    assert result.table.rows == [tuple(map(resolve_cell, row)) for row in EXPECTED_ROWS[arguments]]
    if chart := result.definition.chart:
        assert {chart.label, chart.value, chart.series} <= {*result.table.columns, None}
    assert bool(result.price_table) == ("cost_usd" in result.table.columns)


def test_every_report_runs_with_all_filters_and_on_empty_history(run_report, history):
    filters = {"since": "2026-03", "until": "2026-03-02", "project": "shop", "tz": "Asia/Tokyo"}
    for definition in load_report_definitions():
        columns = run_report(definition.name, agent="claude", **filters).table.columns
        assert history.reports.run_report(definition.name).table.columns == columns


def test_table_names_match_duckdb_parser():
    with duckdb.connect() as connection:
        for definition in load_report_definitions():
            nodes = parse_select(connection, definition.sql)
            references = get_table_names([node for node in nodes if not node.get("schema_name")])
            ctes = [cte for node in nodes if "cte_map" in node for cte in node["cte_map"]["map"]]
            expected_names = sorted(references - {cte["key"] for cte in ctes})
            assert definition.list_table_names() == expected_names, definition.name


def test_manual_lists_every_report():
    manual = (DOCS_DIRECTORY / "reports.md").read_text("utf-8")
    documented = re.findall(r"(?m)^\| `([a-z-]+)` \| (.+\?.*?) \|", manual)
    expected = [(definition.name, definition.asks) for definition in load_report_definitions()]
    assert sorted(documented) == sorted(expected)


def test_every_report_has_title_and_caveat():
    assert all(definition.title and definition.caveat for definition in load_report_definitions())


def test_warning_signs_counts_log_warnings_of_last_week(home, history, codex):
    codex().add_prompt("Hello").save_transcripts()
    now = round(time.time())
    day = 86_400
    entries = [(now - day, "WARN"), (now - day, "ERROR"), (now, "INFO"), (now - 8 * day, "WARN")]
    with closing(sqlite3.connect(home / ".codex" / "logs_2.sqlite")) as database, database:
        database.execute("CREATE TABLE logs (id INTEGER PRIMARY KEY, ts, level)")
        database.executemany("INSERT INTO logs (ts, level) VALUES (?, ?)", entries)
    history.sync.run_sync()
    last_row = history.reports.run_report("warning-signs").table.rows[-1]
    assert last_row[:2] == ("log warnings in 7 days", 2)


def test_item_by_id_accepts_ids_from_another_report(run_report):
    command = run_report("slowest-commands").table.to_dicts()[1]
    parameters = {"thread": command["thread_id"][:13], "item": command["item_id"]}
    (item,) = run_report("item-by-id", parameters=parameters).table.to_dicts()
    assert item["input"] == "cat build.log"
    assert item["output"].count("\n") == 6000


def test_item_by_id_accepts_latest_thread(report_history, run_report):
    result = run_report("item-by-id", project="api", parameters={"thread": "latest"})
    (item,) = result.table.to_dicts()
    assert (item["thread_id"], item["input"]) == (report_history.api, "cat build.log")
