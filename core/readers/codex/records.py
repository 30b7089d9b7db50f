"""The schema of Codex's rollout lines, limited to the fields that unspool reads."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from unspool.core.common.jsonl import BoundedCount, ExitCode


class Part(Struct, gc=False):
    """One part of a message or an output. Stored item ids hash its `repr`: do not rename."""

    type: str = ""
    text: str = ""
    image_url: str | None = None
    encrypted_content: str = ""


class Tokens(Struct, gc=False, frozen=True):
    """Token counts. Stored response ids hash its `repr` and field order: do not change them."""

    input_tokens: BoundedCount = 0
    cached_input_tokens: BoundedCount = 0
    cache_write_input_tokens: BoundedCount = 0
    output_tokens: BoundedCount = 0
    reasoning_output_tokens: BoundedCount = 0
    total_tokens: BoundedCount = 0


class TokenInfo(Struct, gc=False):
    """The cumulative counts and the last response's counts in a `token_count` event."""

    total_token_usage: Tokens = Tokens()
    last_token_usage: Tokens = Tokens()
    model_context_window: BoundedCount | None = None


class RateWindow(Struct, gc=False):
    """The use of one rate limit."""

    used_percent: float | None = None
    window_minutes: BoundedCount | None = None


class Credits(Struct, gc=False):
    """The account's prepaid credits."""

    balance: float | None = None


class RateLimits(Struct, gc=False):
    """The account's rate limits at the time of a `token_count` event."""

    primary: RateWindow | None = None
    secondary: RateWindow | None = None
    plan_type: str | None = None
    credits: Credits | None = None
    # Version 0.40 writes these fields instead of `primary` and `secondary`.
    primary_used_percent: float | None = None
    primary_window_minutes: BoundedCount | None = None
    secondary_used_percent: float | None = None
    secondary_window_minutes: BoundedCount | None = None


class Git(Struct):
    """The repository at the start of the session."""

    branch: str | None = None
    repository_url: str | None = None


class HistoryBase(Struct):
    """The prefix of another rollout that this one continues without copying it."""

    thread_id: str = ""
    end_ordinal_exclusive: BoundedCount = 0


class Duration(Struct, gc=False):
    """A Rust `Duration`."""

    secs: BoundedCount = 0
    nanos: BoundedCount = 0


class Change(Struct):
    """The change of one file in a patch."""

    type: str = ""
    content: str = ""
    unified_diff: str = ""
    move_path: str | None = None


class Activity(Struct, gc=False):
    """A completed item in a paginated rollout. A legacy event's payload has the same fields."""

    type: str = ""
    id: str | None = None
    content: list[Part] | str | None = None
    text: str | None = None
    status: Any = None
    source: Any = None
    command: list[str] | str | None = None
    cwd: str | None = None  # Of a command, a turn or the session.
    aggregated_output: str | None = None
    exit_code: ExitCode | None = None
    duration: Duration | None = None
    changes: dict[str, Change] | None = None
    stdout: str | None = None
    stderr: str | None = None
    success: bool | None = None
    server: str | None = None
    tool: str | None = None
    arguments: Any = None
    invocation: dict[str, Any] | None = None
    result: Any = None
    error: Any = None
    kind: str | None = None
    agent_thread_id: str | None = None
    user_facing_hint: str | None = None


class ThreadSettings(Struct, gc=False):
    """The settings in a `thread_settings_applied` event."""

    service_tier: str | None = None


class Payload(Activity, gc=False):
    """The payload of a line of any type."""

    item: Activity | None = None
    turn_id: str | None = None
    thread_id: str | None = None
    # session_meta and turn_context
    cli_version: str | None = None
    originator: str | None = None
    git: Git | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    history_mode: str | None = None
    history_base: HistoryBase | None = None
    model: str | None = None
    effort: str | None = None
    # response_item
    role: str | None = None
    summary: list[Part] | str | None = None
    name: str = ""
    namespace: str | None = None
    call_id: str | None = None
    input: str | None = None
    action: dict[str, Any] | None = None
    output: str | list[Part] | dict[str, Any] | None = None
    # event_msg and token_usage_record
    thread_settings: ThreadSettings | None = None
    message: str | None = None
    images: list[str] | None = None
    info: TokenInfo | None = None
    rate_limits: RateLimits | None = None
    num_turns: BoundedCount = 0
    time_to_first_token_ms: BoundedCount | None = None
    thread_name: str | None = None
    event_id: str | None = None
    response_id: str | None = None
    usage: Tokens | None = None


class RolloutLine(Struct, gc=False):
    """One line of a rollout."""

    type: str = ""
    timestamp: datetime | None = None
    ordinal: BoundedCount | None = None
    payload: Payload | None = None


LINE_DECODER = msgspec.json.Decoder(RolloutLine, strict=False)

IGNORED_TYPES = frozenset(
    {
        "inter_agent_communication",
        "inter_agent_communication_metadata",
        "realtime_item",
        "retained_context",
        "security_risk_score",
        "world_state",
    }
)

IGNORED_RESPONSE_ITEMS = frozenset(
    {
        "additional_tools",
        "compaction",
        "configuration_update",
        "context_compaction",
        "ghost_snapshot",
    }
)

# Events that contain only client state or a copy of a response item.
IGNORED_EVENTS = frozenset(
    {
        "agent_reasoning",
        "agent_reasoning_raw_content",
        "collab_agent_interaction_end",
        "collab_agent_spawn_end",
        "collab_close_end",
        "collab_resume_end",
        "collab_waiting_end",
        "context_compacted",
        "dynamic_tool_call_request",
        "dynamic_tool_call_response",
        "guardian_assessment",
        "image_generation_end",
        "thread_goal_updated",
        "undo_completed",
        "view_image_tool_call",
        "web_search_end",
    }
)

# The type of the paginated item that replaces each legacy event.
ACTIVITY_TYPE_BY_EVENT = {
    "user_message": "UserMessage",
    "agent_message": "AgentMessage",
    "exec_command_end": "CommandExecution",
    "patch_apply_end": "FileChange",
    "mcp_tool_call_end": "McpToolCall",
    "entered_review_mode": "EnteredReviewMode",
    "exited_review_mode": "ExitedReviewMode",
    "sub_agent_activity": "SubAgentActivity",
}
