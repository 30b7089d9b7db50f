"""Publishing to a target, and reading from it."""

import random
import re
import shutil
import subprocess
import sys
from operator import itemgetter

import duckdb
import pytest

from tests.support.machines import THREAD_TOTALS_QUERY
from tests.support.recordings import STORES, install_store
from tests.support.secrets import API_KEY, SECRET_MARKER, add_secrets
from tests.support.targets import add_turn, dump_target_bytes, query_target
from unspool.core.config.paths import TARGET_FORMAT
from unspool.core.targets.blobs import CHUNK_BYTES


def hash_host_rows(target, host):
    """Return the count and a hash of the rows of `host` in each table."""
    names = "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'unspool_rows'"
    tables = set(query_target(target, names)) - {("format",)}
    query = "SELECT count(*), sum(hash(t)) FROM unspool_rows.{} t WHERE host = '{}'"
    return {table: query_target(target, query.format(table, host)) for (table,) in tables}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_overlapping_histories_match_one_combined_history(
    machine_a, machine_b, machine, target, order
):
    add_turn(machine_a.create_claude_session(), "alpha")
    add_turn(machine_b.create_codex_session(), "beta")
    identical = add_turn(machine_a.create_codex_session(), "same")
    longer = add_turn(machine_a.create_claude_session(), "long")
    parent = add_turn(machine_a.create_claude_session(), "up")
    machine_b.copy_from(identical.path, machine_a)
    machine_b.copy_from(longer.path, machine_a)
    add_turn(longer, "further")
    # Only b has the fork, and without the parent it cannot tell the copies from its own records.
    fork = add_turn(parent.create_fork(), "down")
    unmarked = fork.path.read_text().replace(parent.id, fork.id)
    machine_b.copy_from(fork.path, machine_a).write_text(unmarked)
    fork.path.unlink()
    combined = machine("combined")
    combined.configure(
        "".join(
            f'[[sources]]\nagent = "{agent}"\npath = "{member.home}/.{agent}"\n'
            for member in (machine_a, machine_b)
            for agent in ("claude", "codex")
        )
    )

    first, second = ({"a": machine_a, "b": machine_b}[name] for name in order)
    first.publish(target)
    first_rows = hash_host_rows(target, first.name)
    second.publish(target)

    assert hash_host_rows(target, first.name) == first_rows
    assert machine_a.query_totals("--db", target) == combined.query_totals()
    overlapping = (identical, longer, parent, fork)
    expected_tokens = sum(session.usage.output_tokens for session in overlapping)
    ids = ", ".join(f"'{session.id}'" for session in overlapping)
    total = f"SELECT sum(output_tokens) FROM usage_events WHERE thread_id IN ({ids})"
    assert query_target(target, total) == [(expected_tokens,)]
    assert machine_b("--db", target, "check").status == 0
    fields = ("id", "turns", "output_tokens", "cost_usd", "commits", "threads")
    on_target = machine_b.run_json("--db", target, "sessions")
    local_rows = combined.run_json("sessions")
    select_fields = itemgetter(*fields)
    assert list(map(select_fields, on_target)) == list(map(select_fields, local_rows))
    assert {session["host"] for session in on_target} == {"a", "b"}
    assert not first.publish(target)["wrote"]


