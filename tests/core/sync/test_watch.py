"""Tests of `sync --watch`."""

import threading

import pytest

from tests.support.queries import search_hits
from tests.support.turns import save_example_turn
from unspool.core.sync import watch
from unspool.core.sync.jobs import SyncScope


@pytest.mark.parametrize("has_events", [True, False])
def test_watch_detects_appends_and_new_directories(has_events, claude, codex, history, monkeypatch):
    def raise_watch_limit_error(*_, **__):
        raise OSError("the limit on watches is reached")

    monkeypatch.setattr(watch, "WATCH_TIMEOUT_MS", 50)
    monkeypatch.setattr(watch, "POLL_INTERVAL_SECONDS", 0.01)
    if not has_events:
        monkeypatch.setattr(watch.watchfiles, "watch", raise_watch_limit_error)
    session = save_example_turn(claude())
    stop = threading.Event()
    history.sync.run_sync()
    reports = history.sync.watch_sources(SyncScope(), stop)
    next(reports)
    for word, thread in (("beta", session), ("gamma", codex())):
        save_example_turn(thread, word)
        next(report for report in reports if report.files)
        assert search_hits(history, word) == [(thread.id, "prompt")]
    stop.set()
    assert [report.files for report in reports] in ([], [0])
