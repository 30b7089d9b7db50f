"""The layout of OpenCode's data directory, and the discovery of its logs.

Sessions are in SQLite databases or, before version 1.2, in a store of JSON files.
"""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import override

from unspool.core.readers.agent import Agent
from unspool.core.readers.discovery import (
    DiscoveredLog,
    FileSignature,
    LogRole,
    RowFetcher,
    SourceScan,
    UpdateMode,
    describe_file,
    escape_path,
    join_database_path,
)
from unspool.core.readers.sqlite import get_database_signature
lazy from unspool.core.readers.base import Reader
lazy from unspool.core.readers.opencode import stores
lazy from unspool.core.readers.opencode.reader import OpenCodeSessionReader

_DATABASE_FILE_PATTERN = re.compile(r"opencode(-.+)?\.db")
_UPDATED_FIELD_PATTERN = re.compile(rb'"updated"\s*:\s*(\d{1,15})')
_UNSUPPORTED_LAYOUT = "it has sessions in a layout that this version of unspool does not support"


class OpenCodeAgent(Agent):
    """OpenCode, which stores sessions, messages and parts as rows and updates them in place."""

    name = "opencode"
    display_name = "OpenCode"

    home_variable = "XDG_DATA_HOME"
    default_home = "~/.local/share"
    root_subdirectory = "opencode"
    profile_subdirectory = "opencode"

    marker_patterns = ("opencode*.db", "storage/session")
    watch_patterns = ("opencode*.db", "opencode*.db-wal", "storage/message")
    residual_file_patterns = ("storage/*/{id}", "storage/*/{id}.json", "storage/part")

    fork_title_suffixes = (r"\(fork #\d+\)",)

    @override
    def discover_logs(self, scan: SourceScan) -> Iterator[DiscoveredLog]:
        database_session_ids: set[str] = set()
        for database in self._list_databases(scan):
            absolute_path = os.path.join(scan.root, database)
            with scan.catch_os_errors(database):
                for session_id, signature in _list_database_sessions(scan, database).items():
                    database_session_ids.add(session_id)
                    yield self._describe_session(
                        session_id,
                        path=join_database_path(database, session_id),
                        signature=signature,
                        fetch_rows=partial(_fetch_database_rows, absolute_path, session_id),
                    )
        yield from self._discover_json_sessions(scan, excluded_ids=database_session_ids)
        for path, file_stat in scan.walk_files("tool-output"):
            yield describe_file(f"{self.name}/{path}", LogRole.SIDE, path, file_stat)

    @override
    def get_reader_type(self, role: LogRole) -> type[Reader]:
        return OpenCodeSessionReader

    @override
    def build_resume_command(self, thread_id: str, *, fork: bool) -> list[str]:
        arguments = ["opencode", "--session", thread_id]
        if fork:
            arguments.append("--fork")
        return arguments

    def _list_databases(self, scan: SourceScan) -> list[str]:
        """Return the path of each database, which is absolute or relative to `scan.root`."""
        file_names = (entry.name for entry in scan.list_directory(""))
        databases = sorted(filter(_DATABASE_FILE_PATTERN.fullmatch, file_names))
        configured_path = scan.get_environment_variable("OPENCODE_DB", self.get_default_root())
        if configured_path and configured_path not in databases:
            databases.append(configured_path)
        return databases

    def _discover_json_sessions(
        self, scan: SourceScan, excluded_ids: set[str]
    ) -> Iterator[DiscoveredLog]:
        """Yield the JSON store's sessions, except `excluded_ids`, which a database has imported."""
        # Before 1.0, each project had its own store, with all record types under `session`.
        unsupported_directories = set()
        if any(Path(scan.root).glob("project/*/storage")):
            unsupported_directories.add("project")
        for path, _ in scan.walk_files("storage/session"):
            directory, _, file_name = path.removeprefix("storage/session/").partition("/")
            session_id = file_name.removesuffix(".json")
            if directory in ("info", "message", "part"):
                unsupported_directories.add("storage")
            elif session_id != file_name and "/" not in session_id:
                if session_id in excluded_ids:
                    continue
                session_file = os.path.join(scan.root, path)
                escaped_id = escape_path(session_id)
                with scan.catch_os_errors(path):
                    yield self._describe_session(
                        escaped_id,
                        path=path,
                        signature=_get_json_session_signature(scan, session_id, session_file),
                        fetch_rows=partial(_fetch_file_rows, session_file, escaped_id),
                    )
        for directory in sorted(unsupported_directories):
            scan.add_warning(directory, _UNSUPPORTED_LAYOUT)

    def _describe_session(
        self, session_id: str, path: str, signature: FileSignature, fetch_rows: RowFetcher
    ) -> DiscoveredLog:
        """Describe one session. `signature` begins with its size and its update time."""
        return DiscoveredLog(
            name=f"{self.name}/{session_id}",
            role=LogRole.TRANSCRIPT,
            path=path,
            signature=signature,
            size=signature[0],
            mtime=signature[1],
            update_mode=UpdateMode.MIRROR,
            fetch_rows=fetch_rows,
        )


# These two wrappers defer the import of `stores`, and of sqlite3, until a session has changed.
def _fetch_database_rows(database: str, session_id: str, _last_row: bytes) -> Iterator[bytes]:
    return stores.fetch_database_rows(database, session_id)


def _fetch_file_rows(session_file: str, session_id: str, _last_row: bytes) -> Iterator[bytes]:
    return stores.fetch_file_rows(session_file, session_id)


def _list_database_sessions(scan: SourceScan, database: str) -> dict[str, FileSignature]:
    """Return the signature of each session. Open `database` only if it has changed."""
    absolute_path = os.path.join(scan.root, database)
    signature = get_database_signature(absolute_path)
    listing_key = escape_path(absolute_path)
    listing = scan.listings.get(listing_key)
    if listing is None or listing.signature != signature:
        listing = scan.listings[listing_key] = stores.list_sessions(absolute_path, signature)
    if listing.partial:
        scan.add_warning(database, _UNSUPPORTED_LAYOUT)
    return listing.sessions


def _get_json_session_signature(
    scan: SourceScan, session_id: str, session_file: str
) -> FileSignature:
    """Return the total size, update time, file count and last ctime of a session's files."""
    file_stats = [os.stat(session_file)]
    for path, message_stat in scan.walk_files(f"storage/message/{session_id}"):
        message_id = path.rpartition("/")[2].removesuffix(".json")
        file_stats.append(message_stat)
        file_stats += [part_stat for _, part_stat in scan.walk_files(f"storage/part/{message_id}")]
    # Use the recorded time, as for a database, so that a copied store does not count as newer.
    match = _UPDATED_FIELD_PATTERN.search(Path(session_file).read_bytes())
    updated_ms = int(match[1]) if match else file_stats[0].st_mtime_ns // 10**6
    total_size = sum(file_stat.st_size for file_stat in file_stats)
    last_ctime_ns = max(file_stat.st_ctime_ns for file_stat in file_stats)
    return total_size, updated_ms, len(file_stats), last_ctime_ns
