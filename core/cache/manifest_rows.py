"""Conversion of the manifest to the rows of the global tables."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from unspool.core.cache.lineage import merge_thread_metadata, select_primary_location
from unspool.core.cache.manifest import CachedLog, Manifest, get_undone_ordinals
from unspool.core.cache.tables import (
    LocationRow,
    LogRow,
    OutputTokenOverrideRow,
    OwnershipRow,
    SourceRow,
)
from unspool.core.config.paths import TARGET_FORMAT
from unspool.core.readers.registry import get_agent_name, get_thread_id


def build_ownership_rows(logs: Iterable[CachedLog]) -> dict[str, list[Struct]]:
    """Return the rows of the tables `ownership` and `raised` for `logs`, by table name."""
    ownership_rows: list[Struct] = []
    override_rows: list[Struct] = []
    for log in logs:
        ownership_rows.append(OwnershipRow(log.key, log.ownership.own_from, log.ownership.lost))
        for line, output_tokens in log.ownership.raised.items():
            override_rows.append(OutputTokenOverrideRow(log.key, line, output_tokens))
    return {"ownership": ownership_rows, "raised": override_rows}


def build_manifest_rows(manifest: Manifest) -> dict[str, Iterable[Struct]]:
    """Return the rows of the tables `logs`, `places` and `sources`, by table name."""
    archived_logs = [log for log in manifest.logs.values() if log.version]
    location_rows = [
        LocationRow(log.key, location.source_id, location.path, location.mtime, location.gone)
        for log in archived_logs
        for location in log.locations
    ]
    source_rows = [
        SourceRow(
            id=source.id,
            agent=source.agent,
            root=source.root,
            host_id=source.host_id,
            hostname=source.hostname,
            user=source.user,
            cutoff=manifest.cutoff,
            cache_version=TARGET_FORMAT,
        )
        for source in manifest.sources.values()
    ]
    return {
        "logs": _iter_log_rows(manifest, archived_logs),
        "places": location_rows,
        "sources": source_rows,
    }


def _iter_log_rows(manifest: Manifest, logs: list[CachedLog]) -> Iterator[LogRow]:
    threads_by_log_name = {name: thread for thread in manifest.threads for name in thread.logs}
    metadata_by_thread = merge_thread_metadata(logs)
    for log in logs:
        agent = get_agent_name(log.name)
        thread = threads_by_log_name.get(log.name)
        thread_log_names = thread.logs if thread else [log.name]
        undone_ordinals = get_undone_ordinals([manifest.logs[name] for name in thread_log_names])
        thread_metadata = metadata_by_thread.get((agent, get_thread_id(log.name)))
        yield LogRow(
            log=log.key,
            name=log.name,
            role=log.role,
            thread_id=thread.id if thread else None,
            agent=agent,
            source_id=select_primary_location(log).source_id,
            in_window=thread.in_window if thread else True,
            part=thread_log_names.index(log.name),
            undone_from=undone_ordinals.get(log.name),
            format=log.metadata.format,
            created=log.metadata.created,
            names_producers=log.metadata.names_producers,
            marked_parent=log.metadata.parent_id,
            versions=log.versions,
            size=log.size,
            lines=log.metadata.lines,
            ignored_lines=log.metadata.ignored_lines,
            completed_items=log.metadata.completed_items,
            projected_items=thread_metadata.projected_items if thread_metadata else None,
            continued_in=log.metadata.continued_in,
        )
