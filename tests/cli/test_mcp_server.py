"""The MCP server, called through the SDK's own client."""

import subprocess

import pytest

from tests.support.repositories import Checkout, needs_git
from tests.support.servers import start_mcp_server
from unspool.cli.servers.response_limit import MAX_RESPONSE_CHARACTERS

# Runs a command in a private mount namespace, in which the file system of $HOME is read-only.
READ_ONLY_PREFIX = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -o remount,bind,ro "$(stat -c %m "$HOME")" && exec "$@"',
    "sh",
]


async def test_session_tools_default_to_current_project(project_sessions):
    current, other = project_sessions.current, project_sessions.other
    async with start_mcp_server() as mcp:
        fetch_column = mcp.fetch_column
        assert await fetch_column("id", "list_sessions") == [current.id]
        assert await fetch_column("id", "list_sessions", project="all") == [other.id, current.id]
        assert await fetch_column("thread_id", "search", query="fixed") == [current.id]
        assert await fetch_column("thread_id", "search", query="fixed", project="api") == [other.id]

        page = await mcp("get_session", id=current.id[:8], outputs=True, limit=2)
        texts = [entry.get("text") or entry["output"] for entry in page["items"]]
        assert texts == ["Fix the importer", "1 failed in 1s"]
        assert await fetch_column("tool", "get_session", id="latest", offset=2, limit=1) == ["Edit"]
        summary = await mcp.call_for_text("session_summary", max_tokens=200)
        assert "User: Fix the importer" in summary
        error = await mcp.call_for_text("get_session", is_error=True, id="zzz")
        assert "no session has an id" in error


@needs_git
async def test_fact_tools_return_corrections_commits_and_files(project_sessions, shop):
    Checkout(shop).write_file("load.py")
    async with start_mcp_server() as mcp:
        assert await mcp.fetch_column("text", "corrections") == ["No, that's wrong."]
        (sha,) = await mcp.fetch_column("sha", "commits")
        thread_ids = await mcp.fetch_column("thread_id", "blame", sha_or_path=sha)
        assert thread_ids == [project_sessions.current.id]
        assert await mcp.fetch_column("number", "pull_requests") == [41]
        assert await mcp.fetch_column("status", "uncommitted_work") == ["??"]


async def test_report_and_sql_tools_list_and_run_queries(project_sessions):
    async with start_mcp_server() as mcp:
        assert "cost-by-month" in await mcp.fetch_column("name", "report")
        assert await mcp.fetch_column("project", "report", name="project-totals") == ["shop"]
        assert "prompts" in await mcp.fetch_column("view", "sql")
        query = "SELECT count(*) AS n FROM prompts"
        assert await mcp.fetch_column("n", "sql", query=query) == [2]
        assert await mcp.fetch_column("n", "sql", query=query, project="all") == [3]
        assert all(tool.description for tool in (await mcp.client.list_tools()).tools)


async def test_tag_and_refresh_tools_update_history(project_sessions, shop, claude):
    async with start_mcp_server() as mcp:
        tags = await mcp("tag", id=project_sessions.current.id, tags=["seen=yes"])
        assert tags["items"] == ["seen=yes"]
        assert await mcp.fetch_column("value", "sql", query="SELECT value FROM tags") == ["yes"]
        claude(str(shop)).add_prompt("Later").save_transcripts()
        assert (await mcp("refresh"))["sessions"] == 3


async def test_responses_are_size_limited_and_pages_are_complete(claude, shop):
    session = claude(str(shop))
    for number in range(30):
        session.add_prompt(f"{number} " + "long " * 5000)
    session.save_transcripts()
    async with start_mcp_server() as mcp:
        numbers = []
        offset = 0
        while offset is not None:
            text = await mcp.call_for_text("get_session", id=session.id, offset=offset)
            assert len(text) < 22_000
            page = await mcp("get_session", id=session.id, offset=offset)
            numbers += [int(entry["text"].split()[0]) for entry in page["items"]]
            offset = page.get("next_offset")
        assert numbers == list(range(30))
        for query in (
            "SELECT range FROM range(10000000)",
            "SELECT repeat('x', 1000000), range(100000)",
            "SELECT " + ", ".join(f"repeat('x', 3000) AS c{index}" for index in range(300)),
        ):
            assert len(await mcp.call_for_text("sql", query=query)) < MAX_RESPONSE_CHARACTERS + 100


async def test_tools_read_from_read_only_file_system(project_sessions, history, claude):
    if subprocess.run([*READ_ONLY_PREFIX, "true"], capture_output=True).returncode:
        pytest.skip("cannot create a read-only mount")
    history.sync.run_sync()
    claude().add_prompt("Too late").save_transcripts()
    async with start_mcp_server(command_prefix=READ_ONLY_PREFIX) as mcp:
        hits = await mcp("search", query="importer")
        assert hits["total"] == 1
        assert "read-only" in hits["notes"][0]
        assert (await mcp("sql", query="SELECT count(*) n FROM threads"))["items"] == [{"n": 1}]
        assert "Fixed." in await mcp.call_for_text("session_summary")
        error = await mcp.call_for_text("tag", is_error=True, id="latest", tags=["x"])
        assert "annotations.sqlite" in error
