"""Compare the sources with the manifest to plan a sync. This takes no lock and writes nothing."""

import os
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from unspool.core.archive.directory import Archive
from unspool.core.archive.host_id import get_host_id
from unspool.core.cache.manifest import CachedLog, LogLocation, Manifest, RemoteArchiveLog
from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.common.files import get_file_signature
from unspool.core.config.paths import Store
from unspool.core.config.project_settings import ProjectPatterns
from unspool.core.config.settings import Settings
from unspool.core.config.sources import Source, build_source, list_source_roots, resolve_sources
from unspool.core.pricing.inputs import get_price_inputs
from unspool.core.readers.discovery import (
    DatabaseListing,
    SourceScan,
    escape_path,
    get_database_path,
    is_forgotten,
)
from unspool.core.readers.project.discovery import PROJECT_SOURCE_NAME
from unspool.core.readers.registry import DISCOVERY_FUNCTIONS
from unspool.core.sync.jobs import SourceLog, SyncJob, SyncScope
from unspool.core.sync.projects import list_project_directories, load_patterns_by_log
lazy from unspool.core.annotations.store import AnnotationStore
lazy from unspool.core.sync.remote_archives import discover_archive_logs

_TYPICAL_COMPRESSION_RATIO = 4

type SourceLogsByName = dict[str, list[SourceLog]]


class SourcePresence(Struct):
    """The files that exist in the sources, as far as this sync has scanned them."""

    scans: dict[str, SourceScan]  # by source id
    present: set[tuple[str, str]]  # source id and path

    def is_deleted(self, location: LogLocation, source: Source) -> bool:
        """Return whether the file at `location` has been deleted from `source`."""
        if location.is_remote or (location.source_id, location.path) in self.present:
            return False
        if location.gone:
            return True
        if scan := self.scans.get(location.source_id):
            # A file below a directory that could not be listed may still exist.
            return not location.path.startswith(tuple(scan.failed_paths))
        # The source is outside this sync's scope, so the file is looked up directly.
        paths = filter(None, (location.path, get_database_path(location.path)))
        return not any(os.path.exists(os.path.join(source.root, path)) for path in paths)


class SyncPlan(Struct, kw_only=True):
    """The jobs of a sync, and the state that it must record in the manifest."""

    sources: list[Source]  # those that exist
    source_logs: SourceLogsByName  # every log in the sources
    jobs: list[SyncJob]  # in order of priority
    missing_logs: list[str]  # names in the manifest whose archive files no longer exist
    presence: SourcePresence
    cutoff: int | None
    cutoff_is_explicit: bool
    listings: dict[str, DatabaseListing]
    remote_archive_logs: dict[str, dict[str, RemoteArchiveLog]]
    warnings: list[str]
    needs_commit: bool  # something has changed that no job covers

    @property
    def is_empty(self) -> bool:
        """Whether the cache is already up to date."""
        return not (self.jobs or self.needs_commit)


def select_sources(store: Store, settings: Settings, scope: SyncScope) -> list[Source]:
    """Return the agent directories in `scope`, whether or not they exist.

    `scope.sources` can also select a source that was synced before and is no longer configured.
    """
    host_id = get_host_id(store)
    sources = [build_source(agent, root, host_id) for agent, root in list_source_roots(settings)]
    if scope.sources:
        candidates = sources + [
            build_source(source.agent, Path(source.root), host_id)
            for source in Archive(store).load_sources().values()
            if source.host_id == host_id and source.agent != PROJECT_SOURCE_NAME and not source.via
        ]
        sources = []
        for id_or_path in scope.sources:
            sources += resolve_sources(id_or_path, candidates, host_id)
    if scope.agents:
        sources = [source for source in sources if source.agent in scope.agents]
    return list(dict.fromkeys(sources))


