"""Parsing of one issue's Markdown file.

Values come from the front matter. Those that it lacks come from the file's path and its body.
"""

import posixpath
import re
from typing import NamedTuple

from unspool.core.common.dates import parse_timestamp_ms
from unspool.core.common.front_matter import split_front_matter
from unspool.core.common.jsonl import validate_timestamp
from unspool.core.common.text import to_single_line
from unspool.core.errors import BadInput
from unspool.core.model.issue_ids import ISSUE_TYPES
from unspool.core.readers.project.rows import IssueState, ProjectRow, SessionLogEntry

_FRONT_MATTER_KEYS = (
    "id",
    "title",
    "type",
    "priority",
    "status",
    "labels",
    "captured_at",
    "discovered_date",
    "discovered_by",
    "completed_at",
)
_STATUS_BY_ALIAS = {
    "": "open",
    "open": "open",
    "pending": "open",
    "in_progress": "in_progress",
    "wip": "in_progress",
    "blocked": "blocked",
    "deferred": "deferred",
    "done": "done",
    "complete": "done",
    "completed": "done",
    "finished": "done",
    "closed": "done",
    "cancelled": "cancelled",
    "canceled": "cancelled",
}
_MAX_MENTIONED_FILES = 50

_TYPES = "|".join(ISSUE_TYPES)
_FILE_NAME_PATTERN = re.compile(rf"(?:(P[0-5])-)?({_TYPES})-(\d{{1,9}})(?!\d)-?(.*)\.md", re.I)
_ID_PATTERN = re.compile(rf"(?:({_TYPES})-)?(\d{{1,9}})", re.I)
_HEADING_PATTERN = re.compile(rf"^#[^\S\n]+(?:(?:{_TYPES})-\d+\s*[:–—-]\s*)?(.+)", re.I | re.M)
_COMPLETION_DATE_PATTERN = re.compile(
    r"\*\*(Completed|Fixed|Closed|Date)(?::\*\*|\*\*:?) *(\d{4}[-/.]\d\d?[-/.]\d\d?)", re.I
)
_SESSION_LOG_PATTERN = re.compile(r"^##\s+Session\s+Log\b(.*?)(?=^#|\Z)", re.I | re.M | re.S)
_LOG_ENTRY_PATTERN = re.compile(
    r"^ *[-*] +`([^`\n]*)` +- +(\d[\d:.TZ+ /-]*?)(?: +- +(.*))? *$", re.M
)
_TRANSCRIPT_FILE_PATTERN = re.compile(r"([0-9a-fA-F-]{36}|[\w-]{1,80})\.jsonl")
_FILE_PATH_PATTERN = re.compile(
    r"(?<![\w./:-])(?:[\w.-]{1,80}/){1,20}[\w.-]{1,80}\.[A-Za-z]\w{0,7}\b"
)


class _FileName(NamedTuple):
    """The parts of a file name such as `P2-BUG-17-slug.md`."""

    priority: str | None = None
    issue_type: str | None = None
    number: str | None = None
    slug: str = ""


