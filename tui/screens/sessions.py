"""The Sessions tab: the search box, the session list, the lineage tree and the transcript."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import override

from textual import on
from textual.containers import Horizontal
from textual.widgets import Input, Static

from unspool.core.common.text import to_single_line
from unspool.core.model.thread import Thread
from unspool.core.sessions.transcript import ItemKey
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.render.session_rows import HitRow, SuggestionRow, TreeDetailRow
from unspool.tui.screens.tab import TabScreen
from unspool.tui.state import ExplorerState, RecentInput
from unspool.tui.widgets.lineage_tree import DetailKind, LineageTree
from unspool.tui.widgets.row_view import RowView
from unspool.tui.widgets.search_box import SearchBox
from unspool.tui.widgets.session_list import NO_MATCHES, SessionList, count_visible_hits
from unspool.tui.widgets.transcript_pane import TranscriptPane
from unspool.tui.workers import SerialExecutor, WorkerGroup, background_task
lazy from unspool.core.search.results import SearchResults
lazy from unspool.tui.dialogs.prompts import MenuDialog, MenuOption

# Previews and spelling suggestions wait this long, so that they never delay the next key's hits.
_TYPING_PAUSE_SECONDS = 0.2
# The first preview imports DuckDB, which would delay the first frame of the list.
_FIRST_PREVIEW_DELAY_SECONDS = 0.04
_PATTERN_SCAN_SECONDS = 0.15  # between updates of the list during a regular expression's scan


class SessionsScreen(TabScreen):
    """Searches as the user types, and previews the session or the hit under the list's cursor."""

    BINDINGS = [*keys.SESSIONS_TAB]
    AUTO_FOCUS = "#sessions"

    def __init__(self, state: ExplorerState, initial_thread_id: str | None) -> None:
        self.search_box = SearchBox(state)
        self.session_list = SessionList(state)
        self.lineage_tree = LineageTree(state)
        self.pane = TranscriptPane(state)
        super().__init__(
            state,
            sidebar_lists=[self.session_list, self.lineage_tree],
            main_pane=self.pane,
            toolbar=Horizontal(Static("/", id="slash"), self.search_box, id="search-line"),
        )
        self._initial_thread_id = initial_thread_id
        self._executor = SerialExecutor()
        self._preview_key: Hashable = None  # of the row that the pane shows
        self._listed_query = ""  # the query whose results the list shows
        self._opens_first_result = False  # Enter was pressed before the results arrived
        self._back_callback: Callable[[], Awaitable[None]] | None = None

    def on_mount(self) -> None:
        self._is_stale = False  # the list is filled here, and the preview after the first frame
        self._show_all_sessions()
        self.call_after_refresh(self._show_first_thread)

    def on_screen_suspend(self) -> None:
        self.state.last_read_thread = self.pane.thread

    def _show_first_thread(self) -> None:
        thread = self.state.catalog.threads.get(self._initial_thread_id or "")
        if thread:
            self.open_thread(thread)
        else:
            self._update_preview(delay_seconds=_FIRST_PREVIEW_DELAY_SECONDS)

    def open_thread(
        self,
        thread: Thread,
        item_key: ItemKey | None = None,
        *,
        on_back: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Clear the search, and focus the transcript of `thread`, at `item_key` if set.

        Esc then calls `on_back`, unless the user has moved to the list or the search box.
        """
        self._back_callback = on_back
        with self.search_box.prevent(Input.Changed):
            self.search_box.value = ""
        self.workers.cancel_group(self, WorkerGroup.SEARCH)
        self.session_list.project_path = None
        self._show_all_sessions()
        self.session_list.go_to_session(self.state.catalog.get_session(thread))
        self._preview_key = self._get_row_key()
        if item_key:
            self.pane.open_item(thread, item_key)
        else:
            self.pane.open_thread(thread)
        self.set_focus(self.pane.view)

    def set_query(self, query: str) -> None:
        """Search for `query`, and focus the list."""
        self.search_box.value = query
        self.set_focus(self.session_list)

    @override
    def get_cursor_context(self) -> CursorContext | None:
        if self.focused is self.lineage_tree:
            return self.lineage_tree.get_cursor_context()
        is_on_hit = isinstance(self.session_list.current_row, HitRow)
        if self.focused is self.session_list and not is_on_hit:
            return self.session_list.get_cursor_context()
        return self.pane.get_cursor_context()

    @override
    def load_data(self) -> None:
        self._update_list(is_user_edit=False)
        self.pane.reload_thread()

    # The list and the search

    def _show_all_sessions(self) -> None:
        self._listed_query = ""
        self._list_all_sessions()
        self.pane.clear_highlights()

    def _list_all_sessions(self) -> None:
        self.session_list.placeholder = self.state.describe_empty_history()
        self.session_list.show_sessions(self.state.catalog.sessions, is_filtered=False)

    @on(Input.Changed, "#search")
    @on(SessionList.ProjectFilterChanged)
    def _apply_query(self) -> None:
        self._update_list(is_user_edit=True)

    def _update_list(self, *, is_user_edit: bool) -> None:
        """Fill the list after the user edited the query, or after the history changed."""
        query = self.search_box.value
        if query.strip() or self.session_list.project_path:
            self._run_search(query, is_new_query=is_user_edit or query != self._listed_query)
            return
        self.workers.cancel_group(self, WorkerGroup.SEARCH)
        if self._listed_query:
            self._show_all_sessions()
        else:
            self._list_all_sessions()  # without clearing the highlights of the find box
        self._update_preview(is_background_update=not is_user_edit)
        self.refresh_bindings()

    @background_task(WorkerGroup.SEARCH, exclusive=True)
    async def _run_search(self, query: str, *, is_new_query: bool) -> None:
        """List the hits of `query`, or the matching sessions if it has only filters."""
        history = self.state.history
        session_list = self.session_list
        project_path = session_list.project_path
        filters = [("project", project_path)] if project_path else []
        list_height = session_list.size.height

        def find_hits() -> SearchResults | None:
            if not history.search.has_words(query):
                return None
            results = history.search.run_query(query, filters)
            results.prefetch_hits(count_visible_hits(results, list_height))
            return results

        session_list.placeholder = NO_MATCHES
        results = await self._executor.run_call(find_hits)
        if results is None:
            sessions = await self._executor.run_call(history.search.list_sessions, query, filters)
            session_list.show_sessions(sessions, is_filtered=True)
        else:
            warnings = [to_single_line(warning, 400) for warning in results.query.warnings]
            session_list.placeholder = "\n\n".join([NO_MATCHES, *warnings])
            session_list.show_results(results, preserve_position=not is_new_query)
        self._listed_query = query
        if is_new_query:
            self._preview_key = None
            self._update_preview(delay_seconds=_TYPING_PAUSE_SECONDS)
        else:
            self._update_preview(is_background_update=True)
        if self._opens_first_result:
            self._open_current_row()
        self.refresh_bindings()
        if results:
            self._continue_search(results)

    @background_task(WorkerGroup.SEARCH_FOLLOW_UP, exclusive=True)
    async def _continue_search(self, results: SearchResults) -> None:
        """Finish the scan for a regular expression. Without hits, suggest a corrected query."""
        session_list = self.session_list
        while not results.is_complete and session_list.results is results:
            await self._executor.run_call(results.scan_patterns, _PATTERN_SCAN_SECONDS)
            if session_list.results is results:
                session_list.rebuild_rows()
                self._update_preview()
        if results.groups or results.query.warnings:
            return
        await asyncio.sleep(_TYPING_PAUSE_SECONDS)
        find_suggestion = self.state.history.search.find_spelling_suggestion
        suggestion = await self._executor.run_call(find_suggestion, results.query.text)
        if suggestion and session_list.results is results:
            session_list.show_suggestion(suggestion)

    def _ignore_error(self, error: Exception) -> None:
        """Ignore a failed warm-up. The first search reports the same error."""

    @background_task(WorkerGroup.SEARCH_WARM_UP, exclusive=True, on_error=_ignore_error)
    async def _warm_up_index(self) -> None:
        """Import the search modules and open the index while the user types the first letters."""
        await self._executor.run_call(lambda: self.state.history.search.run_query(""))

    @on(SearchBox.MoveRequested)
    def _move_list_cursor(self, message: SearchBox.MoveRequested) -> None:
        self.session_list.action_move(message.direction)

    @on(SearchBox.PageRequested)
    def _page_list(self, message: SearchBox.PageRequested) -> None:
        self.session_list.action_page(message.page_count)

    @on(SearchBox.RecentMenuRequested)
    @background_task(WorkerGroup.ACTION)
    async def _show_recent_searches(self, message: SearchBox.RecentMenuRequested) -> None:
        options = [MenuOption(query) for query in message.queries]
        index = await self.app.push_screen_wait(MenuDialog("Recent searches", options))
        if index is not None:
            self.search_box.value = message.queries[index]
        self.search_box.start_editing()

    @on(Input.Submitted, "#search")
    def _submit_query(self) -> None:
        query = self.search_box.value
        if query.strip() and query != self._listed_query:
            self._opens_first_result = True
            self.set_focus(self.pane.view)  # so that keys typed ahead are not added to the query
        elif self.session_list.results:
            self.session_list.action_activate()
        else:
            self.set_focus(self.session_list)

    @on(RowView.Activated, "#sessions")
    def _open_current_row(self) -> None:
        self._opens_first_result = False
        row = self.session_list.current_row
        if isinstance(row, SuggestionRow):
            self.search_box.value = row.text
            self.search_box.action_end()
        elif row is None:
            self.search_box.start_editing()
        else:
            self.state.add_recent_input(RecentInput.SEARCHES, self.search_box.value)
            self._update_preview()
            self.pane.reload_thread()  # at once, even if a preview waits for a pause in the typing
            self.set_focus(self.pane.view)

    # The preview

    @on(RowView.Highlighted, "#sessions")
    def _preview_current_row(self) -> None:
        self._update_preview()

    def _get_row_key(self) -> Hashable:
        row = self.session_list.current_row
        return row.key if row else None

    def _should_update_preview(self, is_background_update: bool) -> bool:
        thread = self.pane.thread
        if thread is None or thread.id not in self.state.catalog.threads:
            return True
        if is_background_update and self.focused is not self.session_list:
            return False  # new data alone never replaces the thread that the user is reading
        return self._get_row_key() != self._preview_key

    def _update_preview(
        self, *, delay_seconds: float = 0, is_background_update: bool = False
    ) -> None:
        """Show the session or the hit under the list's cursor in the pane."""
        if not self._should_update_preview(is_background_update):
            return
        self._preview_key = self._get_row_key()
        row = self.session_list.current_row
        session = self.session_list.current_session
        results = self.session_list.results
        if results:
            query = results.query.text
            self.pane.highlight_matches(query, results.matcher, delay_seconds=delay_seconds)
        if isinstance(row, HitRow):
            self._preview_hit(row, delay_seconds)
        elif results is None or session is None:
            thread = session.primary_thread if session else None
            self.pane.open_thread(thread, delay_seconds=delay_seconds)

    def _preview_hit(self, row: HitRow, delay_seconds: float) -> None:
        hit = row.hit
        if not hit:
            return
        document = row.results.get_metadata_document(hit)  # a title, a note or a topic
        if document:
            self.pane.open_subject(hit.thread, document.subject_id, delay_seconds=delay_seconds)
        else:
            key = (hit.log.key, hit.seq)
            self.pane.open_item(hit.thread, key, hit_kind=hit.kind, delay_seconds=delay_seconds)

    # The lineage tree

    @on(TranscriptPane.ThreadLoaded)
    def _update_lineage_tree(self) -> None:
        self.lineage_tree.show_thread(self.pane.thread, self.pane.transcript)

    @on(RowView.Highlighted, "#lineage")
    def _preview_lineage_row(self) -> None:
        row = self.lineage_tree.current_row
        transcript = self.pane.transcript
        if isinstance(row, TreeDetailRow) and row.kind == DetailKind.REWIND and transcript:
            turn_number = min(row.number, len(transcript.turns))
            self.pane.view.go_to_turn(transcript.turns[turn_number - 1])
        elif row:
            self.pane.open_thread(row.thread)

    @on(RowView.Activated, "#lineage")
    def _open_lineage_row(self) -> None:
        row = self.lineage_tree.current_row
        if isinstance(row, TreeDetailRow) and row.kind == DetailKind.VERSION:
            self.pane.open_version(row.thread, row.number)
        self.set_focus(self.pane.view)

    # Keys

    @override
    def on_descendant_focus(self) -> None:
        # Textual also calls the handler of `TabScreen`.
        if self.focused in (self.session_list, self.search_box):
            self._back_callback = None
        self.session_list.is_controlled_externally = self.focused is self.search_box
        self.session_list.refresh()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "go_back":
            return bool(
                self.focused is not self.session_list
                or self.is_enlarged
                or self.search_box.value
                or self.session_list.selected_ids
                or self.state.diff_base
            )
        if action == "start_search":
            return not isinstance(self.focused, Input)
        if action in ("start_find", "cycle_detail_level", "toggle_following"):
            return self.pane.thread is not None
        return super().check_action(action, parameters)

    def action_start_search(self) -> None:
        self.set_enlarged(False)
        self.search_box.start_editing()
        self._warm_up_index()

    def action_start_find(self) -> None:
        self.pane.open_find_box()

    def action_cycle_detail_level(self) -> None:
        self.pane.cycle_detail_level()

    def action_toggle_following(self) -> None:
        self.pane.toggle_following()

    @override
    def action_go_back(self) -> None:
        """Leave the innermost temporary state, from a mouse selection out to the diff base."""
        if self.selections:
            self.clear_selection()
        elif self.pane.has_focus_within and self.pane.try_go_back():
            pass
        elif self._back_callback and not self.is_enlarged:
            self.app.call_later(self._back_callback)
            self._back_callback = None
            self.set_focus(self.session_list)
        elif self.is_enlarged or self.focused not in (self.session_list, self.search_box):
            super().action_go_back()
        elif self.search_box.value or self.focused is self.search_box:
            self.search_box.value = ""
            self.set_focus(self.session_list)
        else:
            self.session_list.selected_ids.clear()
            self.state.set_diff_base(None)
        self.refresh_bindings()
