"""Compatibility of shared targets across releases.

`fixtures/target-5` was published by the last release whose cache version was also the target
format. Every later release must open it, so it never changes. The host `laptop` published three
transcripts with blobs and two tags, and the host `desktop` one transcript without blobs.
"""

import hashlib
import json
import subprocess
import sys
from compression import zstd

import duckdb
import pytest

from tests.support.paths import FIXTURES_DIRECTORY
from tests.support.targets import add_turn, query_target
from unspool.core.config import paths

STORED_TARGET = FIXTURES_DIRECTORY / "target-5" / "team.duckdb.zst"
PARENT_ID = "448b79bf-ec39-4b9e-8c13-4ea988e0adf3"
FORK_ID = "8a1cadb6-086e-45a9-a662-f345b1108cb8"
CODEX_ID = "019cb2ec-f680-73be-8c05-886a8162fe3e"
WITHOUT_BLOBS_ID = "69790c63-cfa2-42ea-b9d6-38861eb89637"
THREADS_QUERY = """
    SELECT id, parent_id, title,
        (SELECT sum(output_tokens)::BIGINT FROM usage_events WHERE thread_id = t.id) AS tokens,
        (SELECT count(*) FROM commits WHERE thread_id = t.id) AS commit_count
    FROM threads t ORDER BY title
"""
EXPECTED_THREADS = [
    (PARENT_ID, None, "Do alpha", 708, 1),
    (FORK_ID, PARENT_ID, "Do beta", 1073, 1),
    (WITHOUT_BLOBS_ID, None, "Do delta", 1290, 1),
    (CODEX_ID, None, "Do gamma", 1233, 1),
]
TRANSCRIPT_SHA256 = {
    "ac3edf4e335d9a235402838cc5332948d0f7e3633ef3b678ecf96f5b95c109b1",
    "3e3d471b2e520e6b7d99fe95147478c6bf968a25789fc63415c92515b5618b1b",
    "61a964fbd9a41f4b318798f5d45c1d733db75041271e135c37ca83fc83c6da65",
}
COLUMNS_QUERY = """
    SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
    WHERE NOT internal ORDER BY ALL
"""
NEWER_CACHE_SCRIPT = """
from unspool.core.config import paths
paths.CACHE_VERSION += 1
from unspool.cli.main import main
main()
"""


@pytest.fixture
def stored_target(tmp_path):
    path = tmp_path / "stored.duckdb"
    path.write_bytes(zstd.decompress(STORED_TARGET.read_bytes()))
    return path


def query_threads(machine, *options):
    return [tuple(row.values()) for row in machine.run_json(*options, "sql", THREADS_QUERY)]


def publish_with_newer_cache_version(machine, target):
    """Publish from `machine` as a release whose `CACHE_VERSION` is one higher."""
    machine.activate()
    command = [sys.executable, "-c", NEWER_CACHE_SCRIPT, "sync", "--target", target]
    subprocess.run(command, check=True, capture_output=True)


def query_with_duckdb_cli(target, query):
    """Return the rows of `query` as dicts, from the DuckDB 1.5 command-line program."""
    options = ["-readonly", "-bail", "-json", "-no-init"]
    command = [sys.executable, "-m", "duckdb_cli", *options, target, query]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_stored_target_answers_queries(machine_a, stored_target):
    assert query_threads(machine_a, "--db", stored_target) == EXPECTED_THREADS
    sessions = machine_a.run_json("--db", stored_target, "sessions", "--tag", "owner=alice")
    assert [(session["id"], session["host"]) for session in sessions] == [(PARENT_ID, "laptop")]
    hits = machine_a.run_json("--db", stored_target, "search", "gamma.py")
    assert {hit["thread_id"] for hit in hits} == {CODEX_ID}
    assert machine_a("--db", stored_target, "check").status == 0


def test_stored_target_is_pulled_with_transcripts_and_tags(machine_a, stored_target):
    machine_a.configure(
        f'[[targets]]\nname = "t"\nduckdb = "{stored_target}"\n[[sources]]\ntarget = "t"'
    )
    assert machine_a.run_json("sync")["threads"] == 4
    assert query_threads(machine_a) == EXPECTED_THREADS
    assert [session["id"] for session in machine_a.run_json("sessions", "--tag", "star")] == [
        PARENT_ID
    ]
    assert "Do delta" in machine_a("show", WITHOUT_BLOBS_ID).out

    for thread_id in (PARENT_ID, CODEX_ID):
        assert machine_a("restore", thread_id).status == 0
    restored = [
        *machine_a.home.glob(".claude/**/*.jsonl"),
        *machine_a.home.glob(".codex/**/*.jsonl"),
    ]
    assert {hashlib.sha256(path.read_bytes()).hexdigest() for path in restored} == TRANSCRIPT_SHA256


