"""Tests of the Codex reader, for each client version, on synthetic rollouts."""

import json
import sqlite3
from compression import zstd
from contextlib import closing
from copy import deepcopy
from itertools import count

import pytest

from tests.support.codex_sessions import save_without_turn_ids
from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    assert_exact_usage,
    assert_items_are_consistent,
    get_parent_link,
    load_item_bodies,
    query_prompts,
    query_usage,
    read_archived_bytes,
)
from tests.support.turns import add_example_turn
from unspool.core.demo.builder import TokenUsage
from unspool.core.demo.codex_records import serialize_usage

UNDONE_QUERY = "SELECT list(undone ORDER BY number) FROM turns"


def migrate_rollout(session, removed_prompt=None):
    """Rewrite `session` as `codex migrate-rollouts` does, without the turn of `removed_prompt`."""
    session_meta, *records = deepcopy(session.records)
    session_meta["payload"]["history_mode"] = "paginated"
    lines = [session_meta]
    turn_numbers = count()
    is_removed = False
    for record in records:
        payload = record["payload"]
        kind = payload.get("type")
        if kind == "user_message":
            is_removed = payload["message"] == removed_prompt
        if is_removed or record["type"] == "session_meta" or kind == "thread_rolled_back":
            continue
        if kind == "user_message":
            started = {"type": "task_started", "turn_id": f"rollout-{next(turn_numbers)}"}
            lines.append({**record, "payload": started})
        if name := {"user_message": "UserMessage", "agent_message": "AgentMessage"}.get(kind):
            item = {"type": name, "id": "item", "content": [{"text": payload["message"]}]}
            record["payload"] = {"type": "item_completed", "item": item}
        lines.append(record)
    session.records[:] = [{**line, "ordinal": index} for index, line in enumerate(lines)]
    return session.save_transcripts()


@pytest.mark.parametrize("style", ["0.98", "0.98 migrated", "0.130", "0.177"])
def test_fork_chain_synced_in_reverse_order_is_counted_once(style, codex, history):
    chain = [add_example_turn(codex(legacy=style != "0.177"), "alpha")]
    for word in ("beta", "gamma", "delta"):
        chain.append(add_example_turn(chain[-1].create_fork(), word))
    for session in reversed(chain):
        session.save_transcripts()
        if style.startswith("0.98"):
            save_without_turn_ids(session)
        if style.endswith("migrated"):
            migrate_rollout(session)
        history.sync.run_sync()
    assert_exact_usage(history, *chain)
    assert [query_prompts(history, thread) for thread in chain] == [
        [f"Fix {word}"] for word in ("alpha", "beta", "gamma", "delta")
    ]
    assert get_parent_link(history, chain[3]) == (chain[2].id, "fork", chain[0].id)
    assert {thread for thread, _ in search_hits(history, "beta")} == {chain[1].id}
    turns = history.sessions.load_transcript(history.sessions.resolve_thread(chain[3].id)).turns
    assert [turn.inherited for turn in turns] == [True, True, True, False]


@pytest.mark.parametrize("legacy", [True, False])
def test_fork_of_missing_parent_counts_only_its_own_turns(legacy, codex, history):
    parent = add_example_turn(codex(legacy=legacy), "alpha")
    fork = add_example_turn(parent.create_fork(), "beta").save_transcripts()
    unused = parent.create_fork().save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, fork, unused)
    assert query_prompts(history, fork) == ["Fix beta"]
    assert get_parent_link(history, unused) == (parent.id, "fork", parent.id)


def test_fork_with_damaged_first_line_is_not_identified_as_its_parent(codex, history):
    parent = add_example_turn(codex(legacy=True), "alpha").save_transcripts()
    fork = add_example_turn(parent.create_fork(), "beta").save_transcripts()
    fork.path.write_bytes(fork.path.read_bytes()[9:])
    history.sync.run_sync()
    assert [query_prompts(history, thread) for thread in (parent, fork)] == [
        ["Fix alpha"],
        ["Fix beta"],
    ]
    assert [query_usage(history, thread)[0] for thread in (parent, fork)] == [2, 2]


def test_fork_without_turn_ids_starts_after_last_count_shared_with_parent(codex, history):
    parent = add_example_turn(codex(legacy=True), "alpha")
    add_example_turn(parent, "beta").rewind_last_turn()
    add_example_turn(parent, "gamma")
    fork = save_without_turn_ids(add_example_turn(parent.create_fork(), "delta"))
    migrate_rollout(save_without_turn_ids(parent), removed_prompt="Fix beta")
    history.sync.run_sync()
    assert_exact_usage(history, fork)
    assert query_prompts(history, fork) == ["Fix delta"]


