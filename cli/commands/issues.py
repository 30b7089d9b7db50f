"""The `issues` command and its subcommands."""

from collections.abc import Sequence
from typing import Any, override

import click
import msgspec
from msgspec.structs import replace

from unspool.cli.invocation import pass_project, yes_option
from unspool.cli.output import DIM, ID_STYLE, Output, print_notice, require_confirmation
from unspool.core.common.dates import format_iso_timestamp
from unspool.core.common.formatting import format_count, format_timestamp
from unspool.core.history import History
from unspool.core.projects.issue_similarity import (
    ScoringMethod,
    find_duplicate_issues,
    find_issues_by_topic,
)
from unspool.core.projects.issue_trends import (
    PeriodLength,
    compute_issue_statistics,
    compute_issue_trends,
)
from unspool.core.projects.issues import ISSUE_STATUSES, Issue, resolve_issue, serialize_issue
from unspool.core.sessions.project import Project
lazy from unspool.core.projects.failure_issues import write_new_issues
lazy from unspool.core.projects.topic_report import format_topic_report

_MAX_BREAKDOWN_ENTRIES = 8


class _IssuesGroup(click.Group):
    """A group whose default subcommand is `show` for an issue id, and `list` without one."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args:
            args = ["list"]
        elif args[0] not in (*self.commands, *ctx.help_option_names):
            if args[0].startswith("-"):
                args = ["list", *args]
            elif args[0][-1:].isdigit():
                args = ["show", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_IssuesGroup, subcommand_metavar="[ID | COMMAND [ARGS]...]")
def issues() -> None:
    """List and analyze a project's issues.

    An issue is a file in the project's .issues directory, or an id such as PROJ-42 that occurs in
    a prompt, a branch name or a commit message.
    """


@issues.command("list")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(ISSUE_STATUSES, case_sensitive=False),
    help="List only issues with this status.",
)
@click.option("--limit", type=click.IntRange(0), help="List at most this many issues.")
@pass_project()
def list_issues(
    history: History, output: Output, project: Project, statuses: tuple[str, ...], limit: int | None
) -> None:
    """List the issues, those in progress first."""
    selected = history.projects.list_issues(project)
    if statuses:
        selected = [issue for issue in selected if issue.status in statuses]
    selected = selected[:limit]
    for issue in selected:
        _print_warnings(issue)
    if output.as_json:
        output.print_json([serialize_issue(issue) for issue in selected])
    elif not selected:
        print_notice(f"no issues in {project.path}")
    else:
        rows = [
            (issue.id, issue.status_label, issue.priority, len(issue.linked_sessions), issue.title)
            for issue in selected
        ]
        header = ("ID", "STATUS", "PRIORITY", "SESSIONS", "TITLE")
        output.print_table(header, rows, styles=(ID_STYLE, DIM, DIM))


@issues.command()
@click.argument("issue_id", metavar="ID")
@pass_project()
def show(history: History, output: Output, project: Project, issue_id: str) -> None:
    """Show an issue's sessions, timeline, effort, readiness and likely duplicates."""
    all_issues = history.projects.list_issues(project)
    issue = resolve_issue(all_issues, issue_id)
    similar_issues = [
        (other, overlap) for _, other, overlap in find_duplicate_issues(all_issues, issue)
    ]
    _print_warnings(issue)
    if not output.as_json:
        _print_issue(output, issue, similar_issues, history.stores.get_catalog().short_ids)
        return
    record = serialize_issue(issue)
    record["timeline"] = [
        {"ts": format_iso_timestamp(ts), "event": event, "thread_id": thread_id}
        for ts, event, thread_id in issue.build_timeline()
    ]
    record["duplicates"] = [
        {"id": other.id, "title": other.title, "overlap": overlap}
        for other, overlap in similar_issues
    ]
    output.print_json(record)


def _print_issue(
    output: Output,
    issue: Issue,
    similar_issues: list[tuple[Issue, float]],
    short_ids: dict[str, str],
) -> None:
    output.print_line(f"{issue.id}  {issue.title}")
    output.print_line(" · ".join(filter(None, (issue.status_label, issue.priority, issue.path))))
    output.print_line(f"\nEffort: {issue.effort}")
    correction_count = format_count(len(issue.corrections), "correction")
    output.print_line(f"Readiness: {issue.readiness} ({correction_count})")

    session_rows = []
    for link in issue.linked_sessions:
        thread = link.session.primary_thread
        evidence = ", ".join(link.evidence)
        session_rows.append(
            (short_ids[thread.id], format_timestamp(thread.ended), evidence, thread.title)
        )
    _print_section(output, ("SESSION", "LAST ACTIVE", "EVIDENCE", "TITLE"), session_rows)
    timeline_rows = [(format_timestamp(ts), event) for ts, event, _ in issue.build_timeline()]
    _print_section(output, ("WHEN", "WHAT"), timeline_rows)
    duplicate_rows = [(other.id, overlap, other.title) for other, overlap in similar_issues]
    _print_section(output, ("DUPLICATE", "OVERLAP", "TITLE"), duplicate_rows)


