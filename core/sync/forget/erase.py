"""Erase everything that is recorded as forgotten from the stores. Every step is idempotent."""

from contextlib import suppress
from itertools import chain

from unspool.core.annotations.store import AnnotationStore
from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import FRAME_BYTES, ArchiveDamaged
from unspool.core.archive.log import ArchivedLog, LogHeader, LogVersion
from unspool.core.cache.invalidation import remove_caches
from unspool.core.config.paths import Store
from unspool.core.readers.discovery import LogRole, is_forgotten
from unspool.core.sync.forget.filter import ForgetFilter


def erase_forgotten_logs(store: Store) -> None:
    """Delete the forgotten logs, their mentions and all caches, if an erasure is pending.

    Every sync starts with this, so the next sync completes an interrupted `forget`.
    """
    annotations = AnnotationStore(store)
    if not annotations.is_erasure_pending():
        return
    archive = Archive(store)
    forget_filter = ForgetFilter.load(annotations)
    # DuckDB and Tantivy retain deleted data in their files, so the caches are rebuilt instead.
    remove_caches(store)
    archive.remove_temporary_files()
    forgotten_stems = set(map(archive.build_stem, forget_filter.owners))
    for stem in archive.list_stems():
        archived_log = ArchivedLog(archive, stem)
        header = archived_log.get_header()
        if stem in forgotten_stems or (header and is_forgotten(header.name, forget_filter.owners)):
            archived_log.delete_versions()
        elif header:
            for version in archived_log.versions:
                # The sync reports a damaged file. It must not block the erasure indefinitely.
                with suppress(ArchiveDamaged):
                    _remove_mentions(forget_filter, version.get_header() or header, version)
    annotations.clear_pending_erasure()


def _remove_mentions(forget_filter: ForgetFilter, header: LogHeader, version: LogVersion) -> None:
    """Rewrite `version` if it has rows or summaries that describe a forgotten session."""
    file = version.file
    if forget_filter.applies_to(header.role):
        filtered_size = sum(map(len, forget_filter.filter_lines(header.role, version.iter_lines())))
        if filtered_size < file.size:
            version.rewrite_content(forget_filter.filter_lines(header.role, version.iter_lines()))
    elif header.role is LogRole.TRANSCRIPT and forget_filter.items:
        head = b"".join(file.iter_prefix_chunks(FRAME_BYTES))
        filtered_head = forget_filter.erase_summaries(header.name, head)
        if filtered_head != head:
            version.rewrite_content(chain([filtered_head], file.iter_chunks(len(head))))
