"""Secrets in a transcript are masked by every command, server and export."""

import duckdb
import pytest

import unspool
from tests.support.clock import NOW
from tests.support.explorer import run_explorer
from tests.support.projects import DAY, write_issue
from tests.support.secrets import API_KEY, SECRET_MARKER, add_secrets
from tests.support.servers import start_http_server, start_mcp_server
from unspool.core.demo.claude import ClaudeSession
from unspool.core.secrets.masking import MASK
from unspool.core.views.clipboard_items import list_transcript_clipboard_items


@pytest.fixture
def session(home, shop, history, frozen_clock):
    """Sync a session, an issue and a tag that contain secrets, and return the session."""
    session = add_secrets(ClaudeSession(home / ".claude", str(shop), NOW - DAY))
    issue_text = f"# Leak {API_KEY}\n\nA leak of {API_KEY}"
    write_issue(shop, "P1-BUG-1-x.md", issue_text, NOW, status="done", completed_at="2026-11-11")
    history.sync.run_sync()
    history.sessions.tag_thread(history.sessions.resolve_thread(session.id), [f"key={API_KEY}"])
    return session


def assert_masked(text):
    assert MASK in text
    assert SECRET_MARKER not in text


def read_parquet_export(directory):
    paths = directory.glob("*/*/*/*.parquet")
    return str([duckdb.read_parquet(str(path)).fetchall() for path in paths])


def test_commands_print_secrets_only_with_raw(session, cli):
    for command in (
        ["sessions"],
        ["show", session.id, "--blobs"],
        ["show", session.id, "--blobs", "--format", "markdown"],
        ["search", "sk", "ant"],
        ["search", SECRET_MARKER],
        ["recent", "call"],
        ["recent", "commit"],
        ["corrections"],
        ["tags"],
        ["sql", "FROM items"],
        ["report", "--all"],
        ["summary", "latest", "--max-tokens", "8000"],
        ["context"],
        ["context", "BUG-1"],
        ["issues"],
        ["issues", "BUG-1"],
        ["issues", "topic", "leak"],
        ["export", "--include-messages"],
        ["export", "--format", "fixtures"],
    ):
        for format_options in ([], ["--json"]):
            result = cli(*command, *format_options)
            assert result.status == 0, command
            assert SECRET_MARKER not in result.out + result.err, command
            assert SECRET_MARKER in cli(*command, *format_options, "--raw").out, command


def test_truncated_summary_has_no_partial_secret(session, cli):
    for max_tokens in range(100, 200, 7):
        assert SECRET_MARKER not in cli("summary", "latest", "--max-tokens", max_tokens).out


def test_parquet_export_is_masked(session, cli, home):
    cli("export", "--format", "parquet", "--include-messages", "-o", home / "out")
    assert_masked(read_parquet_export(home / "out"))


def test_parquet_export_removes_previous_raw_export(session, cli, home):
    command = ["export", "--format", "parquet", "-o", home / "out"]
    cli(*command, "--include-messages", "--raw")
    cli(*command)
    exported_text = read_parquet_export(home / "out")
    assert_masked(exported_text)
    assert "Sorry" not in exported_text


def test_ambiguous_id_error_is_masked(claude, cli):
    # Of 17 hexadecimal ids, at least two have the same first digit.
    prefixes = [claude().add_prompt(f"Use {API_KEY}").save_transcripts().id[0] for _ in range(17)]
    result = cli("show", max(prefixes, key=prefixes.count))
    assert "begin with" in result.err
    assert_masked(result.err)


def test_session_copied_as_markdown_is_masked(claude, history):
    session = claude().add_prompt(f"Push with ghp_{SECRET_MARKER * 7}").add_answer("Done.")
    session.save_transcripts()
    history.sync.run_sync()
    transcript = history.sessions.load_transcript(history.sessions.resolve_thread(session.id))
    clipboard_items = list_transcript_clipboard_items(
        transcript,
        history.stores.get_catalog(),
        lambda item: history.sessions.read_body(transcript, item),
    )
    [markdown] = (item.get_text() for item in clipboard_items if "Markdown" in item.name)
    assert "Push with" in markdown
    assert SECRET_MARKER not in markdown
    assert SECRET_MARKER in transcript.turns[0].first_prompt


async def test_table_saved_from_explorer_is_masked_and_private(session, history, home):
    async with run_explorer(history) as ui:
        await ui.press("<", "enter", "escape", "Y", "down", "down", "down", "enter", "ctrl+u")
        await ui.type_text("~/table")
        await ui.press("enter")
    assert_masked((home / "table").read_text())
    assert (home / "table").stat().st_mode & 0o077 == 0


def test_archive_and_raw_client_are_not_masked(session, history):
    transcript = history.sessions.load_transcript(history.sessions.resolve_thread(session.id))
    assert API_KEY in history.sessions.read_body(transcript, transcript.turns[0].items[0]).text
    assert API_KEY in unspool.Client(raw=True).session(session.id).messages[0].text


async def test_mcp_server_masks_tools_and_views(session):
    arguments_by_tool = {
        "get_session": {"id": session.id, "outputs": True},
        "search": {"query": "sk-ant"},
        "session_summary": {"max_tokens": 8000},
        "blame": {"sha_or_path": "key.pem"},
        "report": {"name": "failure-clusters"},
        "tag": {"id": session.id, "tags": []},
        "list_sessions": {},
        "corrections": {},
        "commits": {},
    }
    async with start_mcp_server() as client:
        for tool, arguments in arguments_by_tool.items():
            assert_masked(await client.call_for_text(tool, **arguments))
        for view in (row["view"] for row in (await client("sql"))["items"]):
            condition = f"contains(v::VARCHAR, '{SECRET_MARKER}')"
            query = f"SELECT count(*) AS n FROM {view} v WHERE {condition}"
            assert (await client("sql", query=query))["items"] == [{"n": 0}], view


def test_http_server_masks_responses(session):
    with start_http_server() as client:
        for path in (
            "sessions",
            f"sessions/{session.id}?outputs=true",
            f"sessions/{session.id}/summary",
            "search?q=sk-ant",
        ):
            assert_masked(client.get(f"/api/{path}").text)


def test_parse_transcript_masks_result(session):
    assert_masked(str(unspool.parse_transcript(session.path, outputs=True)))
