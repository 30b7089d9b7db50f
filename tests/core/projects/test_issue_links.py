"""Issue ids, and the links between issues and sessions."""

import pytest

from tests.support.projects import format_session_log, write_issue, write_loop
from tests.support.queries import query_rows, search_hits
from unspool.core.model.issue_ids import iter_issue_ids


def sync_and_list_links(history):
    history.sync.run_sync()
    return set(query_rows(history, "SELECT thread_id, issue, evidence FROM issue_links"))


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("Fix BUG-1759, then PROJ-42.", ["BUG-1759", "PROJ-42"]),
        (".issues/P2-ENH-010-cache.md and enh-10", ["ENH-10", "ENH-10"]),
        ("UTF-8 SHA-256 ISO-8601 RFC-7231 AES-128 GPT-5 CVE-2024-3094 TLS-1.3 X86-64", []),
        ("3F2A9C1E-ABCD-4123-ABCD-1234-9F31C2E0AA11, python-3, sonnet-5, #123, A-1", []),
    ],
)
def test_issue_ids_are_recognized_in_text(text, expected_ids):
    assert [issue_id for issue_id, is_certain in iter_issue_ids(text) if is_certain] == expected_ids


def test_each_link_records_its_evidence(history, claude, codex):
    by_prompt = claude().add_prompt("Look at PROJ-42 in UTF-8").add_answer("Done.")
    by_branch = codex(branch="fix/proj-7-cache").add_prompt("Go on").add_answer("Done.")
    unlinked = claude(branch="release-2").add_prompt("Go on").add_answer("Done.")
    by_keyword = claude().add_prompt("Commit").add_commit_call("Like BUG-1, fixes BUG-2")
    by_keyword.add_answer("Done.")
    by_first_id = claude(branch="BUG-9").add_prompt("Commit").add_commit_call("See ENH-3 and ENH-4")
    without_id = claude(branch="feat-5-x").add_prompt("Commit").add_commit_call("Closes #123")
    for session in (by_prompt, by_branch, unlinked, by_keyword, by_first_id, without_id):
        session.save_transcripts()
    by_prompt.create_fork().add_prompt("And now?").add_answer("Nothing.").save_transcripts()

    assert sync_and_list_links(history) == {
        (by_prompt.id, "PROJ-42", "prompt"),
        (by_branch.id, "PROJ-7", "branch"),
        (by_keyword.id, "BUG-2", "commit"),
        (by_first_id.id, "ENH-3", "commit"),
        (by_first_id.id, "BUG-9", "branch"),
        (without_id.id, "FEAT-5", "commit"),
        (without_id.id, "FEAT-5", "branch"),
    }


def test_search_and_recent_filter_by_issue(history, claude, cli):
    linked = claude().add_prompt("Fix the cache for ENH-010").add_commit_call("Add a cache")
    linked.save_transcripts()
    claude().add_prompt("Fix the cache").add_commit_call("Add another").save_transcripts()
    history.sync.run_sync()

    for issue_id in ("ENH-010", "enh-10", "10"):
        assert search_hits(history, f"kind:prompt cache issue:{issue_id}") == [
            (linked.id, "prompt")
        ]
    commits = cli.run_json("recent", "commit", "--issue", "ENH-10")
    assert [commit["subject"] for commit in commits] == ["Add a cache"]
    hits = cli.run_json("search", "cache", "--issue", "10")
    assert {hit["thread_id"] for hit in hits} == {linked.id}
    assert [link["issue"] for link in cli.run_json("recent", "issue")] == ["ENH-10"]


def test_export_by_issue_excludes_other_issues(claude, shop, cli):
    for name in ("P2-BUG-1-a.md", "P2-BUG-2-b.md"):
        write_issue(shop, name)
    write_loop(shop / ".loops/.running/fix-types-20260302T090000.", [])
    claude(cwd=str(shop)).add_prompt("Fix BUG-1").add_answer("Done.").save_transcripts()
    rows = cli.run_json("export", "issues", "loop_runs", "--issue", "BUG-1")
    assert [row["id"] for row in rows] == ["BUG-1"]
    assert "no session is linked to BUG-404" in cli("export", "--issue", "BUG-404").err


