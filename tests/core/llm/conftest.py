"""Fixtures for the tests of the language model features."""

import pytest


@pytest.fixture
def list_queue(cli):
    """Return a function that lists the thread id, state and attempts of each queue entry."""

    def list_entries():
        entries = cli.run_json("summarize", "--queue")["entries"]
        return [(entry["thread_id"], entry["state"], entry["attempts"]) for entry in entries]

    return list_entries
