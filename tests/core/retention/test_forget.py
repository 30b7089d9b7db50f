"""Forgetting a session removes it from every store and excludes it from later syncs."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from unittest.mock import Mock

import duckdb
import pytest

from tests.support.queries import search_hits
from tests.support.recordings import install_store
from tests.support.retention import (
    InteractiveStdin,
    archive_and_delete,
    dump_tables,
    find_files_containing,
    read_files,
    rebuild_cache,
)
from unspool.core.archive.log import ArchivedLog
from unspool.core.history import History
from unspool.core.sync import pool, service
from unspool.core.sync.forget import erase

SECRET = "xylophagous"


def write_secret_session(create_session):
    session = (
        create_session().add_prompt(f"The password is {SECRET}").add_thinking(f"So it is {SECRET}.")
    )
    session.add_shell_call(f"grep {SECRET} .env", f"KEY={SECRET}\n" * 3000)
    with session.launch_subagent(f"Look for {SECRET}", f"Find {SECRET}") as agent:
        agent.add_answer(f"Found {SECRET}.")
    return session.add_answer(f"Noted {SECRET}.").add_title(f"About {SECRET}").save_transcripts()


def write_unrelated_session(create_session):
    return (
        create_session()
        .add_prompt("Fix the typo")
        .add_answer("Fixed.")
        .add_title("A typo")
        .save_transcripts()
    )


def find_secret_traces(history):
    """Return where `SECRET` occurs. DuckDB and Tantivy compress, so they are queried too."""
    hits = find_files_containing(history.store.home, SECRET) + search_hits(history, SECRET)
    for database in history.store.caches.rglob("*.duckdb"):
        with duckdb.connect() as connection:
            connection.execute(f"ATTACH '{database}' AS old (READ_ONLY); USE old")
            for table in ("items", "threads", "events", "tags"):
                query = f"SELECT 1 FROM raw.{table} t WHERE contains(t::VARCHAR, '{SECRET}')"
                hits += [database.name] * len(connection.execute(query).fetchall())
    return hits


def forget_thread(history, thread_id):
    return history.retention.forget_lineage(history.sessions.resolve_thread(thread_id))


def get_thread_ids(history):
    return set(history.stores.get_catalog().threads)


@pytest.fixture(params=["claude", "codex"])
def create_session(request):
    return request.getfixturevalue(request.param)


def test_forget_removes_lineage_from_every_store(home, history, create_session, cli):
    other = write_unrelated_session(create_session)
    history.sync.run_sync()
    before = dump_tables(history)
    session = write_secret_session(create_session)
    history.sync.run_sync()
    session.path.write_bytes(session.path.read_bytes().replace(b"Noted", b"Known"))
    fork = (
        session.create_fork()
        .add_prompt(f"Change {SECRET}")
        .add_answer("x" * 300_000)
        .save_transcripts()
    )
    history.sync.run_sync()
    history.sessions.tag_thread(history.sessions.resolve_thread(fork.id), [f"password={SECRET}"])
    history.sessions.tag_thread(history.sessions.resolve_thread(other.id), ["keep"])
    history.stores.annotations.set_preference("searches", SECRET)
    history.sync.run_sync()
    store = history.store
    shutil.copytree(store.cache, store.caches / "v0")
    (store.spool / "left-by-a-crash").write_text(SECRET)
    (store.archive / other.root.name[1:] / "left-by-a-prune.1.tmp").write_text(SECRET)
    assert {name.split("/")[0] for name in find_files_containing(store.home, SECRET)} == {
        "archive",
        "cache",
        "annotations.sqlite",
    }
    old_files = {path: path.open("rb") for path in store.caches.rglob("*") if path.is_file()}
    sources = read_files(other.root)

    result = cli.run_json("forget", fork.id, "--yes")

    assert {t["id"] for t in result["threads"]} == {session.id, fork.id, session.subagents[0].id}
    assert find_secret_traces(history) == []
    for path, file in old_files.items():
        with file:  # no file of the old cache is still in use, under any name
            assert os.fstat(file.fileno()).st_nlink == 0, path
    assert dump_tables(history) == before
    assert [str(tag) for tag in history.stores.get_catalog().tags] == ["keep"]
    assert read_files(other.root) == sources
    listed_paths = result["remaining"] + result["shared"]
    assert {str(other.root / name) for name in find_files_containing(other.root, SECRET)} <= set(
        listed_paths
    )
    assert str(other.path) not in listed_paths
    assert find_secret_traces(rebuild_cache(history)) == []


def test_forget_excludes_later_forks_and_subagents(home, history, create_session, monkeypatch):
    session = write_secret_session(create_session)
    other = write_unrelated_session(create_session)
    history.sync.run_sync()
    forget_thread(history, session.id)
    epoch = history.stores.get_catalog().manifest.epoch

    with session.add_prompt("Go on").launch_subagent(
        f"More on {SECRET}", f"Again {SECRET}"
    ) as agent:
        agent.add_answer(SECRET)
    session.add_shell_call("env", f"{SECRET}\n" * 4000).add_answer(SECRET).save_transcripts()
    fork = session.create_fork().add_title(f"Still {SECRET}").add_prompt(SECRET)
    with fork.launch_subagent(f"Check {SECRET}", SECRET) as agent:
        agent.add_answer(SECRET)
    fork.add_shell_call("env", f"{SECRET}\n" * 4000).add_answer(SECRET).rewind_last_turn()
    fork.add_prompt(SECRET).add_answer(SECRET).save_transcripts()
    fork.add_compaction(SECRET).create_fork().add_prompt(SECRET).add_answer(
        SECRET
    ).save_transcripts()
    report = history.sync.run_sync()

    assert find_secret_traces(history) == []
    assert get_thread_ids(history) == {other.id}
    assert any(fork.id in note for note in report.notes)
    assert history.stores.get_catalog().manifest.epoch == epoch, "the cache need not be rebuilt"

    shutil.copytree(session.root, home / "second")
    (home / "config.toml").write_text(
        f'[[sources]]\nagent = "{session.root.name[1:]}"\npath = "second"'
    )
    history = rebuild_cache(history)
    assert find_secret_traces(history) == []
    assert get_thread_ids(history) == {other.id}
    monkeypatch.setattr(service, "sync_store", None)  # with no change, no writer starts
    assert history.sync.run_sync().notes == []


def test_forget_detects_unmarked_copy_by_its_prompts(history, claude):
    session = write_secret_session(claude)
    history.sync.run_sync()
    forget_thread(history, session.id)
    new_id = "0f0e0d0c-0b0a-4908-8706-050403020100"
    copy = session.path.with_stem(new_id)
    title = json.dumps({"type": "custom-title", "customTitle": SECRET, "sessionId": new_id}) + "\n"
    copy.write_text(title)
    history.sync.run_sync()  # the title alone does not identify the session

    copy.write_text(title + session.path.read_text().replace(session.id, new_id))
    history.sync.run_sync()
    assert find_secret_traces(history) == []
    assert get_thread_ids(history) == set()


def test_forget_removes_fork_whose_parent_was_never_archived(history, claude):
    session = write_secret_session(claude)
    unarchived_fork = session.create_fork().add_prompt("One").add_answer("Two.")
    fork = unarchived_fork.create_fork().add_prompt("Three").add_answer("Four.").save_transcripts()
    history.sync.run_sync()
    assert history.sessions.resolve_thread(fork.id).lineage_id != session.id

    forget_thread(history, session.id)
    unarchived_fork.save_transcripts()
    history.sync.run_sync()
    assert find_secret_traces(history) == []
    assert get_thread_ids(history) == set()


def test_forget_ignores_sessions_that_share_a_response_id(history, claude):
    def write_gateway_session(text):
        session = claude().add_prompt(text).add_answer("Yes.")
        next(r for r in session.records if r["type"] == "assistant")["message"]["id"] = "msg_1"
        return session.save_transcripts()

    first = write_gateway_session(SECRET)
    history.sync.run_sync()
    forget_thread(history, first.id)
    second = write_gateway_session("Unrelated")
    history.sync.run_sync()
    assert get_thread_ids(history) == {second.id}


def test_forget_erases_summary_in_another_transcript(history, claude):
    session = write_secret_session(claude)
    answer, last = [record["uuid"] for record in session.records if "uuid" in record][-2:]
    other = claude()
    other.records.append({"type": "summary", "summary": SECRET, "leafUuid": answer})
    other.add_prompt("Fix the typo").add_answer("Fixed.").save_transcripts()
    history.sync.run_sync()
    transcript = history.sessions.load_transcript(history.sessions.resolve_thread(other.id))
    prompt = transcript.turns[0].items[0]
    assert history.sessions.read_body(transcript, prompt).text == "Fix the typo"

    forget_thread(history, session.id)
    assert find_secret_traces(history) == []
    assert history.sessions.read_body(transcript, prompt).text == "Fix the typo"

    other.add_prompt("And the other").add_answer("Fixed too.").save_transcripts()
    later = claude()
    later.records.append({"type": "summary", "summary": SECRET, "leafUuid": last})
    later.add_prompt("Hello").add_answer("Hi.").save_transcripts()
    history.sync.run_sync()
    assert find_secret_traces(history) == []
    assert history.sessions.resolve_thread(other.id).totals.prompts == 2
    assert history.sql.execute_query("SELECT max(versions) FROM files").rows == [(1,)]
    assert history.sql.execute_query("SELECT * FROM problems").rows == []


def test_forget_filters_codex_database_rows(home, history, codex):
    session = write_secret_session(codex)
    other = write_unrelated_session(codex)

    def insert_rows(file, table_definition, rows):
        with closing(sqlite3.connect(home / ".codex" / file)) as database, database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table_definition}")
            placeholders = ", ".join("?" * len(rows[0]))
            database.executemany(
                f"INSERT INTO {table_definition.split()[0]} VALUES ({placeholders})", rows
            )

    logs = "logs (id INTEGER PRIMARY KEY, ts, level, feedback_log_body, thread_id)"
    insert_rows(
        "state_5.sqlite", "threads (id, name)", [(session.id, SECRET), (other.id, "A typo")]
    )
    insert_rows(
        "logs_2.sqlite",
        logs,
        [(1, 1, "WARN", "slow", other.id), (2, 1, "WARN", SECRET, session.id)],
    )
    history.sync.run_sync()

    forget_thread(history, session.id)
    assert find_secret_traces(history) == []

    insert_rows("state_5.sqlite", "threads (id, name)", [("another", "Another")])
    insert_rows(
        "logs_2.sqlite", logs, [(3, 1, "WARN", SECRET, session.id), (4, 1, "WARN", "ok", other.id)]
    )
    history.sync.run_sync()
    assert find_secret_traces(history) == []
    logged = history.sql.execute_query(
        "SELECT data->>'text' FROM events WHERE kind = 'log' ORDER BY 1"
    ).rows
    assert logged == [("ok",), ("slow",)]
    assert history.sessions.resolve_thread(other.id).title == "A typo"


def test_forget_removes_opencode_session_with_its_outputs(home, history):
    root = home / ".local/share/opencode"

    def write_file(path, content):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content if isinstance(content, str) else json.dumps(content))

    def write_tool_call(session, number, output):
        message = f"msg_{session}{number}"
        timestamps = {"created": 1_770_000_000_000 + number}
        state = {"status": "completed", "metadata": {"outputPath": f"/x/tool_{number}"}}
        write_file(f"storage/session/p/{session}.json", {"directory": "/home/dev", "time": {}})
        write_file(
            f"storage/message/{session}/{message}.json", {"role": "assistant", "time": timestamps}
        )
        write_file(
            f"storage/part/{message}/prt.json", {"type": "tool", "tool": "bash", "state": state}
        )
        write_file(f"tool-output/tool_{number}", output)

    write_tool_call("ses_secret", 1, SECRET)
    write_tool_call("ses_other", 2, "harmless")
    history.sync.run_sync()
    assert search_hits(history, SECRET) == [("ses_secret", "output")]

    plan = forget_thread(history, "ses_secret")
    assert str(root / "tool-output/tool_1") in plan.agent_files
    write_tool_call("ses_secret", 3, SECRET)
    write_tool_call("ses_other", 4, "harmless")
    history.sync.run_sync()
    assert find_secret_traces(history) == []
    assert search_hits(history, "harmless") == [("ses_other", "output")] * 2


@pytest.mark.parametrize(
    ("owner", "step"),
    [(erase, "remove_caches"), (ArchivedLog, "delete_versions"), (pool, "run_jobs")],
)
def test_sync_finishes_interrupted_forget(home, history, codex, owner, step):
    session = write_secret_session(codex)
    other = write_unrelated_session(codex)
    archive_and_delete(history, home / ".codex")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, Mock(side_effect=KeyboardInterrupt))
        forget_thread(history, session.id)

    history = History()
    history.sync.run_sync()
    assert find_secret_traces(history) == []
    assert get_thread_ids(history) == {other.id}


def test_sync_erases_logs_restored_from_backup(home, history, claude):
    session = write_secret_session(claude)
    archive_and_delete(history, home / ".claude")
    shutil.copytree(history.store.archive, home / "backup")
    forget_thread(history, session.id)
    shutil.copytree(home / "backup", history.store.archive, dirs_exist_ok=True)
    history.sync.run_sync()
    assert find_secret_traces(history) == []


def test_forget_command_lists_lineage_and_requires_confirmation(
    home, history, claude, cli, monkeypatch
):
    session = write_secret_session(claude)
    fork = session.create_fork().add_prompt("Change it").add_answer("Changed.").save_transcripts()
    (home / ".claude/history.jsonl").write_text(SECRET)

    without_terminal = cli("forget", session.id)
    assert without_terminal.status == 2
    assert without_terminal.out == ""
    assert all(text in without_terminal.err for text in (session.id, fork.id, "--yes"))

    monkeypatch.setattr(sys, "stdin", InteractiveStdin("n\n"))
    assert cli("forget", session.id).status == 1
    assert len(get_thread_ids(history)) == 3

    monkeypatch.setattr(sys, "stdin", InteractiveStdin("y\n"))
    confirmed = cli("forget", session.id)
    assert "Forgot 3 threads" in confirmed.out
    assert f"  {fork.path}\n" in confirmed.out
    assert f"  {home}/.claude/history.jsonl\n" in confirmed.out
    assert get_thread_ids(history) == set()


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_forget_leaves_other_recorded_sessions_unchanged(
    history, install_history, recordings_directory, agent
):
    install_store(install_history, recordings_directory, f"recorded/{agent}")
    history.sync.run_sync()
    session = max(history.search.list_sessions(), key=lambda entry: len(entry.threads))
    forgotten_ids = {thread.id for thread in session.threads}
    expected_tables = {
        table: [row for row in rows if row[0] not in forgotten_ids]
        for table, rows in dump_tables(history).items()
    }

    plan = history.retention.forget_lineage(session.primary_thread)

    assert {thread.id for thread in plan.threads} == forgotten_ids
    assert dump_tables(history) == expected_tables
