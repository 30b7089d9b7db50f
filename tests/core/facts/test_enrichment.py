"""The details that git and gh add to facts."""

import json
import os
import shutil
from datetime import timedelta
from typing import NamedTuple

import pytest

from tests.support.queries import query_rows
from tests.support.repositories import GIT, Checkout, create_stub_directory, needs_git, write_script
from unspool.core.facts import github
from unspool.core.model.thread import Thread
from unspool.core.sync.jobs import SyncScope
from unspool.core.sync.runner import acquire_writer_lock

pytestmark = needs_git
PULL_URL = "https://github.com/acme/shop/pull/"


@pytest.fixture
def shop(home):
    return Checkout(home / "shop")


@pytest.fixture(autouse=True)
def stub_directory(home, monkeypatch):
    return create_stub_directory(home, monkeypatch)


def write_file(session, checkout, name, text="1\n"):
    """Write a file in `checkout`, and record the tool call in `session`."""
    checkout.write_file(name, text)
    session.add_write_call(name, text).advance_minutes(1)


def commit_all(session, checkout, subject, *options, silent_command=None):
    """Commit in `checkout` during a call of `session`, which prints the sha unless it is silent."""
    sha = checkout.commit_all(subject, *options, at=session.clock + timedelta(seconds=6))
    if silent_command:
        session.add_shell_call(silent_command, "", seconds=10)
    else:
        output = f"[main {sha[:7]}] {subject}"
        session.add_shell_call(f"git commit {' '.join(options)}", output, seconds=10)
    session.advance_minutes(1)
    return sha


def load_enriched_facts(history, session):
    return history.facts.load_enriched_facts(history.sessions.resolve_thread(session.id))


class CommitScenario(NamedTuple):
    thread: Thread
    shas: dict[str, str]
    expected_details: tuple  # the result of `get_git_details` after enrichment


@pytest.fixture
def scenario(shop, claude, history, stub_directory, home):
    """A synced session with printed, amended, silent and nonexistent commits.

    Each later run of git appends one byte to `home / "calls"`.
    """
    session = claude(str(shop.root)).add_prompt("Go")
    base = shop.commit_all("Base", at=session.clock - timedelta(days=1))
    write_file(session, shop, "a é.py")
    first = commit_all(session, shop, "Add a")
    amended = commit_all(session, shop, "Add a, reworded", "--amend")
    write_file(session, shop, "b.py")
    silent = commit_all(session, shop, "Add b", silent_command="git commit -qam 'Add b'")
    write_file(session, shop, "c.py")
    # The user commits while a call with another message runs.
    manual = commit_all(session, shop, "Manual commit", silent_command="git commit -qm 'Refused'")
    redirected = commit_all(
        session, shop, "From a file", silent_command="git commit -F message >/dev/null"
    )
    session.add_shell_call("git commit -m Lost", "[main fffffff] Lost")
    session.add_answer("Done").save_transcripts()
    write_script(stub_directory / "git", f'echo >> {home / "calls"}; exec {GIT} "$@"')
    history.sync.run_sync()
    expected_commits = [
        (first, base, ["a é.py"]),
        (amended, base, ["a é.py"]),
        (silent, amended, ["b.py"]),
        (redirected, manual, []),
        ("fffffff", None, None),
    ]
    return CommitScenario(
        thread=history.sessions.resolve_thread(session.id),
        shas={"first": first, "amended": amended, "silent": silent, "manual": manual},
        expected_details=(expected_commits, [first, silent, manual]),
    )


def get_git_details(facts):
    """Return the sha, parent and files of each commit, and the commit of each changed file."""
    commits = [(commit.sha, commit.parent, commit.files) for commit in facts.commits]
    return commits, [file.commit_sha for file in facts.files]


