"""The facts screen: a session's commits, files, tests and other facts, beside its transcript."""

from collections.abc import Hashable
from functools import partial
from typing import override

from textual.content import Content

from unspool.core.common.text import to_single_line
from unspool.core.facts.session_facts import SessionFacts, UncommittedFile
from unspool.core.facts.types import Fact
from unspool.core.model.thread import Thread
from unspool.core.views.clipboard_items import ClipboardItem
from unspool.tui.cursor_context import CursorContext
from unspool.tui.render.fact_rows import FactRow, build_fact_rows
from unspool.tui.screens.list_detail import ItemReference, ListDetailScreen, ReferenceList
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.transcript_pane import TranscriptPane
from unspool.tui.workers import WorkerGroup, background_task, run_in_thread


class FactList(ReferenceList):
    """Lists the facts of the session that contains `thread`."""

    def __init__(self, state: ExplorerState, thread: Thread, initial_row_key: Hashable) -> None:
        super().__init__(state)
        self._thread = thread
        self._initial_row_key = initial_row_key
        self._uncommitted_files: list[UncommittedFile] = []
        title = state.catalog.get_session(thread).primary_thread.title
        self.border_title = Content(to_single_line(title))

    @property
    def current_fact(self) -> Fact | None:
        """The fact under the cursor."""
        row = self.current_row
        return row.fact if isinstance(row, FactRow) else None

    def on_mount(self) -> None:
        self._load_enriched_facts()

    @override
    @background_task(WorkerGroup.LOAD, exclusive=True)
    async def load_rows(self) -> None:
        load_facts = self._state.history.facts.load_session_facts
        facts = await self._executor.run_call(load_facts, self._thread)
        facts.uncommitted = self._uncommitted_files
        self._show_facts(facts)

    @background_task(WorkerGroup.GIT)
    async def _load_enriched_facts(self) -> None:
        """Query git and gh once, in parallel with `load_rows`, because they can take seconds."""
        self.border_subtitle = "querying git…"
        try:
            load_facts = partial(self._state.history.facts.load_enriched_facts, self._thread)
            facts = await run_in_thread(load_facts)
        finally:
            self.border_subtitle = None
        self._uncommitted_files = facts.uncommitted
        self._show_facts(facts)

    def _show_facts(self, facts: SessionFacts) -> None:
        self.placeholder = "This session called no tool, so it has no facts."
        self.set_rows(list(build_fact_rows(facts)))
        if self._initial_row_key is not None:
            index = self.find_row_index(self._initial_row_key)
            self._initial_row_key = None
            if index is not None:
                self.move_cursor(index, post_message=False)
        self.post_message(self.Highlighted(self))

    @override
    def get_reference(self) -> ItemReference | None:
        fact = self.current_fact
        return ItemReference(fact.thread, (fact.log, fact.seq)) if fact else None

    @override
    def get_cursor_context(self) -> CursorContext | None:
        fact = self.current_fact
        if fact is None:
            return None
        items = [ClipboardItem.from_text(name, text) for name, text in fact.list_copyable_values()]
        return CursorContext(fact.thread, clipboard_items=items)


class FactsScreen(ListDetailScreen):
    """Opens over a tab, with the cursor on the row with `initial_row_key` if there is one."""

    DISABLED_ACTIONS = ("show_facts",)

    def __init__(
        self, state: ExplorerState, thread: Thread, initial_row_key: Hashable = None
    ) -> None:
        super().__init__(state, FactList(state, thread, initial_row_key), TranscriptPane(state))
        self._session_thread_id = thread.id

    @override
    def clone_screen(self) -> FactsScreen | None:
        thread = self.state.catalog.threads.get(self._session_thread_id)
        if thread is None:  # the session has been forgotten
            return None
        row = self.reference_list.current_row
        return FactsScreen(self.state, thread, initial_row_key=row.key if row else None)

    @override
    def leave_screen(self) -> None:
        self.app.pop_screen()
