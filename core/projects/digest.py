"""Build the digest: a short account of a project's last few days, for a new session to read."""

from collections.abc import Callable

from msgspec import Struct

from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.common.formatting import format_count
from unspool.core.common.patches import to_relative_path
from unspool.core.common.text import to_single_line
from unspool.core.facts.corrections import group_corrections, load_corrections
from unspool.core.facts.query import FactSnapshot
from unspool.core.model.thread import Thread
from unspool.core.projects.issues import load_issue_files
from unspool.core.sessions.project import Project

_MAX_PROJECT_NAME_CHARACTERS = 60
_MAX_LINE_CHARACTERS = 160

_EDIT_COUNTS_SQL = """
    SELECT coalesce(moved_to, path) AS file, log, count(*), max(ts)
    FROM raw.uncopied('raw.file_events')
    WHERE operation <> 'read' AND ts >= $since AND {thread_condition} GROUP BY ALL
"""


class Digest(Struct):
    """The most edited files, finished issues and corrections of a project's last `days` days."""

    project: str
    days: int
    sections: dict[str, list[str]]  # lines by section title; empty sections are omitted
    max_characters: int

    def render_text(self) -> str:
        """Return the digest as Markdown, or an empty string if it has no lines.

        Lines are dropped from the end of the longest section until the text fits `max_characters`.
        """
        sections = {title: list(lines) for title, lines in self.sections.items()}
        if not any(sections.values()):
            return ""
        omitted_count = 0
        text = self._render_sections(sections, omitted_count)
        while len(text) > self.max_characters:
            max(reversed(sections.values()), key=len).pop()
            omitted_count += 1
            text = self._render_sections(sections, omitted_count)
        return text

    def _render_sections(self, sections: dict[str, list[str]], omitted_count: int) -> str:
        project_name = to_single_line(self.project, _MAX_PROJECT_NAME_CHARACTERS)
        lines = [f"## {project_name}: the last {format_count(self.days, 'day')}"]
        for title, entries in sections.items():
            if entries:
                lines.append(f"{title}:")
                lines.extend(f"- {entry}" for entry in entries)
        if omitted_count:
            lines.append(f"({omitted_count} more left out)")
        return "\n".join(lines) + "\n"


def build_digest(snapshot: FactSnapshot, project: Project, mask: Callable[[str], str]) -> Digest:
    """Return the digest of `project`, with the sections and limits of its settings.

    `mask` is applied to each line before it is truncated.
    """
    settings = project.settings.digest
    since_ms = get_now_ms() - settings.days * DAY_MS
    threads = [thread for thread in project.threads if (thread.ended or 0) >= since_ms]
    sections = {}
    for section in dict.fromkeys(settings.sections):
        match section:
            case "files":
                title = "Most edited files"
                lines = _build_file_lines(snapshot, threads, since_ms)[: settings.files]
            case "issues":
                title = "Finished issues"
                lines = _build_issue_lines(snapshot, project, since_ms)[: settings.issues]
            case "corrections":
                title = "What the user corrected"
                lines = _build_correction_lines(snapshot, threads, since_ms)[: settings.corrections]
        if lines:
            sections[title] = [to_single_line(mask(line), _MAX_LINE_CHARACTERS) for line in lines]
    return Digest(
        project=project.name,
        days=settings.days,
        sections=sections,
        max_characters=settings.max_characters,
    )


def count_file_edits(
    snapshot: FactSnapshot, threads: list[Thread], since_ms: int
) -> dict[str, int]:
    """Map each file that `threads` wrote since `since_ms` to its edit count, most edited first.

    Paths are relative to the project, so edits in a worktree count towards the same file.
    """
    edit_counts: dict[str, int] = {}
    last_edit_ms: dict[str, int] = {}
    query = _EDIT_COUNTS_SQL.format(thread_condition=snapshot.build_thread_condition(threads))
    for full_path, log_key, edit_count, timestamp_ms in snapshot.fetch_rows(query, since=since_ms):
        thread = snapshot.get_thread(log_key)
        path = to_relative_path(to_relative_path(full_path, thread.cwd), thread.project_path)
        edit_counts[path] = edit_counts.get(path, 0) + edit_count
        last_edit_ms[path] = max(last_edit_ms.get(path, 0), timestamp_ms)
    paths = sorted(edit_counts, key=lambda path: (-edit_counts[path], -last_edit_ms[path], path))
    return {path: edit_counts[path] for path in paths}


def _build_file_lines(snapshot: FactSnapshot, threads: list[Thread], since_ms: int) -> list[str]:
    edit_counts = count_file_edits(snapshot, threads, since_ms)
    return [f"{path} ({format_count(count, 'edit')})" for path, count in edit_counts.items()]


def _build_issue_lines(snapshot: FactSnapshot, project: Project, since_ms: int) -> list[str]:
    if not snapshot.has_issue_files:
        return []
    condition = f"status = 'done' AND coalesce(completed, seen) >= {since_ms:d}"
    issues = load_issue_files(snapshot, project, condition)
    issues.sort(key=lambda issue: (-(issue.completed or 0), issue.id))
    return [f"{issue.id} {issue.title}" for issue in issues if (issue.completed or 0) >= since_ms]


def _build_correction_lines(
    snapshot: FactSnapshot, threads: list[Thread], since_ms: int
) -> list[str]:
    condition = f"ts >= {since_ms:d} AND {snapshot.build_thread_condition(threads)}"
    lines = []
    for group in group_corrections(load_corrections(snapshot, condition), snapshot.catalog):
        if group.retirements:
            continue
        repeat_count = len(group.corrections)
        prefix = f"({repeat_count}×) " if repeat_count > 1 else ""
        lines.append(prefix + group.latest.text)
    return lines