def test_issue_has_sessions_effort_readiness_and_timeline(claude, shop, cli):
    by_log = claude(str(shop)).add_prompt("Refine it").add_answer("Refined.").save_transcripts()
    by_prompt = claude(str(shop)).add_prompt("Do BUG-1").add_edit_call("a.py", "a", "b")
    by_prompt.add_answer("Done.").add_prompt("No, that's wrong. Use the cache.")
    by_prompt.add_commit_call("Fix BUG-1").add_answer("Done.").save_transcripts()
    claude("/work/other").add_prompt("BUG-1 of another project").save_transcripts()
    entry = ("/ll:refine-issue", "2026-03-02T09:00:30", f"~/.claude/projects/x/{by_log.id}.jsonl")
    write_issue(shop, "P2-BUG-001-x.md", format_session_log(entry), captured_at="2026-03-01")

    issue = cli.run_json("issues", "BUG-1")
    assert [(session["thread_id"], session["evidence"]) for session in issue["sessions"]] == [
        (by_log.id, ["session log"]),
        (by_prompt.id, ["commit", "prompt"]),
    ]
    assert [issue["effort"][key] for key in ("sessions", "days", "turns")] == [2, 1.0, 3]
    assert issue["readiness"] == 0.8
    assert [event["event"] for event in issue["timeline"]] == [
        "discovered",
        "seen as open",
        "session: Refine it",
        "ran /ll:refine-issue",
        "session: Do BUG-1",
        "commit",
    ]
    assert "Readiness: 0.8 (1 correction)" in cli("issues", "BUG-1").out
    assert cli("issues", "BUG-99").status == 1


def test_issue_without_other_links_is_linked_by_time(claude, shop, cli):
    claude(str(shop)).add_prompt("The day before").add_answer("Done.").save_transcripts()
    running = claude(str(shop)).add_prompt("Something").advance_minutes(60).add_answer("Done.")
    running.save_transcripts()
    entry = ("/x", "2026-03-03T09:30:00Z", "~/.claude/")
    write_issue(shop, "P2-BUG-002-y.md", format_session_log(entry))
    (session,) = cli.run_json("issues", "2")["sessions"]
    assert (session["thread_id"], session["evidence"]) == (running.id, ["time"])


def test_project_patterns_apply_only_to_their_project(history, claude, shop):
    sessions = [claude(str(shop)), claude("/work/other")]
    for session in sessions:
        session.add_prompt("See #77").add_answer("Seen.")
        session.add_prompt("Nein, anders").save_transcripts()
    settings_path = shop / ".unspool.toml"
    settings_path.write_text("[patterns]\ncorrections = ['^nein']\nissues = ['#\\d+']\n")
    assert sync_and_list_links(history) == {(sessions[0].id, "#77", "prompt")}
    corrections = history.corrections.list_corrections()
    assert [correction.thread.id for correction in corrections] == [sessions[0].id]

    settings_path.unlink()
    assert sync_and_list_links(history) == set()
    assert history.corrections.list_corrections() == []


@pytest.mark.parametrize(
    ("settings_text", "expected_message"),
    [
        ('[model]\nurl = "http://example.invalid/v1"', "unknown field `model`"),
        ("[patterns]\nissues = ['(?=x)']", "'(?=x)' is not valid in RE2"),
    ],
)
def test_invalid_project_settings_fail_context_but_not_sync(
    claude, shop, cli, settings_text, expected_message
):
    claude(str(shop)).add_prompt("Hello").save_transcripts()
    (shop / ".unspool.toml").write_text(settings_text)
    sync_result = cli("sync")
    assert sync_result.status == 0
    assert expected_message in sync_result.err
    context_result = cli("context")
    assert context_result.status == 1
    assert context_result.err.count(expected_message) == 1
