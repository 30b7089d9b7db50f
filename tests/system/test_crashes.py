"""Killed syncs, full disks, damaged caches and concurrent processes lose and duplicate nothing."""

import os
import resource
import signal
import subprocess
import sys
from compression import zstd
from itertools import count
from random import Random

import duckdb
import pytest

from tests.support.cli import UNSPOOL_COMMAND
from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    assert_exact_usage,
    dump_store_contents,
    read_archived_bytes,
    rebuild_cache,
    sync_new_store,
)
from unspool.core.errors import StoreFull
from unspool.core.sync import cache_writer, checkpoints, runner

# A sync in small batches that kills itself before its nth write to the store. It counts writes and
# not seconds, so that every run stops at the same point.
KILLED_SYNC_SCRIPT = """
import os, signal, sys
from unspool.core.history import History
from unspool.core.sync import checkpoints, pool, runner

WRITE_EVENTS = ("os.rename", "os.remove", "os.link", "os.chmod", "os.truncate", "os.mkdir")
fatal_write = int(sys.argv[1])
write_count = 0

def count_write(event, arguments):
    global write_count
    if event in WRITE_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        write_count += 1
        if write_count == fatal_write:
            os.kill(os.getpid(), signal.SIGKILL)

runner.FIRST_BATCH_BYTES = 20_000
checkpoints.MIN_CHECKPOINT_BYTES = 0
pool.MAX_TASK_JOBS = 1
if sys.argv[2] == "pool":
    pool.MIN_POOL_BYTES = 0
sys.dont_write_bytecode = True
sys.addaudithook(count_write)
History().sync.run_sync()
"""


def add_turn(session, word):
    return (
        session.add_prompt(f"Fix {word}")
        .add_shell_call("make", f"{word} " * 200)
        .add_answer("Fixed")
        .save_transcripts()
    )


@pytest.fixture
def sessions(claude, codex):
    roots = [
        add_turn(create_session(), "alpha") for create_session in (claude, codex, claude, codex)
    ]
    return roots + [add_turn(root.create_fork(), "beta") for root in roots]


def run_killed_sync(fatal_write, mode="alone"):
    """Run the script. This also waits for its workers, which inherit its error pipe."""
    command = [sys.executable, "-c", KILLED_SYNC_SCRIPT, str(fatal_write), mode]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def assert_store_is_complete(history, sessions):
    assert_exact_usage(history, *sessions)
    assert [read_archived_bytes(history, s) for s in sessions] == [
        s.path.read_bytes() for s in sessions
    ]
    assert dump_store_contents(history) == dump_store_contents(sync_new_store(history))


@pytest.mark.parametrize(("mode", "kills"), [("alone", 6), ("pool", 3)])
def test_sync_recovers_from_sigkill_at_random_writes(mode, kills, sessions, history):
    rng = Random(mode)
    statuses = []
    for number in range(kills):
        statuses.append(run_killed_sync(rng.randint(1, 110), mode).returncode)
        # The last commit is still readable.
        assert history.sql.execute_query("FROM usage_events").columns
        for session in rng.sample(sessions, 4):
            add_turn(session, f"round{number}")
    assert set(statuses) <= {0, -signal.SIGKILL}
    assert statuses.count(0) < kills / 2
    history.sync.run_sync()
    assert_store_is_complete(history, sessions)


def raise_at_call(monkeypatch, owner, name, call=1, error=KeyboardInterrupt):
    """Make the function `name` of `owner` raise `error` at the call numbered `call`."""
    original = getattr(owner, name)
    calls = count(1)

    def wrapper(*arguments, **options):
        if next(calls) == call:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, wrapper)


def test_interrupted_first_sync_retains_committed_batches(sessions, history, monkeypatch):
    monkeypatch.setattr(runner, "FIRST_BATCH_BYTES", 15_000)
    raise_at_call(monkeypatch, cache_writer, "save_manifest", call=2)
    with pytest.raises(KeyboardInterrupt):
        history.sync.run_sync()
    committed_count = len(query_rows(history, "FROM threads"))
    assert 0 < committed_count < len(sessions)
    assert history.sync.run_sync().files == len(sessions) - committed_count
    assert_store_is_complete(history, sessions)


