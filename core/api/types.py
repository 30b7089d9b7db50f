"""The types that the API returns. The field names are a public interface, also as JSON keys."""

from datetime import datetime

from msgspec import Struct


class Page[T](Struct):
    """A slice of a longer list."""

    items: list[T]
    total: int | None  # None if unknown, as when a `re:` search has not scanned all the text
    next_offset: int | None  # None on the last page


class SessionInfo(Struct):
    """The metadata of a session or of one thread.

    The counts cover the entire session in `Client.sessions`, and one thread everywhere else.
    """

    id: str  # the thread's id; for a session, the id of its latest thread
    lineage_id: str
    agent: str
    title: str
    project: str
    cwd: str | None
    branch: str | None
    model: str | None
    started_at: datetime | None
    ended_at: datetime | None
    turns: int
    prompts: int
    tool_calls: int
    commits: int
    tokens: int
    cost_usd: float | None  # at list prices; None if any token has no price
    host: str = ""
    threads: list[str] = []  # the ids of the session's threads, including forks and sub-agents
    tags: list[str] = []
    issues: list[str] = []
    gist: str | None = None  # written by a language model


class Message(Struct, tag="message", omit_defaults=True):
    """A prompt or an answer."""

    id: str
    turn: int
    ts: datetime | None
    role: str  # "user", "assistant", or "task" for the instructions to a sub-agent
    text: str
    inherited: bool = False  # true if it precedes the fork point of a forked thread


class ToolCall(Struct, tag="tool_call", omit_defaults=True):
    """A tool call with its result."""

    id: str
    turn: int
    ts: datetime | None
    tool: str
    action: str
    input: str  # the complete shell command, or the main argument of any other tool
    status: str
    exit_code: int | None = None
    duration_ms: int | None = None
    output: str | None = None  # only with `outputs=True`
    subagent_id: str | None = None
    inherited: bool = False


class FileChange(Struct, omit_defaults=True):
    """A change that a tool call made to a file."""

    path: str
    operation: str  # "write", "edit" or "delete"
    ts: datetime | None
    added: int
    removed: int
    call_id: str | None  # the `id` of the `ToolCall`
    moved_to: str | None = None


class SessionDetail(Struct):
    """The complete content of one thread."""

    session: SessionInfo
    messages: list[Message]
    tool_calls: list[ToolCall]
    file_changes: list[FileChange]


class SearchHit(Struct):
    """A match of a search, with the text around it."""

    thread_id: str
    kind: str
    snippet: str
    ts: datetime | None
    project: str
    title: str
