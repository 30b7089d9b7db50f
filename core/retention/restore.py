"""Write a session's archived files back to its agent's directory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import ArchiveDamaged
from unspool.core.archive.host_id import get_host_id
from unspool.core.archive.log import ArchivedLog, LogVersion
from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.common.files import create_private_directories, write_temporary_file
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings
from unspool.core.config.sources import REMOTE_ID_SEPARATOR, Source, build_source, list_source_roots
from unspool.core.errors import UnspoolError
from unspool.core.model.thread import Thread, find_launching_thread
from unspool.core.readers.discovery import LogRole, strip_compression_suffix
from unspool.core.readers.registry import AGENTS
from unspool.core.retention.dependencies import ResumeDependencies
from unspool.core.secrets.masking import MASK
from unspool.core.sync.forget.related_logs import split_directory_names


class NotRestorable(UnspoolError):
    """A session cannot be written back in a form that its agent can resume."""


class RestoreResult(Struct):
    """The effect of a restore. The field names are keys of `unspool restore --json`."""

    thread_id: str  # the thread to resume: for a sub-agent, the one that launched it
    roots: list[str]  # the agent directories that were used, that of `thread_id` first
    written: list[str] = []
    left_alone: list[str] = []  # files that already existed
    pruned: list[str] = []  # the ids of the forks that were skipped
    masked: list[str] = []  # written files that came from a target, with their secrets masked

    @property
    def warnings(self) -> list[str]:
        """A message for each skipped fork and each masked file."""
        warnings = [f"skipped the fork {thread_id}: it was pruned" for thread_id in self.pruned]
        warnings += [
            f"{path} has {MASK} in place of a secret, as the target did" for path in self.masked
        ]
        return warnings


class _RestoreFile(NamedTuple):
    """The destination and the content of one log."""

    agent_root: Path
    path: Path
    version: LogVersion
    exists: bool


def restore_files(
    store: Store, settings: Settings, manifest: Manifest, thread: Thread
) -> RestoreResult:
    """Write the missing files of `thread`, and of its forks if it is the first of its session.

    All paths are validated before any file is written.
    """
    agent = AGENTS[thread.agent]
    if not agent.restore_directories:
        raise NotRestorable(
            f"cannot restore {thread.id}: {agent.display_name} stores its sessions in a database, "
            "which unspool never writes to"
        )
    archive = Archive(store)
    dependencies = ResumeDependencies(manifest)
    resumed_thread = find_launching_thread(thread, dependencies.threads)
    threads = [resumed_thread]
    if thread.id == thread.lineage_id:
        lineage = (other for other in manifest.threads if other.lineage_id == thread.id)
        threads += [other for other in lineage if other.id != thread.id and not other.subagent]
    roots = [
        _select_agent_root(store, settings, manifest.sources[member.source_id])
        for member in threads
    ]
    result = RestoreResult(resumed_thread.id, roots=list(dict.fromkeys(map(str, roots))))

    files: dict[Path, _RestoreFile] = {}
    for member, root in zip(threads, roots, strict=True):
        member_files = list(_plan_files(archive, root, member, dependencies.list_logs(member)))
        if not any(file.version.get_prune_record() and not file.exists for file in member_files):
            files |= {file.path: file for file in member_files}
        elif member is resumed_thread:
            raise NotRestorable(
                f"cannot restore {member.id}: it was pruned, so it can be read but not resumed"
            )
        else:
            result.pruned.append(member.id)

    # A transcript is written after the files that it refers to, so that the agent never finds an
    # incomplete session. The result lists the files in their original order.
    for file in reversed(files.values()):
        if file.exists or not _create_file(file):
            result.left_alone.insert(0, str(file.path))
            continue
        result.written.insert(0, str(file.path))
        if _is_masked(file.version):
            result.masked.insert(0, str(file.path))
    return result


def _is_masked(version: LogVersion) -> bool:
    """Return whether `version` came only from other machines and contains a masked secret."""
    observations = version.list_observations()
    is_remote = all(REMOTE_ID_SEPARATOR in observation.source_id for observation in observations)
    return is_remote and any(MASK.encode() in line for line in version.iter_lines())


def _select_agent_root(store: Store, settings: Settings, source: Source) -> Path:
    """Return the root of `source` if this machine uses it, or else the agent's first directory."""
    root = Path(source.root)
    configured = [path for agent, path in list_source_roots(settings) if agent == source.agent]
    # The id is a hash of the host and the root, so it also detects a root that was edited.
    is_local = source.id == build_source(source.agent, root, get_host_id(store)).id
    if root in configured or (is_local and root.is_dir()):
        return root
    if not configured:
        raise NotRestorable(
            f"cannot restore to {root}: it is not on this machine; "
            f"add a source for the agent {source.agent!r} to the settings"
        )
    return configured[0]


