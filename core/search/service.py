"""Search the history, or filter its sessions, with the query language."""

from collections.abc import Callable

lazy from tantivy import Searcher

from unspool.core.errors import BadInput
from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Catalog, Session
from unspool.core.sessions.service import SessionService
from unspool.core.sessions.stores import Stores
lazy from unspool.core.search.filters import filter_threads, is_item_filter
lazy from unspool.core.search.index import open_searcher, translate_index_errors
lazy from unspool.core.search.query import (
    EXACT_PROJECT,
    FilterPairs,
    parse_literal_query,
    parse_query,
)
lazy from unspool.core.search.results import SearchResults
lazy from unspool.core.search.suggestions import complete_query, replace_query_typos
lazy from unspool.core.search.transcript_search import TranscriptMatches, search_transcript
lazy from unspool.core.sessions.transcript import Transcript


class SearchService:
    """Queries on the full-text index and on the catalog."""

    def __init__(
        self,
        stores: Stores,
        sessions: SessionService,
        list_correction_positions: Callable[[], list[tuple[int, int]]],
    ) -> None:
        """`list_correction_positions` returns the items that `kind:correction` matches."""
        self._stores = stores
        self._sessions = sessions
        self._list_correction_positions = list_correction_positions
        self._cached_searcher: tuple[object, Searcher] | None = None

    def build_project_filters(self, project: str | None) -> list[tuple[str, str]]:
        """Return the filters for exactly the project that `project` names, or none for None.

        Unlike `project:` in a query, a name that matches several projects raises `BadInput`.
        """
        if project is None:
            return []
        return [(EXACT_PROJECT, self._sessions.resolve_project(project).path)]

    def list_sessions(
        self, query: str = "", filters: FilterPairs = (), project: str | None = None
    ) -> list[Session]:
        """Return the sessions of `project` that match `query` and `filters`, latest first.

        A session belongs to the project of its primary thread. None selects all projects.
        """
        catalog = self._stores.get_catalog()
        sessions = catalog.sessions
        if project is not None:
            sessions = self._sessions.resolve_project(project).sessions
        if not query.strip() and not filters:
            return sessions
        parsed = parse_query(query, filters)
        if parsed.has_words or any(map(is_item_filter, parsed.filters)):
            session_ids = {group.session.id for group in self.run_query(query, filters).groups}
        else:
            session_ids = {thread.lineage_id for thread in filter_threads(catalog, parsed.filters)}
        return [session for session in sessions if session.id in session_ids]

    def list_threads(self, project: str | None, issue: str | None) -> list[Thread]:
        """Return the threads of the sessions in `project` that are linked to `issue`.

        Either can be None, which does not filter.
        """
        filters = [("issue", issue)] if issue else []
        sessions = self.list_sessions(filters=filters)
        if issue and not sessions:
            raise BadInput(f"cannot filter by issue: no session is linked to {issue}")
        if project:
            sessions = self.list_sessions(filters=filters, project=project)
        return [thread for session in sessions for thread in session.threads]

    def has_words(self, text: str) -> bool:
        """Return whether `text` has search terms. Filters alone give no hits to rank."""
        return parse_query(text).has_words

    def run_query(self, text: str, filters: FilterPairs = ()) -> SearchResults:
        """Search for `text`. If it has operators and no hits, search for it as literal text."""
        catalog = self._stores.get_catalog()
        query = parse_query(text, filters)
        searcher = self._get_searcher(catalog)
        if query.has_correction_filter:
            query.corrections = self._list_correction_positions()
        bodies = self._sessions.bodies
        results = SearchResults(query, catalog, searcher, bodies)
        if results.is_complete and not results.groups and query.has_operators:
            literal_results = SearchResults(
                parse_literal_query(text, filters), catalog, searcher, bodies
            )
            if literal_results.groups:
                return literal_results
        return results

    def find_in_transcript(self, transcript: Transcript, text: str) -> TranscriptMatches:
        """Return the items of `transcript` that match the query `text`, inherited ones included."""
        catalog = self._stores.get_catalog()
        searcher = self._get_searcher(catalog)
        return search_transcript(
            transcript, parse_query(text), catalog, searcher, self._sessions.bodies
        )

    def complete_query(self, text: str) -> list[str]:
        """Return `text` with each possible completion of its last filter name or value."""
        catalog = self._stores.get_catalog()
        # Only tool names come from the index, which is slow to open.
        searcher = self._get_searcher(catalog) if "tool:" in text else None
        return complete_query(text, catalog, searcher)

    def find_spelling_suggestion(self, text: str) -> str | None:
        """Return `text` with unknown words replaced by similar indexed ones, or None."""
        searcher = self._get_searcher(self._stores.get_catalog())
        return replace_query_typos(text, searcher) if searcher else None

    def _get_searcher(self, catalog: Catalog) -> Searcher | None:
        """Return a searcher at least as new as `catalog`, or None before the first sync."""
        manifest = catalog.manifest
        if not manifest.generation:
            return None
        version = (manifest.epoch, manifest.generation)
        cached = self._cached_searcher
        if cached is None or cached[0] != version:
            with translate_index_errors():
                searcher = open_searcher(self._stores.store)
            cached = self._cached_searcher = (version, searcher)
        return cached[1]
