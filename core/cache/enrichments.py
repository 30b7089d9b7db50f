"""The cache rows for enrichments, which are the details that git and gh reported for a log's facts.

Enrichments are archived with the log, so they remain after the repository is deleted.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

lazy from unspool.core.archive.log import Enrichment

_FACT_KEY_PREFIXES = ("commit ", "file ", "pr ")


class EnrichmentRow(Struct):
    """A row of `raw.findings`."""

    log: int
    key: str  # in the form that the views in facts.sql join on
    value: dict[str, Any]
    seen: int  # in Unix milliseconds


def build_enrichment_rows(log_key: int, enrichments: Iterable[Enrichment]) -> list[EnrichmentRow]:
    """Return a row for the latest enrichment of each fact.

    A corrupt value is skipped, so that git or gh is queried for it again.
    """
    rows = {}
    for enrichment in enrichments:
        if not enrichment.key.startswith(_FACT_KEY_PREFIXES):
            continue
        try:
            value = msgspec.json.decode(enrichment.value, type=dict[str, Any])
        except msgspec.DecodeError:
            continue
        rows[enrichment.key] = EnrichmentRow(
            log=log_key, key=enrichment.key, value=value, seen=enrichment.observed_at_ms
        )
    return list(rows.values())
