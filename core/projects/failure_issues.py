"""Turn a project's failure clusters into bug files in its `.issues` directory."""

import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
lazy import yaml

from unspool.core.common.dates import format_iso_timestamp, get_now_ms
from unspool.core.common.formatting import format_count
from unspool.core.common.text import sanitise_text, to_single_line
from unspool.core.errors import BadInput
from unspool.core.projects.issues import Issue
from unspool.core.secrets.masking import mask_value
from unspool.core.sessions.project import Project
lazy from unspool.core.views.markdown import format_code_block

_MAX_TITLE_CHARACTERS = 100
_MAX_SLUG_CHARACTERS = 50


class NewIssue(Struct):
    """An issue file that has not been written yet."""

    id: str
    title: str
    path: str
    text: str


def build_failure_issues(
    project: Project, clusters: Iterable[Mapping[str, Any]], existing_issues: list[Issue]
) -> list[NewIssue]:
    """Return a new issue for each of `clusters` that none of `existing_issues` covers.

    `clusters` are rows of the `failure-clusters` report. Secrets are always masked, because issue
    files are committed to git.
    """
    issue_number = _find_max_issue_number(project, existing_issues)
    new_issues = []
    for raw_cluster in clusters:
        cluster = mask_value(dict(raw_cluster))
        label = _format_cluster_label(cluster)
        if any(label in issue.text for issue in existing_issues):
            continue
        issue_number += 1
        new_issues.append(_build_issue(project, f"BUG-{issue_number:03}", cluster))
    return new_issues


def write_new_issues(project: Project, new_issues: list[NewIssue]) -> None:
    """Create the file of each of `new_issues`, inside `project`. Never overwrite a file."""
    for issue in new_issues:
        directory = Path(issue.path).parent
        if not directory.resolve().is_relative_to(Path(project.path).resolve()):
            raise BadInput(
                f"cannot write issues to {directory}: a symbolic link leads out of the project; "
                f"expected a directory inside {project.path}"
            )
        if not Path(project.path).is_dir():
            raise BadInput(
                f"cannot write issues: the project directory {project.path} is not on this machine"
            )
        directory.mkdir(parents=True, exist_ok=True)
        with open(issue.path, "x", encoding="utf-8") as file:
            file.write(issue.text)


def _find_max_issue_number(project: Project, existing_issues: list[Issue]) -> int:
    """Return the highest number in `existing_issues` or in a file name on disk, or 0."""
    file_names = " ".join(path.name for path in Path(project.path, ".issues").glob("**/*.md"))
    numbers = re.findall(r"(?i)(?:BUG|FEAT|ENH|EPIC)-(\d{1,9})", file_names)
    numbers += [issue.id.rpartition("-")[2] for issue in existing_issues if issue.path]
    return max(map(int, numbers), default=0)


def _format_cluster_label(cluster: Mapping[str, Any]) -> str:
    """Return the text that identifies `cluster` in an issue file. Existing files depend on it."""
    checksum = zlib.crc32(f"{cluster['program']}\0{cluster['signature']}".encode())
    return f"Failure cluster `{checksum:08x}`"


def _build_issue(project: Project, issue_id: str, cluster: Mapping[str, Any]) -> NewIssue:
    signature = cluster["signature"]
    title = to_single_line(f"{cluster['program']} fails: {signature}", _MAX_TITLE_CHARACTERS)
    fields = {
        "id": issue_id,
        "title": title,
        "type": "BUG",
        "priority": "P3",
        "status": "open",
        "captured_at": format_iso_timestamp(get_now_ms()) or "",
        "discovered_by": "unspool",
    }
    front_matter = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=200)
    failures = format_count(cluster["failures"], "time")
    sessions = format_count(cluster["sessions"], "session")
    paragraphs = [
        f"---\n{front_matter}---",
        f"# {issue_id}: {title}",
        "## Summary",
        f"This error came {failures} in {sessions}:",
        format_code_block(signature),
        "## Steps to reproduce",
        format_code_block(cluster["sample"], "sh"),
    ]
    if cluster["passed_after"]:
        paragraphs.append(f"It passed after: {cluster['passed_after']}.")
    label = _format_cluster_label(cluster)
    paragraphs.append(f"{label}, last seen in the session `{cluster['thread_id']}`.")

    slug = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:_MAX_SLUG_CHARACTERS].strip("-")
    path = Path(project.path, ".issues", "bugs", f"P3-{issue_id}-{slug}.md")
    text = sanitise_text("\n\n".join(paragraphs)) + "\n"
    return NewIssue(id=issue_id, title=title, path=str(path), text=text)
