"""Parse an archived log into table rows, facts and search documents."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import ArchiveDamaged
from unspool.core.cache.manifest import CachedLog
from unspool.core.cache.tables import encode_rows
from unspool.core.common.text import count_lines
from unspool.core.config.paths import Store
from unspool.core.config.project_settings import compile_project_patterns
from unspool.core.config.settings import CaptureSetting, Settings
from unspool.core.extractors import corrections
from unspool.core.extractors.registry import FactCollector
from unspool.core.model.log import ExternalOutput
from unspool.core.readers.base import ParsedBatch
from unspool.core.readers.discovery import LogRole
from unspool.core.search.documents import SearchDocument, build_documents
from unspool.core.sessions.bodies import load_external_output
from unspool.core.sync import checkpoints
from unspool.core.sync.job_result import JobResult, ResumePoint
from unspool.core.sync.spool import SpoolChunk, write_chunk


def parse_log(
    store: Store,
    settings: Settings,
    log: CachedLog,
    iter_chunks: Callable[[int], Iterable[bytes]],
    result: JobResult,
) -> None:
    """Parse `log` from its checkpoint into a spool file, and update `log` and `result`.

    `iter_chunks` yields the log's bytes from an offset.
    """
    reader = checkpoints.load_reader(store, log)
    if reader.offset:
        open_seqs = [call.item.seq for calls in reader.open_calls.values() for call in calls]
        result.resume_point = ResumePoint(reader.seq, open_seqs)
    else:
        result.resume_point = None
        log.external_output_sizes = {}

    archive = Archive(store)
    correction_patterns, _ = settings.compile_correction_patterns()
    correction_patterns += compile_project_patterns(log.patterns.corrections)
    spool_path = store.spool / str(log.key)
    with spool_path.open("wb") as spool:
        for batch in reader.read_batches(iter_chunks(reader.offset)):
            if batch.problems and not result.first_problem:
                problem = batch.problems[0]
                result.first_problem = f"line {problem.line}: {problem.reason}"
            chunk = _build_chunk(archive, log, batch, correction_patterns, settings.capture)
            write_chunk(spool, chunk)
    result.spool_path = spool_path

    checkpoints.save_reader(store, log, reader)
    log.metadata = reader.metadata
    log.offset = reader.offset
    log.next_line = reader.line + 1 if reader.mid_line else reader.line


def _build_chunk(
    archive: Archive,
    log: CachedLog,
    batch: ParsedBatch,
    correction_patterns: list[re.Pattern[str]],
    capture: CaptureSetting,
) -> SpoolChunk:
    """Extract the facts and search documents of `batch`, and encode them with its rows."""
    facts = FactCollector(capture, compile_project_patterns(log.patterns.issues))
    # Rows that were pulled from a target already include their facts.
    has_fact_rows = log.role is LogRole.TARGET_ROWS
    documents: list[SearchDocument] = []
    external_outputs: list[ExternalOutput] = []
    for parsed_item in batch.parsed_items:
        item = parsed_item.item
        body = parsed_item.body
        if body.external_output_logs:
            # If the side file is damaged, the preview in the transcript is used instead.
            with suppress(ArchiveDamaged):
                sizes = load_external_output(archive, body)
                log.external_output_sizes = log.external_output_sizes | sizes
                external_outputs += [
                    ExternalOutput(log.key, item.seq, name, size)
                    for name, size in sizes.items()
                    if size
                ]
            item.output_size = len(body.output)
            item.lines = count_lines(body.output)
        fact_kinds = [] if has_fact_rows else facts.extract_facts(parsed_item)
        if not item.copied:
            if capture.corrections:
                corrections.set_correction_signal(item, body, correction_patterns)
            documents += build_documents(item, body, fact_kinds)

    tables: dict[str, Iterable[Struct]] = {
        **facts.rows,
        "items": [parsed_item.item for parsed_item in batch.parsed_items],
        "turns": batch.turns.values(),
        "responses": batch.responses.values(),
        "claims": batch.claims,
        "counters": batch.counters,
        "events": batch.events,
        "problems": batch.problems,
        "blobs": external_outputs,
        **batch.extra_rows,
    }
    encoded_rows = {table: encode_rows(rows) for table, rows in tables.items() if rows}
    return SpoolChunk(encoded_rows, encode_rows(documents))
