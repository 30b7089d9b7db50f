"""Load the data of the Project tab, which comes from several services."""

from msgspec import Struct

from unspool.core.facts.session_facts import UncommittedFile
from unspool.core.history.history import History
from unspool.core.llm.insights import SourcedInsight
from unspool.core.llm.queue import QueueEntry
from unspool.core.llm.tree import SummaryTree
from unspool.core.model.llm import DailySpend, SummaryNode
from unspool.core.projects.digest import Digest
from unspool.core.projects.issues import Issue
from unspool.core.projects.loops import LoopRun
from unspool.core.sessions.project import Project


class ProjectOverview(Struct):
    """The digest, issues, loops and stored model output of one project."""

    project: Project
    digest: Digest
    issues: list[Issue]
    loops: list[LoopRun]
    tree: SummaryTree
    root: SummaryNode | None
    insights: list[SourcedInsight]
    queue: list[QueueEntry] | None  # None if no model is configured
    spent: DailySpend
    uncommitted: list[UncommittedFile] = []  # added by the caller, because git can take seconds


def load_project_overview(history: History, path: str) -> ProjectOverview:
    """Load the overview of the project at `path`, unmasked and without calling git."""
    project = history.sessions.resolve_project(path)
    tree = history.llm.load_tree()
    queue = None
    if history.settings.model:
        entries = history.llm.list_queue()
        queue = [entry for entry in entries if entry.thread.project_path == project.path]
    return ProjectOverview(
        project=project,
        digest=history.projects.build_digest(project, raw=True),
        issues=history.projects.list_issues(project),
        loops=history.projects.list_loops(project),
        tree=tree,
        root=tree.get_root(project.path),
        insights=history.llm.list_insights(project.threads),
        queue=queue,
        spent=history.llm.get_spend_today(),
    )
