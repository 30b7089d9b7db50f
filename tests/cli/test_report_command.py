"""`unspool report`: its list, formats, usage errors and relative dates."""

import json
from datetime import timedelta

import msgspec
import pytest

from tests.support.clock import NOW
from unspool.core.demo.claude import ClaudeSession
from unspool.core.reports import definition, service

SECRET = "ghp_" + "a1B2" * 9
FORMATS = ("table", "markdown", "csv", "json")


def test_report_list_does_not_sync(cli, claude, home):
    claude().add_prompt("Hello").save_transcripts()
    assert "cost-by-month" in cli("report").out
    reports = {report["name"]: report for report in cli.run_json("report")}
    assert reports["slowest-commands"]["parameters"][0]["default"] == 20
    assert not (home / "store" / "cache").exists()


def test_every_format_names_price_table(cli, claude):
    claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    for format_name in FORMATS:
        assert "genai-prices 0." in cli("report", "cost-by-month", "--format", format_name).out


def test_every_format_masks_secrets_unless_raw(cli, claude):
    session = claude().add_prompt("Push").add_shell_call(f"echo {'x ' * 90}{SECRET}")
    session.add_answer("Done.").save_transcripts()
    for format_name in FORMATS:
        output = cli("report", "slowest-commands", "--format", format_name).out
        assert "echo x" in output
        assert "a1B2" not in output
    (row,) = cli.run_json("report", "slowest-commands", "limit=1", "--raw")
    assert row["command"].endswith(SECRET)


def test_all_continues_after_failing_report(cli, claude, monkeypatch):
    claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    valid = definition.get_report_definition("cost-by-day")
    broken = msgspec.structs.replace(valid, name="broken", sql="SELECT nothing FROM threads")
    for module in (definition, service):
        monkeypatch.setattr(module, "load_report_definitions", lambda: [broken, valid])
    result = cli("report", "--all", "--json")
    assert result.status == 1
    assert "cannot run the report broken" in result.err
    success, failure = json.loads(result.out)
    assert success["rows"][0]["responses"] == 1
    assert failure["name"] == "broken"
    assert "Cost by day" in cli("report", "--all").out


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["cost-by-mnth"], "did you mean cost-by-month"),
        (["cost-by-day", "--all"], "one NAME or --all"),
        (["cost-by-day", "limit=3"], "expected no parameters"),
        (["--all", "limt=3"], "unknown report parameter 'limt'"),
        (["--all", "--tz", "Nowhere"], "unknown time zone 'Nowhere'"),
    ],
)
def test_report_rejects_invalid_arguments(cli, arguments, expected_message):
    result = cli("report", *arguments)
    assert result.status == 2
    assert expected_message in result.err


@pytest.fixture
def monday(home, frozen_clock):
    """Write sessions last Sunday, this Monday and today, and return Monday's start time."""
    monday = NOW - timedelta(days=NOW.weekday())
    for start in (monday - timedelta(days=1), monday, NOW):
        session = ClaudeSession(home / ".claude", "/a", start)
        session.add_prompt("Go").add_answer("Ok " * 9000).save_transcripts()
    return monday


def test_this_week_starts_on_monday_and_shows_total(monday, cli):
    rows = cli.run_json("report", "cost-by-day", "--since", "this week")
    assert [row["day"] for row in rows] == [str(monday.date()), str(NOW.date())]
    total = sum(row["cost_usd"] for row in rows)
    assert f"add up to ${total:.2f}" in cli("report", "cost-by-day", "--since", "this-week").out


@pytest.mark.parametrize(("period", "expected_row_count"), [("this-week", 2), ("this-month", 3)])
def test_until_includes_entire_week_or_month(monday, cli, period, expected_row_count):
    rows = cli.run_json("report", "cost-by-day", "--since", period, "--until", period)
    assert len(rows) == expected_row_count