def test_bytes_archived_before_crash_are_parsed_after_source_is_deleted(
    claude, history, monkeypatch
):
    session = add_turn(claude(), "alpha")
    history.sync.run_sync()
    add_turn(session, "zeppelin")
    raise_at_call(monkeypatch, cache_writer.CacheWriter, "commit_snapshot")
    with pytest.raises(KeyboardInterrupt):
        history.sync.run_sync()
    session.path.unlink()
    history.sync.run_sync()
    assert_exact_usage(history, session)


def test_truncated_archive_file_is_completed_from_source(claude, history):
    session = add_turn(claude(), "alpha")
    history.sync.run_sync()
    (file,) = history.store.archive.glob("claude/*.zst")
    for cut in (3, 400, file.stat().st_size):
        os.truncate(file, max(0, file.stat().st_size - cut))
        assert read_archived_bytes(rebuild_cache(history), session) == session.path.read_bytes()
        assert_exact_usage(history, session)


@pytest.mark.parametrize("limit", [1000, 200_000], ids=["archive", "snapshot"])
def test_sync_reports_full_disk_and_recovers(limit, sessions, history):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    history.sync.run_sync()
    for session in sessions:
        add_turn(session, "zeppelin")
    # Under the limit Python would leave truncated bytecode files for the other tests.
    unspool = [sys.executable, "-B", *UNSPOOL_COMMAND[1:]]
    sync, listing = (
        subprocess.run(
            [*unspool, command], capture_output=True, text=True, preexec_fn=limit_file_size
        )
        for command in ("sync", "sessions")
    )
    assert sync.returncode == 1
    assert "no disk space is left" in sync.stderr
    assert listing.returncode == 0
    assert "Fix " in listing.stdout
    history.sync.run_sync()
    assert_store_is_complete(history, sessions)


def test_keyboard_interrupt_in_duckdb_does_not_discard_cache(claude, history, monkeypatch):
    session = add_turn(claude(), "alpha")
    history.sync.run_sync()
    epoch = history.stores.get_manifest().epoch
    add_turn(session, "beta")
    interrupt = duckdb.InterruptException("Interrupted")
    raise_at_call(monkeypatch, cache_writer.CacheWriter, "commit_snapshot", error=interrupt)
    with pytest.raises(duckdb.InterruptException):
        history.sync.run_sync()
    history.sync.run_sync()
    assert history.stores.get_manifest().epoch == epoch


def test_truncated_compressed_source_is_read_up_to_the_truncation(codex, history):
    session = add_turn(codex(), "alpha")
    first_turn = session.path.read_bytes()
    content = add_turn(session, "beta").path.read_bytes()
    compressor = zstd.ZstdCompressor()
    first_block = compressor.compress(first_turn, compressor.FLUSH_BLOCK)
    second_block = compressor.compress(content[len(first_turn) :], compressor.FLUSH_FRAME)
    compressed_path = session.path.with_name(f"{session.path.name}.zst")
    session.path.unlink()

    compressed_path.write_bytes(first_block + second_block[:20])
    assert history.sync.run_sync().notes == []
    assert read_archived_bytes(history, session) == first_turn
    compressed_path.write_bytes(first_block + second_block)
    history.sync.run_sync()
    assert read_archived_bytes(history, session) == content


def test_sync_preserves_cache_when_disk_is_full(claude, history, monkeypatch):
    session = add_turn(claude(), "alpha")
    history.sync.run_sync()
    add_turn(session, "beta")
    disk_full_error = ValueError("An IO error occurred: 'No space left on device (os error 28)'")
    raise_at_call(monkeypatch, cache_writer.IndexWriter, "commit", error=disk_full_error)
    with pytest.raises(StoreFull):
        history.sync.run_sync()
    assert search_hits(history, "kind:prompt") == [(session.id, "prompt")]
    history.sync.run_sync()
    assert_store_is_complete(history, [session])


