"""Serialise sessions and transcripts for `--json`. The keys are a public interface."""

import msgspec

from unspool.core.common.dates import format_iso_timestamp
from unspool.core.common.json_values import Record
from unspool.core.model.llm import ThreadSummary
from unspool.core.model.thread import Body, BodyLoader, Item, Kind, Tag, Thread
from unspool.core.sessions.catalog import Catalog, Session
lazy from unspool.core.sessions.transcript import Transcript

# The keys of a thread record that have no meaning for a session.
_THREAD_ONLY_KEYS = ("parent_id", "edge", "depth", "label", "subagent")


def serialize_thread(thread: Thread, tags: list[Tag]) -> Record:
    """Return the record of `thread`. It includes the fields of `Totals`, whose names are public."""
    return {
        "id": thread.id,
        "thread_id": thread.id,
        "lineage_id": thread.lineage_id,
        "parent_id": thread.parent_id,
        "edge": thread.edge,
        "depth": thread.depth,
        "agent": thread.agent,
        "title": thread.title,
        "label": thread.label,
        "project": thread.project,
        "cwd": thread.cwd,
        "branch": thread.branch,
        "model": thread.model,
        "subagent": thread.subagent,
        "scripted": thread.scripted,
        "gone": thread.gone,
        "archived": thread.archived,
        "path": thread.path,
        "source_id": thread.source_id,
        "started_at": format_iso_timestamp(thread.started),
        "ended_at": format_iso_timestamp(thread.ended),
        **msgspec.structs.asdict(thread.totals),
        "tags": list(dict.fromkeys(map(str, tags))),
    }


def serialize_session(session: Session, catalog: Catalog) -> Record:
    """Return the record of `session`, with the totals of all its threads.

    `id` is the lineage id, and `thread_id` is the id of the primary thread.
    """
    record = serialize_thread(session.primary_thread, session.tags)
    for key in _THREAD_ONLY_KEYS:
        del record[key]
    return record | {
        "id": session.id,
        "started_at": format_iso_timestamp(session.threads[0].started),
        **msgspec.structs.asdict(session.totals),
        "turns": session.turn_count,
        "threads": len(session.threads),
        "host": catalog.get_host(session.primary_thread),
        "issues": catalog.list_issues(session),
        "model_gist": catalog.get_gist(session.primary_thread),
    }


def serialize_item(item: Item, body: Body | None, inherited: bool) -> Record:
    """Return the record of `item`, with the non-empty parts of `body`."""
    record: Record = {
        "id": item.id,
        "kind": item.kind,
        "ts": format_iso_timestamp(item.ts),
        "origin": _format_origin(inherited),
    }
    if item.kind is Kind.TOOL:
        record |= {
            "tool": item.tool,
            "action": item.action,
            "summary": item.summary,
            "status": item.status,
            "exit_code": item.exit_code,
            "duration_ms": item.duration_ms,
            "path": item.path,
            "added": item.added,
            "removed": item.removed,
            "output_size": item.output_size,
        }
    if body:
        content = {
            "text": body.text,
            "arguments": body.arguments,
            "diff": body.diff,
            "steps": body.steps,
            "output": body.output,
            "feedback": body.feedback,
        }
        record |= {key: msgspec.to_builtins(value) for key, value in content.items() if value}
    return record


def serialize_transcript(transcript: Transcript, catalog: Catalog, load_body: BodyLoader) -> Record:
    """Return the record of the transcript's thread, with its turns under the key `transcript`."""
    turn_records = [
        {
            "id": turn.turn.id,
            "number": turn.number,
            "ts": format_iso_timestamp(turn.turn.ts),
            "origin": _format_origin(turn.inherited),
            "status": turn.turn.status,
            "undone": turn.undone,
            "items": [
                serialize_item(item, load_body(item), inherited=item.copied or turn.inherited)
                for item in turn.items
            ],
        }
        for turn in transcript.turns
    ]
    thread = transcript.thread
    return serialize_thread(thread, catalog.get_thread_tags(thread)) | {"transcript": turn_records}


def serialize_summary(summary: ThreadSummary) -> Record:
    """Return the record of a model-generated `summary`. The field names of a topic are public."""
    return {
        "thread_id": summary.thread_id,
        "gist": summary.gist,
        "activity": summary.activity,
        "topics": summary.topics,
        "model": summary.model,
        "versions": summary.versions,
        "ts": format_iso_timestamp(summary.ts),
    }


def serialize_tag(tag: Tag) -> Record:
    """Return the record of `tag`."""
    return {
        "subject_kind": tag.subject_kind,
        "subject_id": tag.subject_id,
        "key": tag.key,
        "value": tag.value,
        "thread_id": tag.thread_id,
        "author": tag.author,
        "ts": format_iso_timestamp(tag.ts),
    }


def _format_origin(inherited: bool) -> str:
    return "copied" if inherited else "own"
