"""Queries and assertions that compare a store with another store or with its session builders."""

import shutil
from dataclasses import astuple
from itertools import count

from tests.support.queries import query_rows
from unspool.core.archive.directory import Archive
from unspool.core.archive.log import ArchivedLog
from unspool.core.cache.user_sql import list_public_views
from unspool.core.history import History
from unspool.core.readers.registry import get_reader_type
from unspool.core.sessions.bodies import load_external_output

HIT_KINDS = ("prompt", "answer", "thinking", "command", "output", "edit", "call", "task", "title")
# These views record where and when files were discovered, so they depend on the order of syncs.
PROVENANCE_VIEWS = ("files", "sources")

_store_numbers = count()


def dump_store_contents(history):
    """Return the views, thread totals and search hits of `history` in a comparable form."""
    contents = {}
    with history.stores.open_snapshot() as (connection, _):
        for view in list_public_views(connection):
            if view not in PROVENANCE_VIEWS:
                contents[view] = sorted(connection.execute(f"FROM {view}").fetchall(), key=repr)
    threads = history.stores.get_catalog().threads.values()
    contents["totals"] = sorted((thread.id, repr(thread.totals)) for thread in threads)
    for kind in HIT_KINDS:
        results = history.search.run_query(f"kind:{kind}")
        hits = ((hit.thread.id, hit.log.name, hit.seq) for hit in results.get_top_hits(100_000))
        contents[f"{kind} hits"] = results.total, sorted(hits)
    return contents


def sync_new_store(history):
    """Return a new store with the same host id and sources as `history`, after one sync."""
    home = history.store.home.with_name(f"new-store-{next(_store_numbers)}")
    home.mkdir()
    shutil.copy(history.store.host_id, home)
    new_history = History(home, history.settings)
    new_history.sync.run_sync()
    return new_history


def rebuild_cache(history):
    """Delete the cache, sync, and return `history`."""
    shutil.rmtree(history.store.caches)
    history.sync.run_sync()
    return history


def _iter_archived_chunks(history, log):
    return ArchivedLog(Archive(history.store), log.stem).get_current_version().file.iter_chunks()


def read_archived_bytes(history, thread):
    """Return the archived content of the last log of `thread`."""
    logs = history.stores.get_catalog().get_logs(history.sessions.resolve_thread(thread.id))
    return b"".join(_iter_archived_chunks(history, logs[-1]))


def get_failed_checks(history):
    """Return the value of each integrity check that fails, by name."""
    return {check.name: check.value for check in history.reports.run_checks() if not check.passed}


def query_usage(history, thread):
    """Return the response and token counts of `thread`, in the field order of a builder's usage."""
    query = f"""
        SELECT count(*), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
            sum(cache_write_tokens)
        FROM usage_events WHERE thread_id = '{thread.id}'
    """
    [row] = query_rows(history, query)
    return tuple(value or 0 for value in row)


def assert_exact_usage(history, *threads):
    """Assert that each builder in `threads` has the stored usage, and that all checks pass."""
    expected_usage = [astuple(thread.usage) for thread in threads]
    assert [query_usage(history, thread) for thread in threads] == expected_usage
    assert get_failed_checks(history) == {}


def query_prompts(history, thread):
    """Return the texts of the prompts of `thread` in order, excluding copies."""
    query = f"""
        SELECT text FROM items
        WHERE thread_id = '{thread.id}' AND kind = 'prompt' AND origin = 'own' ORDER BY part, seq
    """
    return [text for (text,) in query_rows(history, query)]


def get_parent_link(history, thread):
    """Return the stored `(parent_id, edge, lineage_id)` of `thread`."""
    stored_thread = history.sessions.resolve_thread(thread.id)
    return stored_thread.parent_id, stored_thread.edge, stored_thread.lineage_id


def load_item_bodies(history, thread, kind="tool"):
    """Return `(item, body)` for each item of `kind` in `thread`."""
    transcript = history.sessions.load_transcript(history.sessions.resolve_thread(thread.id))
    items = [item for turn in transcript.turns for item in turn.items if item.kind == kind]
    return [(item, history.sessions.read_body(transcript, item)) for item in items]


def assert_items_are_consistent(history):
    """Assert that ids are unique in a thread, and that random access matches a sequential parse."""
    for view in ("items", "turns"):
        duplicates_query = f"SELECT thread_id, id FROM {view} GROUP BY ALL HAVING count(*) > 1"
        assert query_rows(history, duplicates_query) == []
    archive = Archive(history.store)
    catalog = history.stores.get_catalog()
    for thread in catalog.threads.values():
        transcript = history.sessions.load_transcript(thread)
        for log in catalog.get_logs(thread):
            reader = get_reader_type(log.name, log.role)(log=log.key, name=log.name)
            for batch in reader.read_batches(_iter_archived_chunks(history, log)):
                for parsed in batch.parsed_items:
                    load_external_output(archive, parsed.body)
                    body = history.sessions.read_body(transcript, parsed.item)
                    assert body == parsed.body, parsed.item