def _plan_files(
    archive: Archive, root: Path, thread: Thread, logs: list[CachedLog]
) -> Iterator[_RestoreFile]:
    """Yield one destination below `root` for each of `logs`, the first of which is a transcript.

    A log that was moved or copied has several locations. The choice prefers a directory that is
    named after `thread`, then the current version, the transcript's directory, and the latest.
    """
    transcript_directory = ""
    for log in logs:
        if log.role is LogRole.TARGET_ROWS:
            raise NotRestorable(
                f"cannot restore {thread.id}: it was published without its blobs; "
                "publish it again with `blobs = true`"
            )
        archived_log = ArchivedLog(archive, log.stem)
        current = archived_log.get_current_version()
        if current is None:
            raise ArchiveDamaged(f"cannot restore {log.name}: it is missing from the archive")
        candidates = list(archived_log.get_latest_observations().values())
        in_thread_directory = [
            (observation, version)
            for observation, version in candidates
            if thread.id in split_directory_names(observation.path)
        ]
        candidates = in_thread_directory or candidates
        ranks = [
            (version is current, entry.path.startswith(transcript_directory), entry.observed_at_ns)
            for entry, version in candidates
        ]
        selected, version = candidates[ranks.index(max(ranks))]
        transcript_directory = transcript_directory or f"{os.path.dirname(selected.path)}/"

        possible_paths = [
            _resolve_restore_path(root, thread, relative_path)
            for observation, _ in candidates
            for relative_path in (observation.path, strip_compression_suffix(observation.path))
        ]
        existing_path = next(filter(os.path.lexists, possible_paths), None)
        if existing_path:
            yield _RestoreFile(root, existing_path, version, exists=True)
            continue
        path = root / strip_compression_suffix(selected.path)
        if not path.parent.resolve().is_relative_to(root.resolve()):
            raise NotRestorable(f"cannot restore {path}: a symbolic link leads outside {root}")
        if version.file.is_corrupt:
            raise ArchiveDamaged(f"cannot restore {log.name}: {version.file.path} is damaged")
        yield _RestoreFile(root, path, version, exists=False)


def _resolve_restore_path(agent_root: Path, thread: Thread, relative_path: str) -> Path:
    """Return `agent_root / relative_path`. The path comes from the archive and is untrusted."""
    allowed_directories = AGENTS[thread.agent].restore_directories
    parts = Path(relative_path).parts
    is_allowed = len(parts) > 1 and parts[0] in allowed_directories
    if not is_allowed or ".." in parts or "\0" in relative_path:
        raise NotRestorable(
            f"cannot restore the archived path {relative_path!r}; "
            f"expected a path inside one of: {', '.join(allowed_directories)}"
        )
    return agent_root / relative_path


def _create_file(file: _RestoreFile) -> bool:
    """Create `file` atomically. Return false if its path has appeared in the meantime."""
    create_private_directories(file.path.parent)
    # The temporary file is outside the transcript directories, so that a sync does not archive one
    # that a killed restore leaves behind.
    with write_temporary_file(file.agent_root, file.version.file.iter_chunks()) as temporary_path:
        try:
            os.link(temporary_path, file.path)  # unlike a rename, this never replaces a file
        except FileExistsError:
            return False
    return True
