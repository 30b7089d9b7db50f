"""The agent-neutral types for threads, turns, responses and items. Times are Unix milliseconds.

A *log* is one archived file, or the rows of one session in an agent's database. A thread consists
of one log, or of several if the agent continues it in a new file. Turns, responses and items belong
to the log with the key `log`, and `line` is the line at which they start.

Most field names are also DuckDB columns, keys in shared targets and keys of `--json` output, so
renaming one changes a stored format.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct, field


class Kind(StrEnum):
    """The type of an item."""

    PROMPT = "prompt"  # entered by the user
    TASK = "task"  # the instructions of a sub-agent
    SLASH = "slash"  # a slash command
    ANSWER = "answer"
    THINKING = "thinking"
    TOOL = "tool"
    NOTICE = "notice"  # a notification from a background task or from the client
    CONTEXT = "context"  # injected by the client
    COMPACTION = "compaction"
    INTERRUPT = "interrupt"
    ERROR = "error"


# The kinds that are messages of the conversation, each with the role of its author.
MESSAGE_ROLES = {
    Kind.PROMPT: "user",
    Kind.SLASH: "user",
    Kind.TASK: "task",
    Kind.ANSWER: "assistant",
}


class Action(StrEnum):
    """What a tool call does, regardless of the agent's name for the tool."""

    SHELL = "shell"
    READ = "read"
    WRITE = "write"
    EDIT = "edit"
    SEARCH = "search"
    PLAN = "plan"
    WEB = "web"
    MCP = "mcp"
    AGENT = "agent"
    SCRIPT = "script"
    OTHER = "other"


class Status(StrEnum):
    """The outcome of a turn or a tool call."""

    OPEN = "open"
    COMPLETED = "completed"
    FAILED = "failed"
    REFUSED = "refused"
    INTERRUPTED = "interrupted"
    UNANSWERED = "unanswered"


class FactKind(StrEnum):
    """The type of a fact that is extracted from items."""

    COMMIT = "commit"
    PR = "pr"
    TEST = "test"
    FILE = "file"
    SKILL = "skill"
    PROGRAM = "program"
    FAILURE = "failure"
    PLAN = "plan"
    ISSUE = "issue"


class Edge(StrEnum):
    """The relation of a thread to its parent."""

    FORK = "fork"
    CONTINUATION = "continuation"
    SUBAGENT = "subagent"
    SUBAGENT_FORK = "subagent-fork"


class PrecedingEvent(StrEnum):
    """The event that immediately preceded the user's input."""

    ANSWER = "answer"
    INTERRUPT = "interrupt"
    REJECTED_TOOL = "rejected_tool"
    TOOL_ERROR = "tool_error"


class Usage(Struct, omit_defaults=True, gc=False):
    """Token counts."""

    input_tokens: int = 0  # uncached input only
    output_tokens: int = 0  # including reasoning
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def context_tokens(self) -> int:
        """All input tokens, cached or not."""
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total_tokens(self) -> int:
        """All input and output tokens."""
        return self.context_tokens + self.output_tokens


class Response(Usage, kw_only=True):
    """One response of the model's API. The agent can write it as several records."""

    log: int
    line: int
    id: str
    turn: int
    ts: int | None
    model: str | None
    basis: str  # "record", or "counter" if the usage is derived from a cumulative counter
    copied: bool = False
    cache_write_1h_tokens: int = 0
    reasoning_tokens: int = 0
    wasted_output_tokens: int = 0  # of discarded fallback attempts
    speed: str | None = None  # Claude's speed, or Codex's service tier


class Turn(Struct, omit_defaults=True, gc=False):
    """A prompt and all the work that the agent does in response."""

    log: int
    line: int
    number: int
    id: str
    ts: int | None
    ended: int | None
    status: Status
    copied: bool = False
    undone: bool = False  # rewound or reverted
    ordinal: int | None = None  # the agent's own index, which other logs use to refer to the turn
    model: str | None = None
    effort: str | None = None
    first_token_ms: int | None = None


class Item(Struct, omit_defaults=True, gc=False):
    """The metadata of a message, or of a tool call and its result. `Body` has the content."""

    log: int
    seq: int
    id: str
    kind: Kind
    line: int
    offset: int  # the byte offset of its record in the log
    block: int  # its index among the items of that record
    turn: int | None = None
    ts: int | None = None
    copied: bool = False  # the agent marked it as a copy from another thread
    nested: bool = False  # belongs to a sub-agent that has no thread of its own
    summary: str = ""
    size: int = 0  # characters in the message, or in the call's input
    lines: int = 0  # lines in the message, or in the call's output
    digest: int = 0  # equal for equal messages, and for calls with equal input apart from paths
    images: int = 0
    tool: str | None = None
    action: Action | None = None
    call_id: str | None = None
    status: Status | None = None
    exit_code: int | None = None
    duration_ms: int | None = None
    path: str | None = None  # the files read or changed, one per line
    added: int = 0
    removed: int = 0
    gist: str = ""  # a call's most informative output line; for a prompt, the preceding action
    output_size: int = 0
    truncated: bool = False  # the model received only part of the output
    execution_source: str | None = None  # what started the command, if the agent records it
    result_offset: int | None = None  # the byte offset of the result's record
    by_user: bool = False  # a command that the user ran
    wrapper: bool = False  # a script whose calls are all separate items
    in_script: bool = False  # its duration is included in that of the calling script
    skill: str | None = None  # the name of the invoked skill
    feedback: str | None = None  # the reason that the user entered when refusing the call
    after: str | None = None  # the `PrecedingEvent` of user input; None before the agent has acted
    signal: str | None = None  # the rule that classified the user input as a correction
    text: str | None = None  # the full message or shell command, for SQL queries


