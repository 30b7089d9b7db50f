"""Load all the facts of one session, and aggregate them by file, program, tool and error."""

import re
from collections import defaultdict

from msgspec import Struct

from unspool.core.extractors.programs import parse_programs
from unspool.core.extractors.shell_parser import DISPLAY_PROGRAMS
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.types import (
    IS_WRITE,
    Commit,
    Excerpt,
    Fact,
    Failure,
    FileEvent,
    PullRequest,
    Skill,
    Task,
    TestRun,
)
from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Session

_READ_ONLY_PROGRAMS = DISPLAY_PROGRAMS - {"git", "gh", "mkdir", "tee"}
_FILE_WRITE_SYNTAX = re.compile(r"\bsed -i|(?<!2)>")

# In the next two queries, the first column is the location of one representative item.
_PROGRAMS_QUERY = """
    SELECT
        arg_max((log, seq, epoch_ms(ts), item_id), (status = 'failed', ts, seq)), program,
        count(*) AS runs, count(*) FILTER (status = 'failed'), coalesce(sum(duration_ms), 0)
    FROM programs WHERE {condition} GROUP BY program ORDER BY runs DESC, program
"""
_TOOLS_QUERY = """
    SELECT
        arg_max((log, seq, ts, id), (output_size, seq)), tool, count(*),
        count(*) FILTER (status = 'failed'), sum(size), sum(output_size) AS total_output
    FROM raw.judged_items WHERE own AND kind = 'tool' AND NOT wrapper AND {condition}
    GROUP BY tool ORDER BY total_output DESC, tool
"""
# The task list of the log that changed its own list last.
_TASKS_QUERY = """
    SELECT log, seq, ts, item_id, number, text, status FROM raw.task_lists WHERE {condition}
    QUALIFY log = arg_max(log, coalesce(ts, 0)) FILTER (own) OVER () ORDER BY number, seq
"""
# The successful edits and commands after each failure, up to the run of its command that passed.
_RECOVERY_STEPS_QUERY = """
    SELECT r.seq, i.log, i.seq, i.ts, i.id, if(i.action = 'shell', 'command', 'edit'), i.summary
    FROM raw.recoveries r JOIN raw.items i USING (log)
    WHERE i.seq > r.seq AND i.seq <= r.passed_seq AND i.status = 'completed'
        AND i.action IN ('shell', 'edit', 'write') AND {condition}
    ORDER BY i.seq
"""


class ChangedFile(Fact):
    """The total change to one file. Its item is the last write."""

    path: str
    operation: str  # of the last write
    tool: str | None
    writes: int
    added: int
    removed: int
    commit_sha: str | None  # the commit that contains the last write


class UncommittedFile(Fact):
    """A written file that git reports as dirty, or cannot check. Its item is the last write."""

    path: str
    repository: str | None
    status: str | None  # git's two-letter code, such as " M" or "??", or None if it is unknown

    @property
    def state(self) -> str:
        """`status` as a word: unknown, untracked or changed."""
        return {None: "unknown", "??": "untracked"}.get(self.status, "changed")


class ProgramUse(Fact):
    """The runs of one program. Its item is the last failed run, or else the last run."""

    program: str
    runs: int
    failed: int
    duration_ms: int


class ToolUse(Fact):
    """The calls of one tool. Its item is the call with the largest output."""

    tool: str
    calls: int
    failed: int
    input_size: int  # in characters
    output_size: int


class Fix(Struct):
    """The steps between a failure and the next successful run of the same command."""

    failure: Failure
    steps: list[Excerpt]  # edits, and commands that can modify files
    passed: Excerpt  # the successful run


class FailureCluster(Fact):
    """The failures with one program and signature. Its item is the last failure."""

    program: str
    signature: str
    failures: list[Failure]
    fix: Fix | None  # of the last failure that has one


class SessionFacts(Struct):
    """The facts of a session. Events are oldest first, and aggregates are largest first."""

    commits: list[Commit]
    pull_requests: list[PullRequest]
    test_runs: list[TestRun]
    files: list[ChangedFile]  # sorted by path
    tasks: list[Task]
    skills: list[Skill]
    programs: list[ProgramUse]
    failures: list[FailureCluster]
    tools: list[ToolUse]
    uncommitted: list[UncommittedFile] = []
    checked_at: int | None = None  # when git was run for `uncommitted`, or None if it was not


