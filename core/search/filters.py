"""Evaluate thread filters against the catalog. Item filters are compiled to index queries."""

from collections.abc import Callable
from functools import partial

from unspool.core.model.issue_ids import is_same_issue
from unspool.core.model.thread import Thread
from unspool.core.search import query
from unspool.core.search.query import SearchFilter
from unspool.core.sessions.catalog import Catalog, is_live
from unspool.core.sessions.name_matching import (
    ThreadPredicate,
    build_name_matcher,
    build_project_matcher,
)
lazy from unspool.core.sessions.project import list_latest_sessions
lazy from unspool.core.sessions.service import LATEST

_ITEM_FILTERS = frozenset({"kind", "tool", "file", "after", "before"})
_PREDICATE_BY_STATE: dict[str, ThreadPredicate] = {
    "gone": lambda thread: thread.gone,
    "archived": lambda thread: thread.archived,
    "live": is_live,
    "error": lambda thread: thread.totals.tool_errors > 0,
}


def is_item_filter(search_filter: SearchFilter) -> bool:
    """Return whether `search_filter` applies to individual items, and so needs the index."""
    if search_filter.name == "is":
        return search_filter.values == ["error"]
    return search_filter.name in _ITEM_FILTERS


def filter_threads(
    catalog: Catalog, filters: list[SearchFilter], candidates: list[Thread] | None = None
) -> list[Thread]:
    """Return the `candidates`, by default all threads, that match. Item filters are ignored."""
    threads = list(catalog.threads.values()) if candidates is None else candidates
    for search_filter in filters:
        if is_item_filter(search_filter):
            continue
        predicates = [
            _build_predicate(catalog, search_filter.name, value) for value in search_filter.values
        ]
        threads = [
            thread
            for thread in threads
            if any(predicate(thread) for predicate in predicates) != search_filter.negated
        ]
    return threads


def _build_predicate(catalog: Catalog, name: str, value: str) -> ThreadPredicate:
    """Return the test for the filter `name:value`. `value` is already case-folded."""
    match name:
        case "agent":
            return lambda thread: thread.agent == value
        case "project":
            return build_project_matcher(catalog, value)
        case query.EXACT_PROJECT:
            return lambda thread: thread.project_path.strip().casefold() == value
        case "branch":
            return build_name_matcher(catalog, value, lambda thread: [thread.branch or ""])
        case "model":
            return build_name_matcher(catalog, value, partial(_list_models, catalog))
        case "host":
            return build_name_matcher(catalog, value, partial(_list_host_names, catalog))
        case "session" | "issue" | "tag":  # these select every thread of a matching session
            session_ids = _SESSION_ID_FINDERS[name](catalog, value)
            return lambda thread: thread.lineage_id in session_ids
    return _PREDICATE_BY_STATE[value]


def _list_models(catalog: Catalog, thread: Thread) -> list[str]:
    return [model for log in catalog.get_logs(thread) for model in log.aggregates.models]


def _list_host_names(catalog: Catalog, thread: Thread) -> list[str]:
    """Return the hostname and host id of every machine that has a copy of `thread`."""
    names = []
    for log in catalog.get_logs(thread):
        for location in log.locations:
            source = catalog.manifest.sources[location.source_id]
            names += [source.hostname, source.host_id]
    return names


def _find_sessions_by_id(catalog: Catalog, prefix: str) -> set[str]:
    """Return the ids of the sessions with a thread id that starts with `prefix`, or the latest."""
    if prefix == LATEST:
        return {session.id for session in list_latest_sessions(catalog)[:1]}
    return {
        thread.lineage_id
        for thread in catalog.threads.values()
        if thread.id.casefold().startswith(prefix) or thread.lineage_id.startswith(prefix)
    }


def _find_sessions_by_issue(catalog: Catalog, issue_id: str) -> set[str]:
    return {
        session.id
        for session in catalog.sessions
        if any(is_same_issue(issue_id, issue) for issue in catalog.list_issues(session))
    }


def _find_sessions_by_tag(catalog: Catalog, text: str) -> set[str]:
    """Return the ids of the sessions with a tag whose `key` or `key=value` is `text`."""
    tags = (tag for tag in catalog.tags if text in (tag.key, str(tag).casefold()))
    threads = (catalog.threads.get(tag.thread_id or "") for tag in tags)
    return {thread.lineage_id for thread in threads if thread}


_SESSION_ID_FINDERS: dict[str, Callable[[Catalog, str], set[str]]] = {
    "session": _find_sessions_by_id,
    "issue": _find_sessions_by_issue,
    "tag": _find_sessions_by_tag,
}
