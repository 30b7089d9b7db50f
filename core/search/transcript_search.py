"""Search within one transcript, including the items that it inherited."""

from msgspec import Struct
from tantivy import Searcher

from unspool.core.common.text import sanitise_text
from unspool.core.model.thread import Body, Item
from unspool.core.search.documents import HitKind, get_searchable_text, list_hit_kinds
from unspool.core.search.query import SearchQuery
from unspool.core.search.results import SearchResults
from unspool.core.search.snippets import QueryMatcher
from unspool.core.sessions.bodies import BodyReader
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.transcript import ItemKey, Transcript

_MAX_HITS = 100_000


class TranscriptMatches(Struct):
    """The items of a transcript that match a query."""

    matcher: QueryMatcher
    kinds: dict[ItemKey, HitKind]  # in transcript order, each with its best matching document


def search_transcript(
    transcript: Transcript,
    query: SearchQuery,
    catalog: Catalog,
    searcher: Searcher | None,
    bodies: BodyReader,
) -> TranscriptMatches:
    """Return the items of `transcript` that match `query`.

    Copied items are indexed only under the thread that owns them, so their text is scanned. The
    scan cannot evaluate filters, and is skipped if `query` has any.
    """
    results = SearchResults(query, catalog, searcher, bodies, log_keys=list(transcript.logs))
    hits = results.get_top_hits(_MAX_HITS)
    indexed_kinds = {(hit.log.key, hit.seq): hit.kind for hit in reversed(hits)}
    should_scan_copies = bool(query.required or query.patterns) and not query.filters
    kinds = {}
    for item in transcript.iter_items():
        key = (item.log, item.seq)
        if key in indexed_kinds:
            kinds[key] = indexed_kinds[key]
        elif item.copied and should_scan_copies:
            log = transcript.logs[item.log]
            body = bodies.load_body(log, item.offset, item.block, item.result_offset)
            if kind := _find_matching_kind(item, body, results.matcher):
                kinds[key] = kind
    return TranscriptMatches(results.matcher, kinds)


def _find_matching_kind(item: Item, body: Body, matcher: QueryMatcher) -> HitKind | None:
    for kind in list_hit_kinds(item, body):
        if matcher.matches_query(sanitise_text(get_searchable_text(kind, body))):
            return kind
    return None
