"""Tests of the options and settings that limit a sync to some sources or dates."""

import os
from datetime import timedelta

from tests.support.clock import START
from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    assert_exact_usage,
    query_prompts,
)
from tests.support.turns import save_example_turn
from unspool.core.common.dates import get_now_ms, to_local_datetime
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.history import History


def list_session_ids(cli, *options):
    return {row["id"] for row in cli.run_json("sessions", *options)}


def test_sync_filters_by_agent_and_source(claude, codex, cli, home, monkeypatch):
    first = save_example_turn(claude())
    second = save_example_turn(codex())
    third = save_example_turn(CodexSession(home / "claude", "/p", START - timedelta(days=1)))
    assert cli.run_json("sync", "--agent", "codex")["threads"] == 1
    assert list_session_ids(cli, "--no-sync") == {second.id}
    monkeypatch.chdir(home)
    cli.run_json("sync", "--source", "claude")  # A directory, and also a prefix of source ids.
    assert list_session_ids(cli, "--no-sync") == {second.id, third.id}

    source_id = History().sessions.resolve_thread(third.id).source_id
    save_example_turn(third, "beta")
    assert cli.run_json("sync", "--source", source_id)["files"] == 1
    assert list_session_ids(cli) == {first.id, second.id, third.id}
    assert not any(row["gone"] for row in cli.run_json("sessions"))
    assert "unknown source 'nowhere'" in cli("sync", "--source", "nowhere").err


def test_window_hides_old_threads_and_still_archives_them(home, cli):
    now = to_local_datetime(get_now_ms())
    old = save_example_turn(
        ClaudeSession(home / ".claude", "/p", now - timedelta(days=40)), "zeppelin"
    )
    fork = save_example_turn(old.advance_minutes(60 * 24 * 38).create_fork(), "beta")
    (home / "config.toml").write_text("window_days = 30")
    assert [row["thread_id"] for row in cli.run_json("sessions")] == [fork.id]
    history = History()
    assert dict(query_rows(history, "SELECT thread_id, in_window FROM coverage")) == {
        old.id: False,
        fork.id: True,
    }
    assert (search_hits(history, "zeppelin"), query_prompts(history, fork)) == ([], ["Fix beta"])
    assert_exact_usage(history, fork)

    old.path.unlink()
    (home / "config.toml").unlink()
    assert [hit["thread_id"] for hit in cli.run_json("search", "zeppelin")] == [old.id]


def test_since_applies_until_next_sync(claude, cli):
    older = save_example_turn(claude())
    newer = save_example_turn(claude())
    cli.run_json("sync", "--since", "2026-03-03")
    assert list_session_ids(cli) == {newer.id}
    cli.run_json("sync")
    assert list_session_ids(cli) == {older.id, newer.id}
    result = cli("sync", "--since", "03/02/2026")
    assert (result.status, "day-first" in result.err) == (2, True)


def test_read_only_store_returns_results_of_last_sync(claude, cli, monkeypatch):
    session = save_example_turn(claude(), "zeppelin")
    cli.run_json("sync")
    save_example_turn(claude(), "zeppelin")
    monkeypatch.setattr(os, "access", lambda _path, mode: mode != os.W_OK)  # Also for root.
    result = cli("search", "zeppelin", "--json")
    assert (result.out.count("thread_id"), "read-only" in result.err) == (1, True)
    assert list_session_ids(cli) == {session.id}
