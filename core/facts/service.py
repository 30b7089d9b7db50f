"""Query what sessions did: commits, pull requests, files, test runs and failures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from unspool.core.model.thread import Thread
from unspool.core.sessions.stores import Stores
lazy from unspool.core.archive.host_id import get_host_id
lazy from unspool.core.cache.enrichments import EnrichmentRow
lazy from unspool.core.facts.blame import blame_commit_or_path
lazy from unspool.core.facts.enrichment import load_enriched_facts
lazy from unspool.core.facts.query import FactSnapshot
lazy from unspool.core.facts.recent import list_recent_facts, list_recent_items, parse_kind
lazy from unspool.core.facts.session_facts import SessionFacts, UncommittedFile, load_session_facts
lazy from unspool.core.facts.types import FACT_TYPES, Fact
lazy from unspool.core.facts.uncommitted import load_uncommitted_files
lazy from unspool.core.search.query import FilterPairs
lazy from unspool.core.search.service import SearchService


class FactService:
    """Queries on the extracted facts, some of which also call git and gh."""

    def __init__(
        self,
        stores: Stores,
        search: SearchService,
        save_enrichments: Callable[[list[EnrichmentRow]], None],
    ) -> None:
        """`save_enrichments` stores the results of git and gh, so that later queries have them."""
        self._stores = stores
        self._search = search
        self._save_enrichments = save_enrichments

    @contextmanager
    def open_fact_snapshot(self) -> Iterator[FactSnapshot]:
        """Open a snapshot for fact queries. New results of git and gh are saved when it closes."""
        with self._stores.open_annotated_snapshot() as (connection, catalog):
            snapshot = FactSnapshot(connection, catalog)
            yield snapshot
        if snapshot.new_enrichments:
            self._save_enrichments(snapshot.new_enrichments)

    def load_session_facts(self, thread: Thread) -> SessionFacts:
        """Return the facts of the session that contains `thread`, without calling git or gh."""
        with self.open_fact_snapshot() as snapshot:
            catalog = snapshot.catalog
            session = catalog.get_session(catalog.resolve_thread(thread.id))
            return load_session_facts(snapshot, session)

    def load_enriched_facts(self, thread: Thread) -> SessionFacts:
        """Return the session's facts after calling git and gh, which can take seconds."""
        with self.open_fact_snapshot() as snapshot:
            catalog = snapshot.catalog
            session = catalog.get_session(catalog.resolve_thread(thread.id))
            return load_enriched_facts(snapshot, session, get_host_id(self._stores.store))

    def list_recent(self, kind: str, limit: int = 20, filters: FilterPairs = ()) -> list[Fact]:
        """Return the latest `limit` facts or items of `kind`, a value of the `kind:` filter."""
        kind = parse_kind(kind)
        if kind not in FACT_TYPES:
            results = self._search.run_query("", [*filters, ("kind", kind)])
            return list_recent_items(results, kind, limit)
        with self.open_fact_snapshot() as snapshot:
            return list_recent_facts(snapshot, kind, limit, filters)

    def find_blame(self, sha_or_path: str) -> list[Fact]:
        """Return the commit with that sha, or the writes to that path, latest first. Calls git."""
        with self.open_fact_snapshot() as snapshot:
            return blame_commit_or_path(snapshot, sha_or_path)

    def list_uncommitted_files(self, threads: list[Thread]) -> list[UncommittedFile]:
        """Return the files that `threads` wrote last and that git now reports as dirty."""
        with self.open_fact_snapshot() as snapshot:
            local_host_id = get_host_id(self._stores.store)
            return load_uncommitted_files(snapshot, threads, local_host_id, with_unknown=False)