@pytest.mark.parametrize("name", [name for name in STORES if name.startswith("recorded")])
@pytest.mark.parametrize("blobs", ["true", "false"])
def test_target_results_match_local_cache(
    name, blobs, install_history, recordings_directory, cli, home, target
):
    install_store(install_history, recordings_directory, name)
    (home / "config.toml").write_text(f'[[targets]]\nname="t"\nduckdb="{target}"\nblobs={blobs}')
    assert cli("sync").status == 0

    excluded = {"uncommitted-work"}  # depends on the current time
    if blobs == "false":
        excluded |= {"item-by-id", "term-matches"}

    def run_reports(*options):
        reports = cli.run_json(*options, "report", "--all")
        return {
            report["name"]: report["rows"] for report in reports if report["name"] not in excluded
        }

    assert run_reports("--db", "t") == run_reports()
    assert cli.run_json("--db", "t", "check") == cli.run_json("check")
    exported = ("export", "usage_events", "commits", "prompts", "--include-messages")
    in_mirror = cli.run_json("--db", "t", *exported)
    local_rows = cli.run_json(*exported)
    for row in (*in_mirror, *local_rows):
        row.pop("source_id", None)
        row.pop("log", None)
    assert sorted(map(str, in_mirror)) == sorted(map(str, local_rows))
    local_totals = cli.run_json("sql", THREAD_TOTALS_QUERY)
    assert cli.run_json("--db", "t", "sql", THREAD_TOTALS_QUERY) == local_totals


def test_unchanged_publish_writes_nothing(machine_a, target):
    machine_a("tag", add_turn(machine_a.create_claude_session(), "alpha").id, "star")
    assert machine_a.publish(target)["wrote"]
    before = target.read_bytes()
    repeated = machine_a.publish(target)
    assert repeated["wrote"] is False
    assert repeated["statements"] == 2
    assert target.read_bytes() == before


def test_statement_count_is_independent_of_changed_log_count(machine_a, machine_b, target):
    sessions = [add_turn(machine_a.create_claude_session(), f"word{n}") for n in range(9)]
    add_turn(machine_b.create_claude_session(), "beta")
    machine_b.publish(target)
    machine_a.publish(target)
    counts = []
    for changed in (sessions[:3], sessions):
        for session in changed:
            add_turn(session, "more")
        counts.append(machine_a.publish(target)["statements"])
    assert counts == [30, 30]
    appended_chunks_query = "SELECT count(*) FROM unspool_rows.chunks WHERE position > 0"
    assert query_target(target, appended_chunks_query) == [(12,)]
    assert len(machine_a.query_totals("--db", target)) == 10
    assert machine_a.query_totals()[0] in machine_a.query_totals("--db", target)


# Publishes one log in each batch, and kills itself in the batch that its last argument numbers.
KILLED_PUBLISH_SCRIPT = """
import os, signal, sys
from unspool.cli.main import main
from unspool.core.targets import publish
from unspool.core.targets.connection import Target

publish.BATCH_BYTES = 1
remaining_batches = int(sys.argv.pop())
execute = Target.execute

def execute_or_die(target, statement, **parameters):
    global remaining_batches
    if statement.startswith("INSERT INTO {rows}.ledger"):
        remaining_batches -= 1
    if remaining_batches == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return execute(target, statement, **parameters)

Target.execute = execute_or_die
main()
"""


@pytest.mark.parametrize("batches", [1, 3, 4])
def test_next_publish_finishes_killed_publish(machine_a, target, batches):
    sessions = [
        add_turn(machine_a.create_claude_session(), "alpha"),
        add_turn(machine_a.create_codex_session(), "beta"),
    ]
    machine_a.publish(target)
    sessions += [
        add_turn(sessions[0].create_fork(), "gamma"),
        add_turn(machine_a.create_claude_session(), "delta"),
    ]
    add_turn(sessions[0], "more")
    add_turn(sessions[1], "more")
    command = [
        sys.executable,
        "-c",
        KILLED_PUBLISH_SCRIPT,
        "sync",
        "--target",
        target,
        str(batches),
    ]
    assert subprocess.run(command).returncode == -9
    assert machine_a("--db", target, "check").status == 0
    assert machine_a.publish(target)["logs"] == 5 - batches
    assert machine_a.query_totals("--db", target) == machine_a.query_totals()


