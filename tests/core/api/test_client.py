"""The Python API, and the sandboxed SQL that it and the MCP server run."""

import re
import subprocess
import sys

import pytest

import unspool
from tests.support.paths import DOCS_DIRECTORY
from tests.support.recordings import STORES, install_store
from unspool.core.errors import BadInput

DOCUMENTED_EXAMPLES = re.findall(
    r"(?s)```python\n(.*?)```", (DOCS_DIRECTORY / "api.md").read_text("utf-8")
)


@pytest.mark.parametrize("example", DOCUMENTED_EXAMPLES)
def test_documented_example_prints_its_commented_output(example, claude, shop):
    session = (
        claude(str(shop))
        .add_prompt("Fix the refresh token")
        .add_shell_call("pytest", "1 passed in 1s")
    )
    session.add_edit_call("auth.py", "a", "b").add_answer("Fixed.").save_transcripts()
    (shop / "session.jsonl").write_bytes(session.path.read_bytes())
    process = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    for expected_text in re.findall(r"# → (.+)", example):
        assert expected_text in process.stdout


def test_script_without_main_guard_can_sync_in_parallel(home, claude):
    for number in range(3):  # large enough for the sync to start worker processes
        content = f"line {number}\n" * 700_000
        claude().add_prompt("Read").add_read_call("big.txt", content).save_transcripts()
    script = home / "script.py"
    script.write_text("import unspool\nprint(unspool.Client().sessions().total)")
    assert subprocess.check_output([sys.executable, script], text=True) == "3\n"


@pytest.mark.parametrize("name", [name for name in STORES if "opencode" not in name])
def test_parse_transcript_agrees_with_synced_session(
    name, install_history, recordings_directory, home
):
    install_store(install_history, recordings_directory, name)
    client = unspool.Client()
    client.refresh()
    threads = client.history.stores.get_catalog().threads.values()
    single_file_threads = [
        thread for thread in threads if not thread.parent_id and len(thread.logs) == 1
    ]
    for thread in single_file_threads:
        stored = client.session(thread.id)
        parsed = unspool.parse_transcript(thread.path)
        assert (parsed.messages, parsed.file_changes) == (stored.messages, stored.file_changes)
        stored_inputs = [call.input for call in stored.tool_calls]
        assert [call.input for call in parsed.tool_calls] == stored_inputs
        for field in ("id", "cwd", "branch", "turns", "prompts", "tool_calls", "tokens", "model"):
            assert getattr(parsed.session, field) == getattr(stored.session, field), field
    assert single_file_threads


def test_parse_transcript_creates_no_store(home, codex):
    session = (
        codex()
        .add_prompt("Hello")
        .add_shell_call("ls", "a.py")
        .add_answer("Hi.")
        .save_transcripts()
    )
    assert unspool.parse_transcript(session.path, outputs=True).tool_calls[0].output == "a.py"
    assert not (home / "store").exists()


def test_parse_transcript_rejects_other_and_missing_files(home):
    with pytest.raises(unspool.UnspoolError, match="not a transcript"):
        unspool.parse_transcript(__file__)
    with pytest.raises(unspool.UnspoolError, match="cannot read"):
        unspool.parse_transcript(home / "absent.jsonl")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT p.text, count(*) FROM prompts p JOIN usage_events USING (thread_id) GROUP BY ALL",
        "SELECT count(*) FROM prompts NATURAL JOIN (SELECT thread_id, ts FROM turns)",
        "SELECT t FROM Threads t",
        "SELECT #3, 1 FROM prompts",
        "SELECT c FROM prompts p(a, b, c)",
        "WITH items AS (SELECT COLUMNS('.*_id') FROM main.prompts) FROM items",
    ],
)
def test_sandboxed_sql_returns_same_rows_as_raw_sql(query, claude):
    claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    assert unspool.Client().sql(query) == unspool.Client(raw=True).sql(query) != []


@pytest.mark.parametrize(
    "query",
    [
        "FROM raw.items",
        "FROM history.raw.items",
        "FROM query('FROM history.main.prompts')",
        "FROM prompts, masks_0",
        "FROM read_text('{home}/note.txt')",
        "FROM '{home}/note.txt'",
        "FROM glob('{home}/*')",
        "COPY prompts TO '{home}/out.csv'",
        "ATTACH '{home}/store/cache/history.duckdb'",
        "SELECT 1; DROP VIEW prompts",
        "INSTALL httpfs",
        "SET enable_external_access = true",
    ],
)
def test_sandboxed_sql_rejects_access_outside_masked_views(query, claude, home):
    claude().add_prompt("PASSWORD=hunter2hunter2").save_transcripts()
    (home / "note.txt").write_text("private")
    client = unspool.Client()
    with pytest.raises(BadInput):
        client.sql(query.format(home=home))
    assert client.sql("SELECT text FROM prompts") == [{"text": "PASSWORD=[masked]"}]


def test_sandboxed_sql_times_out(monkeypatch):
    monkeypatch.setattr("unspool.core.cache.sandbox.QUERY_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(BadInput, match="took more than"):
        unspool.Client().sql("SELECT sum(range) FROM range(10000000000000)")
