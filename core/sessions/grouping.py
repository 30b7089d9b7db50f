"""Sort the session list and divide it into sections."""

from collections import defaultdict
from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from unspool.core.common.formatting import format_day
from unspool.core.sessions.catalog import Session

_MIN_COLLAPSED_SESSIONS = 3


class SessionOrder(StrEnum):
    """The value that sessions are sorted by, in descending order."""

    RECENCY = "recency"
    SIZE = "size"
    COST = "cost"


class SessionGrouping(StrEnum):
    """The value that divides sessions into sections."""

    DAY = "day"
    PROJECT = "project"


class ScriptedRuns(Struct):
    """The non-interactive sessions of one project and day, collapsed into one row."""

    key: tuple[str, str]  # the project and the day
    sessions: list[Session]


class SessionSection(Struct):
    """A heading in the session list, and the rows under it."""

    title: str
    entries: list[Session | ScriptedRuns]


_SORT_KEYS: dict[SessionOrder, Callable[[Session], float]] = {
    SessionOrder.RECENCY: lambda session: session.primary_thread.ended or 0,
    SessionOrder.SIZE: lambda session: session.size,
    SessionOrder.COST: lambda session: session.totals.cost_usd,
}


def group_sessions(
    sessions: list[Session], order: SessionOrder, grouping: SessionGrouping
) -> list[SessionSection]:
    """Sort `sessions` by `order`, and divide them into sections by `grouping`."""
    sessions_by_title: dict[str, list[Session]] = defaultdict(list)
    for session in sorted(sessions, key=_SORT_KEYS[order], reverse=True):
        if grouping is SessionGrouping.PROJECT:
            title = session.primary_thread.project or "No project"
        elif order is SessionOrder.RECENCY:
            title = format_day(session.primary_thread.ended)
        else:  # sections by day would fragment a ranking by size or cost
            title = f"By {order}"
        sessions_by_title[title].append(session)
    return [
        SessionSection(title, _collapse_scripted_runs(members))
        for title, members in sessions_by_title.items()
    ]


def _collapse_scripted_runs(sessions: list[Session]) -> list[Session | ScriptedRuns]:
    """Replace each large enough set of scripted sessions with one entry, at the first's index."""
    runs_by_key: dict[tuple[str, str], ScriptedRuns] = {}
    runs_by_session: dict[Session, ScriptedRuns] = {}
    for session in sessions:
        thread = session.primary_thread
        if thread.scripted:
            key = (thread.project, format_day(thread.ended))
            runs_by_session[session] = runs_by_key.setdefault(key, ScriptedRuns(key, []))
            runs_by_session[session].sessions.append(session)
    entries: list[Session | ScriptedRuns] = []
    for session in sessions:
        runs = runs_by_session.get(session)
        if runs is None or len(runs.sessions) < _MIN_COLLAPSED_SESSIONS:
            entries.append(session)
        elif session is runs.sessions[0]:
            entries.append(runs)
    return entries
