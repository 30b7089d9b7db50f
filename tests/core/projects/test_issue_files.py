"""Reading and archiving the files in `.issues` and `.loops`."""

import shutil
from itertools import pairwise

import pytest

from tests.support.clock import NOW, START
from tests.support.projects import DAY, write_issue, write_loop
from tests.support.queries import query_rows
from tests.support.repositories import Checkout, needs_git
from tests.support.retention import rebuild_cache
from unspool.core.common.jsonl import encode_row
from unspool.core.readers.project import discovery


def list_present_ids(cli):
    return {issue["id"] for issue in cli.run_json("issues") if issue["present"]}


def test_issue_is_read_from_name_front_matter_and_body(claude, shop, cli):
    claude(str(shop)).add_prompt("Hello").save_transcripts()
    write_issue(shop, "P2-BUG-001-slow-start.md", "It takes a minute in `src/app/boot.py`.")
    write_issue(
        shop,
        "P3-ENH-002-old-name.md",
        "# ENH-002: Heading\n**Completed**: 2026-02-03",
        type="FEAT",
        title="Cache: with a colon",
        priority="p0",
        status="Finished",
        labels="\n  - ui\n  - speed",
    )
    write_issue(shop, "BUG-3-no-priority.md", status="in progress", captured_at="03/04/2026")
    write_issue(shop, "README.md", "About this directory")

    issues = cli.run_json("issues")
    keys = ("id", "title", "status", "priority", "labels")
    assert [[issue[key] for key in keys] for issue in issues] == [
        ["BUG-3", "no priority", "in_progress", None, []],
        ["BUG-001", "slow start", "open", "P2", []],
        ["FEAT-002", "Cache: with a colon", "done", "P0", ["ui", "speed"]],
    ]
    assert issues[2]["completed_at"] == "2026-02-03T00:00:00.000Z"
    assert "'03/04/2026' could be day-first or month-first" in cli("issues").err
    for issue_id in ("ENH-2", "feat-002", "2"):
        assert cli.run_json("issues", issue_id)["id"] == "FEAT-002"
    assert cli.run_json("issues", "summary")["by_subsystem"] == {"src/app": 1}


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda text: f"\ufeff{text}", id="byte-order mark"),
        pytest.param(lambda text: f"\n\n{text}", id="leading blank lines"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: text.replace("status: d", "Status: D"), id="upper case"),
    ],
)
def test_issue_is_unaffected_by_file_formatting(shop, cli, transform):
    path = write_issue(shop, "P2-BUG-1-x.md", "Text", status="done", completed_at="2026-02-03")
    expected = cli.run_json("issues")
    path.write_bytes(transform(path.read_text()).encode())
    assert cli.run_json("issues") == expected
    assert (expected[0]["status"], expected[0]["completed_at"][:10]) == ("done", "2026-02-03")


def test_heading_may_contain_no_break_spaces(shop, cli):
    write_issue(shop, "P2-BUG-1-a.md", "#\xa0BUG-1:\xa0Slow start")
    assert cli.run_json("issues")[0]["title"] == "Slow start"


def test_directory_provides_missing_status(shop, cli):
    write_issue(shop, "../completed/P3-ENH-1-old.md", "**Completed**: 2026-01-30")
    write_issue(shop, "../completed/P3-ENH-2-back.md", status="open")
    statuses = {issue["id"]: issue["status"] for issue in cli.run_json("issues")}
    assert statuses == {"ENH-1": "done", "ENH-2": "open"}


def test_duplicate_number_warns_with_both_file_names(shop, cli):
    write_issue(shop, "P2-BUG-007-slow.md")
    write_issue(shop, "P3-FEAT-007-dark.md")
    warnings = cli("issues").err
    for expected_text in ("BUG-007-slow.md", "FEAT-007-dark.md", "same number"):
        assert expected_text in warnings


def test_status_snapshots_survive_deletion_of_files(history, claude, shop):
    claude(str(shop)).add_prompt("Hello").save_transcripts()
    versions = [("open", "a"), ("open", "b"), ("wip", "c"), ("done", "d")]
    for day, (status, body) in enumerate(versions):
        write_issue(shop, "P2-BUG-7-x.md", body, modified_at=START + day * DAY, status=status)
        history.sync.run_sync()
    write_issue(shop, "P2-BUG-8-y.md").unlink()
    shutil.rmtree(shop / ".issues")
    history = rebuild_cache(history)

    assert query_rows(history, "SELECT status, text, day(ts) FROM issue_snapshots ORDER BY ts") == [
        ("open", "a", 2),
        ("in_progress", "c", 4),
        ("done", "d", 5),
    ]
    (issue,) = history.projects.list_issues(history.sessions.resolve_project())
    assert issue.completed == (START + 3 * DAY).timestamp() * 1000
    assert all(check.passed for check in history.reports.run_checks())