def load_session_facts(snapshot: FactSnapshot, session: Session) -> SessionFacts:
    """Return the facts of all threads of `session`, without running git or gh."""
    condition = snapshot.build_thread_condition(session.threads)
    writes = snapshot.load_facts(FileEvent, f"{IS_WRITE} AND {condition}")
    return SessionFacts(
        commits=snapshot.load_facts(Commit, condition),
        pull_requests=snapshot.load_facts(PullRequest, condition),
        test_runs=snapshot.load_facts(TestRun, condition),
        files=_aggregate_writes(writes),
        tasks=_load_tasks(snapshot, session),
        skills=snapshot.load_facts(Skill, condition),
        programs=_load_aggregates(snapshot, ProgramUse, _PROGRAMS_QUERY, condition),
        failures=_load_failure_clusters(snapshot, condition),
        tools=_load_aggregates(snapshot, ToolUse, _TOOLS_QUERY, condition),
    )


def _get_location(fact: Fact) -> tuple[Thread, int, int, int | None, str | None]:
    """Return the values of the `Fact` fields, to build another fact for the same item."""
    return fact.thread, fact.log, fact.seq, fact.ts, fact.item_id


def _load_tasks(snapshot: FactSnapshot, session: Session) -> list[Task]:
    """Return the session's latest task list. The lists of sub-agents are ignored."""
    condition = snapshot.build_thread_condition(session.main_threads)
    rows = snapshot.fetch_rows(_TASKS_QUERY.format(condition=condition))
    return [Task(snapshot.get_thread(row[0]), *row) for row in rows]


def _load_aggregates[F: Fact](
    snapshot: FactSnapshot, fact_type: type[F], query: str, condition: str
) -> list[F]:
    """Build a `fact_type` from each row of `query`: an item's location, then the other fields."""
    return [
        fact_type(snapshot.get_thread(location[0]), *location, *values)
        for location, *values in snapshot.fetch_rows(query.format(condition=condition))
    ]


def _aggregate_writes(writes: list[FileEvent]) -> list[ChangedFile]:
    """Sum `writes` by file. A renamed file carries its counts to its new path."""
    file_by_path: dict[str, ChangedFile] = {}
    for write in writes:
        file = ChangedFile(
            *_get_location(write),
            path=write.final_path,
            operation=write.operation,
            tool=write.tool,
            writes=1,
            added=write.added,
            removed=write.removed,
            commit_sha=write.commit_sha,
        )
        if previous := file_by_path.pop(write.path, None):
            file.writes += previous.writes
            file.added += previous.added
            file.removed += previous.removed
        file_by_path[file.path] = file
    return [file_by_path[path] for path in sorted(file_by_path)]


def _load_failure_clusters(snapshot: FactSnapshot, condition: str) -> list[FailureCluster]:
    """Group the failures by program and signature. The largest, then the latest, come first."""
    failures_by_error: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for failure in snapshot.load_facts(Failure, condition):
        failures_by_error[failure.program, failure.signature].append(failure)
    if not failures_by_error:
        return []
    steps_by_failure: dict[tuple[int, int], list[Excerpt]] = defaultdict(list)
    for failure_seq, *row in snapshot.fetch_rows(_RECOVERY_STEPS_QUERY.format(condition=condition)):
        step = Excerpt(snapshot.get_thread(row[0]), *row)
        steps_by_failure[step.log, failure_seq].append(step)
    clusters = [
        FailureCluster(
            *_get_location(failures[-1]),
            program=program,
            signature=signature,
            failures=failures,
            fix=_find_last_fix(failures, steps_by_failure),
        )
        for (program, signature), failures in failures_by_error.items()
    ]
    return sorted(clusters, key=lambda cluster: (-len(cluster.failures), -(cluster.ts or 0)))


def _find_last_fix(
    failures: list[Failure], steps_by_failure: dict[tuple[int, int], list[Excerpt]]
) -> Fix | None:
    for failure in reversed(failures):
        if steps := steps_by_failure.get((failure.log, failure.seq)):
            modifying_steps = [step for step in steps[:-1] if _can_modify_files(step)]
            return Fix(failure, modifying_steps, passed=steps[-1])
    return None


def _can_modify_files(step: Excerpt) -> bool:
    if step.kind == "edit" or _FILE_WRITE_SYNTAX.search(step.text):
        return True
    return not _READ_ONLY_PROGRAMS.issuperset(parse_programs(step.text))
