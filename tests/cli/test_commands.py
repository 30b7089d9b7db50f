"""The commands that list, show, search, tag and compare sessions."""

import pytest


def test_sessions_lists_lineages_latest_first(cli, threads):
    parent, fork, blog = threads.parent, threads.fork, threads.blog
    rows = cli.run_json("sessions")
    assert [(row["id"], row["thread_id"], row["threads"]) for row in rows] == [
        (blog.id, blog.id, 1),
        (parent.id, fork.id, 2),
    ]
    assert rows[1]["output_tokens"] == parent.usage.output_tokens + fork.usage.output_tokens


def test_sessions_filters_by_project_and_limit(cli, threads):
    in_project = cli.run_json("sessions", "--project", "shop")
    assert [row["id"] for row in in_project] == [threads.parent.id]
    assert [row["id"] for row in cli.run_json("sessions", "--limit", 1)] == [threads.blog.id]


def test_sessions_lists_threads_of_lineage(cli, threads):
    rows = cli.run_json("sessions", "--lineage", threads.fork.id[:8])
    assert [(row["id"], row["edge"]) for row in rows] == [
        (threads.parent.id, None),
        (threads.fork.id, "fork"),
    ]


def test_sessions_names_sources_when_history_is_empty(cli, home):
    assert cli.run_json("sessions") == []
    assert str(home / ".claude") in cli("sessions").err


def test_show_includes_blobs_only_on_request(cli, threads):
    brief_text = cli("show", threads.parent.id).out
    full_text = cli("show", threads.parent.id, "--blobs").out
    assert "Fix the [bold]cart[/bold]" in brief_text
    assert "pytest -q" in brief_text
    for blob in ("first line", "Private musing", "+ new"):
        assert blob in full_text
        assert blob not in brief_text


def test_show_json_includes_tool_output(cli, threads):
    items = cli.run_json("show", threads.parent.id, "--blobs")["transcript"][0]["items"]
    call = next(item for item in items if item.get("action") == "shell")
    assert call["text"] == "pytest -q"
    assert call["output"] == "first line\n1 failed"
    assert call["exit_code"] == 1


def test_show_renders_markdown(cli, threads):
    command = ["show", threads.parent.id, "--format", "markdown"]
    text = cli(*command).out
    assert text.startswith("# Cart\n")
    assert "> **User:** Fix the [bold]cart[/bold]" in text
    assert "- ✗ **Shell** `pytest -q` (exit 1)" in text
    assert "```diff\n--- a/cart.py" in cli(*command, "--blobs").out


def test_show_reads_standalone_file_without_creating_store(claude, cli, home, tmp_path):
    session = claude().add_prompt("Sent by mail").add_answer("Received").save_transcripts()
    file = session.path.rename(tmp_path / "a.jsonl")
    assert "Received" in cli("show", file, "--format", "markdown").out
    assert not (home / "store").exists()


def test_path_prints_transcript_file(cli, threads):
    assert cli("path", threads.blog.id).out == f"{threads.blog.path}\n"


def test_search_treats_unknown_options_as_query_words(cli, threads):
    (hit,) = cli.run_json("search", "pytest", "-q", "--kind", "command")
    assert hit["thread_id"] == threads.parent.id
    assert (hit["kind"], hit["snippet"]) == ("command", "pytest -q")


def test_search_without_matches_suggests_similar_word(cli, threads):
    assert cli.run_json("search", "nowhere") == []
    assert "did you mean: decimal" in cli("search", "decimla").err


def test_tag_sets_and_replaces_values(cli, threads):
    cli("tag", threads.fork.id, "Star", "owner=web team", "owner=api")
    tags = {(tag["key"], tag["value"]) for tag in cli.run_json("tags")}
    assert tags == {("star", None), ("owner", "api")}
    tagged = cli.run_json("sessions", "--tag", "owner=api")
    assert [row["thread_id"] for row in tagged] == [threads.fork.id]


def test_tag_removal_is_visible_in_sql_before_and_after_sync(cli, threads):
    cli("tag", threads.fork.id, "Star", "owner=api")
    cli("--no-sync", "tag", threads.fork.id, "star", "--remove")
    query = "SELECT t.id, key FROM tags JOIN threads t ON t.id = subject_id"
    for options in (["--no-sync"], []):
        assert cli.run_json("sql", query, *options) == [{"id": threads.fork.id, "key": "owner"}]


def test_tag_writes_nothing_if_one_tag_is_invalid(cli, threads):
    assert cli("tag", threads.parent.id, "fine", "not fine").status == 1
    assert cli.run_json("tags") == []


def test_sql_json_renames_duplicate_columns(cli, threads):
    query = "SELECT 1 AS a, 2 AS a, TIMESTAMPTZ '2026-01-02 03:04:00Z' AS t"
    assert cli.run_json("sql", query) == [{"a": 1, "a_1": 2, "t": "2026-01-02 03:04:00+00"}]


def test_sql_rejects_writes_and_syntax_errors(cli, threads, home):
    for statement in ("DELETE FROM raw.items", f"COPY threads TO '{home}/out.csv'", "SELEC"):
        result = cli("sql", statement)
        assert (result.status, result.out) == (1, "")
    assert not (home / "out.csv").exists()


def test_diff_accepts_ids_and_paths(cli, threads):
    parent, fork = threads.parent, threads.fork
    assert cli.run_json("diff", parent.id, parent.path)["identical"]
    right = cli.run_json("diff", parent.id, fork.id)["right"]
    assert (right["only_programs"], right["corrections"]) == (["ruff"], 1)
    assert "+ ✓ Shell ruff check" in cli("diff", parent.id, fork.id).out


def test_corrections_lists_and_formats_rules(cli, threads):
    (correction,) = cli.run_json("corrections")
    assert (correction["thread_id"], correction["signal"]) == (threads.fork.id, "no")
    assert cli("corrections", "--rules").out == "- Use Decimal\n"
    assert cli.run_json("corrections", "--project", "blog") == []


def test_corrections_retires_group_by_id_prefix(cli, threads):
    (correction,) = cli.run_json("corrections")
    (retired,) = cli.run_json("corrections", "--retire", correction["group"][:6], "AGENTS.md")
    assert retired["retired"] == "AGENTS.md"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["show", "zzz"], 1, "no session has an id"),
        (["show", ""], 1, "no session has an id"),
        (["serach"], 2, "did you mean 'search'"),
        (["zzz"], 2, "expected a command, a file or a session id"),
        (["zzz"], 2, "[SESSION | FILE | COMMAND"),
        (["sql", "SELECT INTERVAL 3000000 YEAR"], 1, "too large to fetch"),
        (["sessions", "--limit", "-1"], 2, "--limit"),
        (["--db", "team.duckdb", "prune"], 2, "--db cannot be used with prune"),
        (["--db", "team.duckdb", "--demo", "sessions"], 2, "--db cannot be used with --demo"),
    ],
)
def test_invalid_arguments_give_status_and_message(cli, threads, arguments, status, message):
    result = cli(*arguments)
    assert (result.status, result.out) == (status, "")
    assert message in result.err
