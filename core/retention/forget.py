"""Find everything that belongs to a session, and record it as forgotten.

The next sync erases what is recorded here; see `sync.forget`.
"""

import glob
import os
from collections import defaultdict
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection
from msgspec import Struct

from unspool.core.annotations.store import AnnotationStore
from unspool.core.cache.manifest import CachedLog, LogLocation, Manifest
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.errors import NoSuchSession
from unspool.core.model.thread import Thread
from unspool.core.readers.discovery import (
    LogRole,
    get_database_path,
    get_transcript_name,
    is_forgotten,
)
from unspool.core.readers.registry import AGENTS
from unspool.core.sync.forget.related_logs import get_related_log_names, is_in_session_directory

# The groups of logs that contain the same prompt. Responses are not compared, because a gateway
# can give the same id to responses in unrelated sessions. A weak claim can match by coincidence
# too, so it counts only if one of the logs marks the record as a copy.
_SHARED_PROMPTS_QUERY = """
    SELECT DISTINCT list(DISTINCT log ORDER BY log) FROM raw.claims
    WHERE NOT response GROUP BY key HAVING min(log) < max(log) AND bool_or(copied OR NOT weak)
"""


class ForgetPlan(Struct):
    """What forgetting a thread removes from the stores, and what remains in the agent's files."""

    threads: list[Thread]
    logs: list[CachedLog]  # transcripts and side files
    owners: frozenset[str]  # the log names to record, including logs that were never archived
    agent_files: list[str]  # the agent's files for these threads, which unspool never deletes
    shared_files: list[str]  # the agent's other files that can contain some of their text


def build_forget_plan(connection: Connection, manifest: Manifest, thread: Thread) -> ForgetPlan:
    """Return the plan for forgetting `thread` and every thread that shares records with it."""
    threads = _find_related_threads(connection, manifest, thread)
    transcripts = {name: manifest.logs[name] for member in threads for name in member.logs}
    other_logs = {name: log for name, log in manifest.logs.items() if name not in transcripts}
    transcript_names = frozenset(
        related_name
        for name, log in transcripts.items()
        for related_name in get_related_log_names(name, log.metadata)
    )
    # A file of tool output is retained if another log refers to it too.
    external_outputs = {name for log in transcripts.values() for name in log.external_output_sizes}
    external_outputs -= {name for log in other_logs.values() for name in log.external_output_sizes}
    orphaned_side_files = {
        name
        for name, log in other_logs.items()
        if log.role is not LogRole.TRANSCRIPT
        and get_transcript_name(name) not in manifest.logs
        and is_in_session_directory(name, (entry.path for entry in log.locations), transcript_names)
    }
    owners = transcript_names | external_outputs | orphaned_side_files
    logs = [log for name, log in sorted(manifest.logs.items()) if is_forgotten(name, owners)]
    locations = [location for log in logs for location in log.locations if not location.is_remote]
    return ForgetPlan(
        threads=threads,
        logs=logs,
        owners=owners,
        agent_files=_list_agent_files(manifest, locations),
        shared_files=_list_shared_files(manifest, threads, locations),
    )


def store_forget_plan(
    connection: Connection, manifest: Manifest, plan: ForgetPlan, annotations: AnnotationStore
) -> None:
    """Record the ids in `plan` as forgotten. From then on, any sync completes the erasure."""
    in_plan = build_log_condition(log.key for log in plan.logs)
    claims_query = f"SELECT DISTINCT key FROM raw.claims WHERE NOT response AND {in_plan}"
    record_ids_query = f"SELECT DISTINCT split_part(id, ':', 1) FROM raw.items WHERE {in_plan}"
    claim_keys = [str(key) for (key,) in connection.execute(claims_query).fetchall()]
    record_ids = {record_id for (record_id,) in connection.execute(record_ids_query).fetchall()}

    summarized_ids = record_ids & {
        record_id for log in manifest.logs.values() for record_id in log.metadata.summaries
    }
    # A summary that the agent writes later will refer to the last record of the session.
    summarized_ids |= {log.metadata.last_record for log in plan.logs if log.metadata.last_record}

    records = [("owner", name) for name in plan.owners]
    records += [("claim", key) for key in claim_keys]
    records += [("item", record_id) for record_id in summarized_ids]
    annotations.add_forgotten(records, [thread.id for thread in plan.threads])


def _find_related_threads(
    connection: Connection, manifest: Manifest, thread: Thread
) -> list[Thread]:
    """Return the lineage of `thread` and all lineages that share its prompts, oldest first.

    Two lineages share prompts when the fork that connects them was never archived.
    """
    name_by_key = {log.key: name for name, log in manifest.logs.items()}
    groups = [
        {name_by_key[key] for key in keys}
        for (keys,) in connection.execute(_SHARED_PROMPTS_QUERY).fetchall()
    ]
    names_by_lineage: dict[tuple[str, str], set[str]] = defaultdict(set)
    for member in manifest.threads:
        for name in member.logs:
            related_names = get_related_log_names(name, manifest.logs[name].metadata)
            names_by_lineage[member.agent, member.lineage_id] |= related_names
    groups += names_by_lineage.values()

    names = set(thread.logs)
    while overlapping := [group for group in groups if group & names and group - names]:
        names.update(*overlapping)
    threads = [member for member in manifest.threads if not names.isdisjoint(member.logs)]
    if not threads:
        raise NoSuchSession(f"cannot forget {thread.id}: it is no longer in the store")
    return sorted(threads, key=lambda member: (member.started or 0, member.id))


def _list_agent_files(manifest: Manifest, locations: list[LogLocation]) -> list[str]:
    """Return the files at `locations` that still exist, compressed or not."""
    paths: set[str] = set()
    for location in locations:
        path = os.path.join(manifest.sources[location.source_id].root, location.path)
        paths.update((path, f"{path}.zst"))
    return sorted(filter(os.path.lexists, paths))


def _list_shared_files(
    manifest: Manifest, threads: list[Thread], locations: list[LogLocation]
) -> list[str]:
    """Return the agent's databases and other files that can contain parts of `threads`."""
    paths = set()
    for location in locations:
        if database_path := get_database_path(location.path):
            paths.add(os.path.join(manifest.sources[location.source_id].root, database_path))
    for source_id in {location.source_id for location in locations}:
        source = manifest.sources[source_id]
        patterns = {
            pattern.format(id=glob.escape(thread.id))
            for pattern in AGENTS[source.agent].residual_file_patterns
            for thread in threads
        }
        for pattern in patterns:
            for path in glob.glob(pattern, root_dir=source.root):
                paths.add(str(Path(source.root, path)))
    return sorted(filter(os.path.lexists, paths))
