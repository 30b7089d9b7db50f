"""Load a project's issues, with the sessions that worked on each, and format them."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from unspool.core.common.dates import DAY_MS, format_iso_timestamp
from unspool.core.common.formatting import format_compact_number, format_count, format_timestamp
from unspool.core.common.json_values import Record
from unspool.core.common.text import escape_markdown
from unspool.core.errors import BadInput
from unspool.core.facts.corrections import Correction, load_corrections
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.types import IssueLink
from unspool.core.model.issue_ids import normalize_issue_id
from unspool.core.sessions.catalog import Session
from unspool.core.sessions.project import Project
lazy from unspool.core.git.repository import RepositoryFinder

EVIDENCE_BY_STRENGTH = ("session log", "commit", "prompt", "branch", "time")  # strongest first
ISSUE_STATUSES = ("in_progress", "blocked", "open", "deferred", "done", "cancelled")

_READINESS_PENALTY_PER_CORRECTION = 0.2

# The columns are the fields of `Issue`, in order.
_ISSUE_FILES_SQL = """
    SELECT id, title, type, priority, status, labels, path, present, discovered, completed, files,
        doubts || [
            other || ' has the same number, and is hidden until it is renumbered'
            FOR other IN coalesce(paths, []) IF other <> path
        ],
        text, [(e.command, e.ts) FOR e IN session_log], transitions
    FROM raw.issues JOIN (
        SELECT number, list((status, epoch_ms(ts)) ORDER BY ts) AS transitions
        FROM issue_snapshots WHERE project_path = $path GROUP BY number
    ) USING (number)
    WHERE project_path = $path AND {condition}
