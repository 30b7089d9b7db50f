"""Build the "Historical Context" block: a few lines of past work on one issue or one file."""

import os
import re
from collections.abc import Callable, Iterable
from itertools import zip_longest

from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.common.formatting import format_count, format_timestamp
from unspool.core.common.patches import to_relative_path
from unspool.core.common.text import to_single_line
from unspool.core.facts.corrections import Correction, group_corrections, load_corrections
from unspool.core.facts.query import FactSnapshot
from unspool.core.model.issue_ids import is_same_issue
from unspool.core.projects.digest import count_file_edits
from unspool.core.projects.issues import Issue, load_issue_files, load_issues
from unspool.core.sessions.project import Project

_MAX_LINE_CHARACTERS = 300

# Matches an item in the turn that wrote to the file ending in `$path_suffix`, or in the next turn.
_FOLLOWS_WRITE_SQL = """
    (log, seq) IN (
        SELECT log, seq
        FROM raw.items i JOIN (
            SELECT DISTINCT log, i.turn FROM raw.file_events e JOIN raw.items i USING (log, seq)
            WHERE operation <> 'read' AND ends_with(coalesce(moved_to, e.path), $path_suffix)
                AND {thread_condition}
        ) writes USING (log)
        WHERE i.turn - writes.turn IN (0, 1)
    )
"""


def is_planning_skill(skill: str, project: Project) -> bool:
    """Return whether `skill` is one of the `planning_skills` in the settings of `project`."""
    planning_skills = map(_normalize_skill_name, project.settings.context.planning_skills)
    return _normalize_skill_name(skill) in planning_skills


def _normalize_skill_name(name: str) -> str:
    """Remove the slash and the plugin prefix: `/ll:refine-issue` becomes `refine-issue`."""
    return name.strip().removeprefix("/").rpartition(":")[2].casefold()


def format_context_block(lines: list[str]) -> str:
    """Return `lines` as a Markdown list under a heading, or an empty string if there are none."""
    if not lines:
        return ""
    bullets = "".join(f"- {line}\n" for line in lines)
    return f"## Historical Context\n\n{bullets}"


def build_context_lines(
    snapshot: FactSnapshot,
    project: Project,
    issue_or_file: str,
    *,
    include_effort: bool,
    mask: Callable[[str], str],
) -> list[str]:
    """Return the recent corrections, edits and completed issues related to `issue_or_file`.

    For an issue without history, return its title and text. `include_effort` appends a line with
    the effort spent on the issue. `mask` is applied to each line before it is truncated.
    """
    settings = project.settings.context
    since_ms = get_now_ms() - settings.days * DAY_MS
    issues = [] if "/" in issue_or_file else load_issues(snapshot, project)
    issue = next((issue for issue in issues if is_same_issue(issue_or_file, issue.id)), None)
    if issue:
        sections = _build_issue_sections(snapshot, issue, issues, since_ms)
    else:
        sections = _build_file_sections(snapshot, project, issue_or_file, since_ms)
    lines = _merge_sections(sections)[: settings.lines]

    if issue and issue.path and not lines:
        lines.append(f"{issue.id} ({issue.status}): {issue.title}")
        if body := re.sub(r"(?m)^#.*", "", issue.text).strip():
            lines.append(body)
    if issue and issue.linked_sessions and include_effort:
        effort = issue.effort
        values = ", ".join(f"{name} {getattr(effort, name)}" for name in settings.effort_fields)
        lines.append(f"Effort so far: {values}")
    return [to_single_line(mask(line), _MAX_LINE_CHARACTERS) for line in lines]


def _merge_sections(sections: list[list[str]]) -> list[str]:
    """Return the distinct lines in round-robin order, so that no section displaces the others."""
    lines = (line for row in zip_longest(*sections) for line in row if line)
    return list(dict.fromkeys(lines))


def _build_issue_sections(
    snapshot: FactSnapshot, issue: Issue, all_issues: list[Issue], since_ms: int
) -> list[list[str]]:
    """Return the correction, edit and completion lines for `issue`, as three lists."""
    threads = [
        thread
        for linked in issue.linked_sessions
        if linked.evidence != ["time"]
        for thread in linked.session.threads
    ]
    edit_counts = count_file_edits(snapshot, threads, since_ms)
    paths = {*edit_counts, *issue.files}
    corrections = [
        correction for correction in issue.corrections if (correction.ts or 0) >= since_ms
    ]
    related_issues = [
        other for other in all_issues if other is issue or not paths.isdisjoint(other.files)
    ]
    return [
        _format_corrections(snapshot, corrections),
        _format_edit_counts(edit_counts),
        _format_completed_issues(related_issues, since_ms),
    ]


def _build_file_sections(
    snapshot: FactSnapshot, project: Project, file_path: str, since_ms: int
) -> list[list[str]]:
    """Return the correction, edit and completion lines for `file_path`, as three lists.

    A correction relates to the file if it follows a write to it or contains its base name.
    """
    path = to_relative_path(os.path.abspath(file_path), project.path)
    if os.path.isabs(path) and not os.path.isabs(file_path):
        # The working directory is outside the project, so match the path as it was written.
        path = os.path.normpath(file_path)
    path_suffix = "/" + path.removeprefix("/")

    def matches_path(candidate: str) -> bool:
        return f"/{candidate}".endswith(path_suffix)

    threads = [thread for thread in project.threads if (thread.ended or 0) >= since_ms]
    thread_condition = snapshot.build_thread_condition(threads)
    follows_write = _FOLLOWS_WRITE_SQL.format(thread_condition=thread_condition)
    corrections = load_corrections(
        snapshot,
        f"ts >= {since_ms:d} AND {thread_condition} AND ({follows_write} OR contains(text, $name))",
        path_suffix=path_suffix,
        name=os.path.basename(path),
    )
    edit_counts = {
        edited_path: edit_count
        for edited_path, edit_count in count_file_edits(snapshot, threads, since_ms).items()
        if matches_path(edited_path)
    }
    related_issues = [
        issue
        for issue in load_issue_files(snapshot, project, "status = 'done'")
        if any(map(matches_path, issue.files))
    ]
    return [
        _format_corrections(snapshot, corrections),
        _format_edit_counts(edit_counts),
        _format_completed_issues(related_issues, since_ms),
    ]


def _format_corrections(snapshot: FactSnapshot, corrections: list[Correction]) -> list[str]:
    """Return one line for each group of similar `corrections` that is not retired."""
    latest_first = sorted(corrections, key=lambda correction: -(correction.ts or 0))
    groups = group_corrections(latest_first, snapshot.catalog)
    return [f"The user corrected: {group.latest.text}" for group in groups if not group.retirements]


def _format_edit_counts(edit_counts: dict[str, int]) -> list[str]:
    return [
        f"Touched {path} ({format_count(edit_count, 'edit')})"
        for path, edit_count in edit_counts.items()
    ]


def _format_completed_issues(issues: Iterable[Issue], since_ms: int) -> list[str]:
    """Return one line for each of `issues` that was completed since `since_ms`, latest first."""
    completed_issues = [
        issue for issue in issues if issue.status == "done" and (issue.completed or 0) >= since_ms
    ]
    completed_issues.sort(key=lambda issue: -(issue.completed or 0))
    return [
        f"Completed {issue.id} on {format_timestamp(issue.completed)[:10]}: {issue.title}"
        for issue in completed_issues
    ]
