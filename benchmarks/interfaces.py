"""Time every command, screen, MCP tool, HTTP route and API call, on a synced history.

The `api` and `reports` suites run in this process, so they time the unspool that it imports.
"""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import httpx2
import mcp

import unspool
from benchmarks.harness import (
    MATCH_HIGHLIGHT_PATTERN,
    SESSION_ROW_PATTERN,
    Harness,
    measure_memory_megabytes,
    measure_seconds,
)
from benchmarks.table import format_quantity, print_header, print_row
from tests.support.scripted_model import ScriptedModel

# In each command, {name} stands for that entry of `_prepare_arguments`.
_COMMANDS = """
sync
sessions
sessions --lineage {largest}
show {median}
show {largest}
show {largest} --blobs
show {largest} --format markdown
show {largest} --json
path {largest}
search 'connection timeout'
search 're:timeout after \\d+'
search 'kind:command is:error pytest'
recent commit
recent prompt
blame {project}
tag {median} reviewed
tags
diff {median} {second}
diff {largest} {second}
diff {largest} {second} --files
corrections
report cost-by-month
report --all
prices
summary {median}
summary {largest}
context --project {project}
context --project {project} --hook --no-sync
issues summary --project {project}
issues file-failures --dry-run --project {project}
export
export items --include-messages
export --format parquet -o {home}/warehouse
export --format fixtures
sql 'SELECT count(*) FROM items'
schema
check
config
"""
_TARGET_COMMANDS = """
sync --target {home}/team.duckdb
sync --target {home}/team.duckdb
--db {home}/team.duckdb sessions
--db {home}/team.duckdb report cost-by-month
--db {home}/team.duckdb check
--db {home}/team.duckdb search timeout
--db {home}/team.duckdb search timeout
--db {home}/team.duckdb show {median}
"""
_LLM_COMMANDS = """
summarize --queue
summarize {median}
summarize {largest}
summarize
insights {median}
insights --project {project}
tree --build --project {project}
tree --project {project}
tree --search timeout --project {project}
"""
_RETENTION_COMMANDS = """
sync
restore {median}
prune --dry-run
prune --yes
forget --yes {median}
"""
_RETENTION_SETTINGS = "[retention]\nmin_history_days = 1\nmin_store_mb = 1\nprune_after_days = 90\n"
_HTTP_ROUTES = (
    "sessions",
    "sessions/{median}",
    "sessions/{largest}",
    "sessions/{largest}/summary",
    "search?q=connection+timeout",
)
_ESCAPE = "\x1b"


class _ScreenStep(NamedTuple):
    """Keys to press and the output to wait for. Only a step with a `label` is reported."""

    keys: str
    label: str = ""
    pattern: str = ""


# Each step starts on the screen that the previous step opened.
_SESSION_LIST_STEPS = [
    _ScreenStep("", label="Launch", pattern=SESSION_ROW_PATTERN),
    _ScreenStep("/timeout", label="Search", pattern=MATCH_HIGHLIGHT_PATTERN),
    _ScreenStep(_ESCAPE),
    _ScreenStep("sdj"),
    _ScreenStep("d", label="Diff of the two largest", pattern=r"\d+ (changed|only)"),
    _ScreenStep(_ESCAPE),
    _ScreenStep(">", label="Corrections", pattern=r"\d+ correction|No correction"),
    _ScreenStep(">", label="Reports", pattern=r"\d+ rows?"),
    _ScreenStep(">", label="Project", pattern="Digest|Recent activity"),
    _ScreenStep(">", label="SQL", pattern="usage_events"),
]
_TRANSCRIPT_STEPS = [
    _ScreenStep("", label="Launch on the largest", pattern=r"turn \d+/\d+"),
    _ScreenStep("?", label="Help", pattern="Moving"),
    _ScreenStep(_ESCAPE),
    _ScreenStep("i", label="Facts", pattern="Commits|Files changed|Programs|Tools|no facts"),
]