def test_unrelated_threads_with_equal_counts_are_both_counted(codex, history):
    sessions = [add_example_turn(codex(legacy=True, seed=1), "alpha") for _ in range(2)]
    for session in sessions:
        save_without_turn_ids(session, "0.77.0")
    history.sync.run_sync()
    assert sessions[0].usage == sessions[1].usage
    assert_exact_usage(history, *sessions)
    assert len(history.search.list_sessions()) == 2


def test_migration_preserves_ids_and_previous_version(codex, history):
    session = save_without_turn_ids(
        add_example_turn(add_example_turn(codex(legacy=True), "alpha"), "beta")
    )
    history.sync.run_sync()
    ids_query = "SELECT id, turn_id FROM items WHERE kind <> 'context' ORDER BY seq"
    before = query_rows(history, ids_query)
    migrate_rollout(session)
    history.sync.run_sync()
    assert query_rows(history, ids_query) == before
    assert query_rows(history, "SELECT versions FROM files") == [(2,)]
    assert_exact_usage(history, session)


@pytest.mark.parametrize("legacy", [True, False], ids=["rollback", "revert"])
def test_withdrawn_turns_are_undone_and_retain_their_usage(legacy, codex, history):
    session = add_example_turn(
        add_example_turn(codex(legacy=legacy), "alpha"), "beta"
    ).rewind_last_turn()
    add_example_turn(session, "beta").rewind_last_turn()
    add_example_turn(session, "beta").save_transcripts()
    history.sync.run_sync()
    assert query_rows(history, UNDONE_QUERY) == [([False, True, True, False],)]
    assert_exact_usage(history, session)
    assert_items_are_consistent(history)


def test_rollback_counts_only_turns_with_a_prompt(codex, history):
    session = (
        add_example_turn(add_example_turn(codex(legacy=True), "alpha"), "beta")
        .add_compaction("So far")
        .rewind_last_turn()
    )
    add_example_turn(session, "gamma").save_transcripts()
    history.sync.run_sync()
    assert query_rows(history, UNDONE_QUERY) == [([False, True, True, False],)]


def test_old_rollout_resumed_by_new_client_counts_each_response_once(codex, history):
    session = save_without_turn_ids(add_example_turn(codex(legacy=True), "alpha"), "0.77.0")
    session.total_usage = TokenUsage()  # The cumulative count restarts.
    save_without_turn_ids(add_example_turn(session, "beta"), "0.77.0")
    session.legacy = False
    add_example_turn(session, "gamma").save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, session)
    assert query_rows(
        history, "SELECT basis, count(*) FROM usage_events GROUP BY 1 ORDER BY 1"
    ) == [
        ("counter", 4),
        ("record", 2),
    ]


def test_token_count_in_next_turn_that_repeats_record_is_not_a_response(codex, history):
    session = codex().add_prompt("Fix alpha")
    interrupted_usage = session.add_response_usage("Working")
    session.add_interrupt().add_prompt("Fix beta")
    info = {
        "total_token_usage": serialize_usage(session.total_usage),
        "last_token_usage": serialize_usage(interrupted_usage),
    }
    session.add_event("token_count", info=info)
    session.add_answer("Fixed").save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, session)


@pytest.mark.parametrize("ending", ["finished", "killed", "old client"])
def test_review_adds_no_prompt_and_hides_none(ending, codex, history):
    session = add_example_turn(codex(legacy=True), "alpha")
    session.add_event("entered_review_mode", user_facing_hint="the diff")
    session.add_event("task_started", turn_id=session.generate_uuid7())
    session.add_event("user_message", message="Review the current changes")
    if ending != "killed":
        session.add_event("exited_review_mode")
        session.add_event("task_complete")
    add_example_turn(add_example_turn(session, "beta"), "gamma").save_transcripts()
    if ending == "old client":
        save_without_turn_ids(session)
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "Fix beta", "Fix gamma"]
    expected_status = "interrupted" if ending == "killed" else "completed"
    assert query_rows(history, "SELECT status FROM items WHERE tool = 'review'") == [
        (expected_status,)
    ]
    assert history.sessions.resolve_thread(session.id).totals.turns == 4


@pytest.mark.parametrize("legacy", [True, False])
def test_subagent_task_is_not_a_prompt(legacy, codex, history):
    session = codex(legacy=legacy).add_prompt("Go")
    with session.launch_subagent("Look", "Count the files") as agent:
        agent.add_answer("Twelve")
    session.add_answer("Done").save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, session, agent)
    assert get_parent_link(history, agent) == (session.id, "subagent", session.id)
    assert query_rows(history, "SELECT text FROM prompts") == [("Go",)]
    assert search_hits(history, "kind:task") == [(agent.id, "task")]


