"""The stored results of language model calls: summaries, insights and the summary tree.

They are stored in the table `written` of annotations.sqlite and cost money to regenerate, so the
only permitted change to these structs is a new optional field.
"""

from typing import ClassVar, Literal, get_args

from msgspec import Struct

from unspool.core.common.formatting import format_count
from unspool.core.model.thread import Thread

Activity = Literal[
    "implementation", "debugging", "planning", "research", "review", "journal", "unknown"
]
InsightType = Literal["pattern", "decision", "blocker", "discovery", "solution"]
INSIGHT_TYPES: tuple[str, ...] = get_args(InsightType)


class Versions(Struct, frozen=True):
    """The versions of the inputs to a model call. Incrementing one makes all results stale.

    The ids of summary nodes include this struct's `repr`, so its names must not change.
    """

    prompt: int = 1
    schema: int = 1
    selection: int = 1  # of the transcript text that is sent
    cache: int = 1


LLM_VERSIONS = Versions()


class LlmRecord(Struct, kw_only=True):
    """Base class of the stored records. The primary key is `kind` and `id`."""

    kind: ClassVar[str]

    id: str
    thread_id: str | None = None
    project_path: str = ""


class ThreadLlmRecord(LlmRecord, kw_only=True):
    """Base class of the records that a model generates from one thread."""

    model: str
    ts: int
    versions: Versions
    extent: str  # `get_thread_extent` at the time when the model had read the entire thread

    def is_current(self, thread: Thread) -> bool:
        """Return whether neither `thread` nor `LLM_VERSIONS` has changed since the model call."""
        return self.versions == LLM_VERSIONS and self.extent == get_thread_extent(thread)


def get_thread_extent(thread: Thread) -> str:
    """Return a string that changes when `thread` grows: its item count and end time."""
    return f"{thread.totals.items} {thread.ended}"


class Topic(Struct):
    """A range of turns on one subject."""

    title: str
    summary: str
    keywords: list[str]
    first_turn: int
    last_turn: int
    turn_id: str  # of the first turn


class ThreadSummary(ThreadLlmRecord, kw_only=True):
    """A thread's one-sentence gist, activity and topics."""

    kind = "summary"

    gist: str
    activity: str
    topics: list[Topic]
    last_item: str  # the id of the last item that was sent to the model


class Insight(Struct):
    """A reusable conclusion from a thread. `type` is an `InsightType`."""

    type: str
    title: str
    body: str
    tags: list[str]
    confidence: float


class ThreadInsights(ThreadLlmRecord, kw_only=True):
    """All insights from one thread."""

    kind = "insights"

    insights: list[Insight]


class SummaryNode(LlmRecord, kw_only=True):
    """A node of the summary tree. `id` is a digest of its input. A leaf summarises messages."""

    kind = "node"

    text: str
    method: str  # prose, bullets, truncated, or verbatim if the input was too short to summarise
    model: str
    ts: int
    level: int = 0
    children: list[str] = []
    first_item: str = ""
    last_item: str = ""
    messages: int = 0

    @property
    def attribution(self) -> str:
        """A phrase that states whether `text` is generated or quoted from the transcript."""
        if self.method in ("prose", "bullets"):
            return f"written by {self.model}"
        return f"its own words, {self.method}"


class SummaryRoot(LlmRecord, kw_only=True):
    """The pointer to the root node of a project's summary tree. `id` is the project's path."""

    kind = "root"

    node: str


class QueuedThread(LlmRecord, kw_only=True):
    """A thread in the summary queue."""

    kind = "waiting"

    position: int
    extent: str = ""  # `get_thread_extent` at the last failure
    attempts: int = 0
    error: str | None = None


class DailySpend(LlmRecord, kw_only=True):
    """The number and cost of one day's model calls. `id` is the local date."""

    kind = "spend"

    calls: int = 0
    cost_usd: float = 0
    unpriced_tokens: int = 0

    def __str__(self) -> str:
        text = f"Today: {format_count(self.calls, 'call')} for ${self.cost_usd:.2f}"
        if self.unpriced_tokens:
            text += f", and {self.unpriced_tokens:,} tokens without a price"
        return f"{text}."
