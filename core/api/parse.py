"""Parse one transcript file without using any store."""

from os import PathLike
from pathlib import Path

from unspool.core.api.conversion import (
    build_file_change,
    build_session_detail,
    build_thread_info,
    iter_entries,
)
from unspool.core.api.types import FileChange, SessionDetail
from unspool.core.cache.lineage import build_threads
from unspool.core.cache.manifest import CachedLog, LogLocation, Manifest
from unspool.core.config.settings import CaptureSetting
from unspool.core.config.sources import Source
from unspool.core.extractors.files import FileEventRow
from unspool.core.extractors.registry import FactCollector
from unspool.core.model.thread import Body, Item, Kind, Thread, Totals
from unspool.core.readers.base import Reader
from unspool.core.readers.discovery import LogRole
from unspool.core.readers.registry import AGENTS, get_reader_type
from unspool.core.readers.standalone import NotATranscript, identify_transcript, read_chunks
from unspool.core.secrets.json_lines import mask_values
from unspool.core.secrets.masking import mask_value
from unspool.core.sessions.transcript_loader import build_transcript_from_reader


def parse_transcript(
    path: str | PathLike[str], *, outputs: bool = False, raw: bool = False
) -> SessionDetail:
    """Parse the transcript file at `path`. Nothing is written, and `cost_usd` is not computed.

    `outputs` includes the output of tool calls. Secrets are masked unless `raw` is true.
    """
    file = Path(path).expanduser()
    agent, relative_path = identify_transcript(file)
    log = CachedLog(AGENTS[agent].get_log_name(relative_path), LogRole.TRANSCRIPT, version=1)
    reader = get_reader_type(log.name, log.role)(log=0, name=log.name)
    collector = FactCollector(CaptureSetting())
    items = []
    bodies = {}
    for batch in reader.read_batches(read_chunks(file)):
        for parsed in batch.parsed_items:
            collector.extract_facts(parsed)
            items.append(parsed.item)
            if outputs:
                bodies[parsed.item.seq] = Body(output=parsed.body.output)

    thread = _build_thread(file, agent, log, reader, items)
    info = build_thread_info(thread, _compute_totals(reader, items, collector))
    transcript = build_transcript_from_reader(thread, log, reader, items)
    read_body = (lambda item: bodies[item.seq]) if outputs else None
    entries = list(iter_entries(transcript, read_body))
    file_changes = _list_file_changes(collector)
    if raw:
        return build_session_detail(info, entries, file_changes)
    return build_session_detail(mask_value(info), mask_values(entries), mask_values(file_changes))


def _build_thread(
    file: Path, agent: str, log: CachedLog, reader: Reader, items: list[Item]
) -> Thread:
    """Fill in `log` as a sync would, and derive its thread from a manifest with only that log."""
    timestamps = [item.ts for item in items if item.ts and not item.copied]
    models = [response.model for response in reader.responses.values() if response.model]
    log.metadata = reader.metadata
    log.locations = [LogLocation("", file.name, (), 0)]
    log.aggregates.started = timestamps[0] if timestamps else None
    log.aggregates.ended = max(timestamps, default=None)
    log.aggregates.models = models[-1:]
    source = Source("", agent, str(file.parent), "")
    threads = build_threads(Manifest(sources={source.id: source}, logs={log.name: log}))
    if not threads:
        raise NotATranscript(file)
    return threads[0]


def _compute_totals(reader: Reader, items: list[Item], collector: FactCollector) -> Totals:
    """Count what the file does not flag as copied. No parent file is available for comparison."""
    own_items = [item for item in items if not item.copied]
    token_count = sum(
        response.total_tokens for response in reader.responses.values() if not response.copied
    )
    return Totals(
        input_tokens=token_count,
        unpriced_tokens=token_count,
        turns=sum(not turn.copied for turn in reader.turns),
        prompts=sum(item.kind is Kind.PROMPT for item in own_items),
        tool_calls=sum(
            item.kind is Kind.TOOL and not (item.wrapper or item.by_user) for item in own_items
        ),
        commits=sum(row.is_certain() for row in collector.rows["commits"]),
    )


def _list_file_changes(collector: FactCollector) -> list[FileChange]:
    events = [row for row in collector.rows["file_events"] if isinstance(row, FileEventRow)]
    events.sort(key=lambda event: (event.ts or 0, event.seq))
    return [build_file_change(event) for event in events if event.operation != "read"]