def _print_section(output: Output, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        output.print_line()
        output.print_table(header, rows, styles=(ID_STYLE,))


@issues.command()
@pass_project()
def duplicates(history: History, output: Output, project: Project) -> None:
    """List the pairs of issues whose word overlap exceeds 0.7."""
    pairs = find_duplicate_issues(history.projects.list_issues(project))
    rows = [(issue.id, other.id, overlap, issue.title) for issue, other, overlap in pairs]
    _print_rows(output, ("id", "other", "overlap", "title"), rows, "no likely duplicates")


@issues.command()
@pass_project()
def summary(history: History, output: Output, project: Project) -> None:
    """Show issue counts, the size and age of the backlog, and the recent pace."""
    all_issues = history.projects.list_issues(project)
    statistics = msgspec.structs.asdict(compute_issue_statistics(all_issues))
    if output.as_json:
        output.print_json({"project": project.path, **statistics})
        return
    rows = []
    for name, value in statistics.items():
        if text := _format_statistic(value):
            rows.append((name.replace("p0_p1", "P0 and P1").replace("_", " "), text))
    output.print_table((project.name.upper(), ""), rows, styles=(DIM,))


def _format_statistic(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        entries = list(value.items())[:_MAX_BREAKDOWN_ENTRIES]
        return ", ".join(f"{name} {count}" for name, count in entries)
    return f"{round(value, 2):g}"


@issues.command()
@click.option(
    "--period",
    type=click.Choice(["week", "month", "quarter"], case_sensitive=False),
    default="month",
    show_default=True,
    help="The length of each period.",
)
@pass_project()
def trends(history: History, output: Output, project: Project, period: PeriodLength) -> None:
    """Count the issues opened and completed in each period."""
    result = compute_issue_trends(history.projects.list_issues(project), period)
    if output.as_json:
        output.print_json(result)
        return
    rows = [msgspec.structs.astuple(counts) for counts in result.periods]
    _print_rows(
        output, ("period", "opened", "completed", "bugs completed"), rows, "no dated issues"
    )
    for name, direction in result.directions.items():
        output.print_line(f"{name.replace('_', ' ').capitalize()}: {direction}")


@issues.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--structured", is_flag=True, help="Group the issues by type and by file.")
@click.option(
    "--scoring",
    type=click.Choice(["words", "bm25", "both"], case_sensitive=False),
    default="words",
    show_default=True,
    help="How to rank the issues.",
)
@pass_project()
def topic(
    history: History,
    output: Output,
    project: Project,
    words: tuple[str, ...],
    structured: bool,
    scoring: ScoringMethod,
) -> None:
    """Print a Markdown report of the completed issues that match WORDS."""
    output.enable_masking()
    query = " ".join(words)
    matches = find_issues_by_topic(history.projects.list_issues(project), query, scoring)
    # The report truncates each issue's text, so that text is masked first.
    masked_issues = [replace(issue, text=output.mask_secrets(issue.text)) for issue, _ in matches]
    markdown = format_topic_report(query, masked_issues, structured) if matches else ""
    if output.as_json:
        scores = [{"id": issue.id, "score": score} for issue, score in matches]
        output.print_json({"topic": query, "issues": scores, "markdown": markdown})
    elif matches:
        output.print_line(markdown.rstrip())
    else:
        print_notice(f"no completed issue matches {query!r}")


@issues.command()
@pass_project()
def loops(history: History, output: Output, project: Project) -> None:
    """List the runs in the project's .loops directory, latest first."""
    runs = history.projects.list_loops(project)
    if output.as_json:
        records = [
            {
                **msgspec.structs.asdict(run),
                "started": format_iso_timestamp(run.started),
                "updated": format_iso_timestamp(run.updated),
            }
            for run in runs
        ]
        output.print_json(records)
        return
    rows = [
        (run.name, format_timestamp(run.started), run.status, run.state, run.iterations)
        for run in runs
    ]
    _print_rows(output, ("loop", "started", "status", "state", "iterations"), rows, "no loops")


@issues.command("file-failures")
@click.option(
    "--min-count",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    help="File only failures that occurred at least this often.",
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="File at most this many issues.",
)
@click.option("--dry-run", is_flag=True, help="List the issues without writing them.")
@yes_option
@pass_project()
def file_failures(
    history: History,
    output: Output,
    project: Project,
    min_count: int,
    limit: int,
    dry_run: bool,
    yes: bool,
) -> None:
    """File recurring failures as bugs in the project's .issues directory."""
    new_issues = history.projects.build_failure_issues(project, min_count, limit)
    if new_issues and not dry_run:
        if not yes:
            require_confirmation(
                [f"{issue.id}  {issue.title}" for issue in new_issues], "File them?"
            )
        write_new_issues(project, new_issues)
    rows = [(issue.id, issue.title, issue.path) for issue in new_issues]
    _print_rows(output, ("id", "title", "path"), rows, "no failure to file")


def _print_warnings(issue: Issue) -> None:
    for warning in issue.warnings:
        print_notice(f"{issue.path}: {warning}")


def _print_rows(
    output: Output, columns: Sequence[str], rows: Sequence[Sequence[object]], empty_message: str
) -> None:
    """Print `rows` as JSON objects with the keys `columns`, or as a table."""
    if output.as_json:
        output.print_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif rows:
        output.print_table([column.upper() for column in columns], rows, styles=(ID_STYLE,))
    else:
        print_notice(empty_message)
