"""Convert the core's internal types to the API's public types."""

from collections.abc import Iterator
from datetime import datetime

from unspool.core.api.types import FileChange, Message, SessionDetail, SessionInfo, ToolCall
from unspool.core.common.dates import to_utc_datetime
from unspool.core.extractors.files import FileEventRow
from unspool.core.facts.types import FileEvent
from unspool.core.model.thread import MESSAGE_ROLES, BodyLoader, Thread, Totals
from unspool.core.sessions.catalog import Catalog, Session
from unspool.core.sessions.transcript import Transcript


def to_optional_datetime(timestamp_ms: int | None) -> datetime | None:
    """Return `timestamp_ms` as a UTC datetime, or None for None."""
    return None if timestamp_ms is None else to_utc_datetime(timestamp_ms)


def build_thread_info(thread: Thread, totals: Totals) -> SessionInfo:
    """Return the fields of `thread` that need no catalog, with the counts in `totals`."""
    return SessionInfo(
        id=thread.id,
        lineage_id=thread.lineage_id,
        agent=thread.agent,
        title=thread.title,
        project=thread.project,
        cwd=thread.cwd,
        branch=thread.branch,
        model=thread.model,
        started_at=to_optional_datetime(thread.started),
        ended_at=to_optional_datetime(thread.ended),
        turns=totals.turns,
        prompts=totals.prompts,
        tool_calls=totals.tool_calls,
        commits=totals.commits,
        tokens=totals.total_tokens,
        cost_usd=None if totals.unpriced_tokens else round(totals.cost_usd, 4),
    )


def build_session_info(catalog: Catalog, subject: Session | Thread) -> SessionInfo:
    """Return the metadata of `subject`. The counts of a session include all its threads."""
    if isinstance(subject, Session):
        session = subject
        thread = session.primary_thread
        info = build_thread_info(thread, session.totals)
        info.turns = session.turn_count
        info.started_at = to_optional_datetime(session.threads[0].started)
    else:
        thread = subject
        session = catalog.get_session(thread)
        info = build_thread_info(thread, thread.totals)
    info.gist = catalog.get_gist(thread)
    info.host = catalog.get_host(thread)
    info.threads = [member.id for member in session.threads if not member.helper]
    info.tags = list(dict.fromkeys(str(tag) for tag in session.tags))
    info.issues = catalog.list_issues(session)
    return info


def iter_entries(
    transcript: Transcript, read_body: BodyLoader | None = None, offset: int = 0
) -> Iterator[Message | ToolCall]:
    """Yield the messages and tool calls of `transcript` in order, skipping the first `offset`.

    `transcript` must be loaded with its texts. Tool output is included only with `read_body`.
    """
    turn_items = [
        (turn, item)
        for turn in transcript.turns
        for item in turn.items
        if item.kind in MESSAGE_ROLES or (item.tool and not item.wrapper)
    ]
    for turn, item in turn_items[offset:]:
        inherited = turn.inherited or item.copied
        if item.kind in MESSAGE_ROLES:
            yield Message(
                id=item.id,
                turn=turn.number,
                ts=to_optional_datetime(item.ts),
                role=MESSAGE_ROLES[item.kind],
                text=item.text or "",
                inherited=inherited,
            )
            continue
        subagent = transcript.subagents.get(item.call_id or "")
        yield ToolCall(
            id=item.id,
            turn=turn.number,
            ts=to_optional_datetime(item.ts),
            tool=item.tool or "",
            action=str(item.action),
            input=item.text or item.summary,
            status=str(item.status),
            exit_code=item.exit_code,
            duration_ms=item.duration_ms,
            output=read_body(item).output if read_body else None,
            subagent_id=subagent.id if subagent else None,
            inherited=inherited,
        )


def build_session_detail(
    info: SessionInfo, entries: list[Message | ToolCall], file_changes: list[FileChange]
) -> SessionDetail:
    """Return a `SessionDetail` with `entries` split into messages and tool calls."""
    return SessionDetail(
        session=info,
        messages=[entry for entry in entries if isinstance(entry, Message)],
        tool_calls=[entry for entry in entries if isinstance(entry, ToolCall)],
        file_changes=file_changes,
    )


def build_file_change(event: FileEvent | FileEventRow) -> FileChange:
    """Convert a queried or newly extracted file `event`."""
    return FileChange(
        path=event.path,
        operation=event.operation,
        ts=to_optional_datetime(event.ts),
        added=event.added,
        removed=event.removed,
        call_id=event.item_id,
        moved_to=event.moved_to,
    )
