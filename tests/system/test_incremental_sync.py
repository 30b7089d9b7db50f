"""Many incremental syncs give the same result as one sync of the complete files, or a rebuild."""

import os
import shutil
from collections import Counter
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from random import Random

import duckdb
import pytest

from tests.support.claude_sessions import copy_fork_records
from tests.support.codex_sessions import save_without_turn_ids
from tests.support.store_comparison import (
    assert_exact_usage,
    dump_store_contents,
    get_failed_checks,
    rebuild_cache,
    sync_new_store,
)
from tests.support.turns import add_example_turn
from unspool.core.archive import frames
from unspool.core.cache import snapshots
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.readers import base
from unspool.core.sync import checkpoints, pool, runner


def add_varied_turn(session, word):
    session.add_prompt(f"Größe {word}").add_thinking("Hm")
    session.add_shell_call(f"make {word}", "failed", exit_code=1)
    return (
        session.add_edit_call("a.py", "a", word)
        .add_refused_call("rm -r", "no, keep it")
        .add_answer(f"Did {word}")
    )


def write_history(home, starts):
    """Write sessions with forks, rewinds and sub-agents in every supported client format."""

    def create_claude_session():
        return ClaudeSession(home / ".claude", "/home/dev/shop", next(starts))

    def create_codex_session(**options):
        return CodexSession(home / ".codex", "/home/dev/api", next(starts), **options)

    root = add_varied_turn(create_claude_session(), "alpha").add_shell_call("make", "line\n" * 7000)
    with root.launch_subagent("Look", "Look around") as agent:
        agent.add_shell_call("ls").add_answer("Seen")
    fork = add_varied_turn(root.create_fork(), "beta").rewind_last_turn()
    add_varied_turn(fork, "gamma").add_title("Named").save_transcripts()
    add_varied_turn(root.add_compaction("So far"), "delta").save_transcripts()
    for version in ("1.0.100", "2.0.30", "2.1.199", "unmarked"):
        parent = add_varied_turn(create_claude_session(), version)
        child = copy_fork_records(version, parent, create_claude_session())
        add_varied_turn(child, "child").save_transcripts()
        grandchild = copy_fork_records(version, child, create_claude_session())
        add_varied_turn(grandchild, "grandchild").save_transcripts()
        add_varied_turn(parent, "parent").save_transcripts()
    for options in ({"legacy": True}, {}, {"code_mode": True}):
        first = add_varied_turn(create_codex_session(**options), "one")
        with first.launch_subagent("Look", "Look around") as agent:
            agent.add_answer("Seen")
        add_varied_turn(first.create_fork(), "two").save_transcripts()
        add_varied_turn(first, "three").rewind_last_turn()
        add_varied_turn(first, "four").add_title("Named").save_transcripts()
    old = add_varied_turn(create_codex_session(legacy=True), "old")
    save_without_turn_ids(add_varied_turn(old.create_fork(), "older"))
    save_without_turn_ids(old)


def copy_in_random_pieces(complete_directory, home, history, rng, sync_count):
    """Copy the files to `home` in interleaved random pieces, with syncs in between."""
    pieces = {}
    transcripts = {}
    for file in sorted(file for file in complete_directory.rglob("*") if file.is_file()):
        content = file.read_bytes()
        cuts = [rng.randint(0, len(content)) for _ in range(rng.randint(0, 4))]
        # Move some cuts to the end of a record, before or after its newline.
        cuts = [
            rng.choice([offset, *[max(0, content.find(b"\n", offset) + n) for n in (0, 1)]])
            for offset in cuts
        ]
        ends = [0, *sorted(cuts), len(content)]
        pieces[file.relative_to(complete_directory)] = [content[a:b] for a, b in pairwise(ends)]
    write_order = [path for path, parts in pieces.items() for _ in parts]
    rng.shuffle(write_order)
    sync_points = rng.sample(range(len(write_order)), sync_count)
    for number, path in enumerate(write_order):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        with (home / path).open("ab") as file:
            file.write(pieces[path].pop(0))
        if number in sync_points:
            history.sync.run_sync()
            assert_incremental_transcripts_match(history, transcripts)
    history.sync.run_sync()
    assert_incremental_transcripts_match(history, transcripts)


def assert_incremental_transcripts_match(history, transcripts):
    """Extend `transcripts` as an open explorer does, and compare each with a full load."""
    for thread in history.stores.get_catalog().threads.values():
        transcripts[thread.id] = history.sessions.load_transcript(
            thread, previous=transcripts.get(thread.id)
        )
        assert transcripts[thread.id] == history.sessions.load_transcript(thread)


