"""Discovery of a project's issue files and loop runs, and their conversion to archived rows.

All issues form one log, and each loop run forms another. A changed file is appended to its log as
a row. The files arrive with a clone and are untrusted, so symbolic links are not followed.
"""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
lazy import hashlib

from unspool.core.readers.discovery import (
    DiscoveredLog,
    LogRole,
    SourceScan,
    UpdateMode,
    escape_path,
    get_stat_signature,
)
lazy from unspool.core.common.jsonl import encode_row

# The value of `Source.agent` for a project, and the first component of its log names.
PROJECT_SOURCE_NAME = "project"
PROJECT_MARKERS = (".issues", ".loops")

_MAX_ISSUE_BYTES = 1_000_000
_MAX_LOOP_FILE_BYTES = 200_000_000
_LOOP_DIRECTORIES = (".loops/.running", ".loops/.history")
_LOOP_FILE_SUFFIXES = ("state.json", "summary.json", "events.jsonl")

type _FileStats = dict[str, os.stat_result]  # By path, relative to the project.
type _FileRowFetcher = Callable[[str, list[str]], Iterator[bytes]]


def discover_project_logs(scan: SourceScan) -> Iterator[DiscoveredLog]:
    """Yield the issue log and the loop logs of the project `scan.root`."""
    if os.path.isdir(os.path.join(scan.root, ".issues")):
        issue_files = _list_files(scan, ".issues", suffixes=(".md",), max_bytes=_MAX_ISSUE_BYTES)
        yield _describe_log(
            scan,
            path=".issues",
            file_stats=issue_files,
            update_mode=UpdateMode.MERGE_WITH_TOMBSTONES,
            fetcher=fetch_issue_rows,
        )
    files_by_run: dict[str, _FileStats] = {}
    for directory in _LOOP_DIRECTORIES:
        loop_files = _list_files(scan, directory, _LOOP_FILE_SUFFIXES, _MAX_LOOP_FILE_BYTES)
        for path, file_stat in loop_files.items():
            # A run's files are `<run>.<suffix>` while it runs, and `<run>/<suffix>` afterwards.
            suffix = next(filter(path.lower().endswith, _LOOP_FILE_SUFFIXES))
            run_path = path[: -len(suffix) - 1]
            files_by_run.setdefault(run_path, {})[path] = file_stat
    for run_path, run_files in files_by_run.items():
        yield _describe_log(
            scan,
            path=run_path,
            file_stats=run_files,
            update_mode=UpdateMode.MERGE,
            fetcher=fetch_loop_rows,
        )


def _list_files(
    scan: SourceScan, directory: str, suffixes: tuple[str, ...], max_bytes: int
) -> _FileStats:
    """Return the files below `directory` that end in one of `suffixes`, without following links."""
    absolute_path = os.path.join(os.path.realpath(scan.root), directory)
    if os.path.realpath(absolute_path) != os.path.normpath(absolute_path):
        return {}
    file_stats: _FileStats = {}
    pending_directories = [directory]
    while pending_directories:
        parent = pending_directories.pop()
        for entry in scan.list_directory(parent):
            path = f"{parent}/{entry.name}"
            with scan.catch_os_errors(path):
                if entry.is_dir(follow_symlinks=False):
                    pending_directories.append(path)
                elif entry.name.lower().endswith(suffixes) and entry.is_file(follow_symlinks=False):
                    file_stat = entry.stat()
                    if file_stat.st_size <= max_bytes:
                        file_stats[path] = file_stat
                    else:
                        scan.add_warning(path, f"it is larger than {max_bytes // 10**6} MB")
    return file_stats


def _describe_log(
    scan: SourceScan,
    path: str,
    file_stats: _FileStats,
    update_mode: UpdateMode,
    fetcher: _FileRowFetcher,
) -> DiscoveredLog:
    """Describe the log at `path`, whose rows `fetcher` reads from the files in `file_stats`."""
    project_id = hashlib.sha256(os.fsencode(scan.root)).hexdigest()[:12]
    total_size = sum(file_stat.st_size for file_stat in file_stats.values())
    mtime_ns = max((file_stat.st_mtime_ns for file_stat in file_stats.values()), default=0)
    file_signatures = sorted(
        (file_path, *get_stat_signature(file_stat)) for file_path, file_stat in file_stats.items()
    )
    return DiscoveredLog(
        name=f"{PROJECT_SOURCE_NAME}/{project_id}/{path}",
        role=LogRole.PROJECT,
        path=path,
        signature=(total_size, len(file_stats), zlib.crc32(ascii(file_signatures).encode())),
        size=total_size,
        mtime=mtime_ns // 10**6,
        update_mode=update_mode,
        fetch_rows=partial(_fetch_all_rows, fetcher, scan.root, sorted(file_stats)),
    )


def _fetch_all_rows(
    fetcher: _FileRowFetcher, root: str, paths: list[str], _last_row: bytes
) -> Iterator[bytes]:
    yield from fetcher(root, paths)


def fetch_issue_rows(root: str, paths: list[str]) -> Iterator[bytes]:
    """Yield a row for the project `root`, then a row for each issue file in `paths`."""
    yield encode_row("project", "", path=root)
    for path, text, mtime_ms in _read_files(root, paths):
        yield encode_row("issue", path, text=text, mtime=mtime_ms)


def fetch_loop_rows(root: str, paths: list[str]) -> Iterator[bytes]:
    """Yield a row for the project `root`, then the state, summary and events of one loop run."""
    yield encode_row("project", "", path=root)
    for path, text, _ in _read_files(root, paths):
        if path.endswith("events.jsonl"):
            for line_number, line in enumerate(text.split("\n"), 1):
                if line.strip():
                    yield encode_row("event", line_number, text=line)
        elif path.endswith("state.json"):
            yield encode_row("state", "", text=text)
        else:
            yield encode_row("summary", "", text=text)


def _read_files(root: str, paths: list[str]) -> Iterator[tuple[str, str, int]]:
    """Yield the path, text and modification time (ms) of each of `paths` that still exists."""
    for path in paths:
        with suppress(FileNotFoundError):
            file = Path(root, path)
            text = file.read_text("utf-8-sig", errors="replace")
            yield escape_path(path), text, file.stat().st_mtime_ns // 10**6
