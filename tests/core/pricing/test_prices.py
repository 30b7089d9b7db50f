"""Costs compared with genai-prices' own calculation, user-defined prices and table downloads."""

import json
import subprocess
import sys
import threading
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple, override

import pytest
from genai_prices import Usage, calc_price

from tests.support.queries import query_rows
from tests.support.report_history import (
    FixedUsageClaudeSession,
    FixedUsageCodexSession,
    make_utc_datetime,
)
from unspool.core.config.settings import PriceSetting, Settings, SourceSetting
from unspool.core.history import History
from unspool.core.history.temporary import DEMO_MODELS, open_demo_history
from unspool.core.pricing.lookup import clear_rate_cache

OCTOBER = make_utc_datetime(10, 20, 12)
LAST_YEAR = datetime(2025, 6, 1, 12, tzinfo=UTC)
OPUS = "claude-opus-5-6"
SONNET = "claude-sonnet-4-5"


class ResponseCase(NamedTuple):
    """A response with 1,000 uncached input, 200 cache write and 300 output tokens."""

    model: str
    time: datetime = OCTOBER
    cache_read_tokens: int = 5000
    cache_write_1h_tokens: int = 0
    wasted_output_tokens: int = 0
    speed: str = "standard"
    library_model: str | None = None  # the id in genai-prices, if it differs from `model`


PRICED_CASES = {
    "plain": ResponseCase(OPUS),
    "one-hour writes": ResponseCase(OPUS, cache_write_1h_tokens=150),
    "no one-hour rate": ResponseCase("gpt-6.1-sol", cache_write_1h_tokens=150),
    "no cache rates": ResponseCase("gpt-4"),
    "at threshold": ResponseCase(SONNET, cache_read_tokens=200_000 - 1200),
    "above threshold": ResponseCase(
        SONNET, cache_read_tokens=200_001 - 1200, cache_write_1h_tokens=50
    ),
    "lower threshold": ResponseCase("claude-haiku-5-5", cache_read_tokens=150_000),
    "before price change": ResponseCase(
        "claude-opus-4-6", make_utc_datetime(3, 12, 23, 59), cache_read_tokens=300_000
    ),
    "after price change": ResponseCase(
        "claude-opus-4-6", make_utc_datetime(3, 13, 0), cache_read_tokens=300_000
    ),
    "peak hours": ResponseCase("deepseek-chat", LAST_YEAR),
    "off-peak hours": ResponseCase("deepseek-chat", LAST_YEAR.replace(hour=20)),
    "fast": ResponseCase(OPUS, speed="fast"),
    "wasted output": ResponseCase(OPUS, wasted_output_tokens=700),
    "date suffix": ResponseCase(f"{SONNET}-20250929", library_model=SONNET),
    "context window suffix": ResponseCase(f"{OPUS}[1m]", library_model=OPUS),
    "provider prefix": ResponseCase("openrouter/openai/gpt-5.5", library_model="gpt-5.5"),
    "region prefix": ResponseCase(f"us.anthropic.{OPUS}-20260901-v1:0", library_model=OPUS),
}
UNPRICED_CASES = {
    "unknown model": ResponseCase("mystery-1"),
    "unknown speed": ResponseCase(SONNET, speed="fast"),
    "free tier": ResponseCase("deepseek/deepseek-chat:free"),
}
SERVICE_TIERS = ("default", "priority", "flex")


def write_session(home, case, seed=None):
    """Write a Claude Code session with the single response `case`, and return its id."""
    session = FixedUsageClaudeSession(
        home / ".claude", "/home/dev/shop", case.time, model=case.model, seed=seed
    )
    session.add_prompt("Hello").add_answer("Hi.")
    [message] = (record["message"] for record in session.records if record["type"] == "assistant")
    iterations = []
    if case.wasted_output_tokens:
        iterations = [{"output_tokens": case.wasted_output_tokens}, {"output_tokens": 300}]
    message["usage"] = {
        "input_tokens": 1000,
        "cache_read_input_tokens": case.cache_read_tokens,
        "cache_creation_input_tokens": 200,
        "cache_creation": {"ephemeral_1h_input_tokens": case.cache_write_1h_tokens},
        "output_tokens": 300,
        "iterations": iterations,
        "speed": case.speed,
    }
    return session.save_transcripts().id


@pytest.fixture(scope="module")
def synced_cases(tmp_path_factory):
    """Sync one session per case and service tier. Return the history and the thread ids by name."""
    home = tmp_path_factory.mktemp("prices")
    cases = PRICED_CASES | UNPRICED_CASES
    thread_ids = {name: write_session(home, case, seed=name) for name, case in cases.items()}
    for tier in SERVICE_TIERS:
        session = FixedUsageCodexSession(home / ".codex", "/home/dev/shop", OCTOBER, seed=tier)
        session.add_event("thread_settings_applied", thread_settings={"service_tier": tier})
        thread_ids[tier] = session.add_prompt("Hello").add_answer("Hi.").save_transcripts().id
    sources = [SourceSetting(agent, str(home / f".{agent}")) for agent in ("claude", "codex")]
    history = History(home / "store", Settings(sources, default_sources=False))
    history.sync.run_sync()
    return history, thread_ids