@pytest.fixture
def fast_paths(monkeypatch):
    """Make small files use the code paths of large ones, and count how often each is used."""
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_BYTES", 0)
    monkeypatch.setattr(base, "BATCH_BYTES", 3000)
    monkeypatch.setattr(frames, "FRAME_BYTES", 5000)
    path_counts = Counter()
    load_reader = checkpoints.load_reader
    commit_snapshot = snapshots.PendingSnapshot.commit_snapshot
    snapshot_inodes = set()

    def load_and_count_reader(*arguments):
        reader = load_reader(*arguments)
        path_counts["resumed"] += bool(reader.offset)
        return reader

    def commit_and_count_snapshot(snapshot):
        path = commit_snapshot(snapshot)
        # The file stays open, so its inode can only appear again if the snapshot is recycled.
        inode = os.fstat(open_files.enter_context(path.open("rb")).fileno()).st_ino
        path_counts["recycled"] += inode in snapshot_inodes
        snapshot_inodes.add(inode)
        return path

    monkeypatch.setattr(checkpoints, "load_reader", load_and_count_reader)
    monkeypatch.setattr(snapshots.PendingSnapshot, "commit_snapshot", commit_and_count_snapshot)
    with ExitStack() as open_files:
        yield path_counts


def assert_matches_single_sync(history, path_counts):
    incremental_contents = dump_store_contents(history)
    assert path_counts["resumed"]
    assert path_counts["recycled"]
    assert dump_store_contents(sync_new_store(history)) == incremental_contents
    assert dump_store_contents(rebuild_cache(history)) == incremental_contents
    assert get_failed_checks(history) == {}


@pytest.mark.parametrize("seed", range(2))
def test_files_written_in_random_pieces_match_single_sync(
    seed, fast_paths, home, history, start_times, tmp_path, monkeypatch
):
    if seed % 2:  # with commits in the middle of a sync
        monkeypatch.setattr(runner, "FIRST_BATCH_BYTES", 20_000)
    write_history(tmp_path / "finished", start_times)
    copy_in_random_pieces(tmp_path / "finished", home, history, Random(seed), sync_count=7)
    assert_matches_single_sync(history, fast_paths)


def test_recordings_written_in_random_pieces_match_single_sync(
    fast_paths, recordings_directory, home, history, tmp_path
):
    for agent in ("claude", "codex"):
        ignore_databases = shutil.ignore_patterns("*.sqlite")
        shutil.copytree(
            recordings_directory / "recorded" / agent,
            tmp_path / "finished" / f".{agent}",
            ignore=ignore_databases,
        )
    copy_in_random_pieces(tmp_path / "finished", home, history, Random(0), sync_count=7)
    assert_matches_single_sync(history, fast_paths)


def test_early_job_result_does_not_overwrite_committed_ownership(claude, history, monkeypatch):
    parent = add_example_turn(claude(), "alpha")
    child = copy_fork_records("2.0.30", parent, claude())
    add_example_turn(child, "beta").save_transcripts()
    history.sync.run_sync()
    child.save_transcripts()
    add_example_turn(parent.advance_minutes(60 * 48), "gamma").save_transcripts()
    monkeypatch.setattr(runner, "FIRST_BATCH_BYTES", 1)
    # As in the pool, where every job may be done before the first result is consumed.
    monkeypatch.setattr(
        pool, "run_jobs", lambda function, jobs: nullcontext([function(job) for job in jobs])
    )
    history.sync.run_sync()
    assert_exact_usage(history, parent, child)


@pytest.mark.parametrize("sessions_in_a_batch", [1.5, 6])
def test_long_sync_commits_after_last_week(sessions_in_a_batch, home, history, monkeypatch):
    def write_session(days_ago):
        start = datetime.now(UTC) - timedelta(days=days_ago)
        session = ClaudeSession(home / ".claude", "/home/dev/shop", start)
        return add_example_turn(session, "alpha").save_transcripts()

    def record_searchable_threads(_done, _total):
        searchable.append(
            {hit.thread.id for hit in history.search.run_query("alpha").get_top_hits(100)}
        )

    recent = [write_session(days_ago) for days_ago in (1, 3, 6)]
    older = [write_session(days_ago) for days_ago in range(8, 14)]
    searchable = []
    size = older[0].path.stat().st_size
    monkeypatch.setattr(runner, "FIRST_BATCH_BYTES", int(sessions_in_a_batch * size))
    history.sync.run_sync(progress=record_searchable_threads)
    assert {session.id for session in recent} in searchable


@pytest.mark.parametrize("count", [0, 1, 3])
def test_log_condition_matches_lists_of_any_length(count):
    keys = [2**52 + 2 * n for n in range(count)]
    query = (
        f"FROM range({2**52}, {2**52 + 2000}) t(log) WHERE {build_log_condition(keys)} ORDER BY log"
    )
    assert [log for (log,) in duckdb.connect().execute(query).fetchall()] == keys
