"""List the latest facts or items of one kind."""

from unspool.core.errors import BadInput
from unspool.core.facts.types import FACT_TYPES, Excerpt, Fact
from unspool.core.search.filters import filter_threads, is_item_filter
from unspool.core.search.query import (
    FIXED_VALUES,
    FilterPairs,
    SearchFilter,
    build_filters,
    resolve_kind,
)
lazy from unspool.core.facts.query import FactSnapshot
lazy from unspool.core.search.results import SearchResults

_OPERATOR_BY_DATE_FILTER = {"after": ">=", "before": "<"}


def parse_kind(text: str) -> str:
    """Return the value of the `kind:` filter that `text` names, in the singular or plural."""
    kind = resolve_kind(text)
    if kind is None:
        raise BadInput(f"unknown kind {text!r}; expected one of: {', '.join(FIXED_VALUES['kind'])}")
    return kind


def list_recent_items(results: SearchResults, kind: str, limit: int) -> list[Fact]:
    """Return the first `limit` of `results`, a search for a `kind` that has no view, as facts."""
    return [
        Excerpt(
            thread=hit.thread,
            log=hit.log.key,
            seq=hit.seq,
            ts=hit.ts,
            item_id=None,
            kind=kind,
            text=results.load_text(hit),
        )
        for hit in results.get_top_hits(limit)
    ]


def list_recent_facts(
    snapshot: FactSnapshot, kind: str, limit: int, filters: FilterPairs
) -> list[Fact]:
    """Return the latest `limit` facts of a `kind` that has a view in `snapshot`."""
    search_filters = build_filters(filters)
    threads = filter_threads(snapshot.catalog, search_filters)
    conditions = [snapshot.build_thread_condition(threads)]
    conditions += map(_build_date_condition, filter(is_item_filter, search_filters))
    return snapshot.load_facts(FACT_TYPES[kind], " AND ".join(conditions), latest=limit)


def _build_date_condition(item_filter: SearchFilter) -> str:
    """Return the SQL for `after:` or `before:`. Other item filters need the search index."""
    operator = _OPERATOR_BY_DATE_FILTER.get(item_filter.name)
    if operator is None:
        raise BadInput(
            f"cannot list facts with the filter {item_filter.name!r}; search with kind: instead"
        )
    return f"ts {operator} epoch_ms({item_filter.timestamp_ms:d})"
