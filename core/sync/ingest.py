"""Run one sync job: archive a log's new bytes, and parse them from the archive.

This is all that a worker process does. Its memory use is limited by the size of one parsed batch,
whatever the size of the log.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import ArchiveDamaged, FrameFile
from unspool.core.archive.log import (
    ArchivedLog,
    Enrichment,
    LogHeader,
    LogVersion,
    SourceObservation,
)
from unspool.core.cache.enrichments import build_enrichment_rows
from unspool.core.cache.manifest import CachedLog, LogLocation
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings
from unspool.core.git.repository import find_main_checkout
from unspool.core.readers.base import compute_key
from unspool.core.readers.discovery import LogRole
from unspool.core.sync.forget.filter import ForgetFilter
from unspool.core.sync.job_result import JobResult
from unspool.core.sync.jobs import SourceLog, SyncJob
from unspool.core.sync.parse import parse_log
from unspool.core.sync.source_files import (
    SourceReadError,
    iter_source_chunks,
    open_source_file,
    translate_source_errors,
)

# The key of the archived enrichment that gives the repository of a git worktree.
MAIN_CHECKOUT_KEY = "main_checkout"


def ingest_log(
    store: Store, settings: Settings, forget_filter: ForgetFilter, job: SyncJob
) -> JobResult:
    """Archive and parse the log of `job`.

    If its archive file is damaged, the job runs once more: it copies the source to a new version,
    or parses the intact frames if no source is left.
    """
    archived_log = ArchivedLog(Archive(store), job.stem)
    result = JobResult()
    for is_retry in (False, True):
        try:
            for source_log in job.source_logs:
                try:
                    _archive_source(archived_log, source_log, forget_filter, job.verify or is_retry)
                except SourceReadError as error:
                    result.warnings.append(f"cannot read {source_log.display_path}: {error}")
            _read_archived_log(store, settings, archived_log, job, result, skips_damage=is_retry)
            break
        except ArchiveDamaged as error:
            result.warnings.append(str(error))
            for version in archived_log.versions:
                version.file.is_corrupt = True
    return result


def _archive_source(
    archived_log: ArchivedLog, source_log: SourceLog, forget_filter: ForgetFilter, verify: bool
) -> None:
    """Copy what is new in `source_log`. With `verify`, compare it even if it seems unchanged."""
    discovered = source_log.discovered
    source_id = source_log.source.id
    latest = archived_log.get_latest_observations().get((source_id, discovered.path))
    if latest and latest[0].signature == discovered.signature and not verify:
        return
    header = LogHeader(discovered.name, discovered.role, source_id, discovered.path)
    observation = SourceObservation(
        source_id, discovered.path, discovered.signature, discovered.mtime
    )

    if discovered.fetch_rows:

        def fetch_rows(last_row: bytes) -> Iterable[bytes]:
            lines = iter_source_chunks(source_log, last_row=last_row)
            return forget_filter.filter_lines(discovered.role, lines)

        archived_log.archive_rows(header, observation, discovered.update_mode, fetch_rows)
        return

    open_unfiltered = partial(open_source_file, source_log)
    open_source = partial(forget_filter.open_filtered, header.name, header.role, open_unfiltered)
    if not discovered.archive_path:
        archived_log.archive_file(header, observation, open_source)
        return

    # The source is in another machine's archive. A pruned copy must not replace a complete one.
    with translate_source_errors():
        remote_version = LogVersion(0, FrameFile(Path(discovered.archive_path)))
        pruned_line_count = remote_version.count_lines() if remote_version.get_prune_record() else 0
    if pruned_line_count and (version := archived_log.find_version_with_lines(pruned_line_count)):
        archived_log.add_location(header, observation, version)
    else:
        archived_log.archive_file(header, observation, open_source, is_pruned=pruned_line_count > 0)
    archived_log.merge_enrichments(
        record for record in remote_version.list_metadata() if isinstance(record, Enrichment)
    )


def _read_archived_log(
    store: Store,
    settings: Settings,
    archived_log: ArchivedLog,
    job: SyncJob,
    result: JobResult,
    *,
    skips_damage: bool,
) -> None:
    """Set `result.log` from the current archived version, and parse it if it has changed."""
    version = archived_log.get_current_version()
    if version is None:
        return
    header = version.get_header() or archived_log.get_header()
    if header is None:
        return
    file = version.file
    if file.is_corrupt and not skips_damage:
        result.warnings.append(f"{file.path} is damaged; only the part before the damage was read")

    # The shift makes the key an exact JSON number.
    key = compute_key(f"{header.name}.{version.number}") >> 10
    previous = job.previous
    if previous and (previous.key != key or previous.stale):
        previous = None
    log = replace(previous) if previous else CachedLog(header.name, header.role)
    log.key = key
    log.patterns = job.patterns
    _copy_archive_state(archived_log, version, log)

    if header.role is LogRole.SIDE:
        if job.verify and not skips_damage:
            for _ in file.iter_chunks():  # reading a frame verifies its checksum
                pass
        log.size = log.offset = file.size
    elif previous is None or log.size != file.size:
        iter_chunks = partial(_iter_intact_chunks, file) if skips_damage else file.iter_chunks
        parse_log(store, settings, log, iter_chunks, result)
        if not result.resume_point:
            result.enrichments = build_enrichment_rows(log.key, archived_log.iter_enrichments())
        log.size = file.size
        log.project_path = _resolve_project_path(archived_log, log)
        if log.role is LogRole.TRANSCRIPT and not log.metadata.thread_id and result.first_problem:
            path = job.source_logs[0].display_path if job.source_logs else log.name
            result.warnings.append(f"found no session in {path}: {result.first_problem}")
    log.stored_size = sum(stored.file.path.stat().st_size for stored in archived_log.versions)
    result.log = log


def _copy_archive_state(archived_log: ArchivedLog, current: LogVersion, log: CachedLog) -> None:
    """Set the versions and locations of `log` from `archived_log`."""
    log.stem = archived_log.stem
    log.version = current.number
    log.versions = len(archived_log.versions)
    log.pruned = current.get_prune_record() is not None
    log.locations = [
        LogLocation(
            source_id=observation.source_id,
            path=observation.path,
            signature=observation.signature,
            mtime=observation.mtime,
            is_current=version is current,
        )
        for observation, version in archived_log.get_latest_observations().values()
    ]


def _resolve_project_path(archived_log: ArchivedLog, log: CachedLog) -> str | None:
    """Return the main checkout of the directory that `log` ran in, if that is in a repository.

    The result is archived, because a worktree is usually removed soon after its session.
    """
    main_checkout = archived_log.get_enrichment_values().get(MAIN_CHECKOUT_KEY)
    if main_checkout:
        return main_checkout
    if not log.metadata.cwd or all(location.is_remote for location in log.locations):
        return None
    main_checkout = find_main_checkout(log.metadata.cwd)
    if main_checkout:
        archived_log.add_enrichment(MAIN_CHECKOUT_KEY, main_checkout)
    return main_checkout


def _iter_intact_chunks(file: FrameFile, offset: int) -> Iterator[bytes]:
    """Yield the content of `file` from `offset`, with filler in place of each damaged frame.

    Only the lines in a damaged frame are lost, and the offsets of all other lines stay the same.
    """
    for frame in file.frames[file.find_frame_index(offset) :]:
        start = max(offset, frame.offset)
        try:
            yield next(file.iter_chunks(start), b"")
        except ArchiveDamaged:
            yield b"\n".rjust(frame.offset + frame.size - start, b"?")
