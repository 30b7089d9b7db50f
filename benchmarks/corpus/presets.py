"""Histories that are extreme in one dimension, to expose costs that grow faster than the input."""

from collections.abc import Callable

from benchmarks.corpus.constants import AGENTS, MEGABYTE
from benchmarks.corpus.thread_writer import FilePlan

# Pairs of an agent and a chain of sessions, in which each session extends the previous one.
type AgentChains = list[tuple[str, list[FilePlan]]]


def _plan_tiny_sessions() -> AgentChains:
    return [(agent, [FilePlan(4000)]) for agent in AGENTS for _ in range(10_000)]


def _plan_giant_session() -> AgentChains:
    return [("claude", [FilePlan(500 * MEGABYTE)]), ("codex", [FilePlan(MEGABYTE)])]


def _plan_many_subagents() -> AgentChains:
    return [
        (agent, [FilePlan(5 * MEGABYTE, subagents=[FilePlan(100_000) for _ in range(500)])])
        for agent in AGENTS
    ]


def _plan_deep_forks() -> AgentChains:
    return [(agent, [FilePlan(10_000 * depth) for depth in range(1, 201)]) for agent in AGENTS]


PRESETS: dict[str, Callable[[], AgentChains]] = {
    "tiny-sessions": _plan_tiny_sessions,
    "giant-session": _plan_giant_session,
    "many-sub-agents": _plan_many_subagents,
    "deep-forks": _plan_deep_forks,
}
