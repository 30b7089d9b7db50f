"""The facts of sessions recorded from the real agents equal their expected values."""

import json
from collections import Counter

import pytest

from tests.support.queries import query_rows

AGENTS = ["claude", "codex", "opencode"]
WRITES = "FROM file_events WHERE operation <> 'read'"


def sync_recording(agent, data, install, history):
    """Sync the recording of `agent`, and return a function that lists its expected facts."""
    install(agent, data / "recorded" / agent)
    history.sync.run_sync()
    expected = json.loads((data / "recorded" / f"{agent}.expected.json").read_text("utf-8"))

    def list_expected(kind):
        # Claude Code's file nests the facts in each thread. The others list them at the top level.
        threads = expected["threads"]
        nested = [(thread["id"], fact) for thread in threads for fact in thread.get(kind, ())]
        return nested + [(fact["thread_id"], fact) for fact in expected.get(kind, ())]

    return list_expected


def assert_rows(history, query, expected_rows):
    assert Counter(query_rows(history, query)) == Counter(expected_rows)


@pytest.mark.parametrize("agent", AGENTS)
def test_recorded_commits_are_exact(agent, recordings_directory, install_history, history):
    commits = sync_recording(agent, recordings_directory, install_history, history)("commits")
    silent_commands = query_rows(
        history, "SELECT thread_id, command FROM raw.own('raw.commits') WHERE sha IS NULL"
    )
    printed_rows = []
    for thread_id, commit in commits:
        if commit.get("sha_in_output", True):
            is_amend = commit.get("amend", False)
            printed_rows.append(
                (thread_id, commit["sha"][:7], commit["subject"], commit["branch"], is_amend)
            )
            blamed_ids = [fact.thread.id for fact in history.facts.find_blame(commit["sha"])]
            assert blamed_ids == [thread_id]
        else:
            commands = [command for owner_id, command in silent_commands if owner_id == thread_id]
            assert any(commit["subject"] in command for command in commands)
    query = "SELECT thread_id, sha, subject, branch, action = 'amend' FROM commits"
    assert_rows(history, query, printed_rows)


@pytest.mark.parametrize("agent", AGENTS)
def test_recorded_pull_requests_are_exact(agent, recordings_directory, install_history, history):
    events = sync_recording(agent, recordings_directory, install_history, history)("pr_events")
    assert_rows(
        history,
        "SELECT thread_id, action, number, url FROM pull_requests",
        [
            (thread_id, event["action"], event["number"], event["url"])
            for thread_id, event in events
        ],
    )


@pytest.mark.parametrize("agent", AGENTS)
def test_recorded_test_runs_are_exact(agent, recordings_directory, install_history, history):
    runs = sync_recording(agent, recordings_directory, install_history, history)("test_runs")
    assert_rows(
        history,
        "SELECT thread_id, command, passed, failed FROM test_runs",
        [(thread_id, run["command"], run["passed"], run["failed"]) for thread_id, run in runs],
    )
    if agent != "claude":  # its file does not have these values
        assert_rows(
            history,
            "SELECT thread_id, skipped, errored, array_to_string(failing, ' ') || ''"
            " FROM test_runs WHERE NOT ok",
            [
                (thread_id, run["skipped"], run["error"], " ".join(run["failing"]))
                for thread_id, run in runs
                if run["failed"]
            ],
        )


@pytest.mark.parametrize("agent", AGENTS)
def test_recorded_file_writes_are_exact(agent, recordings_directory, install_history, history):
    files = sync_recording(agent, recordings_directory, install_history, history)("files_written")
    if agent == "claude":  # its file lists only the paths
        assert_rows(history, f"SELECT DISTINCT thread_id, path {WRITES}", files)
        return
    operations = {"add": "write", "update": "edit", "delete": "delete"}
    assert_rows(
        history,
        f"SELECT thread_id, path, operation, moved_to {WRITES}",
        [
            (thread_id, file["path"], operations[file["op"]], file.get("move_to"))
            for thread_id, file in files
        ],
    )
