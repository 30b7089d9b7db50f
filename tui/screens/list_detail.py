"""The base of the screens whose list refers to transcript items, with a preview beside it."""

from collections.abc import Hashable
from typing import ClassVar, NamedTuple, override

from textual import on

from unspool.core.model.thread import Thread
from unspool.core.sessions.transcript import ItemKey
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.navigation import TranscriptRequested
from unspool.tui.render.row import ListRow
from unspool.tui.screens.tab import TabScreen
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.row_view import RowView
from unspool.tui.widgets.transcript_pane import TranscriptPane
from unspool.tui.workers import SerialExecutor


class ItemReference(NamedTuple):
    """An item of a thread, or the thread itself if `item_key` is None."""

    thread: Thread
    item_key: ItemKey | None


class ReferenceList(RowView[ListRow]):
    """A list whose rows can each refer to a thread or to an item."""

    BINDINGS = [*keys.ACTIVATION]

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(id="references")
        self._state = state
        self._executor = SerialExecutor()

    def load_rows(self) -> None:
        """Start loading the rows for the current catalog, and post `Highlighted` when done."""
        raise NotImplementedError

    def get_reference(self) -> ItemReference | None:
        """Return what the cursor's row refers to."""
        raise NotImplementedError

    def get_cursor_context(self) -> CursorContext | None:
        """Return what keys such as `y` and `t` act on."""
        raise NotImplementedError


class ListDetailScreen(TabScreen):
    """Previews the reference under the list's cursor. Enter opens it in the Sessions tab."""

    AUTO_FOCUS = "#references"
    PREVIEW_HIT_KIND: ClassVar[str | None] = None  # the part of an item that the preview shows

    def __init__(
        self, state: ExplorerState, reference_list: ReferenceList, pane: TranscriptPane
    ) -> None:
        super().__init__(state, sidebar_lists=[reference_list], main_pane=pane)
        self.reference_list = reference_list
        self.pane = pane
        self._preview_key: Hashable = None

    @override
    def load_data(self) -> None:
        self.reference_list.load_rows()
        self.pane.reload_thread()

    @override
    def get_cursor_context(self) -> CursorContext | None:
        if self.reference_list.has_focus:
            return self.reference_list.get_cursor_context()
        return self.pane.get_cursor_context()

    def update_preview(self) -> None:
        """Show the cursor's row in the main pane."""
        self.show_reference(self.reference_list.get_reference())

    def show_reference(self, reference: ItemReference | None) -> None:
        """Open `reference` in the main pane unless it is open already. None clears the pane."""
        preview_key = (reference.thread.id, reference.item_key) if reference else None
        if reference is None:
            self.pane.open_thread(None)
        elif preview_key != self._preview_key:
            thread, item_key = reference
            if item_key:
                self.pane.open_item(thread, item_key, hit_kind=self.PREVIEW_HIT_KIND)
            else:
                self.pane.open_thread(thread)
        self._preview_key = preview_key
        self.refresh_bindings()

    @on(RowView.Highlighted, "#references")
    def _preview_row(self) -> None:
        self.update_preview()

    @on(RowView.Activated, "#references")
    def _open_row(self) -> None:
        if reference := self.reference_list.get_reference():
            self.post_message(TranscriptRequested(reference.thread, reference.item_key))

    @override
    def action_go_back(self) -> None:
        if not (self.pane.has_focus_within and self.pane.try_go_back()):
            super().action_go_back()