def test_sync_and_plain_facts_do_not_run_git(scenario, history, home):
    commits = history.facts.load_session_facts(scenario.thread).commits
    expected = [scenario.shas["first"][:7], scenario.shas["amended"][:7], "fffffff"]
    assert [commit.sha for commit in commits] == expected
    assert not (home / "calls").exists()


def test_enrichment_runs_git_six_times_without_waiting_for_sync(scenario, history, home):
    with acquire_writer_lock(history.store):
        facts = history.facts.load_enriched_facts(scenario.thread)
    assert get_git_details(facts) == scenario.expected_details
    assert len((home / "calls").read_text()) == 6


def test_blame_attributes_silent_commits_but_not_manual_commits(scenario, history, shop):
    silent_sha = scenario.shas["silent"]
    commits = history.facts.find_blame(silent_sha[:8])
    assert [commit.thread.id for commit in commits] == [scenario.thread.id]
    assert history.facts.find_blame(scenario.shas["manual"]) == []
    writes = history.facts.find_blame(str(shop.root / "b.py"))
    assert [write.commit_sha for write in writes] == [silent_sha]


def test_enrichments_survive_repository_deletion_and_rebuild(scenario, history, shop):
    history.facts.load_enriched_facts(scenario.thread)
    assert history.sessions.resolve_thread(scenario.thread.id).totals.commits == 5
    shutil.rmtree(shop.root)
    history.sync.run_sync(SyncScope(full=True))
    facts = history.facts.load_session_facts(scenario.thread)
    assert get_git_details(facts) == scenario.expected_details
    query = "SELECT DISTINCT author, checked_at IS NULL FROM commits WHERE files IS NOT NULL"
    assert query_rows(history, query) == [("Dev <dev@example.com>", False)]


def test_forget_deletes_enrichments(scenario, history):
    history.facts.load_enriched_facts(scenario.thread)
    history.retention.forget_lineage(scenario.thread)
    sha = scenario.shas["silent"].encode()
    files = (file for file in history.store.home.rglob("*") if file.is_file())
    assert [file for file in files if sha in file.read_bytes()] == []


def test_write_is_not_linked_to_commit_in_other_repository(shop, claude, history, home):
    session = claude(str(shop.root)).add_prompt("Go")
    write_file(session, shop, "README.md")
    other = Checkout(home / "other")
    other.write_file("README.md")
    sha = other.commit_all("Other", at=session.clock + timedelta(seconds=6))
    session.add_shell_call(f"git -C {other.root} commit", f"[main {sha[:7]}] Other", seconds=10)
    session.save_transcripts()
    history.sync.run_sync()
    facts = load_enriched_facts(history, session)
    assert facts.commits[0].files == ["README.md"]
    assert [file.commit_sha for file in facts.files] == [None]


@pytest.fixture
def dirty_sessions(shop, claude, history, home):
    """Two synced sessions with uncommitted work. Both wrote `shared.py`."""
    first = claude(str(shop.root)).add_prompt("First")
    second = claude(str(shop.root)).add_prompt("Second")
    for name in ("clean.py", "again.py", "old.py"):
        write_file(first, shop, name, text=name)
    commit_all(first, shop, "Start")
    for name in ("again.py", 'new/deep/q"é.py', "shared.py"):
        write_file(first, shop, name, text="2")
    write_file(first, shop, "renamed.py", text="old.py")
    (shop.root / "old.py").unlink()
    shop.run_git("add", "old.py", "renamed.py")
    shop.write_file("by-hand.py")
    write_file(second, shop, "shared.py")
    second.add_write_call(str(home / "gone" / "x.py"), "1").save_transcripts()
    first.save_transcripts()
    history.sync.run_sync()
    return first, second


def test_uncommitted_file_belongs_to_its_last_writer(dirty_sessions, shop, history):
    def list_uncommitted(session):
        files = load_enriched_facts(history, session).uncommitted
        return [(os.path.relpath(file.path, shop.root), file.status) for file in files]

    first, second = dirty_sessions
    assert list_uncommitted(first) == [
        ("again.py", " M"),
        ('new/deep/q"é.py', "??"),
        ("renamed.py", "R "),
    ]
    assert list_uncommitted(second) == [("../gone/x.py", None), ("shared.py", "??")]


