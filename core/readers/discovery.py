"""Types and helpers with which an agent lists the logs in a source.

A *log* is the unit that is archived and parsed: one file, or one session's rows in a database.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from msgspec import Struct, field

# Values that change whenever the content may have changed.
type FileSignature = tuple[int, ...]
# Receives the last archived row, or b"", and returns the log's rows as JSON lines.
type RowFetcher = Callable[[bytes], Iterable[bytes]]

_MAX_MTIME_MS = 2**42  # In the year 2109.


class LogRole(StrEnum):
    """What a log contains, which determines its reader. The values are stored in the archive."""

    TRANSCRIPT = "transcript"
    METADATA = "remarks"  # Titles, parents and other properties of threads in other logs.
    SIDE = "side"  # Archived, but not parsed.
    PROJECT = "project"  # A project's issues, or one run of a loop.
    TARGET_ROWS = "outline"  # The parsed rows of a log that was published without its blobs.


class UpdateMode(StrEnum):
    """How a log changes at its source, which determines how it is archived."""

    FILE = "file"
    MIRROR = "mirror"  # Rows are updated and deleted. A deletion starts a new version of the log.
    MERGE = "merge"  # Rows are updated. Deleted rows remain valid.
    MERGE_WITH_TOMBSTONES = "ledger"  # Rows are updated. A deletion adds a row with `gone`.
    APPEND = "tail"  # Rows are only added.


class DiscoveredLog(Struct):
    """One log at one path in a source."""

    name: str  # "<agent>/<the agent's id for it>", which is the same in every source.
    role: LogRole
    path: str  # Relative to the source's root.
    signature: FileSignature
    size: int
    mtime: int  # Unix milliseconds.
    update_mode: UpdateMode = UpdateMode.FILE
    fetch_rows: RowFetcher | None = None  # Set unless `update_mode` is `FILE`. Must be picklable.
    native_path: str | None = None  # The path to open, if it is not valid UTF-8.
    archive_path: str | None = None  # The file to read instead, in another machine's archive.

    def __post_init__(self) -> None:
        if not self.path.isascii() and escape_path(self.path) != self.path:
            self.native_path = self.path
            self.name = escape_path(self.name)
            self.path = escape_path(self.path)
        self.mtime = min(max(self.mtime, 0), _MAX_MTIME_MS)


class DatabaseListing(Struct):
    """The sessions in a database. It is cached, so that an unchanged database is not opened."""

    signature: FileSignature = field(name="stamp")
    sessions: dict[str, FileSignature]
    partial: bool = False  # The database also has sessions in an unsupported layout.


class SourceScan(Struct):
    """The state of one scan of one source. Its methods record errors instead of raising them."""

    root: str
    source_id: str
    log_names: dict[str, str]  # The log name of each path, as of the previous scan.
    listings: dict[str, DatabaseListing]  # By the database's absolute path.
    warnings: list[str] = []
    failed_paths: list[str] = []  # A log at or below one of these must not be marked as deleted.

    def walk_files(self, directory: str) -> Iterator[tuple[str, os.stat_result]]:
        """Yield the path and stat of each regular file below `directory`.

        Symbolic links to directories are followed, each target once.
        """
        pending_directories = [directory]
        visited_targets = set()
        while pending_directories:
            parent = pending_directories.pop()
            for entry in self.list_directory(parent):
                path = f"{parent}/{entry.name}"
                try:
                    if entry.is_file():
                        yield path, entry.stat()
                    elif entry.is_dir():
                        if entry.is_symlink():
                            target = os.path.realpath(entry.path)
                            if target in visited_targets:
                                continue
                            visited_targets.add(target)
                        pending_directories.append(path)
                except OSError as error:
                    self.add_failure(path, error)

    def list_directory(self, directory: str) -> list[os.DirEntry[str]]:
        """Return the entries of `directory`, or an empty list if it is missing or unreadable."""
        try:
            with os.scandir(os.path.join(self.root, directory)) as entries:
                return list(entries)
        except FileNotFoundError, NotADirectoryError:
            return []
        except OSError as error:
            self.add_failure(directory, error)
            return []

    def get_environment_variable(self, name: str, default_root: Path) -> str | None:
        """Return the agent's variable `name` if `root` is `default_root`, to which it applies."""
        value = os.environ.get(name)
        return value if value and self.root == os.path.realpath(default_root) else None

    @contextmanager
    def catch_os_errors(self, path: str) -> Iterator[None]:
        """Record an `OSError` in the block as a failure to read `path`."""
        try:
            yield
        except FileNotFoundError:
            pass  # It was deleted after it was listed, or is a dangling link.
        except OSError as error:
            self.add_failure(path, error)

    def add_failure(self, path: str, error: OSError) -> None:
        """Add `path` to `failed_paths`, and warn about `error`."""
        self.failed_paths.append(escape_path(path))
        self.add_warning(path, error.strerror or str(error))

    def add_warning(self, path: str, reason: str) -> None:
        """Warn that `path` cannot be read because of `reason`."""
        self.warnings.append(escape_path(f"cannot read {os.path.join(self.root, path)}: {reason}"))


def escape_path(path: str) -> str:
    r"""Return `path` with bytes that are not UTF-8 written as `\xNN`, so that it can be stored."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_forgotten(log_name: str, forgotten_names: frozenset[str]) -> bool:
    """Return whether `log_name`, or the transcript that it belongs to, is in `forgotten_names`."""
    return log_name in forgotten_names or get_transcript_name(log_name) in forgotten_names


def get_transcript_name(log_name: str) -> str:
    """Return the name of the transcript that `log_name` is, or is a side file of."""
    return "/".join(log_name.split("/")[:2])


def strip_compression_suffix(path: str) -> str:
    """Return `path` without `.zst` if it is a transcript that the agent has compressed."""
    return path.removesuffix(".zst") if path.endswith(".jsonl.zst") else path


def join_database_path(database: str, session_id: str) -> str:
    """Return the `DiscoveredLog.path` of the session `session_id` in the file `database`."""
    return f"{database}#{session_id}"


def get_database_path(log_path: str) -> str:
    """Return the database part of `log_path`, or "" if the log is a plain file."""
    return log_path.rpartition("#")[0]


def get_stat_signature(file_stat: os.stat_result) -> FileSignature:
    """Return the size, modification time and change time in `file_stat`."""
    return file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns


def describe_file(name: str, role: LogRole, path: str, file_stat: os.stat_result) -> DiscoveredLog:
    """Return the log `name` for the plain file at `path`."""
    return DiscoveredLog(
        name=name,
        role=role,
        path=path,
        signature=get_stat_signature(file_stat),
        size=file_stat.st_size,
        mtime=file_stat.st_mtime_ns // 10**6,
    )
