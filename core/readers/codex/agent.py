"""The layout of Codex's home directory, and the discovery of its logs."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import override

from unspool.core.readers.agent import Agent, AgentColor
from unspool.core.readers.discovery import (
    DiscoveredLog,
    LogRole,
    SourceScan,
    UpdateMode,
    describe_file,
    strip_compression_suffix,
)
from unspool.core.readers.sqlite import get_database_signature
lazy from unspool.core.common.json_values import JsonObject
lazy from unspool.core.readers.base import Reader
lazy from unspool.core.readers.codex.pruning import CodexPruner
lazy from unspool.core.readers.codex.reader import RolloutReader
lazy from unspool.core.readers.codex.side_stores import ROW_FETCHERS, SideStoreReader
lazy from unspool.core.readers.pruning import Pruner

_ROLLOUT_DIRECTORIES = ("sessions", "archived_sessions")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ROLLOUT_FILE_PATTERN = re.compile(rf"rollout-[^/\\]*({_UUID})[^/\\]*\.jsonl(\.zst)?", re.I)
_SIDE_STORE_PATTERN = re.compile(r"(session_index)\.jsonl|(state|thread_history|logs)_\d+\.sqlite")


class CodexAgent(Agent):
    """Codex, which appends each thread to a JSON Lines file that it calls a rollout."""

    name = "codex"
    display_name = "Codex"
    color = AgentColor.CYAN

    home_variable = "CODEX_HOME"
    default_home = "~/.codex"
    launcher_name = "pdum-codex"

    marker_patterns = ("sessions/rollout-*", "sessions/*/*/*/rollout-*", "archived_sessions")
    watch_patterns = (*_ROLLOUT_DIRECTORIES, "session_index.jsonl")
    restore_directories = _ROLLOUT_DIRECTORIES
    residual_file_patterns = ("history.jsonl", "session_index.jsonl", "*.sqlite")

    supports_standalone_files = True
    external_worktree_directories = (".codex/worktrees",)

    @override
    def discover_logs(self, scan: SourceScan) -> Iterator[DiscoveredLog]:
        for directory in _ROLLOUT_DIRECTORIES:
            file_stats = dict(scan.walk_files(directory))
            for path, file_stat in file_stats.items():
                uncompressed_path = strip_compression_suffix(path)
                if uncompressed_path != path and uncompressed_path in file_stats:
                    continue
                if log_name := self.get_log_name(path):
                    yield describe_file(log_name, LogRole.TRANSCRIPT, path, file_stat)
        yield from self._discover_side_stores(scan)

    def _discover_side_stores(self, scan: SourceScan) -> Iterator[DiscoveredLog]:
        paths = [entry.name for entry in scan.list_directory("")]
        sqlite_home = scan.get_environment_variable("CODEX_SQLITE_HOME", self.get_default_root())
        if sqlite_home:
            for entry in scan.list_directory(sqlite_home):
                if entry.name.endswith(".sqlite") and entry.name not in paths:
                    paths.append(entry.path)
        for path in paths:
            if match := _SIDE_STORE_PATTERN.fullmatch(os.path.basename(path)):
                with scan.catch_os_errors(path):
                    yield _describe_side_store(scan, path, store_kind=match[1] or match[2])

    @override
    def get_reader_type(self, role: LogRole) -> type[Reader]:
        if role is LogRole.METADATA:
            return SideStoreReader
        return RolloutReader

    @override
    def build_resume_command(self, thread_id: str, *, fork: bool) -> list[str]:
        return ["codex", "fork" if fork else "resume", thread_id]

    @override
    def get_standalone_path(self, file: Path, first_records: list[JsonObject]) -> str | None:
        payload = first_records[0].get("payload") if first_records else None
        if not isinstance(payload, dict):
            return None
        file_name = file.name
        if not _ROLLOUT_FILE_PATTERN.fullmatch(file_name):
            suffix = ".jsonl.zst" if file.suffix == ".zst" else ".jsonl"
            file_name = f"rollout-{payload.get('id')}{suffix}"
        return f"sessions/{file_name}" if _ROLLOUT_FILE_PATTERN.fullmatch(file_name) else None

    @override
    def get_log_name(self, path: str) -> str:
        """Return the log name for `path`, or "" if it is not a rollout.

        The last UUID in the file name is the rollout's id, by which other files refer to it.
        """
        match = _ROLLOUT_FILE_PATTERN.fullmatch(path.rpartition("/")[2])
        return f"codex/{match[1].lower()}" if match else ""

    @override
    def is_archived(self, path: str) -> bool:
        return path.startswith("archived_sessions/")

    @override
    def create_pruner(self) -> Pruner:
        return CodexPruner()


def _describe_side_store(scan: SourceScan, path: str, store_kind: str) -> DiscoveredLog:
    """Describe the side store at `path`. `store_kind` is a key of `ROW_FETCHERS`."""
    absolute_path = os.path.join(scan.root, path)
    log_name = f"codex/{scan.source_id}/{os.path.basename(path)}"
    log = describe_file(log_name, LogRole.METADATA, path, os.stat(absolute_path))
    log.signature = get_database_signature(absolute_path)
    log.update_mode = UpdateMode.APPEND if store_kind == "logs" else UpdateMode.MERGE
    log.fetch_rows = partial(_fetch_side_store_rows, store_kind, absolute_path)
    return log


def _fetch_side_store_rows(store_kind: str, path: str, last_row: bytes) -> Iterator[bytes]:
    """Call the fetcher of `store_kind`. This wrapper defers its import until a store changes."""
    return ROW_FETCHERS[store_kind](path, last_row)