def test_reports_list_uncommitted_files(dirty_sessions, history, home):
    rows = history.reports.run_report("uncommitted-work").table.to_dicts()
    assert [(row["title"], row["dirty"], row["unknown"], row["files"]) for row in rows] == [
        ("Second", 1, 0, ["?? shared.py"]),
        ("First", 3, 0, ["M again.py", '?? new/deep/q"é.py', "R renamed.py"]),
        ("Second", 0, 1, [str(home / "gone" / "x.py")]),
    ]
    rows = history.reports.run_report("project-activity").table.to_dicts()
    assert [
        (row["title"], row["activity"], row["commits"], row["uncommitted"]) for row in rows
    ] == [
        ("Second", "uncommitted", 0, ["shared.py"]),
        ("First", "committed", 1, ["again.py", 'q"é.py', "renamed.py"]),
    ]


@pytest.fixture
def pull_request_threads(claude, history):
    """Two synced threads: one with pull requests 7 and 1, one with 8 and a 9 on another host."""
    first = claude().add_prompt("A").add_shell_call("gh pr create", f"{PULL_URL}7")
    first.add_shell_call("gh pr close 1").save_transcripts()
    second = claude().add_prompt("B").add_shell_call("gh pr create", f"{PULL_URL}8")
    second.add_shell_call("gh pr create", "https://git.example.com/x/y/pull/9").save_transcripts()
    history.sync.run_sync()
    return [history.sessions.resolve_thread(session.id) for session in (first, second)]


def install_gh(stub_directory, output):
    """Replace gh with a stub that prints `output`. Return the file that logs its arguments."""
    calls_file = stub_directory / "gh-calls"
    output_file = stub_directory / "gh-output"
    output_file.write_text(output)
    write_script(stub_directory / "gh", f'echo "$@" >> {calls_file}; cat {output_file}')
    return calls_file


def format_listing(state, *numbers):
    return json.dumps(
        [{"number": number, "title": f"PR {number}", "state": state} for number in numbers]
    )


def list_states(facts):
    return [(event.number, event.title, event.state) for event in facts.pull_requests]


def test_gh_runs_on_request_and_once_per_repository(pull_request_threads, history, stub_directory):
    first, second = pull_request_threads
    load_facts = history.facts.load_enriched_facts
    assert list_states(load_facts(first)) == [(7, None, None), (1, None, None)]  # gh is offline
    calls_file = install_gh(stub_directory, format_listing("OPEN", 7, 8))
    assert list_states(history.facts.load_session_facts(first))[0] == (7, None, None)
    assert list_states(load_facts(first)) == [(7, "PR 7", "open"), (1, None, None)]
    assert list_states(load_facts(second)) == [(8, "PR 8", "open"), (9, None, None)]
    assert calls_file.read_text().splitlines() == [
        "pr list --repo acme/shop --state all --limit 300 --json number,title,state"
    ]


def test_refresh_updates_listed_states_and_preserves_others(
    pull_request_threads, history, stub_directory, monkeypatch
):
    first, second = pull_request_threads
    install_gh(stub_directory, format_listing("OPEN", 7, 8))
    history.facts.load_enriched_facts(first)
    monkeypatch.setattr(github, "REFRESH_INTERVAL_MS", -1)
    install_gh(stub_directory, format_listing("MERGED", 7))
    history.facts.load_enriched_facts(first)
    install_gh(stub_directory, "not JSON")
    assert list_states(history.facts.load_enriched_facts(second))[0] == (8, "PR 8", "open")
    assert query_rows(history, "SELECT state FROM pull_requests WHERE number = 7") == [("merged",)]
