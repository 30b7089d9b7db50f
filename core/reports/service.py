"""Run the built-in reports and integrity checks."""

from collections.abc import Callable
from typing import Any

from unspool.core.search.service import SearchService
from unspool.core.sessions.stores import Stores
lazy from unspool.core.reports.definition import (
    ReportDefinition,
    ReportFilters,
    get_report_definition,
    load_report_definitions,
)
lazy from unspool.core.reports.integrity import CheckResult, run_integrity_checks
lazy from unspool.core.reports.result import ReportResult
lazy from unspool.core.reports.runner import run_report

# These read the archive or the search index, which a target does not have.
_REPORTS_NEEDING_TRANSCRIPTS = ("item-by-id", "term-matches")
_MAX_FAILURE_CLUSTERS = 1000


class ReportService:
    """Reports and checks on the latest snapshot."""

    def __init__(
        self,
        stores: Stores,
        search: SearchService,
        open_mirror: Callable[[], ReportService] | None = None,
    ) -> None:
        """For a target, `open_mirror` returns the service that runs reports on transcripts."""
        self._stores = stores
        self._search = search
        self._open_mirror = open_mirror

    def list_definitions(self) -> list[ReportDefinition]:
        """Return the definition of every report."""
        return load_report_definitions()

    def run_report(self, name: str, filters: ReportFilters | None = None) -> ReportResult:
        """Run the report `name` on the rows that match `filters`."""
        if self._open_mirror and name in _REPORTS_NEEDING_TRANSCRIPTS:
            return self._open_mirror().run_report(name, filters)
        definition = get_report_definition(name)
        filters = filters or ReportFilters()
        with self._stores.open_annotated_snapshot() as (connection, catalog):
            return run_report(
                definition,
                filters,
                stores=self._stores,
                search=self._search,
                connection=connection,
                catalog=catalog,
            )

    def list_failure_clusters(self, project_path: str) -> list[dict[str, Any]]:
        """Return the rows of the `failure-clusters` report for the project at `project_path`."""
        filters = ReportFilters(project=project_path, parameters={"limit": _MAX_FAILURE_CLUSTERS})
        return self.run_report("failure-clusters", filters).table.to_dicts()

    def run_checks(self) -> list[CheckResult]:
        """Run every integrity check."""
        with self._stores.open_snapshot() as (connection, _):
            return run_integrity_checks(connection)
