"""Fill the session list from the first lines of each transcript, before a long sync parses them."""

from contextlib import closing, suppress
from itertools import islice, takewhile

from unspool.core.cache.manifest import CachedLog, LogLocation, Manifest
from unspool.core.readers.discovery import LogRole
from unspool.core.readers.registry import get_reader_type
from unspool.core.sync.jobs import SourceLog, SyncJob
from unspool.core.sync.source_files import SourceReadError, iter_source_chunks

_MAX_PREVIEW_COUNT = 1000
_CHUNK_BYTES = 8192
_MAX_CHUNK_COUNT = 32


def add_previews(manifest: Manifest, jobs: list[SyncJob]) -> None:
    """Add a preview to `manifest` for each new transcript in `jobs`, except for sub-agents.

    A preview is a log whose `version` is 0. The result of its job replaces it.
    """
    source_logs = (job.source_logs[0] for job in jobs if job.source_logs)
    new_transcripts = [
        source_log
        for source_log in source_logs
        if source_log.discovered.role is LogRole.TRANSCRIPT
        and source_log.discovered.name not in manifest.logs
    ]
    for source_log in new_transcripts[:_MAX_PREVIEW_COUNT]:
        with suppress(SourceReadError):
            log = _read_preview(source_log)
            if not log.metadata.subagent:
                manifest.logs[log.name] = log


def _read_preview(source_log: SourceLog) -> CachedLog:
    """Parse `source_log` until its first prompt, or until it is known to be a sub-agent."""
    discovered = source_log.discovered
    reader = get_reader_type(discovered.name, discovered.role)(log=0, name=discovered.name)
    metadata = reader.metadata
    with closing(iter_source_chunks(source_log, _CHUNK_BYTES)) as chunks:
        head = takewhile(lambda _: not (metadata.first_prompt or metadata.subagent), chunks)
        for _ in reader.read_batches(islice(head, _MAX_CHUNK_COUNT)):
            pass
    location = LogLocation(source_log.source.id, discovered.path, (), discovered.mtime)
    return CachedLog(
        name=discovered.name,
        role=discovered.role,
        size=discovered.size,
        locations=[location],
        metadata=metadata,
    )
