"""The digest of a project, and the hook that prints it."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from tests.support.clock import NOW
from tests.support.projects import write_issue
from tests.support.waiting import wait_until
from unspool.core.demo.claude import ClaudeSession


def test_digest_covers_last_week_of_one_project(create_session, shop, cli):
    old_session = create_session(days_ago=9).add_prompt("Old").add_edit_call("old.py", "a", "b")
    old_session.add_answer("Ok").add_prompt("No, too old.").save_transcripts()
    for days_ago in (1, 2):
        session = create_session(days_ago).add_prompt("Go").add_edit_call("a.py", "a", "b")
        session.add_answer("Done.").add_prompt("No, always use uv instead of pip.")
        session.add_edit_call(f"b{days_ago}.py", "a", "b").save_transcripts()
    for name, day in (("P1-BUG-1-slow.md", "2026-11-10"), ("P1-BUG-2-slow.md", "2026-10-01")):
        write_issue(shop, name, modified_at=NOW, status="done", completed_at=day)

    assert cli("context").out == (
        "## shop: the last 7 days\n"
        "Most edited files:\n- a.py (2 edits)\n- b1.py (1 edit)\n- b2.py (1 edit)\n"
        "Finished issues:\n- BUG-1 slow\n"
        "What the user corrected:\n- (2×) No, always use uv instead of pip.\n"
    )
    (shop / ".unspool.toml").write_text('[digest]\nsections = ["issues", "files"]\nfiles = 1\n')
    assert cli("context").out.splitlines()[1:] == [
        "Finished issues:",
        "- BUG-1 slow",
        "Most edited files:",
        "- a.py (2 edits)",
    ]
    assert cli("context", "--project", "/work/other")[:2] == (0, "")


def test_digest_is_truncated_at_line_boundaries(create_session, cli):
    session = create_session(days_ago=1).add_prompt("Go")
    for number in range(10):
        session.add_write_call(f"{'nested/' * 20}{number}.py", "x")
    session.add_answer("Done.").add_prompt("No, that's wrong.").save_transcripts()
    text = cli("context").out
    assert len(text) <= 1200
    assert text.endswith("- No, that's wrong.\n(3 more left out)\n")
    assert text.count(".py (1 edit)\n") == 7


def test_hook_prints_last_snapshot_and_then_syncs(home, shop, history, cli):
    def write_session(file_name, minutes_ago):
        start = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        session = ClaudeSession(home / ".claude", str(shop), start)
        session.add_prompt("Go").add_write_call(file_name, "x").save_transcripts()

    write_session("first.py", minutes_ago=9)
    history.sync.run_sync()
    write_session("second.py", minutes_ago=5)
    assert cli("setup", "--digest", "--yes").status == cli("setup", "--yes").status == 0
    settings = json.loads((home / ".claude/settings.json").read_text())
    ((hook,),) = (group["hooks"] for group in settings["hooks"]["SessionStart"])

    def run_hook():
        result = subprocess.run(hook["command"], shell=True, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    digest = run_hook()
    assert "first.py" in digest
    assert "second.py" not in digest
    wait_until(lambda: len(history.stores.get_catalog().sessions) == 2)
    assert "second.py" in cli("context", "--no-sync").out

    # After an error, the hook prints nothing and still succeeds.
    (home / "config.toml").write_text("not settings")
    assert run_hook() == ""
    assert cli("context", "--hook") == (0, "", "")
