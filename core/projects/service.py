"""Project memory that needs no language model: summaries, the digest, issues and loops."""

from collections.abc import Callable
from functools import partial
from typing import Any

from unspool.core.facts.service import FactService
from unspool.core.model.thread import Thread
from unspool.core.secrets.masking import get_text_masker
from unspool.core.sessions.service import SessionService
lazy from unspool.core.projects.context import build_context_lines
lazy from unspool.core.projects.digest import Digest, build_digest, count_file_edits
lazy from unspool.core.projects.failure_issues import NewIssue, build_failure_issues
lazy from unspool.core.projects.issues import Issue, load_issues
lazy from unspool.core.projects.loops import LoopRun, load_loop_runs
lazy from unspool.core.sessions.project import Project
lazy from unspool.core.views.plain_summary import render_plain_summary


class ProjectService:
    """Condensed views of a project's sessions.

    Methods with a `raw` parameter truncate text, so they mask it first unless `raw` is true: a
    truncated secret could no longer be recognized.
    """

    def __init__(
        self,
        sessions: SessionService,
        facts: FactService,
        list_failure_clusters: Callable[[str], list[dict[str, Any]]],
    ) -> None:
        """`list_failure_clusters` runs the `failure-clusters` report for a project's path."""
        self._sessions = sessions
        self._facts = facts
        self._list_failure_clusters = list_failure_clusters

    def build_summary(self, thread: Thread, max_tokens: int, raw: bool = False) -> str:
        """Return the messages, last tool calls and changed files of `thread` in `max_tokens`."""
        transcript = self._sessions.load_transcript(thread)
        with self._facts.open_fact_snapshot() as snapshot:
            threads = snapshot.catalog.list_with_subagents(thread)
            edit_counts = count_file_edits(snapshot, threads, since_ms=0)
        read_body = partial(self._sessions.read_body, transcript)
        return render_plain_summary(
            transcript, read_body, list(edit_counts), max_tokens, get_text_masker(raw)
        )

    def build_digest(self, project: Project, raw: bool = False) -> Digest:
        """Return the digest of the recent activity in `project`."""
        with self._facts.open_fact_snapshot() as snapshot:
            return build_digest(snapshot, project, get_text_masker(raw))

    def build_context(
        self, project: Project, issue_or_file: str, effort: bool = False, raw: bool = False
    ) -> list[str]:
        """Return the lines that describe the past work on `issue_or_file`.

        `effort` adds the totals of the sessions that worked on the issue.
        """
        with self._facts.open_fact_snapshot() as snapshot:
            return build_context_lines(
                snapshot, project, issue_or_file, include_effort=effort, mask=get_text_masker(raw)
            )

    def list_issues(self, project: Project) -> list[Issue]:
        """Return the issues of `project`: its `.issues` files, and ids that sessions mention."""
        with self._facts.open_fact_snapshot() as snapshot:
            return load_issues(snapshot, project)

    def list_loops(self, project: Project) -> list[LoopRun]:
        """Return the runs in the `.loops` directory of `project`."""
        with self._facts.open_fact_snapshot() as snapshot:
            return load_loop_runs(snapshot, project)

    def build_failure_issues(
        self, project: Project, min_failure_count: int, limit: int
    ) -> list[NewIssue]:
        """Return new issues for failures that occurred `min_failure_count` times and have none.

        No file is written.
        """
        if not project.sessions:
            return []
        clusters = self._list_failure_clusters(project.path)
        frequent = [cluster for cluster in clusters if cluster["failures"] >= min_failure_count]
        return build_failure_issues(project, frequent, self.list_issues(project))[:limit]