def build_sync_plan(
    store: Store, settings: Settings, scope: SyncScope, manifest: Manifest
) -> SyncPlan:
    """Scan the sources in `scope` and return the work that brings `manifest` up to date.

    This sets `stale` on the logs in `manifest` that must be parsed again.
    """
    Archive(store).check_format()
    sources = select_sources(store, settings, scope)
    host_id = get_host_id(store)
    is_unrestricted = not (scope.agents or scope.sources)
    if is_unrestricted:
        for directory in list_project_directories(manifest, host_id, scope.projects):
            sources.append(build_source(PROJECT_SOURCE_NAME, Path(directory), host_id))

    warnings: list[str] = []
    patterns = load_patterns_by_log(manifest, host_id, warnings)
    listings = dict(manifest.listings)
    source_logs, scans = _scan_sources(sources, manifest, listings)
    existing_sources = [
        source for source in sources if os.path.isdir(source.root) and _is_utf8(source.root)
    ]
    remote_archive_logs = {path: dict(logs) for path, logs in manifest.remote_archive_logs.items()}
    if not scope.sources:
        remote_logs = _scan_remote_archives(settings, host_id, remote_archive_logs, warnings)
        existing_sources += {log.source.id: log.source for log in remote_logs}.values()
        for log in remote_logs:
            if not scope.agents or log.source.agent in scope.agents:
                source_logs[log.discovered.name].append(log)
    present = {
        (log.source.id, log.discovered.path) for logs in source_logs.values() for log in logs
    }
    presence = SourcePresence(scans, present)

    jobs, missing_logs = _build_jobs(
        store, settings, manifest, source_logs, presence, patterns=patterns, verify=scope.full
    )
    cutoff, cutoff_is_explicit = _resolve_cutoff(settings, scope, manifest)
    needs_commit = (
        bool(missing_logs)
        or get_file_signature(store.annotations) != manifest.annotations_signature
        or cutoff != manifest.cutoff
        or cutoff_is_explicit != manifest.cutoff_is_explicit
        or listings != manifest.listings
        or remote_archive_logs != manifest.remote_archive_logs
        or manifest.progress < 1
        or manifest.price_inputs != get_price_inputs(store, settings)
        or not is_cache_valid(store, settings, manifest)
        or not store.public_database.exists()
    )

    for scan in scans.values():
        warnings += scan.warnings
    _, pattern_warnings = settings.compile_correction_patterns()
    warnings += pattern_warnings
    if scope.explicit and is_unrestricted:
        warnings += _check_source_directories(settings)
    return SyncPlan(
        sources=existing_sources,
        source_logs=source_logs,
        jobs=jobs,
        missing_logs=missing_logs,
        presence=presence,
        cutoff=cutoff,
        cutoff_is_explicit=cutoff_is_explicit,
        listings=listings,
        remote_archive_logs=remote_archive_logs,
        warnings=warnings,
        needs_commit=needs_commit,
    )


def is_cache_valid(store: Store, settings: Settings, manifest: Manifest) -> bool:
    """Return whether the cache that `manifest` describes exists and was built with `settings`."""
    if manifest.correction_patterns != settings.correction_patterns:
        return False
    if manifest.capture != settings.capture:
        return False
    if not manifest.generation or not (store.index / "meta.json").exists():
        return False
    snapshot_path = store.snapshots / f"{manifest.generation}.duckdb"
    return get_file_signature(snapshot_path) == manifest.snapshot_signature


def has_changed_external_outputs(log: CachedLog, manifest: Manifest) -> bool:
    """Return whether a side file with tool output of `log` has changed since `log` was parsed."""
    return any(
        name in manifest.logs and manifest.logs[name].size != size
        for name, size in log.external_output_sizes.items()
    )


def _scan_sources(
    sources: list[Source], manifest: Manifest, listings: dict[str, DatabaseListing]
) -> tuple[SourceLogsByName, dict[str, SourceScan]]:
    """Return the logs in `sources`, and each source's scan by id. This updates `listings`."""
    log_names: dict[str, dict[str, str]] = defaultdict(dict)  # by source id and path
    for log in manifest.logs.values():
        for location in log.locations:
            log_names[location.source_id][location.path] = log.name
    source_logs: SourceLogsByName = defaultdict(list)
    scans = {}
    for source in sources:
        scan = SourceScan(source.root, source.id, log_names[source.id], listings)
        scans[source.id] = scan
        if not _is_utf8(source.root) and os.path.isdir(source.root):
            scan.add_warning("", "its name is not UTF-8; rename it")
            continue
        for discovered in DISCOVERY_FUNCTIONS[source.agent](scan):
            source_logs[discovered.name].append(SourceLog(source, discovered))
    return source_logs, scans


def _scan_remote_archives(
    settings: Settings,
    host_id: str,
    cached_logs: dict[str, dict[str, RemoteArchiveLog]],
    warnings: list[str],
) -> list[SourceLog]:
    """Return the logs in other machines' archives. This updates `cached_logs` and `warnings`."""
    source_logs: list[SourceLog] = []
    for setting in settings.sources:
        if directory := setting.archive:
            archive_logs = cached_logs.setdefault(directory, {})
            source_logs += discover_archive_logs(directory, host_id, archive_logs, warnings)
    return source_logs


