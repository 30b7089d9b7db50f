"""Collect a thread's searchable text that is not in its transcript: title, notes, gist, topics."""

from collections import defaultdict
from collections.abc import Iterator

from unspool.core.annotations.changes import NOTE_KEY
from unspool.core.cache.manifest import MetadataDocument
from unspool.core.model.thread import Thread
from unspool.core.search.documents import HitKind
from unspool.core.sessions.catalog import Catalog


def collect_metadata_documents(catalog: Catalog) -> dict[int, list[MetadataDocument]]:
    """Return the metadata documents of each parsed thread, by the key of its first log."""
    notes_by_thread_id: dict[str | None, list[MetadataDocument]] = defaultdict(list)
    for annotation in catalog.annotations:
        if annotation.key == NOTE_KEY and annotation.value:
            notes_by_thread_id[annotation.thread_id].append(
                MetadataDocument(
                    HitKind.NOTE, annotation.value, annotation.ts, annotation.subject_id
                )
            )
    documents_by_log = {}
    for thread in catalog.threads.values():
        documents = [*_iter_thread_documents(thread, catalog), *notes_by_thread_id[thread.id]]
        if documents and not thread.pending:
            documents_by_log[catalog.get_logs(thread)[0].key] = documents
    return documents_by_log


def _iter_thread_documents(thread: Thread, catalog: Catalog) -> Iterator[MetadataDocument]:
    """Yield the title, gist and topics of `thread`."""
    timestamp_ms = thread.started or 0
    # A title that repeats the first prompt or the parent's title would only duplicate their hits.
    if thread.named and thread.label == thread.title and not thread.subagent:
        yield MetadataDocument(HitKind.TITLE, thread.title, timestamp_ms)
    if summary := catalog.summaries.get(thread.id):
        yield MetadataDocument(HitKind.GIST, summary.gist, timestamp_ms)
        for topic in summary.topics:
            text = f"{topic.title}. {topic.summary} ({', '.join(topic.keywords)})"
            yield MetadataDocument(HitKind.TOPIC, text, timestamp_ms, topic.turn_id)
