"""Find the issues, loops and settings in the projects that this machine's sessions ran in."""

import os
from collections.abc import Iterable

from unspool.core.cache.manifest import Manifest
from unspool.core.config.project_settings import (
    PROJECT_SETTINGS_FILE_NAME,
    ProjectPatterns,
    load_project_settings,
)
from unspool.core.config.sources import Source
from unspool.core.errors import BadInput
from unspool.core.model.thread import Thread
from unspool.core.readers.project.discovery import PROJECT_MARKERS, PROJECT_SOURCE_NAME


def list_local_threads(manifest: Manifest, host_id: str) -> list[Thread]:
    """Return the threads whose `project_path` is an absolute path on the machine `host_id`."""
    source_ids = {source.id for source in _list_local_sources(manifest, host_id)}
    return [
        thread
        for thread in manifest.threads
        if thread.source_id in source_ids and os.path.isabs(thread.project_path)
    ]


def has_project_files(directory: str) -> bool:
    """Return whether `directory` has issues, loops or a project settings file."""
    names = (*PROJECT_MARKERS, PROJECT_SETTINGS_FILE_NAME)
    return any(os.path.exists(os.path.join(directory, name)) for name in names)


def list_project_directories(
    manifest: Manifest, host_id: str, extra_directories: Iterable[str]
) -> list[str]:
    """Return the known project directories and `extra_directories` that have issues or loops."""
    directories = {thread.project_path for thread in list_local_threads(manifest, host_id)}
    directories.update(extra_directories)
    for source in _list_local_sources(manifest, host_id):
        if source.agent == PROJECT_SOURCE_NAME:
            directories.add(source.root)
    return [
        directory
        for directory in sorted(directories)
        if any(os.path.isdir(os.path.join(directory, marker)) for marker in PROJECT_MARKERS)
    ]


def load_patterns_by_log(
    manifest: Manifest, host_id: str, warnings: list[str]
) -> dict[str, ProjectPatterns]:
    """Map the name of each local transcript to the patterns in its project's settings.

    A project with invalid settings adds to `warnings` and is omitted, so its logs are not parsed
    again.
    """
    threads = list_local_threads(manifest, host_id)
    patterns_by_directory = {}
    for directory in sorted({thread.project_path for thread in threads}):
        try:
            patterns_by_directory[directory] = load_project_settings(directory).patterns
        except BadInput as error:
            warnings.append(str(error))
    return {
        name: patterns_by_directory[thread.project_path]
        for thread in threads
        if thread.project_path in patterns_by_directory
        for name in thread.logs
    }


def _list_local_sources(manifest: Manifest, host_id: str) -> list[Source]:
    sources = manifest.sources.values()
    return [source for source in sources if source.host_id == host_id and not source.via]