def _build_jobs(
    store: Store,
    settings: Settings,
    manifest: Manifest,
    source_logs: SourceLogsByName,
    presence: SourcePresence,
    *,
    patterns: dict[str, ProjectPatterns],
    verify: bool,
) -> tuple[list[SyncJob], list[str]]:
    """Return the jobs in order of priority, and the names of the logs that the archive lacks."""
    archive = Archive(store)
    # A pull writes a target's logs directly to the archive, so only their stored size changes.
    has_target_source = any(source.target for source in settings.sources)
    stored_sizes = archive.get_stored_sizes() if has_target_source else {}
    archived_stems = archive.list_stems()
    jobs = []
    missing_logs = []
    for name in source_logs.keys() | manifest.logs.keys():
        log = manifest.logs.get(name)
        copies = source_logs.get(name, [])
        if log is None or log.stem not in archived_stems:
            if log and (log.version or not copies):
                missing_logs.append(name)
            if copies:
                jobs.append(SyncJob(archive.build_stem(name), copies, verify=verify))
            continue
        current_patterns = patterns.get(name, log.patterns)
        if has_changed_external_outputs(log, manifest) or log.patterns != current_patterns:
            log.stale = True
        if (
            log.stale
            or stored_sizes.get(log.stem, log.stored_size) != log.stored_size
            or _has_changed_signature(log, copies)
            # This needs a job too: a killed sync may have archived more than it committed.
            or _has_changed_presence(log, presence, manifest)
        ):
            jobs.append(SyncJob(log.stem, copies, previous=log, patterns=current_patterns))

    covered_stems = {log.stem for log in manifest.logs.values()} | {job.stem for job in jobs}
    for stem in archived_stems - covered_stems:
        stored_size = archive.get_version_path(stem, 1).stat().st_size
        jobs.append(SyncJob(stem, archived_size=_TYPICAL_COMPRESSION_RATIO * stored_size))
    if jobs and store.annotations.exists():
        jobs = _remove_forgotten_jobs(store, jobs, archived_stems)
    return sorted(jobs, key=lambda job: (job.priority, job.stem)), missing_logs


def _has_changed_signature(log: CachedLog, copies: list[SourceLog]) -> bool:
    """Return whether any of `copies` is new, or has changed since `log` was synced."""
    signatures = {(entry.source_id, entry.path): entry.signature for entry in log.locations}
    return any(
        signatures.get((copy.source.id, copy.discovered.path)) != copy.discovered.signature
        for copy in copies
    )


def _has_changed_presence(log: CachedLog, presence: SourcePresence, manifest: Manifest) -> bool:
    """Return whether a file of `log` has been deleted or has reappeared."""
    return any(
        location.gone != presence.is_deleted(location, manifest.sources[location.source_id])
        for location in log.locations
    )


def _remove_forgotten_jobs(
    store: Store, jobs: list[SyncJob], archived_stems: set[str]
) -> list[SyncJob]:
    """Return `jobs` without those that would add a forgotten log to the archive."""
    owners = AnnotationStore(store).load_forgotten("owner")
    return [
        job
        for job in jobs
        if job.stem in archived_stems
        or not is_forgotten(job.source_logs[0].discovered.name, owners)
    ]


def _resolve_cutoff(
    settings: Settings, scope: SyncScope, manifest: Manifest
) -> tuple[int | None, bool]:
    """Return the start of the window in milliseconds, and whether `sync --since` set it.

    `--since` applies until the next explicit sync, so that the commands after it agree with it.
    """
    if scope.since is not None:
        return scope.since, True
    if manifest.cutoff_is_explicit and not scope.explicit:
        return manifest.cutoff, True
    if settings.window_days:
        return (get_now_ms() // DAY_MS - settings.window_days) * DAY_MS, False
    return None, False


def _check_source_directories(settings: Settings) -> list[str]:
    """Return a warning for each configured source directory that does not exist."""
    return [
        f"cannot read the source {source.directory}: it is not a directory; "
        "correct its path in the settings"
        for source in settings.sources
        if source.directory and not os.path.isdir(source.directory)
    ]


def _is_utf8(path: str) -> bool:
    return escape_path(path) == path