def test_backlog_counts_renamed_issue_once_and_deleted_issue_never(shop, cli):
    renamed_path = write_issue(shop, "P2-BUG-1-x.md", "Text")
    deleted_path = write_issue(shop, "P2-BUG-2-x.md", "Text")
    assert cli.run_json("issues", "summary")["backlog"] == 2
    renamed_path.rename(renamed_path.with_name("P0-ENH-1-x.md"))
    deleted_path.unlink()
    presence = [(issue["id"], issue["present"]) for issue in cli.run_json("issues")]
    assert presence == [("ENH-1", True), ("BUG-2", False)]
    assert cli.run_json("issues", "summary")["backlog"] == 1


def test_new_issue_adds_only_itself_to_archive(history, claude, shop):
    def add_issues_and_measure_archive(numbers):
        for number in numbers:
            write_issue(shop, f"P2-BUG-{number}-x.md", "Text")
        history.sync.run_sync()
        return query_rows(history, "SELECT size FROM files WHERE role = 'project'")[0][0]

    claude(str(shop)).add_prompt("Hello").save_transcripts()
    size_of_one = add_issues_and_measure_archive([100])
    size_of_hundred = add_issues_and_measure_archive(range(101, 200))
    assert add_issues_and_measure_archive([200]) - size_of_hundred < size_of_one


def test_restored_unchanged_issue_is_present_again(shop, cli):
    path = write_issue(shop, "P2-BUG-1-x.md", "Text")
    presence = []
    for old_path, new_path in pairwise((path, path, shop / "moved", path)):
        old_path.rename(new_path)
        presence += [issue["present"] for issue in cli.run_json("issues")]
    assert presence == [True, False, True]


def test_archive_with_legacy_listing_row_continues_with_tombstones(shop, cli, monkeypatch):
    paths = [write_issue(shop, f"P2-BUG-{number}-x.md", "Text") for number in (1, 2, 3)]
    listed_paths = [str(path.relative_to(shop)) for path in (paths[0], paths[2])]
    listing_row = encode_row("listing", "", paths=listed_paths)
    fetch_issue_rows = discovery.fetch_issue_rows

    def fetch_legacy_rows(*arguments):
        return [*fetch_issue_rows(*arguments), listing_row]

    with monkeypatch.context() as patch:
        patch.setattr(discovery, "fetch_issue_rows", fetch_legacy_rows)
        assert list_present_ids(cli) == {"BUG-1", "BUG-3"}
    paths[2].unlink()
    assert list_present_ids(cli) == {"BUG-1", "BUG-2"}


def test_symbolic_links_and_oversized_files_are_skipped(home, shop, cli):
    private_path = write_issue(home / "private", "P1-BUG-1-private.md", "Private")
    write_issue(shop, "P1-BUG-2-public.md")
    (shop / ".issues/P1-BUG-3-link.md").symlink_to(private_path)
    (shop / ".issues/linked").symlink_to(private_path.parent)
    write_issue(shop, "P1-BUG-4-huge.md", "x" * 1_000_001)
    result = cli("issues")
    assert [line.split()[0] for line in result.out.splitlines()] == ["ID", "BUG-2"]
    assert "P1-BUG-4-huge.md: it is larger than 1 MB" in result.err


@needs_git
def test_last_commit_provides_missing_completion_time(home, cli, monkeypatch):
    repository = Checkout(home / "repo")
    write_issue(repository.root, "P1-BUG-1-x.md", modified_at=NOW, status="done")
    repository.commit_all("Close it", at=START)
    monkeypatch.chdir(repository.root / ".issues")
    assert cli.run_json("issues")[0]["completed_at"] == "2026-03-02T09:00:00.000Z"


def test_loop_run_in_running_and_history_counts_once(history, claude, shop, cli):
    session = claude(str(shop)).add_prompt("Fix the types").save_transcripts()
    events = [
        {"event": "state_enter", "ts": "2026-03-02T09:00:01Z", "state": "fix", "iteration": 1},
        {"event": "action_complete", "session_jsonl": f"/x/{session.id}.jsonl", "exit_code": 0},
        {"event": "something_new"},
    ]
    running_prefix = shop / ".loops/.running/fix-types-20260302T100000."
    write_loop(running_prefix, events[:1], status="running", updated_at="2026-03-02T09:00:01Z")
    assert [run["status"] for run in cli.run_json("issues", "loops")] == ["running"]
    state = {"status": "failed", "updated_at": "2026-03-02T09:05:00Z", "retry_counts": {"fix": 2}}
    write_loop(running_prefix, events, **state)
    write_loop(shop / ".loops/.history/2026-03-02T090000-fix-types/_", events, **state)

    (run,) = cli.run_json("issues", "loops")
    assert [run[key] for key in ("status", "retries", "thread_ids")] == ["failed", 2, [session.id]]
    assert query_rows(history, "SELECT event, state FROM loop_events ORDER BY position") == [
        ("state_enter", "fix"),
        ("action_complete", None),
        ("something_new", None),
    ]