def overwrite_with_noise(file):
    """Corrupt `file` without changing its size or modification time."""
    status = file.stat()
    file.chmod(0o600)
    file.write_bytes(Random(0).randbytes(status.st_size))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def truncate_to_half(file):
    file.chmod(0o600)
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize(
    ("pattern", "damage", "then_grows"),
    [
        ("manifest", overwrite_with_noise, False),
        ("snapshots/*.duckdb", overwrite_with_noise, False),
        ("snapshots/*.duckdb", overwrite_with_noise, True),
        ("snapshots/*.duckdb", truncate_to_half, False),
        ("snapshots/*.rows/*.jsonl", truncate_to_half, True),
        ("index/meta.json", overwrite_with_noise, True),
        ("index/*.idx", truncate_to_half, False),
        ("index/*.term", os.unlink, True),
        ("checkpoints/*", truncate_to_half, True),
    ],
)
def test_damaged_cache_is_rebuilt(pattern, damage, then_grows, claude, cli, history, monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_BYTES", 0)
    session = claude()
    words = ["alpha", "beta"]
    for word in words:
        add_turn(session, word)
        history.sync.run_sync()
    assert [damage(file) for file in history.store.cache.glob(pattern)]
    if then_grows:
        words.append("gamma")
        add_turn(session, "gamma")
    assert len(cli.run_json("search", "kind:prompt fix")) == len(words)
    assert cli.run_json("sql", "SELECT count(*) AS n FROM usage_events") == [{"n": 2 * len(words)}]


SQL_SHELL_SCRIPT = """
import duckdb, sys
shell = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "read-only")
for query in sys.stdin:
    print(shell.execute(query).fetchall(), flush=True)
shell.close()
"""


@pytest.mark.parametrize("mode", ["read-only", "read-write"])
def test_open_sql_shell_does_not_block_sync(mode, claude, history):
    session = add_turn(claude(), "alpha")
    history.sync.run_sync()
    database = history.store.public_database
    database.chmod(0o644)
    command = [sys.executable, "-c", SQL_SHELL_SCRIPT, database, mode]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as shell:

        def run_query(query):
            print(query, file=shell.stdin)
            return shell.stdout.readline().strip()

        assert run_query("SELECT count(*) FROM prompts") == "[(1,)]"
        assert_exact_usage(history, session)
        add_turn(session, "beta")
        history.sync.run_sync()
        if mode == "read-write":  # this reaches the snapshot that would be recycled next
            run_query("DELETE FROM raw.responses")
        else:
            add_turn(session, "gamma")
            history.sync.run_sync()
        assert run_query("SELECT count(*) FROM prompts") == "[(1,)]"
    add_turn(session, "delta")
    history.sync.run_sync()
    assert_exact_usage(history, session)


CONCURRENT_CLIENT_SCRIPT = """
import os, sys
from unspool.core.history import History

history = History()
previous_count = 0
while not os.path.exists(sys.argv[2]):
    if sys.argv[1] == "sync":
        history.sync.run_sync()
    [(count,)] = history.sql.execute_query("SELECT count(*) FROM prompts").rows
    assert count >= previous_count, "the prompt count decreased"
    previous_count = count
    results = history.search.run_query("fix")
    assert all(results.get_snippet(hit) for hit in results.get_top_hits(50))
    print(flush=True)
"""


def test_concurrent_syncs_and_reads_succeed(claude, history, home):
    session = claude()
    stop = home / "stop"
    others = [
        subprocess.Popen(
            [sys.executable, "-c", CONCURRENT_CLIENT_SCRIPT, role, stop], stdout=subprocess.PIPE
        )
        for role in ("sync", "sync", "read")
    ]
    try:
        assert all(other.stdout.readline() for other in others)
        for number in range(4):
            add_turn(session, f"round{number}")
            history.sync.run_sync()
            assert len(search_hits(history, "kind:prompt")) == number + 1
    finally:
        stop.touch()
        for other in others:
            other.communicate(timeout=120)
    assert [other.returncode for other in others] == [0, 0, 0]
    assert_store_is_complete(history, [session])
