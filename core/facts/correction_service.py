"""List, group and retire the user's corrections of an agent."""

from unspool.core.facts.corrections import (
    Correction,
    CorrectionGroup,
    find_correction_group,
    group_corrections,
    load_corrections,
)
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.stores import Stores
lazy from unspool.core.facts.query import FactSnapshot
lazy from unspool.core.search.filters import filter_threads
lazy from unspool.core.search.query import FilterPairs, build_filters


class CorrectionService:
    """The corrections of one history, cached until its catalog changes."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._cached_corrections: tuple[Catalog, list[Correction]] | None = None

    def list_corrections(self, filters: FilterPairs = ()) -> list[Correction]:
        """Return the corrections in the threads that match `filters`, latest first."""
        cached = self._cached_corrections
        if cached is None or cached[0] is not self._stores.get_catalog():
            with self._stores.open_annotated_snapshot() as (connection, catalog):
                cached = (catalog, load_corrections(FactSnapshot(connection, catalog)))
            self._cached_corrections = cached
        catalog, corrections = cached
        thread_ids = {thread.id for thread in filter_threads(catalog, build_filters(filters))}
        return [correction for correction in corrections if correction.thread.id in thread_ids]

    def list_groups(self, filters: FilterPairs = ()) -> list[CorrectionGroup]:
        """Return the matching corrections grouped by similarity, the most repeated first."""
        return group_corrections(self.list_corrections(filters), self._stores.get_catalog())

    def list_item_positions(self) -> list[tuple[int, int]]:
        """Return the log key and sequence number of every correction."""
        return [(correction.log, correction.seq) for correction in self.list_corrections()]

    def retire_group(self, group_id: str, rule: str) -> None:
        """Record that `rule` now covers the group `group_id`. An empty `rule` undoes that."""
        group = find_correction_group(self.list_groups(), group_id)
        self._stores.write_annotations(group.build_retire_changes(rule))
