"""The layout of Claude Code's directory, and the discovery of its logs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import override

from unspool.core.readers.agent import Agent, AgentColor
from unspool.core.readers.claude.ids import (
    MIN_UNIQUE_ID_LENGTH,
    SUBAGENT_FILE_PREFIX,
    get_subagent_id,
    split_subagent_id,
)
from unspool.core.readers.discovery import DiscoveredLog, LogRole, SourceScan, describe_file
lazy from unspool.core.common.json_values import JsonObject
lazy from unspool.core.readers.base import Reader
lazy from unspool.core.readers.claude.pruning import ClaudePruner
lazy from unspool.core.readers.claude.reader import ClaudeTranscriptReader
lazy from unspool.core.readers.claude.records import is_claude_record
lazy from unspool.core.readers.claude.subagent_metadata import SubagentMetadataReader
lazy from unspool.core.readers.pruning import Pruner

_SESSION_ID_PATTERN = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_SUBAGENT_FILE_PATTERN = re.compile(r"agent-(.+?)(\.jsonl|\.meta\.json)")
_SESSION_ID_FIELD_PATTERN = re.compile(rb'"sessionId"\s*:\s*"([\w-]{1,80})"')
_SEARCH_WINDOW_BYTES = 1_000_000
# Each has a subdirectory for each session, whose files are archived but not parsed.
_SESSION_DATA_DIRECTORIES = ("tasks", "file-history")


class ClaudeAgent(Agent):
    """Claude Code, which appends each session and each sub-agent to a JSON Lines file."""

    name = "claude"
    display_name = "Claude Code"
    color = AgentColor.ACCENT

    home_variable = "CLAUDE_CONFIG_DIR"
    default_home = "~/.claude"
    profile_subdirectory = "claude"
    launcher_name = "pdum-claude"

    marker_patterns = ("projects/*/*.jsonl",)
    watch_patterns = ("projects",)
    restore_directories = ("projects", *_SESSION_DATA_DIRECTORIES)
    residual_file_patterns = ("history.jsonl", "todos/{id}-*", "debug/{id}.txt")

    supports_standalone_files = True
    side_directories = ("subagents", "tool-results")
    subagent_file_prefix = SUBAGENT_FILE_PREFIX
    fork_title_suffixes = (r"\((Branch|Fork)( \d+)?\)",)
    nested_worktree_directories = (".claude/worktrees",)

    @override
    def discover_logs(self, scan: SourceScan) -> Iterator[DiscoveredLog]:
        for path, file_stat in scan.walk_files("projects"):
            try:
                identity = _identify_file(scan, path)
            except OSError as error:
                scan.add_failure(path, error)
                continue
            if identity:
                local_name, role = identity
                yield describe_file(f"claude/{local_name}", role, path, file_stat)
        for directory in _SESSION_DATA_DIRECTORIES:
            for path, file_stat in scan.walk_files(directory):
                session_id, _, inner_path = path.removeprefix(f"{directory}/").partition("/")
                if inner_path and not inner_path.startswith("."):
                    log_name = f"claude/{session_id}/{directory}/{inner_path}"
                    yield describe_file(log_name, LogRole.SIDE, path, file_stat)

    @override
    def get_reader_type(self, role: LogRole) -> type[Reader]:
        if role is LogRole.METADATA:
            return SubagentMetadataReader
        return ClaudeTranscriptReader

    @override
    def build_resume_command(self, thread_id: str, *, fork: bool) -> list[str]:
        arguments = ["claude", "--resume", thread_id]
        if fork:
            arguments.append("--fork-session")
        return arguments

    @override
    def get_standalone_path(self, file: Path, first_records: list[JsonObject]) -> str | None:
        if not any(is_claude_record(record) for record in first_records):
            return None
        stem = file.stem if re.fullmatch(r"[\w-]+", file.stem, re.ASCII) else "transcript"
        return f"projects/loose/{stem}.jsonl"

    @override
    def shorten_thread_id(self, thread_id: str) -> str:
        return split_subagent_id(thread_id)[0]

    @override
    def create_pruner(self) -> Pruner:
        return ClaudePruner()


def _identify_file(scan: SourceScan, path: str) -> tuple[str, LogRole] | None:
    """Return the log name (without `claude/`) and role of `path`, a file under `projects`.

    Return None for a file that is not history.
    """
    *directories, file_name = path.split("/")[1:]
    session_id = None
    if len(directories) > 1 and _SESSION_ID_PATTERN.fullmatch(directories[1]):
        session_id = directories[1]

    if subagent_match := _SUBAGENT_FILE_PATTERN.fullmatch(file_name):
        agent_id, suffix = subagent_match.groups()
        if suffix != ".jsonl":
            return f"agent-{get_subagent_id(agent_id, session_id)}/meta.json", LogRole.METADATA
        local_name = _get_subagent_log_name(scan, path, agent_id)
        return (local_name, LogRole.TRANSCRIPT) if local_name else None
    if session_id:
        return "/".join([*directories[1:], file_name]), LogRole.SIDE

    stem = file_name.removesuffix(".jsonl")
    if stem == file_name or len(directories) > 1:
        return None
    if _SESSION_ID_PATTERN.fullmatch(stem):
        return stem, LogRole.TRANSCRIPT
    # A renamed transcript still belongs to its session. Files of other programs are skipped.
    local_name = _get_previous_name(scan, path) or _read_session_id(scan, path)
    return (local_name, LogRole.TRANSCRIPT) if local_name else None


def _get_subagent_log_name(scan: SourceScan, path: str, agent_id: str) -> str | None:
    """Return the log name of `path`, or None if `agent_id` is short and no session is recorded."""
    if len(agent_id) >= MIN_UNIQUE_ID_LENGTH:
        return f"agent-{agent_id}"
    if previous_name := _get_previous_name(scan, path):
        return previous_name
    session_id = _read_session_id(scan, path)
    return f"agent-{get_subagent_id(agent_id, session_id)}" if session_id else None


def _get_previous_name(scan: SourceScan, path: str) -> str:
    return scan.log_names.get(path, "").removeprefix("claude/")


def _read_session_id(scan: SourceScan, path: str) -> str | None:
    """Return the last session id in `path`. Previous ids can be in records that a fork copied."""
    with open(os.path.join(scan.root, path), "rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        for window_end in range(file_size, 0, -_SEARCH_WINDOW_BYTES // 2):
            file.seek(max(0, window_end - _SEARCH_WINDOW_BYTES))
            window = file.read(_SEARCH_WINDOW_BYTES)
            # A hook's log also contains session ids, and must not replace the transcript.
            if b'"parentUuid"' not in window:
                continue
            if session_ids := _SESSION_ID_FIELD_PATTERN.findall(window):
                return str(session_ids[-1].decode())
    return None