def test_stored_target_accepts_a_publish(machine_a, stored_target):
    session = add_turn(machine_a.create_claude_session(seed="new"), "omega")
    assert machine_a.publish(stored_target)["logs"] == 1
    expected = [*EXPECTED_THREADS, (session.id, None, "Do omega", session.usage.output_tokens, 1)]
    assert query_threads(machine_a, "--db", stored_target) == expected
    assert machine_a("--db", stored_target, "check").status == 0
    assert not machine_a.publish(stored_target)["wrote"]


def test_new_target_has_the_columns_of_the_stored_target(machine_a, target, stored_target):
    """If this fails, restore the column, or raise `TARGET_FORMAT` and add a fixture."""
    add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    assert query_target(stored_target, "FROM unspool_rows.format") == [(paths.TARGET_FORMAT,)]
    assert query_target(target, COLUMNS_QUERY) == query_target(stored_target, COLUMNS_QUERY)


def test_newer_cache_version_does_not_lock_out_other_machines(machine_a, machine_b, target):
    add_turn(machine_a.create_claude_session(), "alpha")
    add_turn(machine_b.create_claude_session(), "beta")
    publish_with_newer_cache_version(machine_a, target)
    assert (machine_a.store / "cache" / f"v{paths.CACHE_VERSION + 1}").is_dir()

    assert machine_b.publish(target)["logs"] == 1
    assert len(machine_b.run_json("--db", target, "sessions")) == 2
    assert machine_b("--db", target, "check").status == 0
    content = target.read_bytes()
    publish_with_newer_cache_version(machine_a, target)
    assert not machine_b.publish(target)["wrote"]
    assert target.read_bytes() == content


def test_newer_cache_version_publishes_changed_rows_again(machine_a, target):
    add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    # Simulate the rows, and their digests, that a reader with a bug would have published.
    with duckdb.connect(target) as connection:
        connection.execute("UPDATE unspool_rows.items SET text = 'misread' WHERE kind = 'prompt'")
        connection.execute(
            "UPDATE unspool_rows.ledger SET blocks = json_merge_patch(blocks, ?)",
            ['{"items": {"0": "outdated"}}'],
        )
    assert not machine_a.publish(target)["wrote"]

    publish_with_newer_cache_version(machine_a, target)
    assert query_target(target, "SELECT text FROM prompts") == [("Do alpha",)]


@pytest.mark.parametrize("is_compacted", [False, True])
def test_target_and_all_views_open_with_duckdb_1_5(machine_a, target, is_compacted):
    """MotherDuck accepts no later client, and other SQL clients may not have upgraded."""
    session = add_turn(machine_a.create_claude_session(), "alpha")
    add_turn(session.create_fork(), "beta")
    add_turn(machine_a.create_codex_session(), "gamma")
    other = add_turn(machine_a.create_claude_session(), "delta")
    machine_a("tag", session.id, "star")
    machine_a.publish(target)
    if is_compacted:
        machine_a("forget", other.id, "--yes")

    [row] = query_with_duckdb_cli(target, "SELECT version() AS version")
    assert row["version"].startswith("v1.5.")
    views_query = "SELECT schema_name || '.' || view_name FROM duckdb_views() WHERE NOT internal"
    views = [name for (name,) in query_target(target, views_query)]
    assert {"main.threads", "main.usage_events", "raw.items"} <= set(views)
    # Casting each row to text makes DuckDB evaluate all its columns.
    query = " UNION ALL ".join(
        f"SELECT '{view}' AS name, count(t::VARCHAR) AS row_count FROM {view} t" for view in views
    )
    row_counts = {row["name"]: row["row_count"] for row in query_with_duckdb_cli(target, query)}
    assert row_counts == dict(query_target(target, query))


def test_logs_of_unknown_agent_are_skipped_and_preserved(machine_a, machine_b, target):
    """A newer release can publish an agent for which this release has no reader."""
    add_turn(machine_a.create_claude_session(), "alpha")
    future = add_turn(machine_a.create_codex_session(), "gamma")
    machine_a.publish(target)
    with duckdb.connect(target) as connection:
        connection.execute("""
            UPDATE unspool_rows.ledger SET name = replace(name, 'codex/', 'future/'),
                entry = replace(replace(entry, '"codex/', '"future/'), '"codex"', '"future"');
            DELETE FROM unspool_rows.verdicts
        """)

    add_turn(machine_b.create_claude_session(), "beta")
    assert machine_b.publish(target)["logs"] == 1
    assert query_target(target, f"SELECT agent FROM threads WHERE id = '{future.id}'") == [
        ("future",)
    ]
    assert len(machine_b.run_json("--db", target, "sessions")) == 3
    assert len(machine_b.run_json("--db", target, "search", "kind:prompt")) == 2
