"""Compatibility with the stores in tests/fixtures, which every later version must open."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from tests.support.paths import FIXTURES_DIRECTORY
from tests.support.queries import query_rows, search_hits
from tests.support.retention import archive_and_delete, decompress_frames, dump_tables, read_files
from unspool.core.annotations.store import ANNOTATIONS_FORMAT
from unspool.core.archive.directory import ARCHIVE_FORMAT
from unspool.core.history import History
from unspool.core.retention.restore import NotRestorable

# The thread ids in the `format-1` fixture.
PRUNED_ID = "448b79bf-ec39-4b9e-8c13-4ea988e0adf3"
REWRITTEN_ID = "39e0abed-a4ff-49f2-82cc-06c769371d7f"
SUBAGENT_ID = "aa3d817ded61a34c8"
CODEX_ID = "019cb813-5280-7ada-8a81-b971fd682413"
FORK_ID = "019cb813-9434-7b7a-87a1-0502c66badad"
FORGOTTEN_ID = "59c5b0b3-b821-4ac2-b9b5-f61502524732"
FIXTURE_THREAD_IDS = {PRUNED_ID, REWRITTEN_ID, SUBAGENT_ID, CODEX_ID, FORK_ID}


@pytest.fixture
def store_directory(home):
    """Install the `format-1` fixture as the store. It has neither sources nor a cache."""
    return shutil.copytree(FIXTURES_DIRECTORY / "format-1", home / "store")


def sync_history():
    history = History()
    assert history.sync.run_sync().notes == []
    return history


def test_current_format_has_fixture():
    assert (FIXTURES_DIRECTORY / f"format-{max(ARCHIVE_FORMAT, ANNOTATIONS_FORMAT)}").is_dir()


def test_format_1_has_all_threads_and_sources(store_directory):
    history = sync_history()
    query = """
        SELECT id, parent_id, title, gone, sum(output_tokens) FROM threads t
        JOIN usage_events u ON u.thread_id = t.id GROUP BY ALL ORDER BY min(ts)
    """
    assert query_rows(history, query) == [
        (PRUNED_ID, None, "Read the notes", True, 662),
        (REWRITTEN_ID, None, "Slow build", True, 785),
        (SUBAGENT_ID, REWRITTEN_ID, "Time the steps", True, 212),
        (CODEX_ID, None, "Caching", True, 536),
        (FORK_ID, CODEX_ID, "Add a limit", True, 351),
    ]
    assert query_rows(history, "SELECT root, hostname, os_user FROM sources ORDER BY root") == [
        ("/home/dev/.claude", "laptop", "dev"),
        ("/home/dev/.codex", "laptop", "dev"),
    ]
    expected_files = read_files(FIXTURES_DIRECTORY / "format-1/archive")
    assert read_files(store_directory / "archive") == expected_files


def test_format_1_has_all_content(store_directory):
    history = sync_history()
    assert search_hits(history, "linker") == [(REWRITTEN_ID, "answer")]
    # This text is only in an external output file.
    assert search_hits(history, '"41 seconds"') == [(REWRITTEN_ID, "output")]
    [first_version] = store_directory.glob(f"archive/claude/{REWRITTEN_ID}-????????????.1.zst")
    assert b"It is the compiler." in decompress_frames(first_version.read_bytes())
    query = "SELECT thread_id FROM files WHERE versions = 2"
    assert query_rows(history, query) == [(REWRITTEN_ID,)]


def test_format_1_has_all_annotations(store_directory):
    catalog = sync_history().stores.get_catalog()
    tags = [(tag.thread_id, str(tag), tag.author) for tag in catalog.tags]
    assert tags == [(REWRITTEN_ID, "star", "dev"), (FORK_ID, "owner=the api team", "dev")]
    assert catalog.get_note("thread", CODEX_ID) == "Worth reading again"


def test_first_write_migrates_format_1_annotations(store_directory, model):
    history = sync_history()
    annotations = history.stores.annotations
    original_rows = annotations.list_annotation_rows()
    forgotten_names = annotations.load_forgotten("owner")
    assert len(original_rows) == 4
    assert forgotten_names

    thread = history.sessions.resolve_thread(CODEX_ID)
    history.llm.summarize_thread(thread)

    assert history.stores.get_catalog().get_gist(thread) == "Walrus work"
    assert annotations.list_annotation_rows() == original_rows
    assert annotations.load_forgotten("owner") == forgotten_names


def test_format_2_has_all_model_results(store_directory):
    shutil.copy(FIXTURES_DIRECTORY / "format-2/annotations.sqlite", store_directory)
    history = sync_history()
    thread = history.sessions.resolve_thread(REWRITTEN_ID)
    assert [str(tag) for tag in history.stores.get_catalog().tags] == ["star", "owner=the api team"]
    topics = query_rows(history, "SELECT gist, title FROM gists, topics")
    assert topics == [("Walrus work", "From turn 1")]
    insights = history.llm.list_insights([thread])
    assert [entry.insight.title for entry in insights] == ["Keep the cookie"]
    assert history.llm.load_tree().get_root(thread.project_path).messages == 4
    assert [entry.record.attempts for entry in history.llm.list_queue()] == [1, 1, 1]


def test_archived_issue_listings_identify_deleted_issues(home):
    shutil.copytree(FIXTURES_DIRECTORY / "format-1-issues", home / "store")
    issues = query_rows(sync_history(), "SELECT id, present FROM issues ORDER BY id")
    assert issues == [("BUG-1", True), ("BUG-2", False), ("BUG-3", False)]


def test_format_1_threads_can_be_restored(home, store_directory):
    history = sync_history()
    expected_digests = {REWRITTEN_ID: "cd08acd0d233012e", FORK_ID: "e15af7ecc83c1471"}
    for thread_id, expected_digest in expected_digests.items():
        result = history.retention.restore_thread(history.sessions.resolve_thread(thread_id))
        path = Path(result.written[0])
        assert path.is_relative_to(home)
        assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(expected_digest)
    with pytest.raises(NotRestorable, match="pruned"):
        history.retention.restore_thread(history.sessions.resolve_thread(PRUNED_ID))
    history.sync.run_sync()
    assert set(history.stores.get_catalog().threads) == FIXTURE_THREAD_IDS


def test_format_1_accepts_new_session_but_not_forgotten_one(store_directory, claude):
    history = sync_history()
    session = claude(seed="new").add_prompt("Something new").add_answer("Yes.").save_transcripts()
    forgotten_transcript = session.path.read_text().replace(session.id, FORGOTTEN_ID)
    session.path.with_stem(FORGOTTEN_ID).write_text(forgotten_transcript)
    history.sync.run_sync()
    assert set(history.stores.get_catalog().threads) == {*FIXTURE_THREAD_IDS, session.id}


def test_history_is_rebuilt_without_sources_or_cache(home, history, claude, codex):
    session = claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    codex().add_prompt("Add a cache").add_answer("Added.").add_title("Caching").save_transcripts()
    archive_and_delete(history, home / ".claude", home / ".codex")
    history.sessions.tag_thread(history.sessions.resolve_thread(session.id), ["keep=yes"])
    expected_tables = dump_tables(history)

    shutil.rmtree(history.store.caches)
    history = sync_history()

    assert dump_tables(history) == expected_tables
    titles = query_rows(history, "SELECT title FROM threads WHERE gone ORDER BY 1")
    assert titles == [("Caching",), ("Hello",)]
    assert query_rows(history, "SELECT subject_id, value FROM tags") == [(session.id, "yes")]


@pytest.mark.parametrize("name", ["archive", "annotations.sqlite"])
def test_newer_store_is_rejected_and_not_modified(store_directory, claude, cli, name):
    claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    newer_path = store_directory / name
    if name == "archive":
        (newer_path / "format").write_text("99\n")
    else:
        with closing(sqlite3.connect(newer_path)) as database:
            database.execute("PRAGMA user_version = 99")
    original_files = read_files(store_directory)

    for command in (
        ["sync", "--full"],
        ["sessions"],
        ["sessions", "--no-sync"],
        ["tag", CODEX_ID, "x"],
        ["forget", CODEX_ID, "--yes"],
        ["prune", "--yes"],
    ):
        result = cli(*command)
        assert (result.status, result.out) == (1, ""), command
        assert f"{newer_path} has format 99, from a newer unspool" in result.err
    files = read_files(store_directory)
    files.pop("host-id", None)
    files.pop("writer.lock", None)
    assert files == original_files


@pytest.mark.skipif(not duckdb.__version__.startswith("1."), reason="needs DuckDB 1.5 beside 2")
def test_duckdb_1_reads_snapshot_written_by_duckdb_2(claude, history):
    claude().add_prompt("Go").add_answer("Done").save_transcripts()
    # This process imports DuckDB 1.5 through PYTHONPATH. The subprocess uses the installed version.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "unspool.cli", "sync"], env=environment, check=True)
    row_counts = {
        view.name: len(query_rows(history, f"FROM {view.name}"))
        for view in history.sql.describe_views()
    }
    assert (row_counts["prompts"], row_counts["usage_events"]) == (1, 1)
