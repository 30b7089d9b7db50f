"""Issue statistics, trends, duplicates and topic reports, and issues created from failures."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.projects import write_issue
from unspool.core.projects.issue_similarity import find_duplicate_issues
from unspool.core.projects.issues import Issue

WORD_SETS = st.sets(st.sampled_from([f"w{letter}" for letter in "abcdefghijk"]), min_size=5)


@pytest.fixture
def dated_issues(shop, frozen_clock):
    """Write seven issues that were completed from August to November, and two open ones."""
    for number, month in enumerate(["08", "09", "09", "11", "11", "11", "11"]):
        issue_type = "FEAT" if number < 2 else "BUG"
        dates = {"captured_at": "2026-08-01", "completed_at": f"2026-{month}-05"}
        write_issue(shop, f"P3-{issue_type}-{number}-x.md", status="done", **dates)
    write_issue(shop, "P1-BUG-20-x.md", captured_at="2026-08-01")
    write_issue(shop, "P2-BUG-21-x.md", captured_at="2026-10-01")


def test_summary_measures_backlog(dated_issues, cli):
    expected = {
        "backlog": 2,
        "open_p0_p1": 1,
        "older_than_30_days": 2,
        "older_than_60_days": 1,
        "weekly_growth": -1,
        "bugs_fixed_per_feature": 2.5,
    }
    summary = cli.run_json("issues", "summary")
    assert {key: summary[key] for key in expected} == expected
    assert "bugs fixed per feature  2.5" in cli("issues", "summary").out


def test_trends_count_periods_and_classify_slope(dated_issues, cli):
    trends = cli.run_json("issues", "trends")
    assert [tuple(period.values()) for period in trends["periods"]] == [
        ("2026-08", 8, 1, 0),
        ("2026-09", 0, 2, 1),
        ("2026-10", 1, 0, 0),
        ("2026-11", 0, 4, 4),
    ]
    assert list(trends["directions"].values()) == ["falling", "rising", "rising"]
    assert cli.run_json("issues", "trends", "--period", "quarter")["directions"] == {}
    assert "Completed: rising" in cli("issues", "trends").out


@given(st.lists(WORD_SETS, max_size=9))
def test_duplicates_equal_exhaustive_comparison(word_sets):
    words_by_id = {f"BUG-{number}": words for number, words in enumerate(word_sets)}
    issues = [
        Issue(issue_id, path="x", text=" ".join(words)) for issue_id, words in words_by_id.items()
    ]
    expected_pairs = {
        (first_id, second_id)
        for (first_id, first), (second_id, second) in combinations(words_by_id.items(), 2)
        if len(first & second) / len(first | second) > 0.7
    }
    pairs = {(first.id, second.id) for first, second, _ in find_duplicate_issues(issues)}
    assert pairs == expected_pairs


@pytest.fixture
def token_issues(shop):
    """Write a completed issue, its open duplicate, and an unrelated completed issue."""
    fields = {"status": "done", "completed_at": "2026-02-03"}
    write_issue(shop, "P1-BUG-1-token-expiry.md", "Refresh tokens expire in auth/t.py.", **fields)
    write_issue(shop, "P1-BUG-2-csv.md", "The importer is slow.", **fields)
    write_issue(shop, "P1-BUG-3-token-expiry.md", "Refresh tokens expire in auth/t.py.")


def test_topic_report_contains_relevant_completed_issues(token_issues, cli):
    for scoring in ("words", "bm25", "both"):
        report = cli.run_json("issues", "topic", "refresh", "tokens", "--scoring", scoring)
        assert [issue["id"] for issue in report["issues"]] == ["BUG-1"]
    assert cli("issues", "topic", "refresh").out.endswith(
        "## BUG-1: token expiry\n\n*Completed on 2026-02-03.* Refresh tokens expire in auth/t.py.\n"
    )
    assert "- `auth/t.py`: BUG-1" in cli("issues", "topic", "refresh", "--structured").out


def test_duplicates_command_lists_pair(token_issues, cli):
    (pair,) = cli.run_json("issues", "duplicates")
    assert {pair["id"], pair["other"]} == {"BUG-1", "BUG-3"}


def test_failure_issue_is_written_once_after_confirmation(claude, shop, cli):
    session = claude(str(shop)).add_prompt("Build")
    for _ in range(2):
        session.add_shell_call("make API_KEY=hunter2hunter2", "ValueError: no such target", 2)
    session.add_shell_call("python once.py", "KeyError: 'rare'", 1).save_transcripts()
    write_issue(shop, "P1-FEAT-041-x.md")

    assert cli("issues", "file-failures").status == 2
    assert len(cli.run_json("issues", "file-failures", "--dry-run")) == 1
    assert len(list(shop.glob(".issues/**/*.md"))) == 1

    (new_issue,) = cli.run_json("issues", "file-failures", "--yes")
    assert "hunter2" not in (shop / new_issue["path"]).read_text()
    issue = cli.run_json("issues", "42")
    assert (issue["id"], issue["title"]) == ("BUG-042", "make fails: ValueError: no such target")
    assert cli.run_json("issues", "file-failures", "--yes") == []