def test_publish_masks_secrets_unless_raw(machine_a, machine_b, machine, target):
    session = add_secrets(machine_a.create_claude_session())
    add_secrets(machine_a.create_codex_session())
    machine_a("tag", session.id, f"key={API_KEY}")
    machine_a.publish(target, "--raw")
    assert API_KEY in machine_b("--db", target, "show", session.id, "--raw").out
    machine_a.publish(target)
    assert re.findall(b".{60}" + SECRET_MARKER.encode(), dump_target_bytes(target), re.DOTALL) == []
    output = machine("c")("--db", target, "show", session.id, "--blobs", "--raw").out
    assert "[masked]" in output
    assert SECRET_MARKER not in output


def test_publish_without_blobs_sends_messages_but_no_output(machine_a, machine_b, target):
    machine_a.configure(f'[[targets]]\nname = "team"\nduckdb = "{target}"\nblobs = false')
    session = (
        machine_a.create_claude_session()
        .add_prompt("Count them")
        .add_shell_call("wc -l x", "a\nwalrus\nb\nc")
        .add_answer("Four.")
    )
    session.save_transcripts()
    machine_a("sync")
    assert b"walrus" not in dump_target_bytes(target)
    output = machine_b("--db", target, "show", session.id, "--blobs").out
    assert all(text in output for text in ("Count them", "wc -l x", "Four."))
    assert [hit["kind"] for hit in machine_b.run_json("--db", target, "search", "four")] == [
        "answer"
    ]
    machine_a.configure("")
    machine_a.publish(target)
    assert [hit["kind"] for hit in machine_b.run_json("--db", target, "search", "walrus")] == [
        "output"
    ]


def test_mirror_is_separate_from_local_history(machine_a, machine_b, target):
    session = add_turn(machine_a.create_claude_session(), "alpha")
    own = add_turn(machine_b.create_claude_session(), "beta")
    machine_a.publish(target)
    machine_b.publish(target)
    assert machine_b("--db", target, "show", session.id).out == machine_a(
        "show", session.id
    ).out.replace("shop ·", "shop@a ·")
    add_turn(session, "later")
    machine_a.publish(target)

    def search_thread_ids(query, *options):
        return {hit["thread_id"] for hit in machine_b.run_json(*options, "search", query)}

    assert (
        search_thread_ids("later.py", "--db", target)
        == search_thread_ids("do host:a", "--db", target)
        == {session.id}
    )
    assert search_thread_ids("do") == {own.id}
    assert len(list(machine_b.store.glob("cache/targets/*/archive/claude/*"))) == 2
    assert machine_b("--db", target, "sync").status == 2


def test_pulled_sessions_are_not_published_again(machine_a, machine_b, target, tmp_path):
    remote_session = add_turn(machine_a.create_claude_session(), "alpha")
    shared_session = add_secrets(machine_b.create_claude_session())
    machine_a.copy_from(shared_session.path, machine_b)
    machine_a.publish(target)
    machine_b.configure(f'[[targets]]\nname = "t"\nduckdb = "{target}"\n[[sources]]\ntarget = "t"')
    assert machine_b.run_json("sync")["sessions"] == 2
    assert API_KEY in machine_b("show", shared_session.id, "--raw").out
    machine_b("sync")
    other = tmp_path / "other.duckdb"
    machine_b.publish(other)
    assert query_target(other, "SELECT id FROM threads") == [(shared_session.id,)]
    assert query_target(target, "SELECT count(*) FROM unspool_rows.ledger WHERE host = 'b'") == [
        (1,)
    ]
    add_turn(remote_session, "later")
    machine_a.publish(target)
    machine_b("sync")
    assert {hit["thread_id"] for hit in machine_b.run_json("search", "later host:a")} == {
        remote_session.id
    }


def test_tags_and_their_removals_are_published(machine_a, machine_b, target):
    session = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a("tag", session.id, "star", "owner=a")
    machine_a.publish(target)

    def query_tags():
        return sorted(query_target(target, "SELECT key, value FROM tags"), key=str)

    assert query_tags() == [("owner", "a"), ("star", None)]
    assert len(machine_b.run_json("--db", target, "tag", session.id[:6], "owner=b")) == 2
    machine_a("tag", session.id, "star", "--remove")
    machine_a.publish(target)
    machine_b.publish(target)
    assert query_tags() == [("owner", "b")]
    assert [
        s["id"] for s in machine_a.run_json("--db", target, "sessions", "--tag", "owner=b")
    ] == [session.id]
    assert machine_b.run_json("--db", target, "search", "alpha tag:owner=b")
    assert machine_b("--db", target, "sql", "DELETE FROM unspool_tags.marks").status == 1


