"""The summary queue: its order, retries, cooldown and budget."""

import pytest

from tests.support.scripted_model import make_outline_completion, make_topic, write_conversation
from tests.support.waiting import wait_until
from unspool.core.history import History
from unspool.core.history.background import run_background_sync
from unspool.core.model.llm import Versions

PRICE_SETTINGS = '[[prices]]\nmodel = "tiny"\ninput = 300\noutput = 1000\n'  # $0.40 for each call
SERVER_ERROR = (500, "oops")


def test_failed_thread_moves_to_back_and_is_parked_after_three(model, claude, cli, list_queue):
    model.write_settings(pass_size=1)
    older = write_conversation(claude(), 1)
    newer = write_conversation(claude(), 1)
    success = make_outline_completion(make_topic(1))
    model.script = [SERVER_ERROR, success, SERVER_ERROR, SERVER_ERROR]
    cli("summarize")
    assert list_queue() == [(older.id, "waiting", 0), (newer.id, "waiting", 1)]
    for _ in range(4):
        cli("summarize")
    assert list_queue() == [(newer.id, "parked", 3)]
    assert len(model.requests) == 4
    assert "oops" in cli("summarize", "--queue").out


@pytest.fixture
def parked_session(model, claude, cli, list_queue):
    session = write_conversation(claude(), 1)
    model.script = [SERVER_ERROR] * 3
    for _ in range(3):
        cli("summarize")
    assert list_queue() == [(session.id, "parked", 3)]
    return session


def test_requeue_resets_attempts(parked_session, cli, list_queue):
    cli("summarize", "--requeue")
    assert list_queue() == [(parked_session.id, "waiting", 0)]


def test_new_turn_resets_attempts(parked_session, list_queue):
    write_conversation(parked_session, 1, first_turn=2)
    assert list_queue() == [(parked_session.id, "waiting", 0)]


def test_cooldown_delays_next_summary_unless_forced(model, claude, cli, list_queue):
    session = write_conversation(claude(), 1)
    cli("summarize")
    write_conversation(session, 1, first_turn=2)
    assert cli.run_json("summarize")["calls"] == 0
    assert list_queue() == [(session.id, "cooling", 0)]
    assert cli.run_json("summarize", "--force")["summarised"] == [session.id]


def test_pass_stops_at_daily_budget_unless_forced(model, claude, cli):
    model.write_settings(PRICE_SETTINGS)
    sessions = [write_conversation(claude(), 1) for _ in range(5)]
    result = cli.run_json("summarize")
    assert (result["calls"], result["waiting"]) == (3, 2)
    assert "$1.20" in result["stopped"]
    assert cli.run_json("summarize", "--queue")["today"]["cost_usd"] == pytest.approx(1.2)
    assert cli.run_json("summarize")["calls"] == 0
    assert "`daily_budget_usd` is 1" in cli("summarize", sessions[0].id).err
    assert cli.run_json("summarize", "--force")["calls"] == 2


def test_hosted_model_without_price_stops_at_token_limit(model, claude, cli, monkeypatch):
    monkeypatch.setattr("unspool.core.llm.client.is_loopback_host", lambda host: False)
    model.write_settings(daily_unpriced_tokens=2000)
    for _ in range(3):
        write_conversation(claude(), 1)
    assert "2,200 tokens" in cli.run_json("summarize")["stopped"]


def test_new_prompt_version_makes_summaries_stale(model, claude, cli, list_queue, monkeypatch):
    model.write_settings(cooldown_minutes=0)
    session = write_conversation(claude(), 2)
    cli("summarize")
    monkeypatch.setattr("unspool.core.model.llm.LLM_VERSIONS", Versions(prompt=2))
    assert list_queue() == [(session.id, "waiting", 0)]
    cli("summarize")
    assert model.prompt_inputs[1] == model.prompt_inputs[0]
    assert list_queue() == []


@pytest.mark.parametrize("automatic", [False, True])
def test_background_sync_summarizes_only_if_automatic(model, claude, automatic):
    model.write_settings(automatic=automatic)
    session = write_conversation(claude(), 1)
    history = History()
    with run_background_sync(history) as statuses:
        next(statuses)
        write_conversation(claude(), 1)
        next(statuses)
        if automatic:
            wait_until(lambda: session.id in history.stores.get_catalog().summaries)
    assert bool(model.requests) == automatic
