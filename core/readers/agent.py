"""The base class that describes a coding agent to the rest of the program."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar

from unspool.core.readers.discovery import DiscoveredLog, LogRole, SourceScan
lazy from unspool.core.common.json_values import JsonObject
lazy from unspool.core.readers.base import Reader
lazy from unspool.core.readers.pruning import Pruner


class AgentColor(Enum):
    """The palette entry in which an agent's name is displayed."""

    ACCENT = auto()
    BLUE = auto()
    CYAN = auto()
    GREEN = auto()
    PURPLE = auto()


class Agent(ABC):
    """An agent's directory layout, command line and readers.

    A subclass sets the attributes that have no default and implements the abstract methods. Every
    command imports its module, so that module must import readers and pruners with `lazy`.

    The agent's *root* is the directory that contains its history. Paths and glob patterns are
    relative to the root unless their comment says otherwise.
    """

    # The value of `--agent`, and the first component of the agent's log names. It is stored.
    name: ClassVar[str]
    display_name: ClassVar[str]
    color: ClassVar[AgentColor] = AgentColor.PURPLE

    # The default root is `root_subdirectory` inside the directory that the environment variable
    # `home_variable` names, or inside `default_home` if the variable is not set.
    home_variable: ClassVar[str]
    default_home: ClassVar[str]
    root_subdirectory: ClassVar[str] = ""
    # The location of the root inside a launcher profile.
    profile_subdirectory: ClassVar[str] = ""
    # A launcher whose profiles are read by default, from `profiles` in its data directory.
    launcher_name: ClassVar[str | None] = None

    # Patterns that identify a root. They must not match in the root of any other agent.
    marker_patterns: ClassVar[tuple[str, ...]]
    # Patterns for the files and directories that change while the agent runs.
    watch_patterns: ClassVar[tuple[str, ...]]
    # The directories in which `restore` may write. Empty if sessions are not plain files.
    restore_directories: ClassVar[tuple[str, ...]] = ()
    # Patterns for files that are not archived but can contain parts of the thread `{id}`.
    residual_file_patterns: ClassVar[tuple[str, ...]] = ()

    # Whether `unspool FILE` opens its transcripts. If True, override `get_standalone_path`.
    supports_standalone_files: ClassVar[bool] = False
    # A transcript's side files are in these subdirectories of a directory with the same stem.
    side_directories: ClassVar[tuple[str, ...]] = ()
    # The text before the id in the file name of a sub-agent's transcript.
    subagent_file_prefix: ClassVar[str] = ""
    # Regular expressions for the suffix that the agent adds to the title that a fork inherits.
    fork_title_suffixes: ClassVar[tuple[str, ...]] = ()

    # Directories inside a project in which the agent creates git worktrees.
    nested_worktree_directories: ClassVar[tuple[str, ...]] = ()
    # Worktree directories outside the project, whose paths do not identify the project.
    external_worktree_directories: ClassVar[tuple[str, ...]] = ()

    @property
    def project_directory(self) -> str:
        """The directory inside a project that contains the project's skills and commands."""
        return f".{self.name}"

    @abstractmethod
    def discover_logs(self, scan: SourceScan) -> Iterator[DiscoveredLog]:
        """Yield each log in `scan.root`. Runs on every sync, so it should only list and stat."""

    @abstractmethod
    def get_reader_type(self, role: LogRole) -> type[Reader]:
        """Return the reader for logs of `role`, which is `TRANSCRIPT` or `METADATA`."""

    @abstractmethod
    def build_resume_command(self, thread_id: str, *, fork: bool) -> list[str]:
        """Return the arguments that resume `thread_id`, in a new session if `fork` is True."""

    def get_default_root(self) -> Path:
        """Return the root that the agent uses in the current environment."""
        home = os.environ.get(self.home_variable) or self.default_home
        return Path(home).expanduser() / self.root_subdirectory

    def get_environment(self, root: str) -> dict[str, str]:
        """Return the environment variables that make the agent use `root`."""
        home = os.path.dirname(root) if self.root_subdirectory else root
        return {self.home_variable: home}

    def get_standalone_path(self, file: Path, first_records: list[JsonObject]) -> str | None:
        """Return the path in a root at which `discover_logs` would find a copy of `file`.

        `first_records` holds the JSON objects on the first lines of `file`, and can be empty.
        Return None unless `file` is a transcript of this agent: no two agents may accept a file.
        """
        return None

    def get_log_name(self, path: str) -> str:
        """Return the log name of the transcript at `path`, a result of `get_standalone_path`."""
        return f"{self.name}/{Path(path).stem}"

    def is_archived(self, path: str) -> bool:
        """Return whether the agent moves a transcript to `path` when the user archives it."""
        return False

    def shorten_thread_id(self, thread_id: str) -> str:
        """Return the id to display for `thread_id` if no other thread has that shorter id."""
        return thread_id

    def create_pruner(self) -> Pruner:
        """Return a pruner for one transcript. The default pruner removes nothing."""
        return Pruner()
