"""One struct for each kind of fact.

The field names are public: they are the columns of the fact's view (see docs/sql.md), and the keys
that `serialize_fact` writes to `--json` output. Renaming a field breaks both.
"""

from typing import ClassVar, override

from msgspec import Struct

from unspool.core.common.dates import format_iso_timestamp
from unspool.core.common.json_values import Record
from unspool.core.model.thread import FactKind, Thread

IS_WRITE = "operation <> 'read'"  # the SQL condition for a file event that changes the file

_INTERNAL_FIELDS = ("thread", "log")
_COPY_LABEL_BY_FIELD = {
    "sha": "sha",
    "url": "link",
    "path": "path",
    "signature": "error",
    "text": "text",
    "program": "program",
    "tool": "tool name",
}


class Fact(Struct):
    """The base class of facts. `log` and `seq` identify the source item in `thread`."""

    view: ClassVar[str]  # the SQL view that `FactSnapshot.load_facts` reads

    thread: Thread
    log: int
    seq: int
    ts: int | None
    item_id: str | None

    def describe(self) -> str:
        """Return the text that represents the fact in a listing."""
        raise NotImplementedError

    def list_copyable_values(self) -> list[tuple[str, str]]:
        """Return the label and text of each non-empty field that the copy menu offers."""
        values = [(label, getattr(self, name, "")) for name, label in _COPY_LABEL_BY_FIELD.items()]
        return [(label, text) for label, text in values if text]


def _join_parts(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def _wrap_in_parentheses(text: str | None) -> str:
    return f"({text})" if text else ""


class Commit(Fact):
    """A commit. `parent`, `author` and `files` come from git. Field names are public."""

    view = "commits"

    sha: str
    subject: str
    branch: str | None
    action: str
    folder: str | None
    parent: str | None
    author: str | None
    files: list[str] | None
    checked_at: int | None

    @override
    def describe(self) -> str:
        action = f"({self.action})" if self.action != "commit" else ""
        return _join_parts(self.sha[:7], self.subject, action)


class PullRequest(Fact):
    """An action on a pull request. `title` and `state` come from gh. Field names are public."""

    view = "pull_requests"

    number: int | None
    action: str
    repo: str | None
    url: str | None
    title: str | None
    state: str | None
    checked_at: int | None

    @override
    def describe(self) -> str:
        name = f"{self.repo or ''}#{self.number or '?'}"
        return _join_parts(f"{self.action} {name}", self.title, _wrap_in_parentheses(self.state))


class TestRun(Fact):
    """The result of one test run. Field names are public."""

    __test__ = False  # stops pytest from collecting this class
    view = "test_runs"

    runner: str
    command: str
    ok: bool
    passed: int | None
    failed: int
    errored: int
    skipped: int
    duration_ms: int | None
    failing: list[str]
    branch: str | None

    @property
    def result(self) -> str:
        """The non-zero counts as text, such as `1 failed, 2 passed`."""
        counts = {
            "failed": self.failed,
            "errored": self.errored,
            "passed": self.passed,
            "skipped": self.skipped,
        }
        return ", ".join(f"{count} {label}" for label, count in counts.items() if count) or "passed"

    @override
    def describe(self) -> str:
        return _join_parts(self.result, self.command)


class FileEvent(Fact):
    """One read, write, edit or deletion of a file. Field names are public."""

    view = "file_events"

    path: str
    operation: str
    added: int
    removed: int
    moved_to: str | None
    tool: str | None
    commit_sha: str | None

    @property
    def final_path(self) -> str:
        """The path of the file after the operation."""
        return self.moved_to or self.path

    @override
    def describe(self) -> str:
        parts = [f"{self.operation} {self.path}"]
        if self.moved_to:
            parts.append(f"→ {self.moved_to}")
        if self.added or self.removed:
            parts.append(f"+{self.added} −{self.removed}")
        if self.commit_sha:
            parts.append(f"in {self.commit_sha[:7]}")
        return _join_parts(*parts)


class Skill(Fact):
    """One invocation of a skill or slash command. Field names are public."""

    view = "skills"

    name: str
    arguments: str
    via: str
    built_in: bool
    outcome: str | None
    duration_ms: int | None

    @override
    def describe(self) -> str:
        return _join_parts(f"/{self.name}", self.arguments, _wrap_in_parentheses(self.outcome))


class ProgramRun(Fact):
    """One program in a shell call. Field names are public."""

    view = "programs"

    program: str
    status: str
    exit_code: int | None
    duration_ms: int | None

    @override
    def describe(self) -> str:
        return _join_parts(
            self.program, f"exit {self.exit_code}" if self.exit_code else self.status
        )


class Failure(Fact):
    """One failed tool call. Field names are public."""

    view = "failures"

    program: str
    signature: str
    summary: str
    exit_code: int | None
    skill: str | None

    @override
    def describe(self) -> str:
        return _join_parts(self.program, self.signature)


class Task(Fact):
    """The last state of one task in the agent's plan. Field names are public."""

    view = "tasks"

    number: int | None
    text: str
    status: str

    @override
    def describe(self) -> str:
        return _join_parts(self.text, f"({self.status.replace('_', ' ')})")


class IssueLink(Fact):
    """A reference from a thread to an issue. Field names are public."""

    view = "issue_links"

    issue: str
    evidence: str

    @override
    def describe(self) -> str:
        return _join_parts(self.issue, f"({self.evidence})")


class Excerpt(Fact):
    """A plain item, such as a prompt or a command, listed like a fact. Field names are public."""

    kind: str  # a value of the `kind:` filter
    text: str

    @override
    def describe(self) -> str:
        return self.text


FACT_TYPES: dict[str, type[Fact]] = {
    FactKind.COMMIT: Commit,
    FactKind.PR: PullRequest,
    FactKind.TEST: TestRun,
    FactKind.FILE: FileEvent,
    FactKind.SKILL: Skill,
    FactKind.PROGRAM: ProgramRun,
    FactKind.FAILURE: Failure,
    FactKind.PLAN: Task,
    FactKind.ISSUE: IssueLink,
}
_KIND_BY_FACT_TYPE = {fact_type: kind for kind, fact_type in FACT_TYPES.items()}


def is_timestamp_field(name: str) -> bool:
    """Return whether the field `name` is a timestamp in SQL, and milliseconds in its struct."""
    return name == "ts" or name.endswith("_at")


def serialize_fact(fact: Fact) -> Record:
    """Return the `--json` record of `fact`, with its fields under their own names."""
    thread = fact.thread
    record: Record = {
        "thread_id": thread.id,
        "kind": _KIND_BY_FACT_TYPE.get(type(fact)),  # an `Excerpt` overrides this with its field
        "snippet": fact.describe().lstrip().partition("\n")[0],
    }
    for name in fact.__struct_fields__:
        if name not in _INTERNAL_FIELDS:
            value = getattr(fact, name)
            record[name] = format_iso_timestamp(value) if is_timestamp_field(name) else value
    return record | {
        "lineage_id": thread.lineage_id,
        "agent": thread.agent,
        "project": thread.project,
        "session_title": thread.title,
    }
