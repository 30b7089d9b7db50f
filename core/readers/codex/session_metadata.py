"""Parsing of `session_meta`, the first line of a rollout."""

import re

from unspool.core.model.log import BaseLogReference, LogMetadata, TitleRank
from unspool.core.model.thread import Edge
from unspool.core.readers.codex.records import Payload
from unspool.core.readers.codex.tools import to_object
from unspool.core.readers.tool_calls import get_text

_VERSION_PATTERN = re.compile(r"(\d{1,9})\.(\d{1,9})")
_MIN_VERSION_WITH_TURN_IDS = (0, 118)


def read_session_metadata(metadata: LogMetadata, payload: Payload) -> None:
    """Set the fields of `metadata` from `payload`, the payload of a `session_meta` line."""
    metadata.thread_id = payload.id or metadata.thread_id
    metadata.cwd = payload.cwd
    metadata.originator = payload.originator
    metadata.format = payload.history_mode or "legacy"
    metadata.scripted = payload.source == "exec"
    metadata.versions = [payload.cli_version] if payload.cli_version else []
    if payload.git:
        url_components = re.split(r"[/:]", (payload.git.repository_url or "").rstrip("/"))
        metadata.branch = payload.git.branch
        metadata.repo = "/".join(url_components[-2:]).removesuffix(".git") or None

    subagent_source = to_object(payload.source).get("subagent")
    spawn_details = to_object(to_object(subagent_source).get("thread_spawn"))
    spawning_thread_id = payload.parent_thread_id or get_text(spawn_details, "parent_thread_id")
    metadata.subagent = bool(subagent_source or spawning_thread_id)
    metadata.parent_id = spawning_thread_id or payload.forked_from_id
    if metadata.subagent and metadata.parent_id:
        metadata.edge = Edge.SUBAGENT_FORK if payload.forked_from_id else Edge.SUBAGENT
    elif metadata.parent_id:
        metadata.edge = Edge.FORK
    if subagent_source == "review":
        metadata.title = "Code review"
        metadata.title_rank = TitleRank.GENERATED
    if base := payload.history_base:
        metadata.base = BaseLogReference(f"codex/{base.thread_id}", base.end_ordinal_exclusive)


def has_turn_ids(payload: Payload) -> bool:
    """Return whether the client version in `payload` writes turn ids. An unknown version does."""
    match = _VERSION_PATTERN.match(payload.cli_version or "")
    return not match or (int(match[1]), int(match[2])) >= _MIN_VERSION_WITH_TURN_IDS