class Image(Struct):
    """An image in a message or a tool result."""

    media_type: str
    base64: str


class PlanStep(Struct, omit_defaults=True):
    """One task of the agent's plan."""

    text: str
    status: str  # pending, in_progress or completed
    id: str | None = None  # set if the call updates only this task
    unchanged: list[str] = []  # those of "text" and "status" that are placeholders in an update


class Body(Struct, omit_defaults=True):
    """The full content of an item. It is read from the archive, and not stored in the cache."""

    text: str = ""  # the message, command, script, task or content of the written file
    arguments: dict[str, Any] = {}
    diff: str = ""
    steps: list[PlanStep] = []
    skill: str = ""  # the name of the invoked skill, followed by its arguments
    output: str = ""
    first_line: int | None = None  # set if the output is a range of a file's lines
    feedback: str = ""  # the reason that the user entered when refusing the call
    images: list[Image] = []
    # The names of the logs that may contain the full text of a truncated output.
    external_output_logs: list[str] = field(default_factory=list, name="spills")
    path: str | None = None  # the file that was read


type BodyLoader = Callable[[Item], Body]


class Totals(Usage, kw_only=True):
    """The sums over a thread's own records. Records copied from another thread are excluded."""

    turns: int = 0
    prompts: int = 0
    responses: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    items: int = 0
    commits: int = 0
    test_runs: int = 0
    corrections: int = 0  # as detected by the rules; the user's labels do not change this count
    cost_usd: float = 0.0  # at list prices, excluding `unpriced_tokens`
    unpriced_tokens: int = 0

    def __add__(self, other: Totals) -> Totals:
        names = self.__struct_fields__
        return Totals(**{name: getattr(self, name) + getattr(other, name) for name in names})


class LastTest(Struct, gc=False):
    """The result of a thread's latest test run."""

    passed: int | None
    failed: int  # including errors
    ts: int | None


class TaskCount(Struct, gc=False):
    """The progress of a thread's latest plan."""

    done: int
    total: int
    ts: int | None


class Badges(Struct, omit_defaults=True):
    """The facts that the session list displays in addition to `Totals`."""

    pull_requests: list[int] = []
    last_test: LastTest | None = None
    tasks: TaskCount | None = None

    def __add__(self, other: Badges) -> Badges:
        """Merge the pull requests, and use the later test run and plan. `other` wins a tie."""
        test_runs = filter(None, (other.last_test, self.last_test))
        task_counts = filter(None, (other.tasks, self.tasks))
        return Badges(
            pull_requests=sorted({*self.pull_requests, *other.pull_requests}),
            last_test=max(test_runs, key=lambda test_run: test_run.ts or 0, default=None),
            tasks=max(task_counts, key=lambda task_count: task_count.ts or 0, default=None),
        )


class Thread(Struct, kw_only=True, omit_defaults=True):
    """One conversation of a session or a sub-agent, merged over all sources that contain it."""

    id: str
    agent: str
    logs: list[str]  # log names, oldest first
    lineage_id: str = ""  # the root of its chain of parents
    parent_id: str | None = None
    edge: Edge | None = None
    ambiguous: bool = False  # the logs do not determine whether it or its parent is the original
    cycle: bool = False  # its parent link was removed to break a cycle
    depth: int = 0
    subagent: bool = False
    helper: bool = False  # started by the client for internal use, such as a warm-up
    scripted: bool = False  # run non-interactively
    call_id: str | None = None  # the parent's tool call that launched it
    title: str = ""
    named: bool = False  # `title` is a name or a summary, and not the first prompt
    label: str = ""  # the text that distinguishes it from its parent
    cwd: str | None = None
    project: str = ""
    project_path: str = ""
    branch: str | None = None
    repo: str | None = None
    model: str | None = None
    effort: str | None = None
    versions: list[str] = []  # of the client
    originator: str | None = None
    started: int | None = None
    ended: int | None = None
    totals: Totals = field(default_factory=Totals)
    badges: Badges = field(default_factory=Badges)
    size: int = 0  # the bytes in its logs
    source_id: str = ""
    path: str = ""
    gone: bool = False  # deleted from the source, so only the archive has it
    elsewhere: bool = False  # read from a target or from another machine's archive
    archived: bool = False  # archived in the agent's own interface
    in_window: bool = True  # started within `window_days`
    pending: bool = False  # discovered, but not parsed yet


class Tag(Struct, frozen=True):
    """An annotation on a thread, turn or item: a tag, or a name, note or correction label."""

    subject_kind: str
    subject_id: str
    key: str
    value: str | None = None
    thread_id: str | None = None  # the subject itself, or the thread that contains it
    author: str = ""
    ts: int = 0

    def __str__(self) -> str:
        return self.key if self.value is None else f"{self.key}={self.value}"


def find_launching_thread(thread: Thread, threads: Mapping[str, Thread]) -> Thread:
    """Return `thread`, or for a sub-agent its nearest ancestor in `threads` that is not one.

    A sub-agent can only be resumed through that ancestor.
    """
    while thread.subagent and (parent := threads.get(thread.parent_id or "")):
        thread = parent
    return thread