@pytest.fixture(scope="module")
def costs(synced_cases):
    """Return `usage_events.cost_usd` by case name."""
    history, thread_ids = synced_cases
    rows = query_rows(history, "SELECT thread_id, cost_usd FROM usage_events")
    assert len(rows) == len(thread_ids)
    return {name: dict(rows)[thread_id] for name, thread_id in thread_ids.items()}


@pytest.fixture(scope="module")
def totals(synced_cases):
    """Return the thread's `Totals` by case name."""
    history, thread_ids = synced_cases
    threads = history.stores.get_catalog().threads
    return {name: threads[thread_id].totals for name, thread_id in thread_ids.items()}


@pytest.mark.parametrize("name", PRICED_CASES)
def test_response_cost_matches_library(costs, totals, name):
    case = PRICED_CASES[name]
    usage = Usage(
        input_tokens=1200 + case.cache_read_tokens,
        cache_read_tokens=case.cache_read_tokens,
        cache_write_tokens=200,
        cache_write_1h_tokens=case.cache_write_1h_tokens,
        output_tokens=300 + case.wasted_output_tokens,
    )
    expected = calc_price(
        usage,
        case.library_model or case.model,
        genai_request_timestamp=case.time,
        price_context={"speed": case.speed},
    )
    assert costs[name] == pytest.approx(float(expected.total_price), rel=1e-12)
    assert totals[name].cost_usd == costs[name]
    assert totals[name].unpriced_tokens == 0


@pytest.mark.parametrize("tier", SERVICE_TIERS)
def test_codex_service_tier_cost_matches_library(costs, tier):
    usage = Usage(
        input_tokens=1000, cache_read_tokens=800, cache_write_tokens=100, output_tokens=30
    )
    context = {"service_tier": tier}
    expected = calc_price(usage, "gpt-5.5", genai_request_timestamp=OCTOBER, price_context=context)
    assert costs[tier] == pytest.approx(float(expected.total_price), rel=1e-12)


def test_each_pricing_rule_changes_cost(costs):
    assert costs["one-hour writes"] > costs["plain"]
    assert costs["before price change"] > costs["after price change"]
    assert costs["peak hours"] > costs["off-peak hours"]
    assert costs["fast"] > costs["plain"]
    assert costs["wasted output"] > costs["plain"]
    assert costs["priority"] > costs["default"] > costs["flex"]
    assert costs["above threshold"] > 1.9 * costs["at threshold"]


@pytest.mark.parametrize("name", UNPRICED_CASES)
def test_unpriced_response_has_null_cost_and_counts_tokens(costs, totals, name):
    assert costs[name] is None
    assert (totals[name].cost_usd, totals[name].unpriced_tokens) == (0, 6500)


def test_price_settings_update_costs_without_reparsing(home):
    cases = [
        ResponseCase("mystery-1[1m]", make_utc_datetime(3, 1, 9)),
        ResponseCase("mystery-1", make_utc_datetime(3, 2, 9), cache_read_tokens=99_000),
        ResponseCase("mystery-1", make_utc_datetime(4, 1, 9)),
    ]
    thread_ids = [write_session(home, case) for case in cases]

    def sync_costs(*prices, expected_file_count=0):
        """Sync with `prices`. Return each case's cost in millionths of a dollar, or None."""
        history = History(settings=Settings(prices=list(prices)))
        assert history.sync.run_sync().files == expected_file_count
        all_totals = [history.sessions.resolve_thread(thread_id).totals for thread_id in thread_ids]
        [(sql_cost,)] = query_rows(history, "SELECT coalesce(sum(cost_usd), 0) FROM usage_events")
        assert sum(totals.cost_usd for totals in all_totals) == pytest.approx(sql_cost)
        return [
            None if totals.unpriced_tokens else round(totals.cost_usd * 1e6)
            for totals in all_totals
        ]

    assert sync_costs(expected_file_count=3) == [None, None, None]
    base_price = PriceSetting("mystery-1", input=1, output=10)
    assert sync_costs(base_price) == [9200, 103_200, 9200]
    long_context_price = PriceSetting("mystery-1", input=2, output=10, above=100_000)
    free_price = PriceSetting("Mystery-1", input=0, output=0, since=date(2026, 4, 1))
    assert sync_costs(base_price, long_context_price, free_price) == [9200, 203_400, 0]
    # `same_as` uses the price table's rates for gpt-4, and ignores the override.
    alias = PriceSetting("mystery-1", same_as="gpt-4")
    gpt_4_override = PriceSetting("gpt-4", input=1, output=10)
    assert sync_costs(alias, gpt_4_override)[0] == 6200 * 30 + 300 * 60
    assert sync_costs() == [None, None, None]