"""


class Effort(Struct):
    """Totals over the sessions that are linked to an issue. Field names are `--json` keys."""

    sessions: int
    days: float  # from the first message to the last
    turns: int
    tokens: int
    cost: float  # in US dollars, at list prices
    commits: int
    corrections: int

    def __str__(self) -> str:
        if not self.sessions:
            return "no session yet"
        duration = f"over {self.days:g} days" if self.days > 1 else "within a day"
        parts = [
            f"{format_count(self.sessions, 'session')} {duration}",
            format_count(self.turns, "turn"),
            format_count(self.commits, "commit"),
            f"{format_compact_number(self.tokens)} tokens",
            f"${self.cost:.2f}",
        ]
        return ", ".join(parts)


class LinkedSession(Struct):
    """A session and the links that connect it to an issue."""

    session: Session
    links: list[IssueLink]  # strongest evidence first

    @property
    def evidence(self) -> list[str]:
        """The distinct kinds of evidence in `links`, strongest first."""
        return list(dict.fromkeys(link.evidence for link in self.links))


class TimelineEvent(NamedTuple):
    """One dated event in the history of an issue."""

    timestamp_ms: int
    description: str
    thread_id: str | None


class Issue(Struct):
    """An issue file, or an issue id that only sessions mention, which has no `path` or `status`."""

    id: str
    title: str = ""
    type: str | None = None
    priority: str | None = None
    status: str | None = None
    labels: list[str] = []
    path: str | None = None
    present: bool = True  # false once the file has been deleted
    discovered: int | None = None  # Unix milliseconds, as are the other times
    completed: int | None = None
    files: list[str] = []  # the paths that its text mentions
    warnings: list[str] = []
    text: str = ""
    commands: list[tuple[str, int | None]] = []  # the entries of its session log, with their times
    transitions: list[tuple[str, int]] = []  # each status that a sync observed, with its time
    linked_sessions: list[LinkedSession] = []  # earliest first
    corrections: list[Correction] = []

    @property
    def is_open(self) -> bool:
        """Whether the issue is in the backlog."""
        return self.present and self.status in ("open", "in_progress", "blocked")

    @property
    def status_label(self) -> str:
        """The status for display, such as "in progress" or "done (deleted)"."""
        label = (self.status or "mentioned").replace("_", " ")
        return label if self.present else f"{label} (deleted)"

    @property
    def opened(self) -> int | None:
        """The discovery time in the file, or else the earliest time recorded for the issue."""
        if self.discovered:
            return self.discovered
        timestamps = [timestamp for _, timestamp in (*self.commands, *self.transitions)]
        timestamps.append(self.completed)
        return min((timestamp for timestamp in timestamps if timestamp), default=None)

    @property
    def readiness(self) -> float:
        """A score from 1 down to 0 that falls with each correction in the linked sessions."""
        penalty = _READINESS_PENALTY_PER_CORRECTION * len(self.corrections)
        return round(max(0.0, 1 - penalty), 1)

    @property
    def effort(self) -> Effort:
        """The totals of the linked sessions."""
        sessions = [linked.session for linked in self.linked_sessions]
        timestamps = [
            timestamp
            for session in sessions
            for thread in session.threads
            for timestamp in (thread.started, thread.ended)
            if timestamp
        ]
        return Effort(
            sessions=len(sessions),
            days=round((max(timestamps) - min(timestamps)) / DAY_MS, 1) if timestamps else 0,
            turns=sum(session.turn_count for session in sessions),
            tokens=sum(session.totals.total_tokens for session in sessions),
            cost=round(sum(session.totals.cost_usd for session in sessions), 2),
            commits=sum(session.totals.commits for session in sessions),
            corrections=len(self.corrections),
        )

    def build_timeline(self) -> list[TimelineEvent]:
        """Return the events of the issue that have a time, in chronological order."""
        events = []

        def add_event(timestamp: int | None, text: str, thread_id: str | None = None) -> None:
            if timestamp:
                events.append(TimelineEvent(timestamp, text, thread_id))

        add_event(self.discovered, "discovered")
        for status, observed_at in self.transitions:
            add_event(observed_at, f"seen as {status}")
        for command, ran_at in self.commands:
            add_event(ran_at, f"ran {command}")
        for linked in self.linked_sessions:
            primary_thread = linked.session.primary_thread
            started_at = linked.session.threads[0].started
            add_event(started_at, f"session: {primary_thread.title}", primary_thread.id)
            for link in linked.links:
                if link.evidence == "commit":
                    add_event(link.ts, "commit", link.thread.id)
        add_event(self.completed, "completed")
        return sorted(events, key=lambda event: event.timestamp_ms)


def load_issue_files(
    snapshot: FactSnapshot, project: Project, condition: str = "true"
) -> list[Issue]:
    """Load the issue files of `project` that match the SQL `condition`, without their sessions."""
    rows = snapshot.fetch_rows(_ISSUE_FILES_SQL.format(condition=condition), path=project.path)
    issues = [Issue(*row) for row in rows]
    undated_issues = [issue for issue in issues if issue.status == "done" and not issue.completed]
    if undated_issues:
        _infer_completion_times(project, undated_issues)
    return issues


def load_issues(snapshot: FactSnapshot, project: Project) -> list[Issue]:
    """Load all issues of `project` with their sessions and corrections.

    They are sorted by status, in-progress issues first, then by priority, then latest first.
    """
    issues = {issue.id: issue for issue in load_issue_files(snapshot, project)}

    links_by_issue: dict[str, dict[Session, list[IssueLink]]] = defaultdict(dict)
    for link in snapshot.load_facts(IssueLink, "project_path = $path", path=project.path):
        session = snapshot.catalog.get_session(link.thread)
        links_by_issue[link.issue].setdefault(session, []).append(link)
    sessions = [session for by_session in links_by_issue.values() for session in by_session]
    corrections_by_session = _load_corrections_by_session(snapshot, sessions)

    for issue_id, links_by_session in links_by_issue.items():
        if issue_id not in issues:
            first_session = next(iter(links_by_session))
            issues[issue_id] = Issue(id=issue_id, title=first_session.primary_thread.title)
        issue = issues[issue_id]
        for session, links in links_by_session.items():
            links.sort(key=lambda link: EVIDENCE_BY_STRENGTH.index(link.evidence))
            issue.linked_sessions.append(LinkedSession(session, links))
            if links[0].evidence != "time":
                issue.corrections += corrections_by_session.get(session.id, [])
    return sorted(issues.values(), key=_get_sort_key)


def _load_corrections_by_session(
    snapshot: FactSnapshot, sessions: list[Session]
) -> dict[str, list[Correction]]:
    corrections: dict[str, list[Correction]] = {}
    if sessions:
        threads = (thread for session in sessions for thread in session.threads)
        for correction in load_corrections(snapshot, snapshot.build_thread_condition(threads)):
            corrections.setdefault(correction.thread.lineage_id, []).append(correction)
    return corrections


def _get_sort_key(issue: Issue) -> tuple[int, str, int, str]:
    if issue.present:
        status_index = ISSUE_STATUSES.index(issue.status or "deferred")
    else:
        status_index = len(ISSUE_STATUSES)
    priority = (issue.priority or "P9") if issue.is_open else ""
    timestamps = [linked.session.primary_thread.ended for linked in issue.linked_sessions]
    timestamps.append(issue.opened)
    last_active_ms = issue.completed or max(filter(None, timestamps), default=0)
    return status_index, priority, -last_active_ms, issue.id


def _infer_completion_times(project: Project, issues: list[Issue]) -> None:
    """Set `completed` on each of `issues` to the time of the last commit of its file.

    If a sync saw the issue unfinished after that commit, use the time a sync saw it done instead.
    """
    repository = RepositoryFinder().find_repository(project.path)
    commit_times = {}
    if repository:
        commit_times = repository.fetch_last_commit_times(f"{project.path}/.issues")
    for issue in issues:
        committed_at = None
        if repository:
            relative_path = repository.get_relative_path(f"{project.path}/{issue.path}")
            committed_at = commit_times.get(relative_path)
        unfinished_at = max(
            (timestamp for status, timestamp in issue.transitions if status != "done"), default=0
        )
        if committed_at and committed_at > unfinished_at:
            issue.completed = committed_at
        elif unfinished_at:
            issue.completed = dict(issue.transitions).get("done")
        else:
            issue.completed = None


def resolve_issue(issues: list[Issue], issue_id: str) -> Issue:
    """Return the issue that `issue_id` denotes. `ENH-010`, `enh-10` and `10` are equivalent."""
    normalized_id = normalize_issue_id(issue_id)
    matches = [issue for issue in issues if normalize_issue_id(issue.id) == normalized_id]
    if not matches:
        raise BadInput(
            f"unknown issue {issue_id!r}; expected an id that is in this project's .issues "
            "directory or that one of its sessions mentions"
        )
    return next((issue for issue in matches if issue.id == issue_id.upper()), matches[0])


def format_issue_markdown(issue: Issue) -> str:
    """Return the status, warnings, effort, timeline and text of `issue` as Markdown."""
    header = " · ".join(filter(None, (issue.status_label, issue.priority, issue.path)))
    paragraphs = [escape_markdown(text) for text in (header, *issue.warnings)]
    if issue.linked_sessions:
        paragraphs.append(f"{issue.effort}. Readiness {issue.readiness}.")
    else:
        paragraphs.append("No session yet.")
    timeline = "\n".join(
        f"- {format_timestamp(event.timestamp_ms)}  {escape_markdown(event.description)}"
        for event in issue.build_timeline()
    )
    return "\n\n".join([*paragraphs, timeline, "---", issue.text])


def serialize_issue(issue: Issue) -> Record:
    """Return the `--json` form of `issue`."""
    sessions = [
        {
            "thread_id": linked.links[0].thread.id,
            "title": linked.session.primary_thread.title,
            "evidence": linked.evidence,
        }
        for linked in issue.linked_sessions
    ]
    return {
        "id": issue.id,
        "title": issue.title,
        "type": issue.type,
        "priority": issue.priority,
        "status": issue.status,
        "labels": issue.labels,
        "path": issue.path,
        "present": issue.present,
        "readiness": issue.readiness,
        "discovered_at": format_iso_timestamp(issue.discovered),
        "completed_at": format_iso_timestamp(issue.completed),
        "effort": issue.effort,
        "sessions": sessions,
    }
