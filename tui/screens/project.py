"""The Project tab: one project's digest, issues, loops and summary tree."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, override

from textual.app import ComposeResult
from textual.content import Content

from unspool.core.common.text import to_single_line
from unspool.core.facts.session_facts import UncommittedFile
from unspool.core.history.project_overview import ProjectOverview, load_project_overview
from unspool.core.llm.tree import TreeMessage
from unspool.core.model.llm import SummaryNode
from unspool.core.sessions.project import find_current_project_path
from unspool.core.views.clipboard_items import ClipboardItem
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.dialogs.prompts import InputDialog, MenuDialog, MenuOption
from unspool.tui.dialogs.viewer import PageRow
from unspool.tui.notifications import show_notification
from unspool.tui.render.markdown import render_markdown
from unspool.tui.render.project_rows import ProjectEntryRow, ProjectRowBuilder
from unspool.tui.render.row import ListRow
from unspool.tui.screens.list_detail import ItemReference, ListDetailScreen, ReferenceList
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.row_view import RowView
from unspool.tui.widgets.transcript_pane import TranscriptPane
from unspool.tui.workers import SerialExecutor, WorkerGroup, background_task
lazy from unspool.tui.actions.llm import build_summary_tree

_MAX_MESSAGE_COUNT = 200  # listed below one node of the summary tree


class ProjectList(ReferenceList):
    """Lists the overview of one project, with rows that expand."""

    BINDINGS = [*keys.PROJECT]

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self._project_path: str | None = None
        self._overview: ProjectOverview | None = None
        self._uncommitted_files: list[UncommittedFile] = []
        self._expanded_ids: set[Hashable] = set()
        self._messages_by_node_id: dict[str, list[TreeMessage]] = {}
        self._git_executor = SerialExecutor()

    @property
    def current_entry(self) -> ProjectEntryRow | None:
        """The entry under the cursor."""
        row = self.current_row
        return row if isinstance(row, ProjectEntryRow) else None

    def _find_default_project_path(self) -> str | None:
        """Return the project of the working directory, or else of the thread that was last read."""
        thread = self._state.last_read_thread
        fallback_path = thread.project_path if thread else None
        return find_current_project_path(self._state.catalog) or fallback_path

    def _show_load_error(self, error: Exception) -> None:
        self._overview = None
        self.placeholder = self._state.recover_from_error(error)
        self._rebuild_rows()

    @override
    @background_task(WorkerGroup.LOAD, exclusive=True, on_error=_show_load_error)
    async def load_rows(self) -> None:
        self._project_path = self._project_path or self._find_default_project_path()
        overview = await self._executor.run_call(
            load_project_overview, self._state.history, self._project_path or "."
        )
        self._overview = overview
        self._rebuild_rows()
        self._load_uncommitted_files(overview)

    @background_task(WorkerGroup.GIT, exclusive=True)
    async def _load_uncommitted_files(self, overview: ProjectOverview) -> None:
        list_files = self._state.history.facts.list_uncommitted_files
        threads = overview.project.threads
        self._uncommitted_files = await self._git_executor.run_call(list_files, threads)
        self._rebuild_rows()

    @background_task(WorkerGroup.LOAD)
    async def _load_node_messages(
        self, node: SummaryNode, iter_messages: Callable[[SummaryNode], Iterator[TreeMessage]]
    ) -> None:
        messages = await self._executor.run_call(
            lambda: list(islice(iter_messages(node), _MAX_MESSAGE_COUNT))
        )
        self._messages_by_node_id[node.id] = messages
        if messages:
            self._rebuild_rows()
        else:
            show_notification(self, "No message matches.")

    def _rebuild_rows(self) -> None:
        rows: list[ListRow] = []
        if overview := self._overview:
            overview.uncommitted = self._uncommitted_files
            self.border_title = Content(to_single_line(overview.project.name))
            rows += ProjectRowBuilder(
                overview, self._state.catalog, self._expanded_ids, self._messages_by_node_id
            )
        self.set_rows(rows)
        self.post_message(self.Highlighted(self))

    @override
    def get_reference(self) -> ItemReference | None:
        entry = self.current_entry
        return ItemReference(entry.thread, entry.item_key) if entry and entry.thread else None

    @override
    def get_cursor_context(self) -> CursorContext | None:
        entry = self.current_entry
        overview = self._overview
        if entry is None or overview is None:
            return None
        text = overview.digest.render_text() if entry.id == "digest" else entry.text
        items = [ClipboardItem.from_text("text", text)]
        if entry.thread:
            return CursorContext(entry.thread, clipboard_items=items)
        if overview.project.sessions:
            latest_thread = overview.project.sessions[0].primary_thread
            return CursorContext(latest_thread, clipboard_items=items, is_copy_only=True)
        return None

    @override
    def activate_row(self, row: ListRow) -> None:
        if self.get_reference():
            super().activate_row(row)
        else:
            self.action_toggle_expansion()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        entry = self.current_entry
        if action == "toggle_expansion":
            return entry is not None and entry.is_open is not None
        if action == "search_node":
            return entry is not None and entry.node is not None
        return True

    def action_toggle_expansion(self) -> None:
        entry = self.current_entry
        if entry is None or entry.is_open is None or self._overview is None:
            return
        self._expanded_ids ^= {entry.id}
        if node := entry.node:
            self._messages_by_node_id.pop(node.id, None)
            if not node.children and not entry.is_open:  # a leaf expands to its messages
                self._load_node_messages(node, self._overview.tree.iter_messages)
        self._rebuild_rows()

    def action_search_node(self) -> None:
        if self.current_entry and self.current_entry.node:
            search_node = partial(self._search_node, self.current_entry.node)
            dialog = InputDialog("Search the messages below this node", on_submit=search_node)
            self.app.push_screen(dialog)

    def _search_node(self, node: SummaryNode, query: str) -> None:
        if query and self._overview:
            self._expanded_ids.add(node.id)
            search_messages = partial(self._overview.tree.search_messages, query=query)
            self._load_node_messages(node, search_messages)

    def action_build_tree(self) -> None:
        if self._overview:
            build_summary_tree(self.app, self._state, self._overview.project)

    @background_task(WorkerGroup.ACTION)
    async def action_pick_project(self) -> None:
        threads = (session.primary_thread for session in self._state.catalog.sessions)
        name_by_path = {
            thread.project_path: thread.project for thread in threads if thread.project_path
        }
        options = [MenuOption(name, path) for path, name in name_by_path.items()]
        index = await self.app.push_screen_wait(MenuDialog("Project", options, always_filter=True))
        if index is not None:
            self._project_path = list(name_by_path)[index]
            self._uncommitted_files = []
            self._expanded_ids.clear()
            self.set_rows([], preserve_position=False)
            self.load_rows()


class MarkdownPage(NamedTuple):
    """A page of text for a row that refers to no transcript, such as an issue."""

    title: str
    markdown: str


class ProjectDetailPane(TranscriptPane):
    """A transcript pane that can show a `MarkdownPage` instead."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self._page_view: RowView[PageRow] = RowView(id="page")
        self._page: MarkdownPage | None = None

    @override
    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield self._page_view

    def show_page(self, page: MarkdownPage | None) -> None:
        """Show `page`, or for None the transcript again."""
        self._page_view.display = page is not None
        self.view.display = page is None
        if page and page != self._page:
            row = PageRow(partial(render_markdown, page.markdown))
            self._page_view.set_rows([row], preserve_position=False)
        self._page = page

    @override
    def format_title(self) -> str:
        return to_single_line(self._page.title, 80) if self._page else super().format_title()


class ProjectScreen(ListDetailScreen):
    """Lists a project's overview beside the transcript or the page of each row."""

    def __init__(self, state: ExplorerState) -> None:
        self._project_list = ProjectList(state)
        self._detail_pane = ProjectDetailPane(state)
        super().__init__(state, self._project_list, self._detail_pane)

    @override
    def update_preview(self) -> None:
        entry = self._project_list.current_entry
        if entry and entry.detail_markdown is not None:
            page = MarkdownPage(f"{entry.label} {entry.text}", entry.detail_markdown)
            self._detail_pane.show_page(page)
            self.show_reference(None)
        else:
            self._detail_pane.show_page(None)
            super().update_preview()
