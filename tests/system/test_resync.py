"""Tests of a sync that has no new input."""

import subprocess
import sys

from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    dump_store_contents,
    rebuild_cache,
)
from tests.support.turns import save_example_turn
from unspool.core.sync.jobs import SyncScope


def test_cache_is_rebuilt_from_archive_without_sources(claude, codex, history, home):
    session = save_example_turn(claude()).add_shell_call("make", "x\n" * 20_000 + "zeppelin")
    with session.launch_subagent("Look", "Look around") as agent:
        agent.add_answer("Seen")
    save_example_turn(session.save_transcripts().create_fork(), "beta")
    save_example_turn(save_example_turn(codex().add_title("Named")).rewind_last_turn(), "gamma")
    history.sync.run_sync()
    history.sessions.tag_thread(history.sessions.resolve_thread(session.id), ["keep=yes"])
    for root in (".claude", ".codex"):
        (home / root).rename(home / f"{root}-away")
    history.sync.run_sync()
    before = dump_store_contents(history)
    assert query_rows(history, "SELECT DISTINCT gone FROM threads") == [(True,)]
    assert dump_store_contents(rebuild_cache(history)) == before
    history.sync.run_sync(SyncScope(full=True))
    assert dump_store_contents(history) == before
    assert query_rows(history, "SELECT subject_id, key, value FROM tags") == [
        (session.id, "keep", "yes")
    ]
    assert search_hits(history, "zeppelin") == [(session.id, "output")]

    (home / ".claude-away").rename(home / ".claude")
    history.sync.run_sync()
    assert query_rows(history, "SELECT DISTINCT agent FROM threads WHERE gone") == [("codex",)]


def test_sync_without_changes_writes_nothing_and_imports_no_heavy_module(claude, codex, history):
    save_example_turn(claude())
    save_example_turn(codex().add_title("Named"))
    history.sync.run_sync()
    before = {file: file.stat().st_mtime_ns for file in history.store.home.rglob("*")}
    program = """if True:
        import sys
        from unspool.core.history import History
        History().sync.run_sync()
        print({"duckdb", "tantivy", "zstandard", "sqlite3", "filelock"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert {file: file.stat().st_mtime_ns for file in history.store.home.rglob("*")} == before
