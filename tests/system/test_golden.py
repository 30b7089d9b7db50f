"""Compare the public interfaces with recorded output in tests/golden/.

The recordings pin the keys, types and values of each command's `--json`, of the Python API and of
the MCP tool schemas. A mismatch is a breaking change for users' scripts. Values that depend on the
machine, and explanatory English text, are replaced by placeholders before the comparison.

To record a new case, delete its file and run the test twice. Review the difference before
committing it.
"""

import asyncio
import getpass
import inspect
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from datetime import datetime

import msgspec
import pytest

import unspool
from tests.support.clock import NOW, START
from tests.support.paths import REPOSITORY_ROOT
from tests.support.projects import DAY, format_session_log, write_issue, write_loop
from tests.support.servers import start_mcp_server
from unspool.core.api.types import (
    FileChange,
    Message,
    Page,
    SearchHit,
    SessionDetail,
    SessionInfo,
    ToolCall,
)
from unspool.core.demo import write_demo

# Keys whose string values are explanatory text, which may be reworded.
TEXT_KEYS = frozenset(
    {"notes", "error", "description", "caveat", "asks", "about", "example", "unmet_gates"}
    | {"stopped", "doubts"}
)
# Keys whose numbers depend on the machine's speed, the compressor, a path's length or the SQL.
MEASURED_KEYS = frozenset({"elapsed_ms", "bytes", "store_bytes", "saved_bytes", "statements"})
DEMO_MODELS = (
    "claude-opus-5-6",
    "claude-sonnet-5-6",
    "claude-haiku-5-5",
    "gpt-6.1-sol",
    "gpt-5.5",
    "gpt-5.4",
)
# Fixed prices keep the costs independent of the installed price table.
SETTINGS = """
default_sources = false
[[sources]]
agent = "claude"
path = "~/.claude"
[[sources]]
agent = "codex"
path = "~/.codex"
[retention]
min_history_days = 0
min_store_mb = 0
prune_after_days = 1
""" + "".join(f'[[prices]]\nmodel = "{name}"\ninput = 2\noutput = 10\n' for name in DEMO_MODELS)
FACT_KINDS = [
    "prompt",
    "answer",
    "thinking",
    "command",
    "output",
    "edit",
    "call",
    "task",
    "summary",
    "title",
    "note",
    "correction",
    "commit",
    "pr",
    "test",
    "file",
    "skill",
    "program",
    "failure",
    "plan",
]


class Recorder:
    """Collect normalised results by label, and compare them with one golden file."""

    def __init__(self, cli, home, golden_directory):
        self._cli = cli
        self._golden_directory = golden_directory
        self._results = {}
        self._placeholders = {
            str(home.resolve()): "<home>",
            str(home): "<home>",
            sys.executable: "<python>",
        }

    def add_placeholder(self, text, placeholder):
        self._placeholders[text] = placeholder

    def run_command(self, command_line, *extra_arguments):
        """Record and return the JSON that `command_line` prints."""
        result = self._cli.run_json(*command_line.split(), *extra_arguments)
        self.add_result(" ".join([command_line, *map(str, extra_arguments)]), result)
        return result

    def add_result(self, label, value):
        label = self._normalize(label)
        while label in self._results:
            label += " (again)"
        self._results[label] = self._normalize(json.loads(msgspec.json.encode(value)))

    def assert_matches(self, name):
        """Compare with `name`.txt. If that file is missing, write it and fail."""
        actual = "".join(
            f"$ {label}\n{format_value(value)}\n" for label, value in self._results.items()
        )
        path = self._golden_directory / f"{name}.txt"
        if not path.exists():
            path.write_text(actual, "utf-8")
            pytest.fail(f"recorded {path}; review it and run the test again")
        expected_lines = path.read_text("utf-8").splitlines()
        label = ""
        for actual_line, expected_line in zip(actual.splitlines(), expected_lines, strict=False):
            if expected_line.startswith("$ "):
                label = expected_line
            assert actual_line == expected_line, f"{path.name}: {label}"
        assert len(actual.splitlines()) == len(expected_lines)

    def _normalize(self, value, key=None):
        match value:
            case dict():
                return {
                    self._normalize(name): self._normalize(inner, name)
                    for name, inner in value.items()
                }
            case list():
                return [self._normalize(inner, key) for inner in value]
            case str() if key in TEXT_KEYS and value:
                return "<text>"
            case str():
                return self._normalize_text(value, key)
            case int() | float() if key in MEASURED_KEYS:
                return f"<{type(value).__name__}>"
            case float():
                return round(value, 6)
        return value

    def _normalize_text(self, text, key):
        if key in ("host", "hostname") and text == socket.gethostname():
            return "<hostname>"
        if key in ("author", "os_user") and text == getpass.getuser():
            return "<user>"
        for original, placeholder in self._placeholders.items():
            text = text.replace(original, placeholder)
        return re.sub(r"genai-prices [\d.]+\d", "genai-prices <version>", text)


