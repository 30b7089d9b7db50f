"""Resolve a directory or a project name to a project and its sessions."""

import os
from pathlib import Path

from msgspec import Struct

from unspool.core.errors import BadInput
from unspool.core.git.repository import find_main_checkout, find_main_repository
from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Catalog, Session
lazy from unspool.core.config.project_settings import ProjectSettings, load_project_settings
lazy from unspool.core.readers.project.discovery import PROJECT_MARKERS
lazy from unspool.core.sessions.name_matching import build_project_matcher

_MAX_LISTED_PROJECTS = 20


class Project(Struct):
    """A project directory, and the sessions that ran in it or in its worktrees."""

    path: str
    name: str
    sessions: list[Session]  # latest first

    @property
    def threads(self) -> list[Thread]:
        """The threads of all `sessions`."""
        return [thread for session in self.sessions for thread in session.threads]

    @property
    def settings(self) -> ProjectSettings:
        """The settings in the project's directory, which are read on each access."""
        return load_project_settings(self.path)


def find_project(catalog: Catalog, name_or_directory: str | os.PathLike[str] | None) -> Project:
    """Return the project with that name, or the one that contains that directory.

    A string is a directory if it is absolute or starts with `.` or `~`. None means the current
    directory. Raise `BadInput` if a name matches no project, or more than one.
    """
    text = os.fspath(name_or_directory or ".")
    is_path_object = isinstance(name_or_directory, os.PathLike)
    if is_path_object or text.startswith((".", "~")) or os.path.isabs(text):
        path = _resolve_project_directory(catalog, os.path.abspath(os.path.expanduser(text)))
    else:
        path = _resolve_project_name(catalog, text)
    sessions = [
        session for session in catalog.sessions if session.primary_thread.project_path == path
    ]
    name = sessions[0].primary_thread.project if sessions else os.path.basename(path)
    return Project(path, name, sessions)


def reject_parent_directory(catalog: Catalog, project: Project) -> None:
    """Raise `BadInput` if `project` is only a directory above other projects.

    Such a directory has no sessions, so selecting it would silently give an empty result.
    """
    directory = Path(project.path)
    has_issue_files = any(os.path.isdir(directory / marker) for marker in PROJECT_MARKERS)
    if project.sessions or has_issue_files or find_main_repository(project.path):
        return
    project_paths = {thread.project_path for thread in catalog.threads.values()}
    paths_below = sorted(path for path in project_paths if directory in Path(path).parents)
    if paths_below:
        raise BadInput(
            f"cannot select a project: {project.path} only contains projects; expected one of: "
            + ", ".join(paths_below[:_MAX_LISTED_PROJECTS])
        )


def list_latest_sessions(catalog: Catalog, project: str | None = None) -> list[Session]:
    """Return the sessions of `project`, latest first. The id `latest` means the first of them.

    Without `project`, use the project of the current directory, or all sessions if it has none.
    """
    if project:
        return find_project(catalog, project).sessions
    try:
        return find_project(catalog, None).sessions or catalog.sessions
    except FileNotFoundError:  # the current directory was deleted
        return catalog.sessions


def find_current_project_path(catalog: Catalog) -> str | None:
    """Return the path of the project in `catalog` that contains the current directory, or None."""
    try:
        return find_project_path(os.getcwd(), catalog)
    except OSError:  # the current directory was deleted, which is common for a worktree
        return None


def find_project_path(directory: str, catalog: Catalog) -> str | None:
    """Return the path of the innermost project in `catalog` that contains `directory`, or None.

    The home directory does not count, and nor does a project above the repository of `directory`.
    """
    directory = find_main_checkout(directory) or directory
    project_paths = {thread.project_path for thread in catalog.threads.values()}
    project_paths -= {"", os.path.expanduser("~")}
    enclosing_paths = [
        path for path in project_paths if f"{directory}{os.sep}".startswith(f"{path}{os.sep}")
    ]
    if not enclosing_paths:
        return None
    innermost_path = max(enclosing_paths, key=len)
    repository_root = find_main_repository(directory)
    if repository_root and Path(innermost_path) in repository_root.parents:
        return None
    return innermost_path


def _resolve_project_directory(catalog: Catalog, directory: str) -> str:
    """Return the nearest ancestor of `directory` that has sessions or issue files, else itself."""
    if any(thread.project_path == directory for thread in catalog.threads.values()):
        return directory
    catalog_path = find_project_path(directory, catalog)
    repository_root = find_main_repository(directory)
    start = Path(find_main_checkout(directory) or directory)
    for candidate in (start, *start.parents):
        if repository_root and candidate in repository_root.parents:
            break
        if str(candidate) == catalog_path:
            return str(candidate)
        if any(os.path.isdir(candidate / marker) for marker in PROJECT_MARKERS):
            return str(candidate)
    return catalog_path or directory


def _resolve_project_name(catalog: Catalog, name: str) -> str:
    """Return the path of the only project that matches `name`."""
    matches_name = build_project_matcher(catalog, name.strip().casefold())
    threads = filter(matches_name, catalog.threads.values())
    paths = sorted({thread.project_path for thread in threads})
    if not paths:
        names = ", ".join(catalog.projects[:_MAX_LISTED_PROJECTS])
        expected = f"a directory or one of: {names}" if names else "a directory"
        raise BadInput(f"unknown project {name!r}; expected {expected}")
    if len(paths) > 1:
        raise BadInput(
            f"cannot select a project: {name!r} is ambiguous; expected one of: {', '.join(paths)}"
        )
    return paths[0]
