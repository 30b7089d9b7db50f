"""Tests of the directories from which history is read."""

import shutil

from tests.support.queries import query_rows
from tests.support.store_comparison import (
    assert_exact_usage,
    query_prompts,
)
from tests.support.turns import save_example_turn
from unspool.core.config.paths import get_data_directory
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.history import History
from unspool.core.sync.jobs import SyncScope


def test_every_root_and_profile_is_read_with_its_provenance(home, start_times, monkeypatch):
    monkeypatch.setenv("UNSPOOL_HOST_ID", "laptop")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "moved"))
    (home / "config.toml").write_text(
        '[[sources]]\nagent = "claude"\npath = "second"\n'
        '[[sources]]\nagent = "Codex"\nprofiles = "~/mine"\n'
        '[[sources]]\nagent = "codex"\npath = "~/typo"\n'
    )
    roots = {
        home / "moved": ClaudeSession,
        home / "second": ClaudeSession,
        get_data_directory("pdum-claude") / "profiles/work/claude": ClaudeSession,
        get_data_directory("pdum-codex") / "profiles/work": CodexSession,
        home / "mine/play": CodexSession,
    }
    session_ids_by_root = {
        str(root): save_example_turn(builder(root, "/p", next(start_times))).id
        for root, builder in roots.items()
    }
    save_example_turn(CodexSession(home / "mine/.hidden", "/p", next(start_times)))
    save_example_turn(ClaudeSession(home / ".claude", "/p", next(start_times)))
    history = History()
    assert history.sync.run_sync().notes == [
        f"cannot read the source {home}/typo: it is not a directory; "
        "correct its path in the settings"
    ]
    query = "SELECT root, t.id FROM threads t JOIN sources s ON s.id = t.source_id"
    assert dict(query_rows(history, query)) == session_ids_by_root
    assert query_rows(
        history, "SELECT DISTINCT host_id, agent, agent_versions FROM sources ORDER BY 2"
    ) == [
        ("laptop", "claude", ["2.1.358"]),
        ("laptop", "codex", ["0.177.4"]),
    ]


def test_thread_in_two_sources_is_one_thread(claude, history, home):
    session = save_example_turn(claude())
    shutil.copytree(home / ".claude", home / "backup")
    save_example_turn(session, "beta")
    history.sync.run_sync()
    history.sync.run_sync(SyncScope(sources=(str(home / "backup"),)))
    assert_exact_usage(history, session)
    assert query_rows(history, "SELECT count(DISTINCT source_id) FROM files") == [(2,)]
    shutil.rmtree(home / ".claude")
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "Fix beta"]
    assert query_rows(history, "SELECT gone, path LIKE '%/backup/%' FROM threads") == [
        (False, True)
    ]
