"""Tests of the OpenCode reader, on synthetic databases and JSON stores."""

import json
import shutil
import sqlite3
from itertools import count

import pytest

from tests.support.opencode_database import OpenCodeDatabase
from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    assert_items_are_consistent,
    dump_store_contents,
    get_failed_checks,
    get_parent_link,
    load_item_bodies,
    query_prompts,
    query_usage,
    sync_new_store,
)
from unspool.core.archive.directory import Archive
from unspool.core.archive.log import ArchivedLog
from unspool.core.sync.jobs import SyncScope

START_MS = 1_772_442_000_000
ONE_RESPONSE_USAGE = (1, 10, 20, 100, 40)


@pytest.fixture
def root(home):
    return home / ".local/share/opencode"


@pytest.fixture
def create_database(root):
    """Return a factory of databases in `root`, which share one clock and one sequence of ids."""
    databases = []
    timestamps = count(START_MS, 1000)
    id_numbers = count()

    def create(name="opencode.db"):
        databases.append(OpenCodeDatabase(root / name, timestamps, id_numbers))
        return databases[-1]

    yield create
    for database in databases:
        database.connection.close()


def build_bash_part(status, **state):
    state = {"status": status, "input": {"command": "make"}, **state}
    return {"type": "tool", "tool": "bash", "callID": "call_1", "state": state}


def test_rows_updated_between_syncs_match_single_sync(create_database, history):
    database = create_database()
    session = database.add_session()
    database.add_turn(session, "alpha", build_bash_part("running"))
    history.sync.run_sync()
    assert query_rows(history, "SELECT status FROM items WHERE kind = 'tool'") == [("open",)]
    done = json.dumps(build_bash_part("completed", output="zeppelin", metadata={"exit": 2}))
    database.execute("UPDATE part SET data = ? WHERE data LIKE '%running%'", [done])
    database.execute("UPDATE session SET title = 'Named'")
    history.sync.run_sync()
    ((item, body),) = load_item_bodies(history, session)
    assert (item.status, item.exit_code, body.output) == ("failed", 2, "zeppelin")
    assert query_usage(history, session) == ONE_RESPONSE_USAGE
    assert history.sessions.resolve_thread(session.id).title == "Named"
    assert dump_store_contents(history) == dump_store_contents(sync_new_store(history))
    assert_items_are_consistent(history)


def test_message_without_valid_time_retains_its_position(create_database, history):
    database = create_database()
    session = database.add_session()
    database.add_turn(session, "alpha")
    database.add_turn(session, "beta", time={"created": 7})
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "Fix beta"]
    assert query_usage(history, session)[0] == 2


def test_reverted_messages_leave_totals_and_stay_in_archive(create_database, history):
    database = create_database()
    session = database.add_session()
    database.add_turn(session, "alpha")
    reverted = database.add_turn(session, "zeppelin")
    history.sync.run_sync()
    database.execute("DELETE FROM message WHERE id IN (?, ?)", reverted)
    database.execute("DELETE FROM part WHERE message_id IN (?, ?)", reverted)
    database.add_turn(session, "beta")
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "Fix beta"]
    assert (query_usage(history, session)[0], search_hits(history, "zeppelin")) == (2, [])
    archive = Archive(history.store)
    older = ArchivedLog(archive, archive.build_stem(f"opencode/{session.id}")).versions[0]
    assert b"zeppelin" in b"".join(older.iter_lines())

    database.connection.executescript("DELETE FROM session; DELETE FROM message; DELETE FROM part")
    history.sync.run_sync()
    assert history.sessions.resolve_thread(session.id).gone
    assert query_prompts(history, session) == ["Fix alpha", "Fix beta"]


def test_forks_are_detected_by_message_times(create_database, history):
    database = create_database()
    parent = database.add_session()
    database.add_turn(parent, "alpha")
    fork = database.add_fork(parent, directory="/home/dev/shop/api")
    database.add_turn(fork, "beta")
    unused = database.add_fork(fork)
    history.sync.run_sync()
    assert get_parent_link(history, fork) == (parent.id, "fork", parent.id)
    assert get_parent_link(history, unused) == (fork.id, "fork", parent.id)
    assert [query_usage(history, thread)[0] for thread in (parent, fork, unused)] == [1, 1, 0]
    assert search_hits(history, "alpha") == [(parent.id, "prompt")]
    assert get_failed_checks(history) == {}


def test_sessions_started_in_same_millisecond_are_not_forks(create_database, history):
    database = create_database()
    sessions = [database.add_session(), database.add_session()]
    sessions += [database.add_session(sessions[0]), database.add_session(sessions[0])]
    for session in sessions:
        database.add_turn(session, "alpha", time={"created": START_MS + 10**6})
    history.sync.run_sync()
    assert [query_usage(history, session) for session in sessions] == [ONE_RESPONSE_USAGE] * 4
    assert [get_parent_link(history, thread)[1] for thread in sessions] == [
        None,
        None,
        "subagent",
        "subagent",
    ]
    assert sorted(kind for _, kind in search_hits(history, "alpha")) == [
        "prompt",
        "prompt",
        "task",
        "task",
    ]


def test_database_overrides_imported_json_store(create_database, history, root):
    database = create_database("not-yet.db")
    session = database.add_session()
    database.add_turn(session, "alpha")
    database.export_json_store()
    part = min(root.glob("storage/part/*/*.json"))
    full_text = part.read_text()
    part.write_text(full_text[:9])
    history.sync.run_sync()
    assert get_failed_checks(history) == {"unknown-lines": 1}
    part.write_text(full_text)
    history.sync.run_sync()
    assert (get_failed_checks(history), query_usage(history, session)) == ({}, ONE_RESPONSE_USAGE)

    database.add_turn(session, "beta")
    database.connection.close()
    database.path.rename(root / "opencode.db")
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "Fix beta"]
    assert not history.sessions.resolve_thread(session.id).gone