def test_forget_removes_session_from_target_and_mirrors(machine_a, machine_b, target):
    forgotten = add_turn(machine_a.create_claude_session(), "walrus")
    retained = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a("tag", forgotten.id, "about=walrus")
    machine_a.publish(target)
    add_turn(machine_b.create_claude_session(), "beta")
    machine_b.publish(target)
    assert machine_b.run_json("--db", target, "search", "walrus")
    target.chmod(0o660)
    unpublished = add_turn(machine_a.create_claude_session(), "private")

    assert f"copy from {target}" in machine_a("forget", forgotten.id, "--yes").out
    assert b"walrus" not in dump_target_bytes(target)
    assert machine_b.run_json("--db", target, "search", "walrus") == []
    threads = {thread_id for (thread_id,) in query_target(target, "SELECT id FROM threads")}
    assert len(threads) == 2
    assert retained.id in threads
    assert unpublished.id not in threads
    assert machine_b("--db", target, "check").status == 0
    assert target.stat().st_mode & 0o777 == 0o660
    assert not machine_b.publish(target)["wrote"]


def test_any_machine_retries_failed_compaction(machine_a, machine_b, target):
    forgotten = add_turn(machine_a.create_claude_session(), "walrus")
    add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    add_turn(machine_b.create_claude_session(), "beta")
    machine_b.publish(target)
    blocking_directory = target.with_name(f".{target.name}.draft")
    blocking_directory.mkdir()
    assert "cannot use the target" in machine_a("forget", forgotten.id, "--yes").err
    assert b"walrus" in target.read_bytes()

    blocking_directory.rmdir()
    assert machine_b.publish(target)["wrote"]
    assert b"walrus" not in dump_target_bytes(target)
    assert not machine_b.publish(target)["wrote"]


def test_publish_retries_without_memory_limit(machine_a, target, monkeypatch):
    def set_low_memory_limit(connection, _store):
        connection.execute("SET memory_limit = '2MB'")

    monkeypatch.setattr("unspool.core.targets.service.limit_memory", set_low_memory_limit)
    add_turn(machine_a.create_claude_session(), "alpha")
    assert machine_a.publish(target)["logs"] == 1
    assert query_target(target, "SELECT text FROM prompts") == [("Do alpha",)]


def test_forget_removes_tags_of_subagent_with_short_id(machine_a, target):
    session = machine_a.create_claude_session().add_prompt("Go")
    with session.launch_subagent("Look", "Look") as agent:
        agent.add_answer("Seen")
        agent.path = session.path.with_name("agent-1a2b3c4d.jsonl")
    session.save_transcripts()
    shutil.rmtree(session.path.with_suffix(""))  # old versions wrote no side files
    add_turn(machine_a.create_claude_session(), "alpha")
    machine_a("tag", "1a2b3c4d", "about=walrus")
    assert machine_a.publish(target)["marks"] == 1
    machine_a("forget", session.id, "--yes")
    assert query_target(target, "FROM unspool_tags.marks") == []


def test_long_line_is_published_in_small_chunks(machine_a, machine_b, target):
    session = machine_a.create_claude_session().add_prompt("Go")
    for word in ("first", "second"):
        output = random.Random(word).randbytes(3 * CHUNK_BYTES).hex()
        session.add_shell_call(f"cat {word}", output).add_answer("Ok.").save_transcripts()
        machine_a.publish(target)
        assert output in machine_b("--db", target, "show", session.id, "--blobs", "--json").out
    [(max_chunk_bytes,)] = query_target(
        target, "SELECT max(octet_length(data)) FROM unspool_rows.chunks"
    )
    assert max_chunk_bytes < CHUNK_BYTES


