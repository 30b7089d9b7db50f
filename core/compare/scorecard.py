"""Count the time, tokens and tools of two threads. Inherited turns are not counted."""

from collections import Counter

from msgspec import Struct

from unspool.core.compare.steps import list_own_items, normalize_action
from unspool.core.extractors.programs import parse_programs
from unspool.core.model.thread import Action, Item, Kind, Status, Thread
from unspool.core.sessions.transcript import Transcript

_ERROR_STATUSES = frozenset({Status.FAILED, Status.REFUSED, Status.INTERRUPTED})


class Score(Struct):
    """The statistics of one thread. The field names are keys of `unspool diff --json`."""

    duration_ms: int
    turns: int
    tokens: int
    tool_calls: int
    tool_errors: int
    error_rate: float  # from 0 to 1
    only_skills: list[str]  # the skills that the other thread did not use
    only_programs: list[str]  # the programs that the other thread did not run
    corrections: int = 0


class ToolCount(Struct):
    """The number of calls of one tool on each side."""

    name: str
    left: int
    right: int
    change: int


class Scorecard(Struct):
    """The statistics of both threads."""

    left: Score
    right: Score
    tools: list[ToolCount]  # in descending order of calls


class _ToolUsage(Struct):
    calls: list[Item]
    skills: set[str]
    programs: set[str]


def build_scorecard(left: Transcript, right: Transcript) -> Scorecard:
    """Score `left` and `right`. A command whose `text` is not loaded is parsed from its summary."""
    left_usage = _collect_tool_usage(left)
    right_usage = _collect_tool_usage(right)
    # Agents name their tools differently, so two agents are compared by action.
    by_tool_name = left.thread.agent == right.thread.agent
    left_counts = _count_calls(left_usage.calls, by_tool_name)
    right_counts = _count_calls(right_usage.calls, by_tool_name)
    total_counts = left_counts + right_counts
    tools = [
        ToolCount(
            name=name,
            left=left_counts[name],
            right=right_counts[name],
            change=right_counts[name] - left_counts[name],
        )
        for name in sorted(total_counts, key=lambda name: (-total_counts[name], name))
    ]
    return Scorecard(
        left=_build_score(left.thread, left_usage, other_usage=right_usage),
        right=_build_score(right.thread, right_usage, other_usage=left_usage),
        tools=tools,
    )


def _count_calls(calls: list[Item], by_tool_name: bool) -> Counter[str]:
    return Counter(
        call.tool if by_tool_name and call.tool else normalize_action(call).value for call in calls
    )


def _collect_tool_usage(transcript: Transcript) -> _ToolUsage:
    items = list_own_items(transcript)
    calls = [item for item in items if item.kind is Kind.TOOL and not item.by_user]
    executed_commands = {
        call.text or call.summary
        for call in calls
        if call.action is Action.SHELL and call.status is not Status.REFUSED
    }
    return _ToolUsage(
        calls=calls,
        skills={item.skill for item in items if item.skill},
        programs={program for command in executed_commands for program in parse_programs(command)},
    )


def _build_score(thread: Thread, usage: _ToolUsage, other_usage: _ToolUsage) -> Score:
    error_count = sum(call.status in _ERROR_STATUSES for call in usage.calls)
    return Score(
        duration_ms=max(0, thread.ended - thread.started) if thread.started and thread.ended else 0,
        turns=thread.totals.turns,
        tokens=thread.totals.total_tokens,
        tool_calls=len(usage.calls),
        tool_errors=error_count,
        error_rate=error_count / max(1, len(usage.calls)),
        only_skills=sorted(usage.skills - other_usage.skills),
        only_programs=sorted(usage.programs - other_usage.programs),
    )
