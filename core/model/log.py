"""The metadata that a reader collects for a log, and the rows that it yields besides items.

The encoded field names are stored in shared targets and in the archive.
"""

from enum import IntEnum
from typing import Any

from msgspec import Struct, field

from unspool.core.model.thread import Edge


class TitleRank(IntEnum):
    """The origin of a title. A higher rank takes precedence."""

    NONE = 0
    GENERATED = 1
    USER_DEFINED = 2


class ThreadMetadata(Struct, omit_defaults=True):
    """The information that a log contains on a thread other than its own."""

    title: str | None = None
    named_at: int = 0  # when `title` was set
    parent_id: str | None = None
    call_id: str | None = None
    archived: bool = False
    projected_items: int | None = None  # the item count in the agent's own database


class BaseLogReference(Struct):
    """The turns before `ordinal` in the log `log`, which a log continues without copying them."""

    log: str
    ordinal: int


class LogMetadata(Struct, omit_defaults=True):
    """The properties of an entire log."""

    thread_id: str | None = None  # None until a record shows that the log contains a thread
    parent_id: str | None = None
    edge: Edge | None = None
    base: BaseLogReference | None = None
    subagent: bool = False
    helper: bool = False
    scripted: bool | None = None
    archived: bool = False
    names_producers: bool = False  # each record has the id of the session that wrote it
    title: str = ""
    title_rank: TitleRank = TitleRank.NONE
    first_prompt: str = field(default="", name="opening")  # even if it is a copy
    cwd: str | None = None
    branch: str | None = None
    repo: str | None = None
    versions: list[str] = []  # of the client
    originator: str | None = None
    format: str = "jsonl"
    created: int | None = None
    continued_in: list[str] = []  # the ids of the threads that continue this one
    summaries: dict[str, str] = {}  # by record id; the record can be in another log
    last_record: str | None = None  # a summary can refer to this id even if it produced no item
    thread_metadata: dict[str, ThreadMetadata] = field(default_factory=dict, name="remarks")
    completed_items: int = 0
    lines: int = 0
    ignored_lines: int = 0


class RecordClaim(Struct, omit_defaults=True, gc=False):
    """One log's occurrence of a record that other logs may also contain.

    `cache.ownership` compares the claims with equal `key` to find the original.
    """

    log: int
    line: int
    key: int
    ts: int | None
    response: bool = False
    copied: bool = False
    producer: str | None = None  # the thread that the record names; used if it has the record too
    weak: bool = False  # `key` is built from counts or times, so unrelated logs can collide


class CounterSample(Struct, omit_defaults=True, gc=False):
    """A sample of an agent's cumulative token counter and rate limits."""

    log: int
    line: int
    ts: int | None
    total_tokens: int | None = None
    last_input_tokens: int | None = None
    context_window: int | None = None
    primary_used_percent: float | None = None
    primary_window_minutes: int | None = None
    secondary_used_percent: float | None = None
    secondary_window_minutes: int | None = None
    plan: str | None = None
    credit_balance: float | None = None


class LogEvent(Struct, omit_defaults=True):
    """An occurrence that is not a message, such as a compaction or an API error."""

    log: int
    line: int
    ts: int | None
    kind: str
    data: dict[str, Any]
    about: str | None = None  # the thread's id, if it is not the log's own thread


class ExternalOutput(Struct):
    """A separate file that contains the full output of the item `seq`."""

    log: int
    seq: int
    name: str
    size: int


class ParseProblem(Struct):
    """A line that is corrupt or has an unknown record type. It stays in the archive."""

    log: int
    line: int
    reason: str
