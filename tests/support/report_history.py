"""A small history with round times and token counts, so that report results are easy to derive.

A response takes 2 s. It has 100 uncached, 800 cached and 100 cache-written input tokens and 30
output tokens, 1,030 in all, and costs `OPUS_RESPONSE_USD` or `GPT_RESPONSE_USD`. Legacy Codex
counts the cache-written tokens as uncached.

    main    claude shop  Sat 28 Feb 23:50:00  7 responses in 32.3 s, with 3 test runs and 3 edits
                         Sun  1 Mar 00:10:32  2 responses, and `helper` with 2 of an unpriced model
                         Sun  1 Mar 01:10:40  after a compaction, 1 response of 430 tokens, refused
    fork    claude shop  Mon  2 Mar 09:00:00  1 response
    api     codex  api   Mon  2 Mar 10:00:00  8 responses in 35.5 s, the last of 240,030 tokens
    legacy  codex  shop  Mon  2 Mar 14:00:00  1 response in a failed turn
                         Mon  2 Mar 14:05:03  a turn without usage, with a call that is still open
"""

from datetime import UTC, datetime
from types import SimpleNamespace
from typing import override

from unspool.core.config.settings import PriceSetting, Settings, SourceSetting
from unspool.core.demo.builder import TokenUsage
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession

PRICES = [
    PriceSetting("claude-opus-5-6", input=10, cache_read=1, cache_write=20, output=100),
    PriceSetting("gpt-5.5", input=5, cache_read=0.5, output=50),
    PriceSetting("gpt-5.4", input=5, cache_read=0.5, output=50),
]
OPUS_RESPONSE_USD = 0.0068
OPUS_SMALL_RESPONSE_USD = 0.0062
GPT_RESPONSE_USD = 0.0029
GPT_LARGE_RESPONSE_USD = 0.1224
TRUNCATED_OUTPUT = "x\n" * 3000 + "…9000 tokens truncated…" + "y\n" * 3000


class FixedUsageMixin:
    """Replaces a session builder's random durations and token counts with constants."""

    cache_read_tokens = 800

    @override
    def apply_user_input(self, text):
        pass

    @override
    def advance_for_output(self, text):
        self.advance_seconds(2)

    @override
    def reset_context(self, summary):
        self.cache_read_tokens = 200

    @override
    def generate_timestamp(self):
        return self.clock.isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"

    @override
    def count_response(self, output, *, reports_cache_writes=True):
        cache_write_tokens = 100 if reports_cache_writes else 0
        return TokenUsage(
            responses=1,
            input_tokens=200 - cache_write_tokens,
            output_tokens=30,
            cache_read_tokens=self.cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
        )


class FixedUsageClaudeSession(FixedUsageMixin, ClaudeSession):
    """A Claude Code session builder with constant usage."""


class FixedUsageCodexSession(FixedUsageMixin, CodexSession):
    """A Codex session builder with constant usage."""

    def add_rate_limits(self, primary_percent, secondary_percent, credit_balance):
        """Add a sample of the account's rate limits, one second after the previous record."""
        self.advance_seconds(1)
        rate_limits = {
            "primary": {"used_percent": primary_percent},
            "secondary": {"used_percent": secondary_percent},
            "credits": {"balance": str(credit_balance)},
            "plan_type": "pro",
        }
        self.add_event("token_count", info=None, rate_limits=rate_limits)
        return self


def make_utc_datetime(month, day, hour, minute=0):
    return datetime(2026, month, day, hour, minute, tzinfo=UTC)


def write_report_history(directory):
    """Write the history under `directory`. Return its thread ids, line counts and settings."""
    main, helper, fork = _write_claude_threads(directory / ".claude")
    api = _write_api_thread(directory / ".codex")
    legacy = _write_legacy_thread(directory / ".codex")
    sources = [SourceSetting(agent, str(directory / f".{agent}")) for agent in ("claude", "codex")]
    return SimpleNamespace(
        main=main.id,
        helper=helper.id,
        fork=fork.id,
        api=api.id,
        legacy=legacy.id,
        claude_lines=sum(len(thread.records) for thread in (main, helper, fork)),
        api_lines=len(api.records),
        legacy_lines=len(legacy.records),
        settings=Settings(sources, default_sources=False, prices=PRICES),
    )


def _write_claude_threads(root):
    main = FixedUsageClaudeSession(root, "/home/dev/shop", make_utc_datetime(2, 28, 23, 50))
    main.add_prompt("Fix the walrus")
    main.add_shell_call("pytest", "walrus is broken", exit_code=1, seconds=4)
    main.add_edit_call("a.py", "a", "b\nc")
    main.add_shell_call("pytest", "no luck", exit_code=1, seconds=4)
    main.add_edit_call("a.py", "b", "d").add_edit_call("a.py", "d", "e")
    main.add_shell_call("pytest", "fine\nall fine", seconds=10).add_answer("Fixed.")
    main.advance_minutes(20).add_prompt("Who calls it?")
    with main.launch_subagent("Find callers", "Look for callers", model="mystery-1") as helper:
        helper.add_read_call("a.py", "e").add_answer("Nobody.")
    main.add_answer("Nobody does.").add_compaction("So far so good.")
    main.advance_minutes(60).add_prompt("Clean up").add_refused_call("rm -r build")
    main.save_transcripts()

    fork = main.create_fork()
    fork.clock = make_utc_datetime(3, 2, 9)
    fork.add_prompt("Try another way").add_answer("Done.").save_transcripts()
    return main, helper, fork


def _write_api_thread(root):
    api = FixedUsageCodexSession(root, "/home/dev/api", make_utc_datetime(3, 2, 10))
    api.add_prompt("Build it")
    for _ in range(5):
        api.add_shell_call("make", "no walrus here", exit_code=2, seconds=3)
    api.add_tool_call("mcp__tracker__search", {"query": "build"}, "denied", error=True)
    api.add_shell_call("cat build.log", TRUNCATED_OUTPUT, seconds=4)
    api.cache_read_tokens = 239_800
    api.add_answer("It does not build.")
    for sample in ((40, 10, 50), (100, 12, 44), (100, 13, 60), (5, 14, 59)):
        api.add_rate_limits(*sample)
    return api.save_transcripts()


def _write_legacy_thread(root):
    start = make_utc_datetime(3, 2, 14)
    legacy = FixedUsageCodexSession(root, "/home/dev/shop", start, legacy=True)
    legacy.add_prompt("List the files").add_shell_call("ls", "a.py")
    legacy.end_turn("task_complete", error={"message": "overloaded"})
    legacy.advance_minutes(5).add_prompt("Again")
    legacy.add_response_item(
        "function_call", call_id="open", name="exec_command", arguments='{"cmd": "ls"}'
    )
    legacy.records.append({"type": "novelty", "payload": {}})
    return legacy.save_transcripts()