@cache
def _prepare_arguments(harness: Harness) -> dict[str, str]:
    """Sync and verify the store once. Return the session ids and paths that the suites use."""
    if not harness.store.exists():
        print_header("Sync", "Time", "Memory")
        _measure_command(harness, label="first `sync`", command_line="sync")
    harness.verify_results()
    corpus = harness.corpus
    sessions = [thread for thread in corpus.threads_by_size if thread["kind"] != "subagent"]
    return {
        "largest": corpus.biggest_thread["id"],
        "second": sessions[-2]["id"],
        "median": sessions[len(sessions) // 2 - 1]["id"],
        "project": corpus.biggest_thread["cwd"],
        "home": str(harness.home),
    }


def _measure_command(harness: Harness, label: str, command_line: str) -> None:
    usage = harness.measure_resources(harness.build_command(*shlex.split(command_line)))
    print_row(
        label, format_quantity(usage.seconds, "s"), format_quantity(usage.peak_megabytes, "MB")
    )


def _measure_commands(harness: Harness, command_lines: str, title: str = "Command") -> None:
    arguments = _prepare_arguments(harness)
    print_header(title, "Time", "Memory")
    for line in command_lines.strip().splitlines():
        _measure_command(harness, label=f"`{line}`", command_line=line.format(**arguments))


def _measure_llm_commands(harness: Harness) -> None:
    """Time the commands that call a model. The model replies at once, so it adds no time."""
    settings_path = harness.home / "model.toml"
    model = ScriptedModel(settings_path)
    model.write_settings(daily_unpriced_tokens=10**9)
    with patch.dict(harness.environment, UNSPOOL_CONFIG=str(settings_path)):
        _measure_commands(harness, _LLM_COMMANDS)
    model.shutdown()


@contextmanager
def _replace_with_empty_directory(directory: Path) -> Iterator[None]:
    backup = directory.rename(f"{directory}.backup")
    directory.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(directory)
        backup.rename(directory)


def _measure_retention_commands(harness: Harness) -> None:
    """Time restore, prune and forget while the agents' directories are empty."""
    _prepare_arguments(harness)
    settings_path = harness.home / "retention.toml"
    settings_path.write_text(_RETENTION_SETTINGS)
    harness.environment["UNSPOOL_CONFIG"] = str(settings_path)
    with (
        _replace_with_empty_directory(harness.corpus.directory / ".claude"),
        _replace_with_empty_directory(harness.corpus.directory / ".codex"),
    ):
        title = "Command, after every transcript is deleted"
        _measure_commands(harness, _RETENTION_COMMANDS, title)


def _measure_screens(harness: Harness) -> None:
    session_id = _prepare_arguments(harness)["largest"]
    print_header("Screen", "Time", "Memory")
    _measure_screen_steps(harness, harness.build_command(), _SESSION_LIST_STEPS)
    _measure_screen_steps(harness, harness.build_command(session_id), _TRANSCRIPT_STEPS)


def _measure_screen_steps(harness: Harness, command: list[str], steps: list[_ScreenStep]) -> None:
    with harness.open_terminal(command) as terminal:
        for step in steps:
            if step.keys:
                terminal.send_keys(step.keys)
            seconds = terminal.wait_for_output(step.pattern, timeout_seconds=30)
            terminal.wait_until_idle(1)
            if step.label:
                megabytes = measure_memory_megabytes(terminal.list_processes())
                print_row(
                    step.label, format_quantity(seconds, "s"), format_quantity(megabytes, "MB")
                )


def _print_call_time(label: str, seconds: float) -> None:
    print_row(f"`{label}`", format_quantity(1000 * seconds, "ms"))


def _measure_api_calls(harness: Harness) -> None:
    arguments = _prepare_arguments(harness)
    biggest_id = arguments["largest"]
    median_id = arguments["median"]
    project = arguments["project"]
    biggest_file = harness.corpus.biggest_file
    print_header("Python", "Time")
    with patch.dict(os.environ, harness.environment, clear=True):
        client = unspool.Client()
        calls: dict[str, Callable[[], object]] = {
            "sessions()": client.sessions,
            "session(median)": partial(client.session, median_id),
            "session(largest)": partial(client.session, biggest_id),
            "info(largest)": partial(client.info, biggest_id),
            "summary(largest)": partial(client.summary, biggest_id),
            "search()": partial(client.search, "connection timeout"),
            "sql()": partial(client.sql, "SELECT count(*) FROM items"),
            "recent()": partial(client.recent, "commit"),
            "corrections()": client.corrections,
            "blame()": partial(client.blame, project),
            "uncommitted()": partial(client.uncommitted, project),
            "tag()": partial(client.tag, median_id, ["reviewed"]),
            "refresh()": client.refresh,
            "parse_transcript(largest)": partial(unspool.parse_transcript, biggest_file),
        }
        for label, call in calls.items():
            _print_call_time(label, measure_seconds(call, repetitions=3))


def _measure_reports(harness: Harness) -> None:
    _prepare_arguments(harness)
    print_header("Report", "Time")
    with patch.dict(os.environ, harness.environment, clear=True):
        history = unspool.Client().history
        for definition in history.reports.list_definitions():
            run_report = partial(history.reports.run_report, definition.name)
            _print_call_time(definition.name, measure_seconds(run_report, repetitions=5))


def _measure_http_routes(harness: Harness) -> None:
    arguments = _prepare_arguments(harness)
    print_header("HTTP", "Time")
    command = harness.build_command("serve", "--port", "0", "--json")
    with subprocess.Popen(command, env=harness.environment, stdout=subprocess.PIPE) as server:
        try:
            connection = json.loads(server.stdout.readline())
            headers = {"Authorization": f"Bearer {connection['token']}"}
            client = httpx2.Client(base_url=connection["url"], headers=headers, timeout=None)

            def request_route(route: str) -> None:
                client.get(f"/api/{route.format(**arguments)}").raise_for_status()

            for route in _HTTP_ROUTES:
                seconds = measure_seconds(partial(request_route, route), repetitions=3)
                _print_call_time(f"/api/{route}", seconds)
        finally:
            server.terminate()


async def _measure_mcp_tools(harness: Harness) -> None:
    arguments = _prepare_arguments(harness)
    session = {"id": arguments["largest"]}
    project = {"project": arguments["project"]}
    arguments_by_tool = {
        "list_sessions": project,
        "search": {"query": "connection timeout", **project},
        "get_session": session,
        "session_summary": session,
        "corrections": project,
        "blame": {"sha_or_path": arguments["project"]},
        "commits": project,
        "pull_requests": project,
        "uncommitted_work": project,
        "report": {"name": "cost-by-month", **project},
        "sql": {"query": "SELECT text FROM prompts LIMIT 20", **project},
        "topics": session,
        "insights": project,
        "tag": {"tags": ["reviewed"], **session},
        "refresh": {},
    }
    print_header("MCP", "Time")
    server = mcp.StdioServerParameters(
        command=harness.executable, args=["mcp"], env=harness.environment
    )
    start_time = time.perf_counter()
    async with mcp.Client(server) as client:
        _print_call_time("start", time.perf_counter() - start_time)
        for tool_name, tool_arguments in arguments_by_tool.items():
            start_time = time.perf_counter()
            result = await client.call_tool(tool_name, tool_arguments)
            assert not result.is_error, result.content
            _print_call_time(tool_name, time.perf_counter() - start_time)


SUITES: dict[str, Callable[[Harness], None]] = {
    "commands": partial(_measure_commands, command_lines=_COMMANDS),
    "screens": _measure_screens,
    "api": _measure_api_calls,
    "reports": _measure_reports,
    "http": _measure_http_routes,
    "mcp": lambda harness: asyncio.run(_measure_mcp_tools(harness)),
    "sharing": partial(_measure_commands, command_lines=_TARGET_COMMANDS),
    "llm": _measure_llm_commands,
    "retention": _measure_retention_commands,  # Last, because it deletes data from the store.
}
