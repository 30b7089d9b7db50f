"""`History`, which connects the services to one set of stores.

Each service is imported and built on first use, because most of a command's time is import time.
"""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from unspool.core.common.progress import ProgressCallback
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings, load_settings
from unspool.core.errors import BadInput, CacheDamaged
from unspool.core.sessions.stores import LocalStores, Stores
lazy from unspool.core.compare.service import CompareService
lazy from unspool.core.export.service import ExportService
lazy from unspool.core.facts.correction_service import CorrectionService
lazy from unspool.core.facts.service import FactService
lazy from unspool.core.llm.service import LlmService
lazy from unspool.core.llm.thread_reader import ThreadReader
lazy from unspool.core.projects.service import ProjectService
lazy from unspool.core.reports.price_service import PriceService
lazy from unspool.core.reports.service import ReportService
lazy from unspool.core.retention.service import RetentionService
lazy from unspool.core.search.service import SearchService
lazy from unspool.core.sessions.preferences import Preferences
lazy from unspool.core.sessions.service import SessionService
lazy from unspool.core.sessions.sql_service import SqlService
lazy from unspool.core.sync.enrichments import store_enrichments
lazy from unspool.core.sync.service import SyncService
lazy from unspool.core.targets.service import TargetService


class History:
    """The services of one history, such as `history.search` and `history.reports`."""

    def __init__(
        self,
        home: Path | None = None,
        settings: Settings | None = None,
        *,
        stores: Stores | None = None,
    ) -> None:
        """Open the stores in the directory `home`, or use `stores` if they are already open.

        `home` defaults to the user's data directory, and `settings` to the settings file.
        """
        self.stores = stores or LocalStores(Store(home), settings or load_settings())
        self.store = self.stores.store
        self.settings = self.stores.settings

    def refresh(
        self, progress: ProgressCallback | None = None, project: str | None = None
    ) -> list[str]:
        """Bring the history up to date if that is possible now, and return any warnings.

        The directory `project` is scanned for issues even if no session has run in it.
        """
        return self.sync.try_sync(progress, project)

    def run_with_cache_recovery[T](
        self, operation: Callable[[], T], rebuild: Callable[[CacheDamaged], object]
    ) -> T:
        """Return `operation()`. If the cache is damaged, discard it and try once more.

        `rebuild` is called with the error before the second attempt, and must refresh the history.
        """
        try:
            return operation()
        except CacheDamaged as error:
            self.stores.discard_cache()
            rebuild(error)
            return operation()

    # Services that work on any stores

    @cached_property
    def sessions(self) -> SessionService:
        return SessionService(self.stores)

    @cached_property
    def sql(self) -> SqlService:
        return SqlService(self.stores)

    @cached_property
    def preferences(self) -> Preferences:
        return Preferences(self.stores)

    @cached_property
    def search(self) -> SearchService:
        return SearchService(
            self.stores, self.sessions, lambda: self.corrections.list_item_positions()
        )

    @cached_property
    def facts(self) -> FactService:
        return FactService(
            self.stores,
            self.search,
            lambda rows: store_enrichments(self.store, self.settings, rows),
        )

    @cached_property
    def corrections(self) -> CorrectionService:
        return CorrectionService(self.stores)

    @cached_property
    def compare(self) -> CompareService:
        return CompareService(self.stores, self.sessions)

    @cached_property
    def reports(self) -> ReportService:
        return ReportService(self.stores, self.search)

    @cached_property
    def prices(self) -> PriceService:
        return PriceService(self.stores, self.refresh)

    @cached_property
    def export(self) -> ExportService:
        return ExportService(self.stores, self.facts)

    @cached_property
    def projects(self) -> ProjectService:
        return ProjectService(
            self.sessions, self.facts, lambda path: self.reports.list_failure_clusters(path)
        )

    # Services that write to local stores

    @cached_property
    def sync(self) -> SyncService:
        return SyncService(self._get_local_stores())

    @cached_property
    def retention(self) -> RetentionService:
        return RetentionService(self._get_local_stores(), self.sync)

    @cached_property
    def targets(self) -> TargetService:
        return TargetService(self._get_local_stores(), self.sync, self.preferences)

    @cached_property
    def llm(self) -> LlmService:
        stores = self._get_local_stores()
        create_reader = partial(_create_thread_reader, stores)
        return LlmService(stores, self.sessions, self.search, create_reader)

    def _get_local_stores(self) -> LocalStores:
        if not isinstance(self.stores, LocalStores):
            raise BadInput("cannot run this operation on a target; expected the local history")
        return self.stores


def _create_thread_reader(stores: LocalStores) -> ThreadReader:
    """Return a reader whose catalog is not reloaded after each summary that is stored."""
    history = History(stores=LocalStores(stores.store, stores.settings, tracks_annotations=False))
    return ThreadReader(history.stores, history.sessions, history.projects.build_summary)