def test_worker_runs_only_for_new_models(home, history, monkeypatch):
    write_session(home, ResponseCase(OPUS, make_utc_datetime(3, 1, 9)))
    history.sync.run_sync()
    clear_rate_cache()
    monkeypatch.setattr(sys, "executable", str(home / "missing-python"))

    opus_id = write_session(home, ResponseCase(OPUS, make_utc_datetime(3, 2, 9)))
    history.sync.run_sync()
    assert history.stores.get_catalog().manifest.price_table.startswith("genai-prices 0.")

    sonnet_id = write_session(home, ResponseCase(SONNET, make_utc_datetime(3, 3, 9)))
    history.sync.run_sync()
    catalog = history.stores.get_catalog()
    assert "unreadable" in catalog.manifest.price_table
    assert catalog.threads[opus_id].totals.unpriced_tokens == 0
    assert catalog.threads[sonnet_id].totals.unpriced_tokens == 6500


def test_sync_and_report_do_not_import_library(home):
    write_session(home, ResponseCase(OPUS))
    script = """
import sys
from unspool.core.history import History
History().sync.run_sync()
[row] = History().reports.run_report("cost-by-month").table.to_dicts()
print(row["cost_usd"] > 0, "genai_prices" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"


def test_demo_uses_only_prefetched_and_priced_models():
    query = "SELECT model, count(cost_usd) = count(*) FROM usage_events GROUP BY model"
    with open_demo_history() as demo:
        assert dict(query_rows(demo, query)) == dict.fromkeys(DEMO_MODELS, True)


def test_prices_command_lists_used_and_requested_models(cli, home):
    write_session(home, ResponseCase("mystery-1"))
    write_session(home, ResponseCase("claude-opus-4-6", make_utc_datetime(3, 1, 9)))
    output = cli("prices").out
    assert "before 2026-03-13, context above 200,000" in output
    assert "no price" in output
    [rate] = cli.run_json("prices", "gpt-4")
    assert (rate["input"], rate["output"], rate["priced_as"]) == (30, 60, "openai/gpt-4")
    assert cli.run_json("prices", "mystery-1")[0]["input"] is None


@pytest.mark.parametrize(
    "entry",
    ["input = 1", "input = -1\noutput = 1", "input = nan\noutput = 1", 'same_as = "a"\ninput = 1'],
)
def test_invalid_price_setting_is_rejected(cli, home, entry):
    (home / "config.toml").write_text(f'[[prices]]\nmodel = "m"\n{entry}\n')
    result = cli("prices")
    assert result.status == 1
    assert "prices[0]" in result.err


class PriceTableHandler(BaseHTTPRequestHandler):
    """Respond to every request with the server's `status` and `body`."""

    def do_GET(self):
        self.server.request_count += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body.encode())

    @override
    def log_message(self, *arguments):
        pass


@pytest.fixture
def price_server(home):
    """Start a local server, and set it as `price_url`."""
    with HTTPServer(("127.0.0.1", 0), PriceTableHandler) as server:
        server.request_count = 0
        server.status = 200
        server.body = ""
        (home / "config.toml").write_text(f'price_url = "http://127.0.0.1:{server.server_port}"')
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def test_refresh_downloads_on_request_and_retains_last_valid_table(cli, home, price_server):
    def get_cost():
        return cli.run_json("report", "cost-by-month")[0]["cost_usd"]

    write_session(home, ResponseCase("mystery-1"))
    assert get_cost() is None
    assert cli("prices").status == 0
    assert price_server.request_count == 0

    match = {"starts_with": "mystery"}
    model = {"id": "mystery", "match": match, "prices": {"input_mtok": 1, "output_mtok": 10}}
    provider = {"id": "acme", "name": "Acme", "api_pattern": "x", "model_match": match}
    price_server.body = json.dumps({"units": {}, "providers": [{**provider, "models": [model]}]})
    [rate] = cli.run_json("prices", "--refresh")
    assert rate["priced_as"] == "acme/mystery"
    assert "refreshed" in rate["price_table"]
    assert get_cost() == pytest.approx(0.0092)

    for status, body in ((500, ""), (200, "<html>"), (200, "[]"), (200, '[{"id": 1}]')):
        price_server.status = status
        price_server.body = body
        result = cli("prices", "--refresh")
        assert result.status == 1
        assert "prices are unchanged" in result.err
    assert get_cost() == pytest.approx(0.0092)
    assert price_server.request_count == 5
