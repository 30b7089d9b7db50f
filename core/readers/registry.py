"""The list of supported agents, and look-ups by log name.

A log name has the form `<agent>/<rest>`, where `<agent>` is a key of `DISCOVERY_FUNCTIONS`.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from unspool.core.readers.agent import Agent
from unspool.core.readers.claude.agent import ClaudeAgent
from unspool.core.readers.codex.agent import CodexAgent
from unspool.core.readers.discovery import DiscoveredLog, LogRole, SourceScan
from unspool.core.readers.opencode.agent import OpenCodeAgent
from unspool.core.readers.project.discovery import PROJECT_SOURCE_NAME, discover_project_logs
lazy from unspool.core.readers.base import Reader
lazy from unspool.core.readers.project.reader import ProjectReader
lazy from unspool.core.readers.pruning import Pruner
lazy from unspool.core.readers.target_rows import TargetRowsReader

# The order affects only the order in which agents are listed to the user.
_AGENT_TYPES: tuple[type[Agent], ...] = (
    ClaudeAgent,
    CodexAgent,
    OpenCodeAgent,
)

AGENTS: dict[str, Agent] = {agent_type.name: agent_type() for agent_type in _AGENT_TYPES}

# The function that lists the logs of a source, by `Source.agent`.
DISCOVERY_FUNCTIONS: dict[str, Callable[[SourceScan], Iterator[DiscoveredLog]]] = {
    **{name: agent.discover_logs for name, agent in AGENTS.items()},
    PROJECT_SOURCE_NAME: discover_project_logs,
}

_SUBAGENT_FILE_PREFIXES = tuple(
    agent.subagent_file_prefix for agent in AGENTS.values() if agent.subagent_file_prefix
)


def get_agent_name(log_name: str) -> str:
    """Return the first component of `log_name`."""
    return log_name.partition("/")[0]


def strip_id_prefix(name: str) -> str:
    """Return the thread id in `name`, which is a thread id or the stem of a transcript file."""
    for prefix in _SUBAGENT_FILE_PREFIXES:
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return name


def get_thread_id(log_name: str) -> str:
    """Return the id of the thread that the transcript `log_name` is named after."""
    return strip_id_prefix(log_name.partition("/")[2])


def get_reader_type(log_name: str, role: LogRole) -> type[Reader]:
    """Return the reader class for `log_name`. `role` must not be `SIDE`, which is not parsed."""
    if role is LogRole.TARGET_ROWS:
        return TargetRowsReader
    if role is LogRole.PROJECT:
        return ProjectReader
    return AGENTS[get_agent_name(log_name)].get_reader_type(role)


def create_pruner(log_name: str) -> Pruner:
    """Return a new pruner for the transcript `log_name`."""
    return AGENTS[get_agent_name(log_name)].create_pruner()


def detect_agents(root: Path) -> list[Agent]:
    """Return every agent whose history is in the directory `root`.

    A root without sessions matches no `marker_patterns`. It is recognised by its `watch_patterns`
    instead, unless those of several agents match.
    """
    agents = [agent for agent in AGENTS.values() if _has_match(root, agent.marker_patterns)]
    if agents:
        return agents
    agents = [agent for agent in AGENTS.values() if _has_match(root, agent.watch_patterns)]
    return agents if len(agents) == 1 else []


def _has_match(directory: Path, patterns: Iterable[str]) -> bool:
    return any(any(directory.glob(pattern, recurse_symlinks=True)) for pattern in patterns)


def format_agent_names() -> str:
    """Return the agents' names as alternatives: "claude, codex or opencode"."""
    return _join_names(list(AGENTS), "or")


def format_display_names(agents: Iterable[Agent] | None = None, conjunction: str = "and") -> str:
    """Return the display names of `agents` (default: all): "Claude Code, Codex and OpenCode"."""
    if agents is None:
        agents = AGENTS.values()
    return _join_names([agent.display_name for agent in agents], conjunction)


def _join_names(names: list[str], conjunction: str) -> str:
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
