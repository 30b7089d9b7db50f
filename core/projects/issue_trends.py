"""Compute statistics on a project's issues, and their trends over weeks, months or quarters."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from statistics import linear_regression, mean
from typing import Literal

from msgspec import Struct

from unspool.core.common.dates import DAY_MS, get_now_ms, to_local_datetime
from unspool.core.projects.issues import Issue

PeriodLength = Literal["week", "month", "quarter"]

_RECENT_ISSUE_COUNT = 10
_GROWTH_WEEKS = 4
_MIN_TREND_PERIODS = 3
_SLOPE_THRESHOLD = 0.05  # change per period, as a fraction of the mean


class IssueStatistics(Struct):
    """The current state of a project's issues. Field names are `--json` keys."""

    issues: int
    by_status: dict[str, int]
    by_type: dict[str, int]
    by_priority: dict[str, int]  # open issues only
    by_subsystem: dict[str, int]
    backlog: int
    open_p0_p1: int
    older_than_30_days: int
    older_than_60_days: int
    weekly_growth: float  # issues opened minus issues closed, averaged over four weeks
    bugs_fixed_per_feature: float | None
    # Means over those of the last ten completed issues that have a linked session.
    sessions_per_issue: float | None
    days_per_issue: float | None


class PeriodCounts(Struct):
    """The issue counts of one week, month or quarter. Field names are `--json` keys."""

    period: str
    opened: int
    completed: int
    bugs_completed: int


class IssueTrends(Struct):
    """Issue counts over time. Field names are `--json` keys."""

    periods: list[PeriodCounts]
    directions: dict[str, str]  # "rising", "falling" or "steady"; empty below three periods


def compute_issue_statistics(all_issues: list[Issue]) -> IssueStatistics:
    """Compute statistics over the issues that have a file, or had one and were completed."""
    now_ms = get_now_ms()
    issues = [issue for issue in all_issues if issue.path and (issue.present or issue.completed)]
    backlog = [issue for issue in issues if issue.is_open]
    ages_ms = [now_ms - (issue.opened or now_ms) for issue in backlog]
    subsystems = [posixpath.dirname(issue.files[0]) for issue in issues if issue.files]

    completed_issues = [issue for issue in issues if issue.status == "done"]
    completed_issues.sort(key=lambda issue: issue.completed or 0)
    completed_by_type = Counter(issue.type for issue in completed_issues)
    feature_count = completed_by_type["FEAT"]
    recent_issues = completed_issues[-_RECENT_ISSUE_COUNT:]
    efforts = [issue.effort for issue in recent_issues if issue.linked_sessions]

    return IssueStatistics(
        issues=len(issues),
        by_status=_count_values(issue.status for issue in issues),
        by_type=_count_values(issue.type for issue in issues),
        by_priority=dict(sorted(_count_values(issue.priority for issue in backlog).items())),
        by_subsystem=_count_values(subsystems),
        backlog=len(backlog),
        open_p0_p1=sum(issue.priority in ("P0", "P1") for issue in backlog),
        older_than_30_days=sum(age_ms > 30 * DAY_MS for age_ms in ages_ms),
        older_than_60_days=sum(age_ms > 60 * DAY_MS for age_ms in ages_ms),
        weekly_growth=_compute_weekly_growth(issues, now_ms),
        bugs_fixed_per_feature=completed_by_type["BUG"] / feature_count if feature_count else None,
        sessions_per_issue=_compute_mean([effort.sessions for effort in efforts]),
        days_per_issue=_compute_mean([effort.days for effort in efforts]),
    )


def compute_issue_trends(issues: list[Issue], period_length: PeriodLength) -> IssueTrends:
    """Count the `issues` opened and completed in each period, including periods with none."""
    completed_issues = [issue for issue in issues if issue.status == "done"]
    dates_by_series = {
        "opened": _to_dates(issue.opened for issue in issues if _is_open_or_dated(issue)),
        "completed": _to_dates(issue.completed for issue in completed_issues),
        "bugs_completed": _to_dates(
            issue.completed for issue in completed_issues if issue.type == "BUG"
        ),
    }
    all_dates = [day for dates in dates_by_series.values() for day in dates]
    if not all_dates:
        return IssueTrends(periods=[], directions={})

    labels = _list_period_labels(min(all_dates), max(all_dates), period_length)
    counts_by_series = {
        series: Counter(_format_period_label(day, period_length) for day in dates)
        for series, dates in dates_by_series.items()
    }
    periods = [
        PeriodCounts(
            period=label,
            opened=counts_by_series["opened"][label],
            completed=counts_by_series["completed"][label],
            bugs_completed=counts_by_series["bugs_completed"][label],
        )
        for label in labels
    ]
    directions = {}
    if len(labels) >= _MIN_TREND_PERIODS:
        for series, counts in counts_by_series.items():
            directions[series] = _classify_trend([counts[label] for label in labels])
    return IssueTrends(periods=periods, directions=directions)


def _count_values(values: Iterable[str | None]) -> dict[str, int]:
    """Count each non-empty value, most frequent first."""
    return dict(Counter(value for value in values if value).most_common())


def _compute_mean(values: list[float]) -> float | None:
    return round(mean(values), 1) if values else None


def _compute_weekly_growth(issues: list[Issue], now_ms: int) -> float:
    since_ms = now_ms - _GROWTH_WEEKS * 7 * DAY_MS
    dated_issues = [issue for issue in issues if _is_open_or_dated(issue)]
    opened_count = sum((issue.opened or 0) >= since_ms for issue in dated_issues)
    closed_count = sum((issue.completed or 0) >= since_ms for issue in dated_issues)
    return (opened_count - closed_count) / _GROWTH_WEEKS


def _is_open_or_dated(issue: Issue) -> bool:
    """Return false for an issue closed at an unknown time, which would count as never closed."""
    return bool(issue.completed) or issue.status not in ("done", "cancelled")


def _to_dates(timestamps_ms: Iterable[int | None]) -> list[date]:
    return [to_local_datetime(timestamp).date() for timestamp in timestamps_ms if timestamp]


def _list_period_labels(first_day: date, last_day: date, period_length: PeriodLength) -> list[str]:
    day_count = (last_day - first_day).days + 1
    days = (first_day + timedelta(days=offset) for offset in range(day_count))
    return list(dict.fromkeys(_format_period_label(day, period_length) for day in days))


def _format_period_label(day: date, period_length: PeriodLength) -> str:
    match period_length:
        case "week":
            return f"{day:%G-W%V}"
        case "month":
            return f"{day:%Y-%m}"
        case "quarter":
            return f"{day.year}-Q{(day.month + 2) // 3}"


def _classify_trend(counts: list[int]) -> str:
    """Return "rising", "falling" or "steady", from the least-squares slope of `counts`."""
    slope = linear_regression(range(len(counts)), counts).slope
    threshold = _SLOPE_THRESHOLD * mean(counts)
    if slope > threshold:
        return "rising"
    if slope < -threshold:
        return "falling"
    return "steady"
