"""Store data fetched from git and gh: first in the archive, and then in a new snapshot."""

from collections import defaultdict
from contextlib import closing, suppress

import msgspec

from unspool.core.archive.directory import Archive
from unspool.core.archive.log import ArchivedLog, Enrichment
from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.cache.manifest import load_manifest
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings
from unspool.core.errors import StoreBusy, StoreFull
from unspool.core.pricing.inputs import get_price_inputs
from unspool.core.sync.plan import is_cache_valid
from unspool.core.sync.runner import acquire_writer_lock, translate_storage_errors
lazy from unspool.core.sync.cache_writer import CacheWriter

_LOCK_TIMEOUT_SECONDS = 0.5


def store_enrichments(store: Store, settings: Settings, rows: list[EnrichmentRow]) -> None:
    """Store `rows`, unless `store` is read-only, locked or full. They can be fetched again."""
    if not rows or not store.is_writable():
        return
    with (
        suppress(StoreBusy, StoreFull),
        acquire_writer_lock(store, _LOCK_TIMEOUT_SECONDS),
        translate_storage_errors(store),
    ):
        _write_enrichments(store, settings, rows)


def _write_enrichments(store: Store, settings: Settings, rows: list[EnrichmentRow]) -> None:
    manifest = load_manifest(store)
    if not is_cache_valid(store, settings, manifest):
        return
    stem_by_key = {log.key: log.stem for log in manifest.logs.values()}
    # A log can have been forgotten or rewritten since its rows were fetched.
    rows = [row for row in rows if row.log in stem_by_key]

    enrichments_by_stem: dict[str, list[Enrichment]] = defaultdict(list)
    for row in rows:
        value = msgspec.json.encode(row.value).decode()
        enrichment = Enrichment(row.key, value, observed_at_ns=row.seen * 10**6)
        enrichments_by_stem[stem_by_key[row.log]].append(enrichment)
    for stem, enrichments in enrichments_by_stem.items():
        archived_log = ArchivedLog(Archive(store), stem)
        if archived_log.versions:
            archived_log.add_enrichments(enrichments)

    store.spool.mkdir(exist_ok=True)
    with closing(CacheWriter(store, manifest, get_price_inputs(store, settings))) as writer:
        writer.add_enrichments(rows, is_revision=True)
        writer.commit_snapshot(manifest.progress)
