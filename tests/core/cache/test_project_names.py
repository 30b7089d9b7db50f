"""Grouping of working directories into named projects."""

import shutil

from tests.support.queries import query_rows
from tests.support.store_comparison import rebuild_cache


def test_project_names_are_unique_and_include_worktrees(claude, history, home):
    (home / "shop" / ".git" / "worktrees" / "fix").mkdir(parents=True)
    (home / "shop-fix").mkdir()
    (home / "shop-fix" / ".git").write_text(f"gitdir: {home}/shop/.git/worktrees/fix\n")
    expected_names = {
        "/work/a/api": "a/api",
        "/work/b/api": "b/api",
        "/work/a-api": "a-api",  # Claude Code stores it in the same directory as /work/a/api
        f"{home}/shop": "shop",
        f"{home}/shop-fix": "shop",
        f"{home}/shop/.claude/worktrees/quick": "shop",
    }
    for cwd in expected_names:
        claude(cwd).add_prompt("Go").add_answer("Done").save_transcripts()
    history.sync.run_sync()

    shutil.rmtree(home / "shop-fix")
    rebuild_cache(history)

    assert dict(query_rows(history, "SELECT cwd, project FROM threads")) == expected_names
