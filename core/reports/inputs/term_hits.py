"""Count the matches of the parameter `term` in the search index. SQL has no tool output."""

from msgspec import Struct

from unspool.core.reports.context import ReportContext
from unspool.core.search.documents import HitKind

_QUOTES_TO_SPACES = str.maketrans(dict.fromkeys('"“”', " "))


class TermHitCount(Struct):
    """A row of the table `term_hits`."""

    thread_id: str
    kind: str
    matches: int


def count_term_hits(context: ReportContext) -> list[TermHitCount]:
    """Search for `term` as a phrase within the period, and count the hits by log and kind."""
    term = str(context.arguments["term"]).translate(_QUOTES_TO_SPACES)
    query = f'"{term}"'
    if not context.search.has_words(query):
        return []
    period = context.period
    date_filters = [
        (name, period.to_datetime(timestamp_ms).isoformat())
        for name, timestamp_ms in (("after", period.since), ("before", period.until))
        if timestamp_ms is not None
    ]
    rows = []
    for kind in HitKind:
        results = context.search.run_query(query, [("kind", kind), *date_filters])
        for thread, hit_count in results.count_hits_by_log():
            rows.append(TermHitCount(thread_id=thread.id, kind=kind, matches=hit_count))
    return rows