def test_channel_databases_are_read_and_newer_copy_is_used(create_database, history, monkeypatch):
    stable = create_database()
    beta = create_database("opencode-beta.db")
    configured = create_database("../custom.db")
    monkeypatch.setenv("OPENCODE_DB", str(configured.path))
    for database, word in ((stable, "alpha"), (beta, "beta")):
        shared = database.add_session(session_id="ses_shared")
        database.add_turn(shared, word)
    unique = configured.add_session()
    configured.add_turn(unique, "gamma")
    for scope in (SyncScope(), SyncScope(full=True)):
        history.sync.run_sync(scope)
        assert query_prompts(history, shared) == ["Fix beta"]
        assert query_prompts(history, unique) == ["Fix gamma"]
        assert query_rows(history, "SELECT max(versions) FROM files") == [(1,)]


def test_truncated_output_is_read_only_from_tool_output_directory(
    create_database, history, root, home
):
    database = create_database()
    session = database.add_session()
    (root / "tool-output").mkdir()
    (root / "tool-output/tool_1").write_text("the whole zeppelin")
    (home / "secret").write_text("hunter2")
    paths = ("/elsewhere/tool-output/tool_1", str(home / "secret"))
    parts = [
        build_bash_part("completed", output="cut", metadata={"outputPath": path}) for path in paths
    ]
    database.add_turn(session, "x", *parts)
    history.sync.run_sync()
    assert [body.output for _, body in load_item_bodies(history, session)] == [
        "the whole zeppelin",
        "cut",
    ]
    assert search_hits(history, "zeppelin") == [(session.id, "output")]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE session_v2 (id)",
        "ALTER TABLE part RENAME TO piece",
        "ALTER TABLE session DROP COLUMN time_updated",
        "ALTER TABLE part RENAME COLUMN message_id TO owner",
    ],
)
def test_unsupported_layout_is_reported_and_other_databases_are_read(
    change, create_database, history
):
    supported = create_database()
    unsupported = create_database("opencode-next.db")
    for database in (unsupported, supported):
        session = database.add_session()
        database.add_turn(session, "alpha")
    unsupported.execute(change)
    for _ in range(2):
        (warning,) = history.sync.run_sync().notes
        assert "opencode-next.db" in warning
    assert query_usage(history, session) == ONE_RESPONSE_USAGE
    supported.execute("DELETE FROM session")
    history.sync.run_sync()
    assert history.sessions.resolve_thread(session.id).gone


def test_pre_1_0_store_is_reported_as_unsupported(history, root):
    (root / "storage/session/info").mkdir(parents=True)
    (root / "storage/session/info/ses_1.json").write_text("{}")
    (warning,) = history.sync.run_sync().notes
    assert "layout" in warning


def test_invalid_column_values_affect_only_their_rows(create_database, history):
    database = create_database()
    session = database.add_session()
    _, answer = database.add_turn(session, "alpha")
    for name, data in (("prt_a", None), ("prt_b", 7), ("prt_c", b"\xff"), ("prt_d", "[]")):
        database.execute(
            "INSERT INTO part VALUES (?, ?, ?, 'soon', ?)", (name, answer, session.id, data)
        )
    database.execute("UPDATE session SET time_updated = NULL, time_created = -1e300, title = x'ff'")
    assert history.sync.run_sync().notes == []
    assert query_usage(history, session) == ONE_RESPONSE_USAGE
    assert get_failed_checks(history) == {"unknown-lines": 4}


def read_file_states(directory):
    files = (file for file in directory.rglob("*") if file.is_file())
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}


@pytest.mark.parametrize("state", ["live", "closed", "copied with its log", "left by a crash"])
def test_sync_writes_nothing_and_reads_no_credentials(
    state, create_database, history, root, monkeypatch
):
    database = create_database(
        "../source/opencode.db" if state.startswith(("copied", "left")) else "opencode.db"
    )
    session = database.add_session()
    database.add_turn(session, "alpha")
    for table in ("account", "control_account", "credential", "session_share"):
        database.connection.executescript(
            f"CREATE TABLE {table} (x); INSERT INTO {table} VALUES ('hunter2')"
        )
    (root / "auth.json").write_text("hunter2")
    if state == "closed":
        database.connection.close()
    elif state != "live":
        suffixes = ("", "-wal", "-shm") if state == "left by a crash" else ("", "-wal")
        for suffix in suffixes:
            shutil.copy(f"{database.path}{suffix}", root)
    tables = set()
    connect = sqlite3.connect

    def connect_with_authorizer(*arguments, **options):
        def authorize(action, table, *_):
            if action == sqlite3.SQLITE_READ:
                tables.add(table)
            return sqlite3.SQLITE_OK

        connection = connect(*arguments, **options)
        connection.set_authorizer(authorize)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_authorizer)
    before = read_file_states(root)
    history.sync.run_sync()
    after = read_file_states(root)
    if state == "live":  # In one process, SQLite shares the writer's mapping of this file.
        del before[root / "opencode.db-shm"], after[root / "opencode.db-shm"]
    assert after == before
    assert tables == {"sqlite_master", "session", "message", "part"}
    assert query_usage(history, session) == ONE_RESPONSE_USAGE
    archive = Archive(history.store)
    archived_logs = (
        ArchivedLog(archive, stem).get_current_version().iter_lines()
        for stem in archive.list_stems()
    )
    assert not any(b"hunter2" in line for lines in archived_logs for line in lines)
