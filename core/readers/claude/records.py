"""The schema of Claude Code's records, limited to the fields that unspool reads."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from unspool.core.common.jsonl import BoundedCount, TimestampMs


class ImageSource(Struct):
    """The data of an image block."""

    media_type: str = "image/png"
    data: str = ""


class ContentBlock(Struct, gc=False):
    """One block of a message or of a tool result. `type` determines which fields are set."""

    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] | None = None
    tool_use_id: str = ""
    content: str | list[ContentBlock] | dict[str, Any] | None = None
    is_error: bool | None = None
    source: ImageSource | str | None = None
    title: str = ""
    url: str = ""
    tool_name: str = ""


class CacheCreation(Struct, gc=False):
    """Cache writes by their lifetime."""

    ephemeral_1h_input_tokens: BoundedCount | None = None


class Iteration(Struct, gc=False):
    """One attempt at a response."""

    output_tokens: BoundedCount = 0


class Usage(Struct, gc=False):
    """The token counts of a response."""

    input_tokens: BoundedCount | None = None
    output_tokens: BoundedCount | None = None
    cache_read_input_tokens: BoundedCount | None = None
    cache_creation_input_tokens: BoundedCount | None = None
    cache_creation: CacheCreation | None = None
    iterations: list[Iteration] | None = None
    speed: str | None = None


class Message(Struct, gc=False):
    """A message in the format of the Anthropic API."""

    id: str | None = None
    model: str | None = None
    content: str | list[ContentBlock] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class Hunk(Struct, rename="camel"):
    """One hunk of the diff that an edit produced."""

    old_start: BoundedCount = 0
    old_lines: BoundedCount = 0
    new_start: BoundedCount = 0
    new_lines: BoundedCount = 0
    lines: list[str] = []


class ToolDetail(Struct, rename="camel", gc=False):
    """The structured form of a tool result, which the model does not receive."""

    structured_patch: list[Hunk] | None = None
    agent_id: str | None = None
    persisted_output_path: str | None = None


class Attachment(Struct, rename="camel", gc=False):
    """Content that the client adds to the conversation, or a queued prompt."""

    type: str = ""
    prompt: str | list[ContentBlock] | None = None
    command_mode: str | None = None
    content: Any = None


class ForkedFrom(Struct, rename="camel", gc=False):
    """The mark on a record that `/branch` copied."""

    session_id: str | None = None


class Snapshot(Struct, rename="camel"):
    """The files of which the client has a backup."""

    tracked_file_backups: dict[str, msgspec.Raw] = {}


class ModelUsage(Struct, rename="camel"):
    """One model's cumulative cache tokens in a `cost-state` record."""

    cache_read_input_tokens: BoundedCount = 0
    cache_creation_input_tokens: BoundedCount = 0


class CompactMetadata(Struct, rename="camel"):
    """The cause of a compaction, and the size of the context before it."""

    trigger: str | None = None
    pre_tokens: BoundedCount | None = None


class ClaudeRecord(Struct, rename="camel", gc=False):
    """One line of a transcript. `type` determines which fields are set."""

    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = ""  # None at the start of a conversation, "" if absent.
    timestamp: datetime | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    process_session_id: str | None = field(default=None, name="session_id")
    forked_from: ForkedFrom | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    entrypoint: str | None = None
    effort: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    is_aborted_mid_stream: bool | None = None
    prompt_source: str | None = None
    request_id: str | None = None
    message: Message | None = None
    tool_use_result: ToolDetail | str | list[msgspec.Raw] | None = None
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    user_feedback: str | None = None
    attachment: Attachment | None = None
    content: Any = None
    error: Any = None
    compact_metadata: CompactMetadata | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: str | None = None
    leaf_uuid: str | None = None
    continued_in_session_id: str | None = None
    snapshot: Snapshot | None = None
    total_cost_usd: float | None = field(default=None, name="totalCostUSD")
    start_time: TimestampMs | None = None
    model_usage: dict[str, ModelUsage] | None = None
    pr_url: str | None = None


RECORD_DECODER = msgspec.json.Decoder(ClaudeRecord, strict=False)

# Record types that contain only client state or a copy of another record.
IGNORED_TYPES = frozenset(
    {
        "agent-color",
        "agent-name",
        "agent-setting",
        "api-request",
        "api-request-blob",
        "api-request-route",
        "api-request-shape",
        "atis-latch",
        "attribution-snapshot",
        "call-started",
        "declined-call",
        "file-history-delta",
        "last-prompt",
        "mode",
        "permission-mode",
        "progress",
        "queue-operation",
        "tag",
        "tools-used",
        "worktree-state",
    }
)

# Types that identify a transcript without a message, because no other agent writes them.
_DISTINCTIVE_TYPES = IGNORED_TYPES | {"attachment", "file-history-snapshot", "summary"}


def is_claude_record(record: dict[str, Any]) -> bool:
    """Return whether `record` has a type and structure that only Claude Code writes."""
    record_type = str(record.get("type"))
    if record_type in ("user", "assistant"):
        message = record.get("message")
        return isinstance(message, dict) and "content" in message
    return record_type in _DISTINCTIVE_TYPES and "payload" not in record
