"""Assembly of logs into threads, with their ids, parents, lineages, titles and labels.

The result depends only on the manifest and the annotations, and not on the order of syncs. A shared
target can contain logs of an agent that only a newer release supports, so `AGENTS` may lack a name.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from unspool.core.annotations.changes import ID_OWNER_KEY
from unspool.core.cache.manifest import CachedLog, LogLocation, Manifest
from unspool.core.cache.project_names import assign_project_names
from unspool.core.model.log import ThreadMetadata
from unspool.core.model.thread import Edge, Tag, Thread
from unspool.core.readers.discovery import LogRole
from unspool.core.readers.registry import AGENTS, get_agent_name

type ThreadKey = tuple[str, str]  # the agent's name and the thread's id

UNTITLED = "(no prompt)"


def select_primary_location(log: CachedLog) -> LogLocation:
    """Return the location to display for `log`, preferring an existing, local and current file."""
    return min(log.locations, key=_rank_location)


def _rank_location(location: LogLocation) -> tuple[bool, bool, bool, int, str, str]:
    return (
        location.gone or location.is_remote,
        not location.is_current,
        location.is_remote,
        len(location.path),
        location.source_id,
        location.path,
    )


def merge_thread_metadata(logs: Iterable[CachedLog]) -> dict[ThreadKey, ThreadMetadata]:
    """Merge what `logs` record on other threads. Metadata files take precedence over transcripts.

    The result is a `defaultdict`, so it returns empty metadata for any other thread.
    """
    metadata_by_thread: dict[ThreadKey, ThreadMetadata] = defaultdict(ThreadMetadata)
    relevant_logs = (log for log in logs if log.metadata.thread_metadata)
    for log in sorted(relevant_logs, key=lambda log: (log.role is LogRole.METADATA, log.name)):
        for thread_id, update in log.metadata.thread_metadata.items():
            merged = metadata_by_thread[get_agent_name(log.name), thread_id]
            if update.title and update.named_at >= merged.named_at:
                merged.title = update.title
                merged.named_at = update.named_at
            merged.parent_id = update.parent_id or merged.parent_id
            merged.call_id = update.call_id or merged.call_id
            merged.archived |= update.archived
            if update.projected_items is not None:
                merged.projected_items = update.projected_items
    return metadata_by_thread


def find_continuations(logs: Iterable[CachedLog]) -> dict[ThreadKey, list[str]]:
    """Map each thread to the ids of the threads whose logs state that they continue in it."""
    predecessor_ids: dict[ThreadKey, list[str]] = defaultdict(list)
    continued_logs = (log for log in logs if log.metadata.continued_in)
    for log in sorted(continued_logs, key=lambda log: log.name):
        thread_id = log.metadata.thread_id
        for successor_id in set(log.metadata.continued_in):
            if thread_id and thread_id != successor_id:
                predecessor_ids[get_agent_name(log.name), successor_id].append(thread_id)
    return predecessor_ids


def build_threads(manifest: Manifest, annotations: Iterable[Tag] = ()) -> list[Thread]:
    """Build all threads from the logs in `manifest`. `annotations` can reserve shortened ids."""
    logs_by_thread: dict[ThreadKey, list[CachedLog]] = defaultdict(list)
    for name, log in sorted(manifest.logs.items()):
        if log.metadata.thread_id:
            logs_by_thread[get_agent_name(name), log.metadata.thread_id].append(log)
    predecessor_ids = find_continuations(manifest.logs.values())
    metadata_by_thread = merge_thread_metadata(manifest.logs.values())
    threads_by_key = {}
    for key, logs in logs_by_thread.items():
        thread_metadata = metadata_by_thread[key]
        thread = _build_thread(key, logs, thread_metadata, manifest)
        _assign_parent(thread, logs[0], thread_metadata, predecessor_ids.get(key, []), manifest)
        threads_by_key[key] = thread
    id_owners = {
        annotation.subject_id: annotation.value
        for annotation in annotations
        if annotation.key == ID_OWNER_KEY
    }
    _assign_short_ids(threads_by_key, id_owners)
    threads = list(threads_by_key.values())
    _assign_lineages(threads)
    assign_project_names(threads)
    return threads


def _build_thread(
    key: ThreadKey, logs: list[CachedLog], thread_metadata: ThreadMetadata, manifest: Manifest
) -> Thread:
    """Build a thread from its `logs`, oldest first, without the fields that depend on others."""
    agent_name, thread_id = key
    first_log = logs[0]
    last_log = logs[-1]
    metadata = first_log.metadata
    location = select_primary_location(last_log)
    aggregates = [log.aggregates for log in logs]
    first_own_prompt = next((part.first_prompt for part in aggregates if part.first_prompt), None)
    title_log = max(reversed(logs), key=lambda log: log.metadata.title_rank)
    name = thread_metadata.title or title_log.metadata.title or first_log.aggregates.summary
    is_pending = not any(log.version for log in logs)
    started = next((part.started for part in aggregates if part.started), metadata.created)
    ended: int | None = max(part.ended or 0 for part in aggregates)
    if not ended:
        ended = location.mtime if is_pending else started
    agent = AGENTS.get(agent_name)
    has_archived_path = agent is not None and agent.is_archived(location.path)
    return Thread(
        id=thread_id,
        agent=agent_name,
        logs=[log.name for log in logs],
        subagent=metadata.subagent,
        helper=metadata.helper,
        scripted=bool(metadata.scripted),
        call_id=thread_metadata.call_id,
        title=name or first_own_prompt or metadata.first_prompt or UNTITLED,
        named=bool(name),
        label=first_own_prompt or "",
        cwd=metadata.cwd,
        project_path=first_log.project_path or metadata.cwd or "",
        branch=last_log.metadata.branch or metadata.branch,
        repo=metadata.repo,
        model=next((part.models[-1] for part in reversed(aggregates) if part.models), None),
        effort=last_log.aggregates.effort,
        versions=list(dict.fromkeys(version for log in logs for version in log.metadata.versions)),
        originator=metadata.originator,
        started=started,
        ended=ended,
        totals=sum((part.totals for part in aggregates[1:]), start=aggregates[0].totals),
        badges=sum((part.badges for part in aggregates[1:]), start=aggregates[0].badges),
        size=sum(log.size for log in logs),
        source_id=location.source_id,
        path=os.path.join(manifest.sources[location.source_id].root, location.path),
        gone=location.gone,
        elsewhere=location.is_remote,
        archived=metadata.archived or thread_metadata.archived or has_archived_path,
        in_window=not (manifest.cutoff and started and started < manifest.cutoff),
        pending=is_pending,
    )


def _assign_parent(
    thread: Thread,
    first_log: CachedLog,
    thread_metadata: ThreadMetadata,
    predecessor_ids: list[str],
    manifest: Manifest,
) -> None:
    """Set the parent that the agent recorded, or else the owner of the last copied record."""
    metadata = first_log.metadata
    ownership = first_log.ownership
    thread.parent_id = thread_metadata.parent_id or metadata.parent_id
    thread.edge = metadata.edge
    owner_id = manifest.logs.get(ownership.copied_from or "", first_log).metadata.thread_id
    if predecessor_ids:
        is_confirmed = metadata.parent_id in predecessor_ids
        thread.parent_id = metadata.parent_id if is_confirmed else predecessor_ids[0]
        thread.edge = Edge.CONTINUATION
    elif not thread.parent_id and owner_id != metadata.thread_id:
        thread.parent_id = owner_id
        thread.ambiguous = ownership.ambiguous
        thread.edge = Edge.CONTINUATION if ownership.rewritten else Edge.FORK


def _get_start_order(thread: Thread) -> tuple[int, str]:
    return thread.started or 0, thread.id


def _assign_short_ids(threads: dict[ThreadKey, Thread], id_owners: dict[str, str | None]) -> None:
    """Remove the qualifier from each qualified id whose short form is unused, oldest thread first.

    `id_owners` maps a short id to the full id that annotations have reserved it for. The keys of
    `threads` remain the full ids.
    """
    used_ids = {thread.id for thread in threads.values()}
    for thread in sorted(threads.values(), key=_get_start_order):
        agent = AGENTS.get(thread.agent)
        short_id = agent.shorten_thread_id(thread.id) if agent else thread.id
        if short_id not in used_ids and id_owners.get(short_id, thread.id) == thread.id:
            thread.id = short_id
            used_ids.add(short_id)
    for thread in threads.values():
        if parent := _get_parent(thread, threads):
            thread.parent_id = parent.id


def _get_parent(thread: Thread, threads: dict[ThreadKey, Thread]) -> Thread | None:
    return threads.get((thread.agent, thread.parent_id or ""))


def _assign_lineages(threads: list[Thread]) -> None:
    """Set `lineage_id`, `depth` and `label` on all `threads`.

    The id of a parent that is missing from the history still becomes the lineage id, so that its
    children form one session.
    """
    threads_by_key = {(thread.agent, thread.id): thread for thread in threads}
    for start in sorted(threads, key=_get_start_order):
        if start.lineage_id:
            continue
        for thread in reversed(_list_unassigned_ancestry(start, threads_by_key)):
            if parent := _get_parent(thread, threads_by_key):
                thread.lineage_id = parent.lineage_id
                thread.depth = parent.depth + 1
                if _has_own_title(thread, parent):
                    thread.label = thread.title
            else:
                thread.lineage_id = thread.parent_id or thread.id
                thread.depth = 0 if thread.parent_id is None else 1
            if not thread.label or thread.parent_id is None or thread.subagent:
                thread.label = thread.title


def _list_unassigned_ancestry(start: Thread, threads: dict[ThreadKey, Thread]) -> list[Thread]:
    """Return `start` and its ancestors that have no lineage yet, and break any cycle among them."""
    ancestry: dict[str, Thread] = {}
    thread: Thread | None = start
    while thread and not thread.lineage_id:
        if thread.id in ancestry:
            thread.parent_id = None
            thread.edge = None
            thread.cycle = True
            return _list_unassigned_ancestry(start, threads)
        ancestry[thread.id] = thread
        thread = _get_parent(thread, threads)
    return list(ancestry.values())


def _has_own_title(thread: Thread, parent: Thread) -> bool:
    """Return whether `thread` was renamed. A fork inherits its title, sometimes with a suffix."""
    if not thread.named or thread.title == parent.title:
        return False
    agent = AGENTS.get(thread.agent)
    suffixes = agent.fork_title_suffixes if agent else ()
    return not any(re.search(f"{suffix}$", thread.title) for suffix in suffixes)
