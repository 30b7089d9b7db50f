"""Tests of the readers on histories that the real clients wrote."""

import json
from collections import Counter

import pytest

from tests.support.queries import query_rows
from tests.support.recordings import PUBLIC_STORES, install_store
from unspool.core.readers.registry import AGENTS

THREAD_TOTALS_QUERY = """
    SELECT
        t.id, t.parent_id, t.edge, t.lineage_id, t.cwd,
        (SELECT count(*) FROM prompts p WHERE p.thread_id = t.id) AS prompts,
        count(u.thread_id) AS responses,
        coalesce(sum(input_tokens), 0) AS input_tokens,
        coalesce(sum(output_tokens), 0) AS output_tokens,
        coalesce(sum(cache_read_tokens), 0) AS cache_read_tokens,
        coalesce(sum(cache_write_tokens), 0) AS cache_write_tokens
    FROM threads t LEFT JOIN usage_events u ON u.thread_id = t.id
    GROUP BY t.id, t.parent_id, t.edge, t.lineage_id, t.cwd
"""


@pytest.fixture(params=list(AGENTS))
def expected(request, recordings_directory, install_history, history):
    install_history(request.param, recordings_directory / "recorded" / request.param)
    history.sync.run_sync()
    return json.loads(
        (recordings_directory / "recorded" / f"{request.param}.expected.json").read_text("utf-8")
    )


def test_thread_lineage_and_usage_match_recording(expected, history):
    actual = {row["id"]: row for row in history.sql.execute_query(THREAD_TOTALS_QUERY).to_dicts()}
    columns = next(iter(actual.values()))
    assert actual == {
        thread["id"]: {name: thread[name] for name in columns} for thread in expected["threads"]
    }
    assert query_rows(history, "FROM problems") == []


def test_prompts_match_user_input(expected, history):
    expected_prompts = [
        (prompt["thread_id"], prompt["text"]) for prompt in expected.get("prompts", ())
    ]
    expected_prompts += [
        (thread["id"], text)
        for thread in expected["threads"]
        for text in thread.get("prompt_texts", ())
    ]
    assert sorted(query_rows(history, "SELECT thread_id, text FROM prompts")) == sorted(
        expected_prompts
    )


def test_titles_and_tool_calls_match_recording(expected, history):
    commands_query = "SELECT thread_id, text FROM items WHERE action = 'shell' AND origin = 'own'"
    command_counts = Counter(query_rows(history, f"{commands_query} AND NOT by_user"))
    for expected_thread in expected["threads"]:
        thread = history.sessions.resolve_thread(expected_thread["id"])
        if name := expected_thread.get("name") or expected_thread.get("custom_title"):
            assert thread.title == name
        assert thread.archived == expected_thread.get("archived", False)
        if "tool_errors" in expected_thread:
            assert thread.totals.tool_errors == expected_thread["tool_errors"]
            assert thread.totals.tool_calls == expected_thread["tool_calls"]
    if "commands" in expected:
        assert command_counts == Counter(
            (call["thread_id"], call["command"]) for call in expected["commands"]
        )


@pytest.mark.parametrize("store", PUBLIC_STORES)
def test_public_history_has_no_problems_injected_titles_or_duplicates(
    store, recordings_directory, install_history, history
):
    install_store(install_history, recordings_directory, f"public/{store}")
    assert history.sync.run_sync().notes == []
    assert history.search.list_sessions()
    assert query_rows(history, "FROM problems") == []
    injected_prefixes = (
        "<",
        "# AGENTS.md",
        "# Context from",
        "Caveat:",
        "This session is being continued",
    )
    assert [
        thread.title
        for thread in history.stores.get_catalog().threads.values()
        if thread.title.startswith(injected_prefixes)
    ] == []
    duplicates_query = """
        SELECT thread_id, text FROM items WHERE origin = 'own' AND kind IN ('prompt', 'answer')
        QUALIFY (kind, text) = lag((kind, text)) OVER (PARTITION BY thread_id ORDER BY part, seq)
            AND turn_id = lag(turn_id) OVER (PARTITION BY thread_id ORDER BY part, seq)
    """
    assert query_rows(history, duplicates_query) == []
