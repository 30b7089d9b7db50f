"""Find the logs that belong to the same conversation, by their metadata and their paths."""

from collections.abc import Iterable

from unspool.core.model.log import LogMetadata
from unspool.core.readers.registry import get_agent_name


def get_related_log_names(name: str, metadata: LogMetadata) -> set[str]:
    """Return `name` and the transcripts that its `metadata` refers to, archived or not."""
    agent = get_agent_name(name)
    thread_ids = (metadata.thread_id, metadata.parent_id, *metadata.continued_in)
    names = {f"{agent}/{thread_id}" for thread_id in thread_ids if thread_id}
    names.add(name)
    if metadata.base:
        names.add(metadata.base.log)
    return names


def is_in_session_directory(name: str, paths: Iterable[str], owners: frozenset[str]) -> bool:
    """Return whether all `paths` of the log `name` are in session directories of `owners`."""
    agent = get_agent_name(name)
    return all(
        any(f"{agent}/{directory}" in owners for directory in split_directory_names(path))
        for path in paths
    )


def split_directory_names(path: str) -> list[str]:
    """Return the directory names in `path`. For a side file, one is the id of its session."""
    return path.split("/")[:-1]
