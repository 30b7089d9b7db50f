"""The two ways to use a shared target in place of the local history, as `--db` does."""

from functools import cached_property
from typing import override

from unspool.core.common.progress import ProgressCallback
from unspool.core.config.settings import TargetSetting
from unspool.core.errors import BadInput, UnspoolError
from unspool.core.history.history import History
from unspool.core.targets.stores import MirrorStores, TargetStores
lazy from unspool.core.reports.service import ReportService
lazy from unspool.core.retention.service import RetentionService


class MirrorHistory(History):
    """A local copy of a target, for operations that need transcripts or the search index."""

    def __init__(self, local: History, target: TargetSetting) -> None:
        super().__init__(stores=MirrorStores(local.store, local.settings, target))

    @override
    def refresh(
        self, progress: ProgressCallback | None = None, project: str | None = None
    ) -> list[str]:
        """Pull from the target. If that fails, warn and use the last copy, if there is one."""
        failures = self.targets.pull_sources(progress) if self.store.is_writable() else []
        if not failures:
            return super().refresh(progress)
        if not self.stores.get_catalog().threads:
            raise UnspoolError(failures[0])
        return [f"{failure}; showing the last copy" for failure in failures]

    @cached_property
    def retention(self) -> RetentionService:
        raise BadInput("cannot restore, forget or prune on a target; expected the local history")


class TargetHistory(History):
    """Sessions, reports, checks, SQL and tags, queried in the target database itself."""

    def __init__(self, local: History, target: TargetSetting) -> None:
        super().__init__(stores=TargetStores(local.store, local.settings, target))
        self._target = target

    @override
    def refresh(
        self, progress: ProgressCallback | None = None, project: str | None = None
    ) -> list[str]:
        """Do nothing, because every query reads the target directly."""
        return []

    @cached_property
    def reports(self) -> ReportService:
        return ReportService(self.stores, self.search, self._open_mirror_reports)

    def _open_mirror_reports(self) -> ReportService:
        mirror = MirrorHistory(self, self._target)
        mirror.refresh()
        return mirror.reports
