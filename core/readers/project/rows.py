"""The cache rows of a project's logs. Each version is a row, and the SQL views select the latest.

Field names are column names in shared targets.
"""

from typing import Any

from msgspec import Struct


class ProjectRow(Struct, omit_defaults=True):
    """The columns that all project tables have."""

    log: int
    line: int
    project_path: str


class SessionLogEntry(Struct):
    """A command that an issue's `Session Log` section lists."""

    command: str
    ts: int | None
    session_id: str | None


class IssueState(ProjectRow):
    """One version of an issue file."""

    id: str
    number: int
    title: str
    type: str
    priority: str | None
    status: str
    labels: list[str]
    discovered: int | None
    discovered_by: str | None
    completed: int | None
    path: str
    seen: int  # The file's modification time.
    files: list[str]  # The paths that its text mentions.
    session_log: list[SessionLogEntry]
    doubts: list[str]  # Warnings about values that could not be parsed.
    text: str


class IssueListing(ProjectRow):
    """All issue files of a project, in older archives. `paths` is None once `IssueFile` is used."""

    paths: list[str] | None


class IssueFile(ProjectRow):
    """A change of the issue file `path`, or its deletion if `gone` is True."""

    path: str
    gone: bool


class LoopState(ProjectRow):
    """One version of a loop run's state file."""

    name: str
    started: int | None
    updated: int | None
    status: str | None
    state: str | None
    iterations: int | None
    duration_ms: int | None
    retries: int


class LoopEvent(ProjectRow):
    """One line of a loop run's event file."""

    event: str
    ts: int | None
    state: str | None
    session_id: str | None
    data: dict[str, Any]


PROJECT_TABLES: dict[str, type[Struct]] = {
    "issue_states": IssueState,
    "issue_listings": IssueListing,
    "issue_files": IssueFile,
    "loop_states": LoopState,
    "loop_events": LoopEvent,
}
