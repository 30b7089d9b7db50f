"""Format the completed issues on a topic as a Markdown document."""

import re
from collections import defaultdict

from unspool.core.common.formatting import format_count, format_timestamp
from unspool.core.common.text import to_single_line
from unspool.core.projects.issues import Issue

# A paragraph of prose: not a heading, table, quotation, code block, list or bold label.
_PARAGRAPH_PATTERN = re.compile(r"^(?![#|>`-]|\*\*)\S.*(?:\n(?![#`]).+)*", re.MULTILINE)
_MAX_PARAGRAPH_CHARACTERS = 600
_HEADING_BY_TYPE = {"FEAT": "Features", "ENH": "Enhancements", "BUG": "Bugs", "EPIC": "Epics"}


def format_topic_report(topic: str, issues: list[Issue], structured: bool) -> str:
    """Return a document with one section for each of `issues`, in order.

    If `structured` is true, group the issues by type instead, and add an index of their files.
    """
    lines = [
        f"# {to_single_line(topic)}",
        "",
        f"From {format_count(len(issues), 'completed issue')}.",
    ]
    if structured:
        lines += _format_issues_by_type(issues)
        lines += _format_file_index(issues)
    else:
        for issue in issues:
            lines += _format_issue_section(issue)
    return "\n".join(lines) + "\n"


def _extract_first_paragraph(issue: Issue) -> str:
    match = _PARAGRAPH_PATTERN.search(issue.text)
    return to_single_line(match[0], _MAX_PARAGRAPH_CHARACTERS) if match else ""


def _format_issue_section(issue: Issue) -> list[str]:
    completion = "Completed"
    if day := format_timestamp(issue.completed)[:10]:
        completion += f" on {day}"
    if issue.linked_sessions:
        completion += f", in {format_count(len(issue.linked_sessions), 'session')}"
    paragraph = f"*{completion}.* {_extract_first_paragraph(issue)}".rstrip()
    return ["", f"## {issue.id}: {issue.title}", "", paragraph]


def _format_issues_by_type(issues: list[Issue]) -> list[str]:
    lines = []
    for issue_type, heading in _HEADING_BY_TYPE.items():
        bullets = [
            f"- **{issue.id}: {issue.title}.** {_extract_first_paragraph(issue)}".rstrip()
            for issue in issues
            if issue.type == issue_type
        ]
        if bullets:
            lines += ["", f"## {heading}", "", *bullets]
    return lines


def _format_file_index(issues: list[Issue]) -> list[str]:
    """List each file with the issues that mention it, the most mentioned file first."""
    issue_ids_by_path: dict[str, list[str]] = defaultdict(list)
    for issue in issues:
        for path in issue.files:
            issue_ids_by_path[path].append(issue.id)
    if not issue_ids_by_path:
        return []
    paths = sorted(issue_ids_by_path, key=lambda path: (-len(issue_ids_by_path[path]), path))
    bullets = [f"- `{path}`: {', '.join(issue_ids_by_path[path])}" for path in paths]
    return ["", "## Files", "", *bullets]