def test_shell_results_are_parsed_in_every_format(codex, history):
    session = codex(legacy=True).add_prompt("Go")
    wrapped = json.dumps({"output": "one\n", "metadata": {"exit_code": 1}})
    session.add_tool_call("shell", {"command": ["bash", "-lc", "make one"]}, wrapped)
    session.add_tool_call(
        "shell_command", {"command": "make two"}, "Exit code: 2\nWall time: 1\nOutput:\ntwo"
    )
    running = "Chunk ID: 1\nProcess running with session ID 7\nOutput:\nthree"
    session.add_tool_call("exec_command", {"cmd": "make three"}, running)
    session.add_tool_call(
        "write_stdin", {"session_id": 7}, "Process exited with code 3\nOutput:\nlate"
    )
    session.add_refused_call("make four").add_interrupt("make five").save_transcripts()
    history.sync.run_sync()
    calls = [
        (body.text, item.exit_code, item.status, body.output[:5])
        for item, body in load_item_bodies(history, session)
    ]
    assert calls == [
        ("make one", 1, "failed", "one\n"),
        ("make two", 2, "failed", "two"),
        ("make three", 3, "failed", "three"),
        ("", None, "completed", "late"),
        ("make four", None, "refused", "exec_"),
        ("make five", None, "interrupted", "abort"),
    ]
    assert_items_are_consistent(history)


def test_code_mode_shows_each_command_and_its_output_once(codex, history):
    session = codex(code_mode=True).add_prompt("Go").add_shell_call("make", "zeppelin", exit_code=2)
    session.records[-2]["payload"]["output"][1]["text"] = "zeppelin"  # `text(result.output)`
    session.save_transcripts()
    history.sync.run_sync()
    assert search_hits(history, "zeppelin") == [(session.id, "output")]
    assert [(item.exit_code, body.output) for item, body in load_item_bodies(history, session)] == [
        (None, ""),
        (2, "zeppelin"),
    ]
    assert_items_are_consistent(history)


def test_compressed_and_archived_rollout_stays_one_thread(codex, history, home):
    session = add_example_turn(codex(), "alpha").save_transcripts()
    compressed_path = session.path.with_suffix(".jsonl.zst")
    compressed_path.write_bytes(zstd.compress(session.path.read_bytes()))
    content = add_example_turn(session, "beta").save_transcripts().path.read_bytes()
    history.sync.run_sync()
    assert_exact_usage(history, session)  # The uncompressed file takes precedence.

    archived_path = home / ".codex" / "archived_sessions" / compressed_path.name
    archived_path.parent.mkdir()
    archived_path.write_bytes(zstd.compress(content[:900]) + zstd.compress(content[900:]))
    session.path.unlink()
    compressed_path.unlink()
    history.sync.run_sync()
    assert_exact_usage(history, session)
    assert query_rows(history, "SELECT path, archived, gone FROM threads") == [
        (str(archived_path), True, False)
    ]
    assert read_archived_bytes(history, session) == content


def test_damaged_compressed_rollout_does_not_affect_other_threads(codex, history):
    intact = add_example_turn(codex(), "alpha").save_transcripts()
    corrupt = add_example_turn(codex(), "beta").save_transcripts()
    corrupt.path.rename(corrupt.path.with_suffix(".jsonl.zst"))
    (warning,) = history.sync.run_sync().notes
    assert corrupt.path.name in warning
    assert_exact_usage(history, intact)
    assert query_usage(history, corrupt)[0] == 0


def test_side_stores_are_read_from_codex_sqlite_home(codex, history, home, monkeypatch):
    session = (
        add_example_turn(codex(), "alpha")
        .add_title("First name")
        .save_transcripts()
        .add_title("Second name")
        .save_transcripts()
    )
    monkeypatch.setenv("CODEX_SQLITE_HOME", str(home))
    with closing(sqlite3.connect(home / "state_9.sqlite")) as database:
        database.executescript(
            f"CREATE TABLE threads (archived, id); INSERT INTO threads VALUES (1, '{session.id}')"
        )
    with closing(sqlite3.connect(home / "thread_history_9.sqlite")) as database:
        database.execute("CREATE TABLE unsupported (x)")
    with closing(sqlite3.connect(home / "logs_2.sqlite", isolation_level=None)) as logs:
        logs.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE logs (id INTEGER PRIMARY KEY, ts, level, feedback_log_body, thread_id)
        """)
        for level in ("WARN", "TRACE", "ERROR"):
            logs.execute(
                "INSERT INTO logs VALUES (NULL, 1772442000, ?, 'x', ?)", (level, session.id)
            )
            (warning,) = history.sync.run_sync().notes
    assert "thread_history_9.sqlite: no such table" in warning
    assert query_rows(history, "SELECT title, archived FROM threads") == [("Second name", True)]
    assert query_rows(history, "SELECT thread_id, data ->> 'level' FROM events ORDER BY 2") == [
        (session.id, "ERROR"),
        (session.id, "WARN"),
    ]
