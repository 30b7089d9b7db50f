"""Fixtures for the history that tests/support/report_history.py describes."""

import pytest

from tests.support.report_history import write_report_history
from unspool.core.history import History
from unspool.core.reports.definition import ReportFilters


@pytest.fixture(scope="package")
def report_history(tmp_path_factory):
    """Return the thread ids, line counts and settings, with the synced history as `history`."""
    directory = tmp_path_factory.mktemp("report_history")
    fixture = write_report_history(directory)
    fixture.history = History(directory / "store", fixture.settings)
    fixture.history.sync.run_sync()
    return fixture


@pytest.fixture
def run_report(report_history):
    """Return a function that runs a report, with the fields of `ReportFilters` as keywords."""
    reports = report_history.history.reports
    return lambda name, **filters: reports.run_report(name, ReportFilters(**filters))