def format_value(value, indent=""):
    """Format `value` as JSON, splitting only containers that exceed 400 characters."""
    compact = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if len(compact) <= 400 or not isinstance(value, dict | list):
        return compact
    inner_indent = indent + " "
    if isinstance(value, list):
        lines = [inner_indent + format_value(inner, inner_indent) for inner in value]
        return "[\n" + ",\n".join(lines) + "]"
    containers = [inner for inner in value.values() if isinstance(inner, dict | list)]
    if all(len(str(container)) <= 400 for container in containers):
        return compact
    lines = [
        f"{inner_indent}{json.dumps(name)}:{format_value(inner, inner_indent)}"
        for name, inner in value.items()
    ]
    return "{\n" + ",\n".join(lines) + "}"


@pytest.fixture
def recorder(cli, home, frozen_clock, monkeypatch):
    monkeypatch.chdir(home)
    (home / "config.toml").write_text(SETTINGS)
    return Recorder(cli, home, REPOSITORY_ROOT / "tests" / "golden")


@pytest.fixture
def demo_ids(recorder, cli, home):
    """Write the demo into `home` and sync it. Return the sessions' thread ids, latest first."""
    write_demo(home, NOW)
    first_sync = cli.run_json("sync")
    add_source_placeholders(recorder, cli)
    recorder.add_result("sync", first_sync)
    return [session.id for session in unspool.Client(sync=False).sessions().items]


def add_source_placeholders(recorder, cli):
    """Hide the ids that are derived from the host id and the source's path."""
    for source in cli.run_json("sql", "SELECT id, agent, host_id FROM sources"):
        recorder.add_placeholder(source["id"], f"<{source['agent']} source>")
        recorder.add_placeholder(source["host_id"], "<host id>")


def test_session_commands_match_golden(recorder, demo_ids):
    latest, small = demo_ids[0], demo_ids[-1]
    recorder.run_command("sessions")
    recorder.run_command("sessions --project storefront --limit 1")
    threads = recorder.run_command("sessions --lineage", latest)
    recorder.run_command("show", demo_ids[4])
    recorder.run_command("show --blobs", small)
    recorder.run_command("path", latest)
    recorder.run_command("diff", threads[0]["id"], latest)
    recorder.run_command("summary", latest)
    recorder.run_command("summary latest --project dispatch --max-tokens 150")
    recorder.run_command("context --project shop")
    recorder.run_command("context shop/auth/tokens.py --project shop")
    recorder.run_command("search token --limit 5")
    recorder.run_command("search re:refresh_\\w+ --kind command --limit 2")
    for kind in FACT_KINDS:
        recorder.run_command(f"--no-sync recent {kind} --limit 2")
    recorder.run_command("blame shop/auth/tokens.py")
    recorder.run_command("corrections")
    recorder.assert_matches("session_commands")


