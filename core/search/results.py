"""The hits of a query, grouped by session. Hits and snippets are fetched on demand."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct
from tantivy import Query, Searcher

from unspool.core.cache.manifest import CachedLog, MetadataDocument
from unspool.core.common.dates import format_iso_timestamp
from unspool.core.common.json_values import Record
from unspool.core.common.text import sanitise_text
from unspool.core.model.thread import Thread
from unspool.core.search.compiler import compile_query, filter_by_kind, filter_by_logs
from unspool.core.search.documents import (
    HIT_KINDS,
    METADATA_SEQ,
    HitKind,
    get_searchable_text,
    unpack_address,
)
from unspool.core.search.index import ADDRESS_FIELDS, translate_index_errors
from unspool.core.search.query import SearchQuery
from unspool.core.search.snippets import QueryMatcher, Snippet
from unspool.core.secrets.masking import mask_text
from unspool.core.sessions.bodies import BodyReader
from unspool.core.sessions.catalog import Catalog, Session

_RANKED_HIT_COUNT = 150  # the hits that determine the order of the sessions
_MAX_PREFETCH_SEARCHES = 2
_SCAN_BATCH_DOCUMENTS = 20_000
_SCAN_STEP_SECONDS = 0.05

# This thread counts hits while the caller's thread ranks them, and builds half of the snippets.
_background_executor = ThreadPoolExecutor(max_workers=1)


class SearchHit(Struct):
    """One matching document, with the address of its record in the archive."""

    thread: Thread
    log: CachedLog
    seq: int
    offset: int
    block: int
    result_offset: int | None
    kind: HitKind
    ts: int | None
    snippet: Snippet | None = None  # cached by `SearchResults.get_snippet`
    fact: str | None = None  # the kind of fact, if the query has a filter for that kind

    @property
    def is_model_generated(self) -> bool:
        """Whether a language model wrote the text as part of a summary."""
        return self.kind in (HitKind.GIST, HitKind.TOPIC)

    @property
    def label(self) -> str:
        """The kind to display: `fact` if it is set, otherwise `kind`."""
        return self.fact or self.kind

    @property
    def document_key(self) -> tuple[int, int, HitKind]:
        """A value that identifies the document across searches."""
        return self.log.key, self.seq, self.kind


class HitGroup(Struct):
    """The hits in one session."""

    session: Session
    count: int
    hits: list[SearchHit] = []  # those fetched so far, best first


class SearchResults:
    """The results of one query. `groups` has every session with a hit, best first.

    A query with a `re:` pattern starts with no results. They grow with each `scan_patterns` call.
    """

    def __init__(
        self,
        query: SearchQuery,
        catalog: Catalog,
        searcher: Searcher | None,
        bodies: BodyReader,
        log_keys: list[int] | None = None,
    ) -> None:
        """Run `query`, only on `log_keys` if set. `searcher` is None before the first sync."""
        self.query = query
        self.matcher = QueryMatcher(query)
        self.groups: list[HitGroup] = []
        self._catalog = catalog
        self._searcher = searcher
        self._bodies = bodies
        self._top_hits: list[SearchHit] = []
        self._count_by_log: dict[int, int] = {}
        self._pattern_scan: Iterator[SearchHit | None] | None = None
        if searcher is None or query.is_empty:
            return
        with translate_index_errors():
            self._index_query = compile_query(query, catalog, searcher)
            if log_keys is not None:
                self._index_query = filter_by_logs(self._index_query, log_keys)
            counts = _background_executor.submit(self._count_documents_by_log, searcher)
            if query.patterns:
                self._pattern_scan = self._iter_pattern_matches(counts.result())
            else:
                self._top_hits = self._fetch_hits(self._index_query, _RANKED_HIT_COUNT)
                self._update_groups(counts.result())

    @property
    def total(self) -> int:
        """The number of hits."""
        return sum(group.count for group in self.groups)

    @property
    def is_complete(self) -> bool:
        """False while a pattern has candidates left to scan."""
        return self._pattern_scan is None

    def count_hits_by_log(self) -> list[tuple[Thread, int]]:
        """Return the thread and the hit count of each log that has hits."""
        by_log = self._catalog.by_log
        return [(by_log[log_key][0], count) for log_key, count in self._count_by_log.items()]

    def get_top_hits(self, limit: int) -> list[SearchHit]:
        """Return the best `limit` hits across all sessions, or the latest for a pattern."""
        while self._pattern_scan and len(self._top_hits) < limit:
            self.scan_patterns(_SCAN_STEP_SECONDS)
        if not self.query.patterns and len(self._top_hits) < min(limit, self.total):
            with translate_index_errors():
                self._top_hits = self._fetch_hits(self._index_query, limit)
        return self._top_hits[:limit]

    def get_hit(self, group: HitGroup, index: int) -> SearchHit | None:
        """Return the hit at `index` in `group`, fetching more if needed, or None past the end."""
        if len(group.hits) <= index < group.count:
            self._extend_groups([group], limit=2 * index + 8)
        return group.hits[index] if index < len(group.hits) else None

    def prefetch_hits(self, requests: list[tuple[HitGroup, int]]) -> None:
        """Fetch the first hits of each (group, count) in `requests`, and build their snippets."""
        # One search for all groups is faster than one each. It is repeated because a large group
        # can fill its result.
        for _ in range(_MAX_PREFETCH_SEARCHES):
            incomplete_groups = [group for group, count in requests if len(group.hits) < count]
            if incomplete_groups:
                self._extend_groups(incomplete_groups, _RANKED_HIT_COUNT)
        hits = []
        for group, count in requests:
            for index in range(count):
                if hit := self.get_hit(group, index):
                    hits.append(hit)
        middle = len(hits) // 2
        background_snippets = _background_executor.map(self.get_snippet, hits[middle:])
        for hit in hits[:middle]:
            self.get_snippet(hit)
        list(background_snippets)  # waits for them, and raises their errors

    def get_metadata_document(self, hit: SearchHit) -> MetadataDocument | None:
        """Return the title, note, gist or topic that `hit` is in, or None for an item."""
        documents = self._catalog.manifest.metadata_documents.get(hit.log.key, [])
        index = hit.seq - METADATA_SEQ
        return documents[index] if 0 <= index < len(documents) else None

    def load_text(self, hit: SearchHit) -> str:
        """Return the full text of the document of `hit`."""
        if hit.seq >= METADATA_SEQ:
            document = self.get_metadata_document(hit)
            return document.text if document else ""
        body = self._bodies.load_body(hit.log, hit.offset, hit.block, hit.result_offset)
        return get_searchable_text(hit.kind, body)

    def get_snippet(self, hit: SearchHit, masked: bool = False) -> Snippet:
        """Return the snippet of `hit`. It is cached on the hit, so `masked` applies on first use.

        The full text is masked before it is truncated, since a partial secret is not recognised.
        """
        if hit.snippet is None:
            text = self.load_text(hit)
            hit.snippet = self.matcher.build_snippet(mask_text(text) if masked else text)
        return hit.snippet

    def scan_patterns(self, seconds: float) -> None:
        """Match the patterns on further candidates for about `seconds`, then update `groups`."""
        deadline = time.monotonic() + seconds
        with translate_index_errors():
            for hit in self._pattern_scan or ():
                if hit:
                    self._top_hits.append(hit)
                if time.monotonic() > deadline:
                    break
            else:
                self._pattern_scan = None
        self._update_groups(Counter(hit.log.key for hit in self._top_hits))

    def _count_documents_by_log(self, searcher: Searcher) -> dict[int, int]:
        by_log = self._catalog.by_log
        size = len(by_log) + 1000  # the index can also have logs that the catalog lacks
        request = {"logs": {"terms": {"field": "log", "size": size, "segment_size": size}}}
        buckets = searcher.aggregate(self._index_query, request)["logs"]["buckets"]
        counts = ((int(bucket["key"]), bucket["doc_count"]) for bucket in buckets)
        return {log_key: count for log_key, count in counts if log_key in by_log}

    def _update_groups(self, count_by_log: dict[int, int]) -> None:
        """Rebuild `groups`: sessions with a top hit in rank order, then the rest, latest first."""
        catalog = self._catalog
        self._count_by_log = count_by_log
        count_by_session: Counter[Session] = Counter()
        for log_key, count in count_by_log.items():
            count_by_session[catalog.get_session(catalog.by_log[log_key][0])] += count
        groups: dict[Session, HitGroup] = {}
        for hit in self._top_hits:
            session = catalog.get_session(hit.thread)
            if session not in groups:
                groups[session] = HitGroup(session, count_by_session[session])
            groups[session].hits.append(hit)
        other_sessions = sorted(
            count_by_session.keys() - groups.keys(),
            key=lambda session: (-(session.primary_thread.ended or 0), session.id),
        )
        other_groups = [HitGroup(session, count_by_session[session]) for session in other_sessions]
        self.groups = [*groups.values(), *other_groups]

    def _extend_groups(self, groups: list[HitGroup], limit: int) -> None:
        """Fetch the best `limit` hits among `groups`, and append the new ones to their groups."""
        catalog = self._catalog
        group_by_session = {group.session: group for group in groups}
        threads = (thread for session in group_by_session for thread in session.threads)
        log_keys = [log.key for thread in threads for log in catalog.get_logs(thread)]
        with translate_index_errors():
            hits = self._fetch_hits(filter_by_logs(self._index_query, log_keys), limit)
        # Hits with equal scores can be returned in a different order, and displayed hits must not
        # move. The list is therefore extended and not replaced.
        existing_keys = {hit.document_key for group in groups for hit in group.hits}
        for hit in hits:
            if hit.document_key not in existing_keys:
                group_by_session[catalog.get_session(hit.thread)].hits.append(hit)

    def _fetch_hits(self, index_query: Query, limit: int) -> list[SearchHit]:
        """Return the best `limit` hits, with `fact` set to the first requested kind they have."""
        hits = self._search_index(index_query, limit)
        requested_kinds = [
            kind
            for search_filter in self.query.filters
            if search_filter.name == "kind" and not search_filter.negated
            for kind in search_filter.values
        ]
        for kind in reversed(requested_kinds):
            if kind in HIT_KINDS:
                continue
            fact_hits = hits
            if len(requested_kinds) > 1:  # facets are not stored, so this needs another search
                fact_hits = self._search_index(filter_by_kind(index_query, self.query, kind), limit)
            fact_keys = {hit.document_key for hit in fact_hits}
            for hit in hits:
                if hit.document_key in fact_keys:
                    hit.fact = kind
        return hits

    def _search_index(self, index_query: Query, limit: int) -> list[SearchHit]:
        """Return `limit` hits by weighted score, or latest first if the query has no terms."""
        searcher = self._searcher
        assert searcher is not None
        limit = max(1, min(limit, searcher.num_docs))
        if self.query.required:
            result = searcher.search(index_query, limit, count=False, weight_by_field="weight")
        else:
            result = searcher.search(index_query, limit, count=False, order_by_field="ts")
        addresses = [address for _, address in result.hits]
        columns: list[Any] = [
            searcher.fast_field_values(field, addresses) for field in ADDRESS_FIELDS
        ]
        by_log = self._catalog.by_log
        hits = []
        for log_key, seq, packed_address, result_offset, timestamp_ms in zip(*columns, strict=True):
            # The index is committed before the manifest, so it can have newer logs and records.
            if log_key not in by_log:
                continue
            thread, log = by_log[log_key]
            offset, block, kind = unpack_address(packed_address)
            if max(offset, result_offset) >= log.offset:
                continue
            hit = SearchHit(
                thread=thread,
                log=log,
                seq=seq,
                offset=offset,
                block=block,
                result_offset=result_offset or None,
                kind=kind,
                ts=timestamp_ms or None,
            )
            hits.append(hit)
        return hits

    def _iter_pattern_matches(self, count_by_log: dict[int, int]) -> Iterator[SearchHit | None]:
        """Yield each candidate that matches the patterns, latest log and latest item first.

        None is yielded for any other candidate, so that the caller can check its deadline.
        """
        by_log = self._catalog.by_log
        pending_logs = sorted(count_by_log, key=lambda log_key: by_log[log_key][0].ended or 0)
        while pending_logs:
            rank_by_log: dict[int, int] = {}
            document_count = 0
            while pending_logs and document_count < _SCAN_BATCH_DOCUMENTS:
                log_key = pending_logs.pop()
                rank_by_log[log_key] = len(rank_by_log)
                document_count += count_by_log[log_key]
            batch_query = filter_by_logs(self._index_query, list(rank_by_log))
            candidates = self._fetch_hits(batch_query, document_count)
            for hit in sorted(candidates, key=lambda hit: (rank_by_log[hit.log.key], -hit.seq)):
                text = sanitise_text(self.load_text(hit))
                yield hit if self.matcher.matches_patterns(text) else None


def serialize_hit(hit: SearchHit, snippet: Snippet) -> Record:
    """Return the `--json` record of `hit`. The keys are a public interface."""
    return {
        "thread_id": hit.thread.id,
        "kind": hit.label,
        "snippet": snippet.text,
        "ts": format_iso_timestamp(hit.ts),
        "seq": None if hit.seq >= METADATA_SEQ else hit.seq,
        "line": snippet.line + 1,
        "lineage_id": hit.thread.lineage_id,
        "agent": hit.thread.agent,
        "project": hit.thread.project,
        "title": hit.thread.title,
    }