def test_locally_lost_history_stays_in_target(machine_a, target):
    lost = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    shutil.rmtree(machine_a.store)
    lost.path.unlink()
    add_turn(machine_a.create_claude_session(), "beta")
    machine_a.publish(target)
    assert query_target(target, "SELECT count(*) FROM prompts") == [(2,)]


@pytest.mark.parametrize("blobs", ["true", "false"])
def test_older_format_is_readable_and_migrated(machine_a, machine_b, target, blobs):
    add_turn(machine_a.create_claude_session(), "alpha")
    add_turn(machine_a.create_codex_session(code_mode=True), "gamma")
    add_turn(machine_b.create_claude_session(), "beta")
    machine_a.configure(f"[[targets]]\nname = 'team'\nduckdb = '{target}'\nblobs = {blobs}")
    machine_a("sync")
    waits_query = "SELECT count(wait_ms), count(duration_ms) FROM items WHERE agent = 'codex'"
    as_published = query_target(target, waits_query)
    assert as_published == [(2, 4)]
    with duckdb.connect(target) as connection:
        connection.execute("UPDATE unspool_rows.format SET version = 4")
        for column in ("by_user", "in_script"):
            connection.execute(f"ALTER TABLE unspool_rows.items DROP COLUMN {column}")
        connection.execute("DROP TABLE unspool_rows.mentions")
    assert machine_b.run_json("--db", target, "search", '"Do alpha"')
    assert (
        f"`unspool sync --target {target}` to upgrade" in machine_b("--db", target, "sessions").err
    )
    machine_b.publish(target)
    assert query_target(
        target, "SELECT count(*) FROM items WHERE kind = 'prompt' AND NOT by_user"
    ) == [(3,)]
    assert query_target(target, waits_query) == as_published


def test_newer_format_is_rejected(machine_a, target):
    add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    with duckdb.connect(target) as connection:
        connection.execute(f"UPDATE unspool_rows.format SET version = {TARGET_FORMAT + 1}")
    before = target.read_bytes()
    for command in (["sync", "--target", target], ["--db", target, "sessions"]):
        result = machine_a(*command)
        assert result.status == 1
        assert "from a newer unspool" in result.err
    assert target.read_bytes() == before


def test_failing_target_does_not_block_sync_or_other_targets(machine_a, target, tmp_path):
    busy, foreign, text = (tmp_path / name for name in ("busy.db", "foreign.db", "notes.txt"))
    text.write_text("not a database")
    with duckdb.connect(foreign) as connection:
        connection.execute("CREATE VIEW threads AS SELECT 'mine' AS id")
    paths = (
        busy,
        tmp_path / "unmounted/x.db",
        foreign,
        text,
        machine_a.store / "cache/history.duckdb",
        target,
    )
    machine_a.configure(
        "".join(f'[[targets]]\nname = "t{n}"\nduckdb = "{p}"\n' for n, p in enumerate(paths))
    )
    add_turn(machine_a.create_claude_session(), "alpha")
    lock_command = [
        sys.executable,
        "-c",
        f"import duckdb; c = duckdb.connect('{busy}'); print(); input()",
    ]
    with subprocess.Popen(lock_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        result = machine_a("sync")
        process.communicate(b"\n")

    assert result.status == 1
    assert result.out.splitlines()[1:] == ["Published 1 file and 0 tags to t5."]
    for reason in (
        "t0: it is busy",
        "unmounted does not exist",
        "t2: ",
        "t3: ",
        "inside the store directory",
    ):
        assert reason in result.err
    assert query_target(foreign, "FROM threads") == [("mine",)]
    assert text.read_text() == "not a database"
    assert len(machine_a.run_json("sessions", "--no-sync")) == 1
    assert target.stat().st_mode & 0o077 == 0
