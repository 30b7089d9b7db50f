"""What a report result provides besides its rows: session queries and chart data."""

from datetime import UTC, datetime

import pytest

from unspool.core.demo.claude import ClaudeSession
from unspool.core.reports.chart_data import build_chart_data


@pytest.mark.parametrize(
    ("name", "filters", "row_index", "expected_query", "expected_threads"),
    [
        ("cost-by-month", {}, 0, "after:2026-02-01 before:2026-03-01", ["main"]),
        (
            "cost-by-month",
            {"since": "2026-03-02", "agent": "codex"},
            0,
            "agent:codex after:2026-03-02 before:2026-04-01",
            ["legacy", "api"],
        ),
        (
            "cost-by-model",
            {"tz": "Asia/Tokyo"},
            1,
            "model:mystery-1 after:2026-03-01T00:00:00+09:00 before:2026-03-02T00:00:00+09:00",
            ["main"],
        ),
        ("project-totals", {"project": "ap"}, 0, "project:api", ["api"]),
        ("tool-calls", {}, 3, "tool:mcp", ["api"]),
        ("largest-sessions", {}, 2, "session:{legacy}", ["legacy"]),
    ],
)
def test_session_query_selects_sessions_of_row(
    report_history, run_report, name, filters, row_index, expected_query, expected_threads
):
    result = run_report(name, **filters)
    query = result.build_session_query(result.table.rows[row_index])
    assert query == expected_query.format(legacy=report_history.legacy)
    session_ids = [session.id for session in report_history.history.search.list_sessions(query)]
    assert session_ids == [getattr(report_history, thread) for thread in expected_threads]


def test_session_query_is_none_without_filter_column(run_report):
    result = run_report("turns-by-length", project="shop")
    assert result.build_session_query(result.table.rows[0]) is None


def test_monthly_chart_includes_empty_months(home, history):
    for month in (1, 4):
        start = datetime(2026, month, 15, tzinfo=UTC)
        session = ClaudeSession(home / ".claude", "/home/dev/shop", start)
        session.add_prompt("Go").add_answer("Ok").save_transcripts()
    history.sync.run_sync()
    bars = build_chart_data(history.reports.run_report("cost-by-month")).bars
    assert [any(values) for _, values in bars] == [True, False, False, True]
