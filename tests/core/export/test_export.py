"""`unspool export` in each of its formats."""

import json

import duckdb
import pytest
import yaml


@pytest.fixture
def sessions(claude, codex):
    """Write a Claude Code session, and a Codex session one day later."""
    first = (
        claude()
        .add_prompt("Secret plans")
        .add_shell_call("make", "ok")
        .add_commit_call("Build")
        .add_answer("Quiet")
        .save_transcripts()
    )
    return first, codex("/work/api").add_prompt("More plans").add_answer("Quiet").save_transcripts()


def parse_json_lines(result):
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def test_json_lines_have_type_and_omit_messages_by_default(sessions, cli):
    rows = parse_json_lines(cli("export"))
    assert {"threads", "commits", "usage_events", "items"} <= {row["type"] for row in rows}
    items = [row for row in rows if row["type"] in ("items", "prompts")]
    assert [row["text"] for row in items if row["text"]][:1] == ["make"]
    assert "plans" not in json.dumps(items) and "Quiet" not in json.dumps(rows)
    assert cli("export", "prompts").status == 1


def test_json_lines_filter_by_date_and_project(sessions, cli):
    first, second = sessions
    (prompt,) = parse_json_lines(
        cli("export", "prompts", "--include-messages", "--since", "2026-03-03")
    )
    assert (prompt["thread_id"], prompt["text"]) == (second.id, "More plans")
    assert prompt["ts"].startswith("2026-03-03T09:00:") and prompt["ts"].endswith("Z")
    assert [row["id"] for row in cli.run_json("export", "threads", "--project", "shop")] == [
        first.id
    ]
    assert cli.run_json("export", "tags") == []


def test_failed_export_preserves_output_file(sessions, cli, home):
    assert cli("export", "commits,threads", "-o", home / "out.jsonl").out == ""
    assert cli("export", "nothing", "-o", home / "out.jsonl").status == 1
    assert len((home / "out.jsonl").read_text().splitlines()) == 3


def test_parquet_export_is_partitioned_and_replaces_previous_export(sessions, claude, cli, home):
    next_month = (
        claude()
        .advance_minutes(60 * 24 * 31)
        .add_prompt("Next month")
        .add_answer("Yes.")
        .save_transcripts()
    )
    output_directory = home / "it's here"
    for _ in range(2):
        assert cli("export", "--format", "parquet", "-o", output_directory).status == 0
    files = str(output_directory / "usage_events/*/*/*.parquet")
    query = "SELECT source[:5], month, sum(output_tokens) FROM read_parquet($1) GROUP BY ALL"
    assert set(duckdb.execute(query, [files]).fetchall()) == {
        ("claud", "2026-03", sessions[0].usage.output_tokens),
        ("codex", "2026-03", sessions[1].usage.output_tokens),
        ("claud", "2026-04", next_month.usage.output_tokens),
    }


def test_parquet_export_removes_files_of_interrupted_export(sessions, cli, home):
    command = ["export", "--format", "parquet", "-o", home / "export"]
    cli(*command)
    temporary_directory = home / "export" / ".draft-1" / "items"
    temporary_directory.mkdir(parents=True)
    assert cli(*command).status == 0
    assert not temporary_directory.exists()


def test_parquet_export_requires_dedicated_directory(sessions, cli, home):
    assert "directory is not empty" in cli("export", "--format", "parquet", "-o", home).err
    assert cli("export", "--format", "parquet").status == 2


def test_fixtures_pair_skill_invocation_with_outcome(claude, cli):
    def invoke_skill(name, arguments):
        return (
            claude()
            .add_prompt("Go")
            .add_tool_call("Skill", {"skill": name, "args": arguments}, "Launching")
        )

    invoke_skill("ll:review", "BUG-1").add_shell_call("make", "Error: no", 2).add_answer(
        "Broken."
    ).save_transcripts()
    invoke_skill("ll:review", "for dev@example.com").add_answer("Fine.").add_prompt(
        "No, that's wrong."
    ).save_transcripts()
    accepted = (
        invoke_skill("deploy", "now")
        .add_shell_call("cat /home/dev/notes.txt")
        .add_answer("Call +44 20 7946 0958.")
    )
    accepted.add_prompt("Thanks, now PROJ-9").add_shell_call("false", "Error", 1).save_transcripts()
    invoke_skill("deploy", "later").save_transcripts()

    def export_fixtures(*options):
        return yaml.safe_load(cli("export", "--format", "fixtures", *options).out)

    assert [
        (fixture["input"], fixture["outcome"], fixture["masked"]) for fixture in export_fixtures()
    ] == [
        ("later", "unknown", False),
        ("now", "accepted", True),
        ("for [email]", "corrected", True),
        ("BUG-1", "failed", False),
    ]
    (linked,) = export_fixtures("--issue", "PROJ-9")
    assert (linked["answer"], linked["tool_calls"][0]["input"]) == ("Call [phone].", "cat [path]")
    (latest,) = export_fixtures("--skill", "/review", "--limit", "1", "--raw")
    assert (latest["input"], latest["correction"]) == ("for dev@example.com", "No, that's wrong.")