def test_table_commands_match_golden(recorder, demo_ids, cli, home):
    recorder.run_command("report")
    recorder.run_command("report cost-by-month")
    recorder.run_command("report --all")
    standard_rates = [rate for rate in cli.run_json("prices") if rate["speed"] == "standard"]
    recorder.add_result("prices", standard_rates)
    recorder.run_command("check")
    recorder.run_command("config")
    recorder.run_command("schema")
    recorder.run_command("sql", "SELECT * FROM threads ORDER BY started_at LIMIT 2")
    commits = cli.run_json("export", "commits", "--project", "shop")
    recorder.add_result("export commits --project shop", sorted(commits, key=lambda row: row["ts"]))
    recorder.run_command("export commits test_runs --format parquet -o", home / "export")
    recorder.run_command("export --format fixtures")
    recorder.assert_matches("table_commands")


def test_writing_commands_match_golden(recorder, demo_ids, cli, home):
    latest = demo_ids[0]
    recorder.run_command("tag", latest, "review", "owner=ana")
    recorder.run_command("tag --remove", latest, "review")
    recorder.run_command("tags")
    recorder.run_command("sessions --tag owner=ana")
    group = cli.run_json("corrections")[0]["group"]
    recorder.run_command("corrections --limit 1 --retire", group, "A rule")
    recorder.run_command("sync --target", home / "shared.duckdb")
    recorder.run_command("setup --yes --digest")
    recorder.run_command("setup --remove")
    shutil.rmtree(home / ".claude" / "projects")
    recorder.run_command("sync")
    recorder.run_command("restore", demo_ids[4])
    recorder.run_command("prune --dry-run")
    recorder.run_command("prune --yes")
    recorder.run_command("forget --yes", demo_ids[1])
    recorder.assert_matches("writing_commands")


def test_project_commands_match_golden(recorder, cli, claude, home, shop):
    for number in (1, 2):
        session = claude("/home/dev/shop", branch="fix/bug-1-cart", seed=number)
        session.add_prompt(f"Fix BUG-1, attempt {number}")
        session.add_shell_call("make", "ValueError: no such target", 2).add_answer(
            "Fixed."
        ).save_transcripts()
    # Ids and times are seeded by the working directory, so it is substituted afterwards.
    for transcript in (home / ".claude").rglob("*.jsonl"):
        transcript.write_text(transcript.read_text().replace("/home/dev/shop", str(shop)))
    log = format_session_log(("/manage-issue", "2026-03-02T09:00:00Z", "unknown.jsonl"))
    body = "# Cart total is wrong\n\n## Summary\nThe total in `shop/cart.py` ignores VAT.\n"
    write_issue(shop, "P1-BUG-001-cart.md", body + log, status="open", captured_at=START.date())
    write_issue(
        shop,
        "P2-BUG-002-cart.md",
        body,
        status="done",
        captured_at=START.date(),
        completed_at=(START + DAY).date(),
    )
    write_loop(
        shop / ".loops" / ".running" / "fix-types.",
        [{"event": "loop_start", "ts": "2026-03-02T09:00:00Z"}],
        status="running",
        current_state="check",
        iteration=3,
        updated_at="2026-03-02T09:30:00Z",
    )
    for command_line in (
        "issues",
        "issues BUG-1",
        "issues duplicates",
        "issues summary",
        "issues trends",
        "issues topic cart",
        "issues loops",
        "context BUG-1 --effort",
        "issues file-failures --dry-run",
        "issues file-failures --yes",
    ):
        recorder.run_command(command_line, "--project", shop)
    links = cli.run_json("recent", "issue")
    recorder.add_result("recent issue", sorted(links, key=lambda row: (row["ts"], row["evidence"])))
    recorder.assert_matches("project_commands")


