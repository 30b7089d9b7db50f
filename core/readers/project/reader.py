"""The reader of a project's logs: the states of its issues, and the runs of its loops."""

import posixpath
from typing import Any, override

import msgspec
from msgspec import Struct

from unspool.core.common.jsonl import BoundedCount, decode_record
from unspool.core.common.text import to_single_line
from unspool.core.readers.base import Reader
from unspool.core.readers.project.issue_file import parse_issue, parse_optional_timestamp
from unspool.core.readers.project.rows import (
    IssueFile,
    IssueListing,
    LoopEvent,
    LoopState,
    ProjectRow,
)

_MAX_EVENT_VALUE_LENGTH = 400


class _ArchivedRow(Struct):
    """A line of the log, as `project.discovery` writes it."""

    table: str
    id: str
    path: str = ""
    paths: list[str] | None = None
    gone: bool = False
    text: str = ""
    mtime: int = 0


class _StateFile(Struct):
    """A loop run's `state.json`."""

    loop_name: str = ""
    current_state: str | None = None
    iteration: BoundedCount | None = None
    started_at: str | None = None
    updated_at: str | None = None
    accumulated_ms: BoundedCount | None = None
    status: str | None = None
    retry_counts: dict[str, BoundedCount] = {}


_ROW_DECODER = msgspec.json.Decoder(_ArchivedRow)
_STATE_DECODER = msgspec.json.Decoder(_StateFile)
_EVENT_DECODER = msgspec.json.Decoder(dict[str, Any])


class ProjectReader(Reader):
    """Read an issue log or a loop log into the tables of `PROJECT_TABLES`."""

    project_path: str = ""

    @override
    def parse_record(self, line: bytes) -> None:
        row = decode_record(_ROW_DECODER, line)
        position = ProjectRow(self.log, self.line, self.project_path)
        match row.table:
            case "project":
                self.project_path = row.path
                self.metadata.format = "rows"
            case "listing":
                listing = IssueListing(self.log, self.line, self.project_path, paths=row.paths)
                self.add_row("issue_listings", listing)
            case "issue":
                file = IssueFile(self.log, self.line, self.project_path, path=row.id, gone=row.gone)
                self.add_row("issue_files", file)
                if not row.gone and (issue := parse_issue(position, row.id, row.text, row.mtime)):
                    self.add_row("issue_states", issue)
            case "state":
                self.add_row("loop_states", _parse_loop_state(position, row.text))
            case "event":
                self.add_row("loop_events", _parse_loop_event(position, row.text))
            case _:
                self.ignore_record()


def _parse_loop_state(position: ProjectRow, text: str) -> LoopState:
    state = decode_record(_STATE_DECODER, text)
    return LoopState(
        log=position.log,
        line=position.line,
        project_path=position.project_path,
        name=state.loop_name,
        started=parse_optional_timestamp(state.started_at),
        updated=parse_optional_timestamp(state.updated_at),
        status=state.status,
        state=state.current_state,
        iterations=state.iteration,
        duration_ms=state.accumulated_ms,
        retries=sum(state.retry_counts.values()),
    )


def _parse_loop_event(position: ProjectRow, text: str) -> LoopEvent:
    """Parse a line of `events.jsonl`. Nested values and long output remain only in the archive."""
    fields = decode_record(_EVENT_DECODER, text)
    event_name = str(fields.pop("event", ""))
    timestamp_ms = parse_optional_timestamp(fields.pop("ts", None))
    state = fields.get("state") or fields.get("to") or fields.get("final_state")
    transcript_name = posixpath.basename(str(fields.get("session_jsonl") or ""))
    data = {
        name: to_single_line(value, _MAX_EVENT_VALUE_LENGTH) if isinstance(value, str) else value
        for name, value in fields.items()
        if not isinstance(value, list | dict)
    }
    return LoopEvent(
        log=position.log,
        line=position.line,
        project_path=position.project_path,
        event=event_name,
        ts=timestamp_ms,
        state=str(state) if state else None,
        session_id=transcript_name.removesuffix(".jsonl") or None,
        data=data,
    )