def parse_issue(position: ProjectRow, path: str, text: str, mtime_ms: int) -> IssueState | None:
    """Parse the file `path` with the content `text`. Return None if it has no issue id."""
    front_matter, body = split_front_matter(text, _FRONT_MATTER_KEYS)
    fields = {
        key: value
        for key, value in front_matter.items()
        if isinstance(value, str) and value not in ("null", "~")
    }
    name_match = _FILE_NAME_PATTERN.fullmatch(posixpath.basename(path))
    file_name = _FileName(*name_match.groups()) if name_match else _FileName()
    issue_type, number = _parse_id(fields, file_name)
    if not issue_type or not number:
        return None

    warnings: list[str] = []
    status = _parse_status(fields, path, warnings)
    discovery_date = fields.get("captured_at") or fields.get("discovered_date")
    discovered_ms = parse_optional_timestamp(discovery_date, warnings)
    completed_ms = None
    if status in ("done", "cancelled"):
        completion_date = fields.get("completed_at") or _find_completion_date(body)
        completed_ms = parse_optional_timestamp(completion_date, warnings)
    labels = front_matter.get("labels", [])
    if isinstance(labels, str):
        labels = re.findall(r"[^,\s][^,]*", labels)
    description = _SESSION_LOG_PATTERN.sub("", body).strip()
    mentioned_files = list(dict.fromkeys(_FILE_PATH_PATTERN.findall(description)))
    return IssueState(
        log=position.log,
        line=position.line,
        project_path=position.project_path,
        id=f"{issue_type.upper()}-{number}",
        number=int(number),
        title=to_single_line(_parse_title(fields, body, file_name)),
        type=issue_type.upper(),
        priority=_parse_priority(fields, file_name),
        status=status,
        labels=labels,
        discovered=discovered_ms,
        discovered_by=fields.get("discovered_by"),
        completed=completed_ms,
        path=path,
        seen=mtime_ms,
        files=mentioned_files[:_MAX_MENTIONED_FILES],
        session_log=_parse_session_log(body),
        doubts=warnings,
        text=description,
    )


def parse_optional_timestamp(value: object, warnings: list[str] | None = None) -> int | None:
    """Return the date `value` in Unix milliseconds, or None. A time without a zone is local.

    If `value` is a string that is not a date, add the reason to `warnings`.
    """
    if not value or not isinstance(value, str):
        return None
    try:
        return validate_timestamp(parse_timestamp_ms(value))
    except BadInput as error:
        if warnings is not None:
            warnings.append(str(error))
        return None


def _parse_id(fields: dict[str, str], file_name: _FileName) -> tuple[str | None, str | None]:
    """Return the issue's type and number."""
    issue_type = file_name.issue_type
    number = file_name.number
    if match := _ID_PATTERN.fullmatch(fields.get("id", "")):
        issue_type = match[1] or issue_type
        number = match[2]
    type_field = fields.get("type", "").upper()
    for candidate in ISSUE_TYPES:
        if type_field.startswith(candidate):
            return candidate, number
    return issue_type, number


def _parse_status(fields: dict[str, str], path: str, warnings: list[str]) -> str:
    """Return the normalised `status` field, or else the status that a directory in `path` names."""
    alias = re.sub(r"[\s-]+", "_", fields.get("status", "").lower())
    if not alias:
        alias = next((part for part in path.lower().split("/") if part in _STATUS_BY_ALIAS), "")
    if alias not in _STATUS_BY_ALIAS:
        warnings.append(f"unknown status {fields['status']!r}; the issue is treated as open")
        return "open"
    return _STATUS_BY_ALIAS[alias]


def _parse_title(fields: dict[str, str], body: str, file_name: _FileName) -> str:
    if title := fields.get("title"):
        return title
    if heading := _HEADING_PATTERN.search(body):
        return heading[1]
    return file_name.slug.replace("-", " ")


def _parse_priority(fields: dict[str, str], file_name: _FileName) -> str | None:
    if match := re.fullmatch(r"[Pp]?([0-5])", fields.get("priority", "")):
        return f"P{match[1]}"
    return file_name.priority.upper() if file_name.priority else None


def _find_completion_date(body: str) -> str | None:
    """Return the first labelled date in `body`. The label `Date` has the lowest precedence."""
    matches: list[tuple[str, str]] = _COMPLETION_DATE_PATTERN.findall(body)
    for label, date in matches:
        if label.lower() != "date":
            return date
    return matches[0][1] if matches else None


def _parse_session_log(body: str) -> list[SessionLogEntry]:
    """Parse the entries "`command` - time - transcript path" under the `Session Log` heading."""
    section = _SESSION_LOG_PATTERN.search(body)
    if not section:
        return []
    entries = []
    for command, time, transcript_path in _LOG_ENTRY_PATTERN.findall(section[1]):
        file_match = _TRANSCRIPT_FILE_PATTERN.search(transcript_path[-200:])
        session_id = file_match[1][-36:] if file_match else None
        entries.append(SessionLogEntry(command, parse_optional_timestamp(time), session_id))
    return entries
