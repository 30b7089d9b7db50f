"""Run the extractors on a synthetic session, without a sync."""

from unspool.core.config.settings import CaptureSetting
from unspool.core.demo.builder import encode_json_lines
from unspool.core.extractors.registry import FactCollector
from unspool.core.readers.discovery import LogRole
from unspool.core.readers.registry import get_reader_type


def extract_rows(session, table, fields, **capture):
    """Return the space-separated `fields` of each row that `session` adds to `table`.

    `capture` has the values of the `[capture]` settings.
    """
    agent = type(session).__name__.removesuffix("Session").lower()
    log_name = f"{agent}/{session.id}"
    reader = get_reader_type(log_name, LogRole.TRANSCRIPT)(log=1, name=log_name)
    collector = FactCollector(CaptureSetting(**capture))
    for batch in reader.read_batches([encode_json_lines(session.records).encode()]):
        for parsed_item in batch.parsed_items:
            collector.extract_facts(parsed_item)
    return [tuple(getattr(row, name) for name in fields.split()) for row in collector.rows[table]]