def test_model_commands_match_golden(model, recorder, demo_ids):
    model.write_settings(SETTINGS)
    latest = demo_ids[0]
    recorder.run_command("summarize --queue")
    recorder.run_command("summarize", latest)
    recorder.run_command("summarize")
    recorder.run_command("insights", latest)
    recorder.run_command("insights")
    recorder.run_command("tree --project dispatch --build")
    recorder.run_command("tree --project dispatch --expand --limit 2")
    recorder.run_command("sessions --limit 1")
    client = unspool.Client()
    recorder.add_result("Client.topics", client.topics(latest))
    recorder.add_result("Client.insights", client.insights("shop"))
    recorder.add_result("Client.summarize", client.summarize())
    recorder.assert_matches("model_commands")


def test_api_results_match_golden(recorder, demo_ids, cli):
    client, small = unspool.Client(), demo_ids[-1]
    results = {
        "refresh": client.refresh(),
        "sessions": client.sessions("shop", limit=2, offset=1),
        "session": client.session(small, outputs=True),
        "info": client.info("latest", project="dispatch"),
        "entries": list(client.entries(demo_ids[0]))[:8],
        "summary": client.summary("latest", max_tokens=150),
        "search": client.search("token", "shop", limit=3),
        "sql": client.sql("SELECT project, count(*) AS n FROM threads GROUP BY ALL", "shop"),
        "report": client.report("cost-by-month", "shop"),
        "recent": client.recent("commit", "shop", limit=2),
        "corrections": client.corrections("shop"),
        "blame": client.blame("shop/auth/tokens.py", "shop"),
        "uncommitted": client.uncommitted("shop"),
        "topics": client.topics(small),
        "tag": client.tag(small, ["review", "owner=ana"]),
        "parse_transcript": unspool.parse_transcript(cli.run_json("path", demo_ids[4])["path"]),
    }
    for label, result in results.items():
        recorder.add_result(label, result)
    assert isinstance(results["info"].started_at, datetime)
    recorder.assert_matches("api_results")


def describe_signature(function):
    """Return the signature as text, without annotations, which name internal aliases."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in signature.parameters.values()
    ]
    return str(inspect.Signature(parameters))


def describe_field(field):
    type_name = field.type.__name__ if isinstance(field.type, type) else str(field.type)
    type_name = re.sub(r"(\w+\.)+|~", "", type_name)
    return [field.name, field.encode_name, type_name, field.required]


def test_api_types_match_golden(recorder):
    recorder.add_result("__all__", unspool.__all__)
    recorder.add_result("parse_transcript", describe_signature(unspool.parse_transcript))
    methods = (
        "__init__ refresh sessions session info entries summary search sql report recent "
        "corrections blame uncommitted topics insights summarize tag"
    )
    for name in methods.split():
        recorder.add_result(f"Client.{name}", describe_signature(getattr(unspool.Client, name)))
    for struct in (Page, SessionInfo, Message, ToolCall, FileChange, SessionDetail, SearchHit):
        fields = [describe_field(field) for field in msgspec.structs.fields(struct)]
        recorder.add_result(struct.__name__, fields)
    assert issubclass(unspool.UnspoolError, Exception)
    recorder.assert_matches("api_types")


def strip_schema_text(schema):
    """Remove the descriptions and the titles, which the SDK generates, from a JSON schema."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: strip_schema_text(value)
        for key, value in schema.items()
        if key not in ("description", "title")
    }


def test_mcp_tool_schemas_match_golden(recorder):
    async def list_tools():
        async with start_mcp_server() as server:
            return (await server.client.list_tools()).tools

    for tool in asyncio.run(list_tools()):
        schema = strip_schema_text(tool.input_schema)
        recorder.add_result(tool.name, {"read_only": tool.annotations.read_only_hint, **schema})
    recorder.assert_matches("mcp_tools")


def test_module_entry_point_runs_hook_commands(claude):
    """Installed hooks run `python -P -m unspool.cli`, so the module name must not change."""
    claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    command = [sys.executable, "-P", "-m", "unspool.cli"]

    output = subprocess.check_output([*command, "sync", "--json"], env=os.environ)

    assert json.loads(output)["sessions"] == 1
    subprocess.run([*command, "context", "--hook", "--no-sync"], check=True)
