"""How a report's filters, period and time zone select and group its rows."""

import time
from datetime import UTC, datetime

import msgspec
import pytest

from unspool.core.errors import BadInput
from unspool.core.history import History
from unspool.core.reports.definition import ReportFilters


def get_column(result, name):
    return [row[name] for row in result.table.to_dicts()]


@pytest.mark.parametrize(
    ("filters", "expected_responses"),
    [
        ({"since": "2026-03-01"}, [5, 10]),
        ({"until": "2026-03-01"}, [7, 5]),
        ({"until": "2026-02"}, [7]),
        ({"since": "2026-03-01T01:00", "until": "2026-03-02T09:30"}, [1, 1]),
        ({"since": 1_772_409_600_000}, [10]),
        ({"project": "api"}, [8]),
        ({"project": "/home/dev/shop", "agent": "codex"}, [1]),
        ({"project": "'; DROP TABLE raw.items; --"}, []),
        ({"tz": "Europe/Paris"}, [12, 10]),
        ({"tz": "America/New_York", "until": "2026-02-28"}, [12]),
    ],
)
def test_filters_select_responses(run_report, filters, expected_responses):
    assert get_column(run_report("cost-by-day", **filters), "responses") == expected_responses


def test_filters_apply_to_views_without_timestamp(run_report):
    assert get_column(run_report("thread-coverage", until="2026-02"), "seen") == [1]
    assert get_column(run_report("thread-coverage", project="api"), "format") == ["paginated"]


def test_filters_apply_to_search_index(run_report):
    parameters = {"term": "walrus"}
    since_march = run_report("term-matches", since="2026-03", parameters=parameters)
    assert since_march.table.rows == [("output", 5, 1)]
    claude_only = run_report("term-matches", agent="claude", parameters=parameters)
    assert get_column(claude_only, "matches") == [1, 1]


def test_term_without_words_matches_nothing(run_report):
    assert run_report("term-matches", parameters={"term": '"'}).table.rows == []


@pytest.mark.parametrize(
    ("filters", "expected_row_count"),
    [({}, 0), ({"since": "all"}, 3), ({"until": "2026-03-01"}, 2)],
)
def test_report_days_applies_only_without_dates(report_history, filters, expected_row_count):
    settings = msgspec.structs.replace(report_history.settings, report_days=1)
    history = History(report_history.history.store.home, settings)
    result = history.reports.run_report("cost-by-day", ReportFilters(**filters))
    assert len(result.table.rows) == expected_row_count


@pytest.mark.parametrize(
    "filters",
    [
        {"tz": "Mars/Olympus"},
        {"tz": "../etc"},
        {"since": "soon"},
        {"until": "9999-12-31"},
        {"since": "2026-03-02", "until": "2026-03-01"},
        {"agent": "clippy"},
        {"parameters": {"limit": "1; SELECT 2"}},
        {"parameters": {"colour": "red"}},
    ],
)
def test_invalid_filters_are_rejected(run_report, filters):
    with pytest.raises(BadInput):
        run_report("slowest-commands", **filters)


def test_hours_follow_daylight_saving_time(claude, history, monkeypatch):
    session = claude()
    for hour, minute in ((0, 50), (1, 10)):  # Paris changed from 02:00 to 03:00 at 01:00 UTC
        session.clock = datetime(2026, 3, 29, hour, minute, tzinfo=UTC)
        session.add_prompt("Go on").add_answer("Done.")
    session.save_transcripts()
    history.sync.run_sync()

    def list_hours(tz=None):
        return get_column(history.reports.run_report("turns-by-hour", ReportFilters(tz=tz)), "hour")

    assert list_hours() == [0, 1]
    assert list_hours("Europe/Paris") == [1, 3]
    assert list_hours("Asia/Kolkata") == [6]
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    assert list_hours() == [1, 3]


def test_sum_over_left_join_with_empty_table_is_not_optimized_to_zero(history):
    query = """
        CREATE TEMP TABLE numbers AS SELECT range % 3 AS kind, range AS n, 5 AS k FROM range(1000);
        CREATE TEMP TABLE nothing (k INT);
        SELECT sum(n) FROM numbers LEFT JOIN nothing USING (k) WHERE k = 5
        GROUP BY kind HAVING sum(n) > 0
    """
    assert len(history.sql.execute_query(query).rows) == 3
