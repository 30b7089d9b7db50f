"""Discover the logs in another machine's archive, which is read-only and may be partly copied."""

from collections.abc import Iterator
from pathlib import Path

from unspool.core.archive.directory import Archive
from unspool.core.cache.manifest import RemoteArchiveLog, RemoteLogLocation
from unspool.core.config.sources import to_remote_source
from unspool.core.errors import UnspoolError
from unspool.core.sync.jobs import SourceLog
lazy from unspool.core.archive.log import ArchivedLog


def discover_archive_logs(
    directory: str, host_id: str, cached_logs: dict[str, RemoteArchiveLog], warnings: list[str]
) -> Iterator[SourceLog]:
    """Yield the logs in `directory`, which is an archive or a store that contains one.

    `cached_logs` describes each log by stem, as of when it was last opened. A log whose size has
    changed is opened again and its entry replaced. Read errors are added to `warnings`.
    """
    root = Path(directory)
    archive = Archive(root / "archive" if (root / "archive").is_dir() else root)
    try:
        archive.check_format()
        sizes = archive.get_stored_sizes()
        sources = archive.load_sources(skip_invalid=True)
    except (UnspoolError, OSError) as error:
        warnings.append(f"cannot read {directory}: {error}")
        return
    for stem, size in sizes.items():
        if stem not in cached_logs or cached_logs[stem].size != size:
            try:
                cached_logs[stem] = RemoteArchiveLog(size, _read_locations(archive, stem))
            except OSError as error:
                warnings.append(f"cannot read {error.filename}: {error.strerror}")
                continue
        for source_id, location in cached_logs[stem].locations:
            source = sources.get(source_id)
            if source is None:  # its file has not been copied yet
                continue
            if source.via and source.host_id == host_id:  # it was read from this machine
                continue
            yield SourceLog(to_remote_source(source, directory), location.to_discovered_log())


def _read_locations(archive: Archive, stem: str) -> list[tuple[str, RemoteLogLocation]]:
    """Return the source id and location of each copy of the current version of the log `stem`."""
    archived_log = ArchivedLog(archive, stem)
    current = archived_log.get_current_version()
    header = current.get_header() if current else None
    if not current or not header or not current.file.size:
        return []
    # The signature excludes observations. Otherwise two machines that read each other's archives
    # would record each other's observations endlessly.
    signature = (current.file.size, current.number, len(archived_log.get_enrichment_values()))
    locations = []
    for observation, version in archived_log.get_latest_observations().values():
        if version is current:
            location = RemoteLogLocation(
                name=header.name,
                role=header.role,
                path=observation.path,
                signature=signature,
                size=current.file.size,
                mtime=current.get_source_mtime(),
                file=str(current.file.path),
            )
            locations.append((observation.source_id, location))
    return locations
