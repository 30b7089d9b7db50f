"""Summaries, the summary tree and insights, which a language model writes."""

from collections.abc import Callable

from unspool.core.common.progress import ProgressCallback
from unspool.core.model.llm import DailySpend, ThreadInsights, ThreadSummary
from unspool.core.model.thread import Thread
from unspool.core.sessions.service import SessionService
from unspool.core.sessions.stores import LocalStores
lazy from unspool.core.llm.budgeted_client import BudgetedClient
lazy from unspool.core.llm.insights import SourcedInsight, extract_insights
lazy from unspool.core.llm.queue import (
    QueueEntry,
    QueuePassResult,
    list_queue_entries,
    requeue_parked_threads,
    run_queue_pass,
)
lazy from unspool.core.llm.thread_reader import ThreadReader
lazy from unspool.core.llm.topics import summarize_thread
lazy from unspool.core.llm.tree import SummaryTree
lazy from unspool.core.llm.tree_builder import TreeBuilder, TreeBuildResult
lazy from unspool.core.search.service import SearchService
lazy from unspool.core.sessions.project import Project


class LlmService:
    """Calls to the configured model, and its stored results.

    Only the methods with a `force` parameter contact the model. `force` overrides the daily budget
    and the cooldown.
    """

    def __init__(
        self,
        stores: LocalStores,
        sessions: SessionService,
        search: SearchService,
        create_reader: Callable[[], ThreadReader],
    ) -> None:
        self._stores = stores
        self._sessions = sessions
        self._search = search
        self._create_reader = create_reader

    def check_configured(self) -> None:
        """Raise an error that explains how to configure a model, unless there is one."""
        self._create_client(force=False)

    def summarize_thread(
        self, thread: Thread, force: bool = False, progress: ProgressCallback | None = None
    ) -> ThreadSummary:
        """Request and store the gist and topics of `thread`."""
        return summarize_thread(self._create_client(force), thread, progress)

    def summarize_queue(
        self, force: bool = False, progress: ProgressCallback | None = None
    ) -> QueuePassResult:
        """Make one pass over the threads that wait for a summary."""
        return run_queue_pass(self._create_client(force), progress)

    def list_queue(self) -> list[QueueEntry]:
        """Return the threads that wait for a summary, in the order of the next pass."""
        return list_queue_entries(self._stores)

    def requeue_threads(self, thread: Thread | None) -> int:
        """Reset the attempts of the parked `thread`, or of all for None. Return their count."""
        return requeue_parked_threads(self._stores, thread)

    def get_spend_today(self) -> DailySpend:
        """Return today's calls, cost and unpriced tokens."""
        return self._stores.annotations.get_spend_today()

    def build_tree(
        self, project: Project, force: bool = False, progress: ProgressCallback | None = None
    ) -> TreeBuildResult:
        """Build or update the summary tree of `project`."""
        return TreeBuilder(self._create_client(force), project).build_tree(progress)

    def load_tree(self) -> SummaryTree:
        """Load the stored summary trees of all projects."""
        return SummaryTree(self._stores, self._sessions, self._search)

    def extract_insights(
        self, threads: list[Thread], force: bool = False, progress: ProgressCallback | None = None
    ) -> None:
        """Request and store the insights of each of `threads`."""
        client = self._create_client(force)
        for index, thread in enumerate(threads):
            if progress:
                progress(index, len(threads))
            extract_insights(client, thread)

    def list_insights(
        self, threads: list[Thread], types: tuple[str, ...] = ()
    ) -> list[SourcedInsight]:
        """Return the stored insights of `threads`, latest thread first. `types` filters them."""
        insights_by_thread = self._stores.annotations.load_llm_records(ThreadInsights)
        results = []
        for thread in sorted(threads, key=lambda thread: -(thread.ended or 0)):
            stored = insights_by_thread.get(thread.id)
            if stored is None:
                continue
            for insight in stored.insights:
                if not types or insight.type in types:
                    results.append(SourcedInsight(thread, insight, stored))
        return results

    def _create_client(self, force: bool) -> BudgetedClient:
        return BudgetedClient(self._stores, self._create_reader(), force=force)
