"""An optional test against a real server: set UNSPOOL_TEST_MODEL_URL and UNSPOOL_TEST_MODEL_NAME.

A tiny model verifies the transport and the structure of replies, but not their quality.
"""

import os

import pytest

from unspool.core.model.llm import INSIGHT_TYPES

MODEL_URL = os.environ.get("UNSPOOL_TEST_MODEL_URL")
MODEL_NAME = os.environ.get("UNSPOOL_TEST_MODEL_NAME")


@pytest.mark.skipif(not (MODEL_URL and MODEL_NAME), reason="no real model is configured")
def test_real_server_writes_summary_insights_and_tree(home, claude, shop, cli):
    def write_settings(model_name):
        (home / "config.toml").write_text(f'[model]\nurl = "{MODEL_URL}"\nname = "{model_name}"\n')

    def run_with_retries(*command):
        """Retry `command`, because a small model sometimes writes until the token limit."""
        for _ in range(3):
            result = cli(*command)
            if result.status == 0:
                return cli.run_json(*command)
            assert "was truncated" in result.err or "is invalid" in result.err
        raise AssertionError(result.err)

    session = claude(str(shop)).add_prompt("The login test fails because the token has expired.")
    session.add_shell_call("pytest", "1 failed", 1)
    session.add_edit_call("auth.py", "ttl = 0", "ttl = 3600")
    session.add_answer(
        "The lifetime of a token was zero. I set it to an hour, and the test passes."
    )
    session.save_transcripts()
    write_settings("no-such-model")
    assert "has no model no-such-model" in cli("summarize").err
    write_settings(MODEL_NAME)

    summary = run_with_retries("summarize", session.id)
    assert summary["gist"]
    assert [(topic["first_turn"], topic["last_turn"]) for topic in summary["topics"]] == [(1, 1)]
    insights = run_with_retries("insights", session.id)
    assert {insight["type"] for insight in insights} <= set(INSIGHT_TYPES)
    root = run_with_retries("tree", "--build")
    assert root["text"]
    assert root["messages"] == 2
    assert cli.run_json("summarize", "--queue")["today"]["calls"] >= 3
