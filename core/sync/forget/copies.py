"""Detect a new fork, copy or sub-agent of a forgotten session before it is archived."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import takewhile
from typing import NamedTuple

from unspool.core.annotations.store import AnnotationStore
from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import ArchiveDamaged
from unspool.core.archive.log import ArchivedLog
from unspool.core.cache.manifest import Manifest
from unspool.core.config.paths import Store
from unspool.core.readers.discovery import LogRole, get_transcript_name, is_forgotten
from unspool.core.readers.registry import get_agent_name, get_reader_type, get_thread_id
from unspool.core.sync.forget.related_logs import get_related_log_names, is_in_session_directory
from unspool.core.sync.jobs import SourceLog, SyncJob
from unspool.core.sync.plan import SyncPlan
from unspool.core.sync.source_files import SourceReadError, iter_source_chunks

_CHUNK_BYTES = 32_768


class _TranscriptHead(NamedTuple):
    """What the first records of a transcript reveal of its origin."""

    related_names: set[str]
    claim_keys: set[str]  # hashes of the ids of its prompts
    external_output_names: set[str]
    has_turns: bool


def forget_new_copies(
    store: Store, manifest: Manifest, plan: SyncPlan, warnings: list[str]
) -> bool:
    """Record the logs in `plan` that continue a forgotten session as forgotten too.

    Return whether anything was recorded, in which case `plan` must be built again.
    """
    annotations = AnnotationStore(store)
    owners = annotations.load_forgotten("owner")
    if not owners or not plan.jobs:
        return False
    archive = Archive(store)
    copies = _find_copies(archive, plan, owners, annotations.load_forgotten("claim"))
    warnings += [f"skipped {name}: it continues a forgotten session" for name in sorted(copies)]
    all_owners = owners.union(*(head.related_names for head in copies.values()))
    all_owners |= set(_find_orphaned_side_files(archive, plan, all_owners))
    new_owners = all_owners - owners
    # An archive that was restored from a backup contains the forgotten logs again.
    is_archived = not archive.list_stems().isdisjoint(map(archive.build_stem, all_owners))
    if not new_owners and not is_archived:
        return False

    thread_ids = set(map(get_thread_id, new_owners))
    may_be_mentioned = not manifest.generation or any(
        is_forgotten(name, new_owners) or not thread_ids.isdisjoint(log.metadata.thread_metadata)
        for name, log in manifest.logs.items()
    )
    records = [("owner", name) for name in new_owners]
    records += [("claim", key) for head in copies.values() for key in head.claim_keys]
    annotations.add_forgotten(records, thread_ids, needs_erasure=is_archived or may_be_mentioned)
    return True


def _find_copies(
    archive: Archive, plan: SyncPlan, owners: frozenset[str], claim_keys: frozenset[str]
) -> dict[str, _TranscriptHead]:
    """Return the new transcripts in `plan` that refer to `owners` or contain `claim_keys`."""
    heads = {}
    for job in plan.jobs:
        if not job.source_logs:
            continue
        source_log = job.source_logs[0]
        if source_log.discovered.role is LogRole.TRANSCRIPT and _is_new_conversation(archive, job):
            heads[source_log.discovered.name] = _read_source_head(source_log)

    copies: dict[str, _TranscriptHead] = {}
    # The search repeats, because a copy's own forks and sub-agents can arrive in the same sync.
    while names := [
        name
        for name, head in heads.items()
        if head.related_names & owners or head.claim_keys & claim_keys
    ]:
        for name in names:
            copies[name] = heads.pop(name)
            owners |= copies[name].related_names
            claim_keys |= copies[name].claim_keys
    return copies


def _is_new_conversation(archive: Archive, job: SyncJob) -> bool:
    """Return whether no turn of the log of `job` is archived yet.

    A conversation that is already archived is only erased when the user asks for that.
    """
    if job.previous and job.previous.metadata.first_prompt:
        return False
    version = ArchivedLog(archive, job.stem).get_current_version()
    if version is None:
        return True
    try:
        head = _parse_head(job.source_logs[0].discovered.name, version.file.iter_chunks())
    except ArchiveDamaged:
        return False
    return not head.has_turns


def _read_source_head(source_log: SourceLog) -> _TranscriptHead:
    """Parse the head of `source_log`. An unreadable file is treated as empty."""
    name = source_log.discovered.name
    with suppress(SourceReadError), closing(iter_source_chunks(source_log, _CHUNK_BYTES)) as chunks:
        return _parse_head(name, chunks)
    return _parse_head(name, ())


def _parse_head(name: str, chunks: Iterable[bytes]) -> _TranscriptHead:
    """Parse `chunks` up to the first response, which is enough as copied records come first."""
    reader = get_reader_type(name, LogRole.TRANSCRIPT)(log=0, name=name)
    claim_keys = set()
    external_output_names: set[str] = set()
    for batch in reader.read_batches(takewhile(lambda _: not reader.responses, chunks)):
        for claim in batch.claims:
            # Unrelated sessions can share a response id or a weak claim by coincidence.
            if not claim.response and (claim.copied or not claim.weak):
                claim_keys.add(str(claim.key))
        for parsed_item in batch.parsed_items:
            external_output_names.update(parsed_item.body.external_output_logs)
    return _TranscriptHead(
        related_names=get_related_log_names(name, reader.metadata),
        claim_keys=claim_keys,
        external_output_names=external_output_names,
        has_turns=bool(reader.turns),
    )


def _find_orphaned_side_files(
    archive: Archive, plan: SyncPlan, owners: frozenset[str]
) -> Iterator[str]:
    """Yield the new side files of the transcripts `owners` that are not named after them."""
    orphans: dict[str, list[SourceLog]] = {}
    for job in plan.jobs:
        if not job.source_logs or job.source_logs[0].discovered.role is LogRole.TRANSCRIPT:
            continue
        name = job.source_logs[0].discovered.name
        transcript_name = get_transcript_name(name)
        if (
            transcript_name not in plan.source_logs
            and not is_forgotten(name, owners)
            and not archive.get_version_path(job.stem, 1).exists()
            and not archive.get_version_path(archive.build_stem(transcript_name), 1).exists()
        ):
            orphans[name] = job.source_logs

    for name, source_logs in orphans.items():
        if is_in_session_directory(name, (log.discovered.path for log in source_logs), owners):
            yield name
    # A session in a database has no directory, so only its rows identify its side files. The head
    # of such a session includes all its rows.
    agents = set(map(get_agent_name, orphans))
    for name in owners & plan.source_logs.keys():
        source_log = plan.source_logs[name][0]
        if source_log.discovered.fetch_rows and get_agent_name(name) in agents:
            yield from _read_source_head(source_log).external_output_names & orphans.keys()
