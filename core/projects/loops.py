"""Load the runs that the little-loops toolkit records in a project's `.loops` directory."""

from msgspec import Struct

from unspool.core.facts.query import FactSnapshot
from unspool.core.sessions.project import Project

# The columns are the fields of `LoopRun`, in order.
_LOOP_RUNS_SQL = """
    SELECT
        name, started, updated, status, r.state, iterations, duration_ms, retries,
        coalesce(list(session_id ORDER BY e.line) FILTER (session_id NOT NULL), []),
        arg_max(data ->> 'error', e.line)
    FROM raw.loop_runs r LEFT JOIN raw.loop_events e USING (log)
    WHERE r.project_path = $path GROUP BY ALL ORDER BY started DESC, name
"""


class LoopRun(Struct):
    """One run of a loop. Times are Unix milliseconds."""

    name: str
    started: int | None
    updated: int | None
    status: str | None
    state: str | None
    iterations: int | None
    duration_ms: int | None
    retries: int
    thread_ids: list[str]
    error: str | None


def load_loop_runs(snapshot: FactSnapshot, project: Project) -> list[LoopRun]:
    """Load the loop runs of `project`, latest first."""
    return [LoopRun(*row) for row in snapshot.fetch_rows(_LOOP_RUNS_SQL, path=project.path)]
