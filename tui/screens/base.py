"""The base class of all full screens, with the keys that act on whatever is under the cursor."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar, override

from textual import events, on
from textual.app import App

from unspool.core.annotations.changes import describe_undo
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.disabled_keys import explain_disabled_key
from unspool.tui.notifications import show_notification
from unspool.tui.state import ExplorerState
from unspool.tui.textual_patches import BatchAwareScreen
from unspool.tui.widgets.panel import Panel
from unspool.tui.widgets.row_view import RowView
from unspool.tui.widgets.transcript_view import TranscriptView
from unspool.tui.workers import WorkerGroup, background_task, is_loading
lazy from unspool.core.views.clipboard_items import ClipboardItem
lazy from unspool.tui.actions import annotate, clipboard, external, inspection, llm, outline

type CursorAction = Callable[[App[None], ExplorerState, CursorContext], Awaitable[None]]

_LOADING_POLL_INTERVAL_SECONDS = 0.005
_ITEM_ACTIONS = frozenset({"open_pager", "open_editor", "show_raw_records"})
_CURSOR_ACTIONS = _ITEM_ACTIONS | {
    "copy",
    "show_copy_menu",
    "tag_threads",
    "tag_turn_or_item",
    "edit_note",
    "rename_thread",
    "toggle_correction",
    "resume_thread",
    "mark_or_compare",
    "compare_with_parent",
    "show_facts",
    "summarize_thread",
}


class ExplorerScreen(BatchAwareScreen, inherit_bindings=False):
    """A screen whose subclass says what is under the cursor, through `get_cursor_context`."""

    BINDINGS = [*keys.THREAD_ACTIONS, *keys.GLOBAL]
    DISABLED_ACTIONS: ClassVar[tuple[str, ...]] = ()  # also omitted from this screen's help

    def __init__(self, state: ExplorerState) -> None:
        super().__init__()
        self.state = state
        self._waiting_action_count = 0

    def get_cursor_context(self) -> CursorContext | None:
        """Return what is under the cursor of the focused pane. This must not access the disk."""
        raise NotImplementedError

    def clone_screen(self) -> ExplorerScreen | None:
        """Return a new screen with the same content, which Esc reopens after this one closes.

        A tab returns None, because it is never closed.
        """
        return None

    def handle_history_change(self) -> None:
        """Show the new catalog of `state`."""
        self.redraw()

    def redraw(self) -> None:
        """Draw the same data again, for another theme or a later time."""
        for view in self.query(RowView):
            view.redraw()
        for panel in self.query(Panel):
            panel.redraw()

    def should_delay_input(self) -> bool:
        """Return whether the next key must wait, because the data that it acts on is loading."""
        return is_loading(self)

    def on_key(self, event: events.Key) -> None:
        if event.key not in self.active_bindings:
            explanation = explain_disabled_key(event.key, self, self.state.settings.keys)
            if explanation:
                show_notification(self, explanation)

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in self.DISABLED_ACTIONS:
            return False
        if action in _CURSOR_ACTIONS:
            return self._is_cursor_action_enabled(action)
        if action == "undo":
            return bool(self.state.undo_stack)
        if action == "copy_selection":
            return bool(self.selections)
        if action == "quick_tag":
            return parameters[0] in range(len(self.state.settings.quick_tags))
        return True

    def _is_cursor_action_enabled(self, action: str) -> bool:
        cursor = self.get_cursor_context()
        if cursor is None:
            return is_loading(self)  # the action waits for the load, and then checks again
        if cursor.is_copy_only:
            return action == "copy"
        if action in _ITEM_ACTIONS:
            return cursor.item is not None
        if action == "tag_turn_or_item":
            return cursor.transcript_turn is not None
        if action == "toggle_correction":
            return cursor.can_be_correction
        if action == "compare_with_parent":
            return cursor.thread.parent_id in self.state.catalog.threads
        return True

    @background_task(WorkerGroup.ACTION)
    async def _run_cursor_action(self, action: CursorAction, *, is_copy: bool = False) -> None:
        """Run `action` on what is under the cursor, once the loads of previous keys have ended."""
        self._waiting_action_count += 1
        while is_loading(self):
            await asyncio.sleep(_LOADING_POLL_INTERVAL_SECONDS)
        self._waiting_action_count -= 1
        if self.app.screen is not self:
            return
        cursor = self.get_cursor_context()
        if cursor and (is_copy or not cursor.is_copy_only):
            await action(self.app, self.state, cursor)

    @background_task(WorkerGroup.ACTION)
    async def copy_text(self, name: str, text: str) -> None:
        """Copy `text`, which the notification calls `name`."""
        await clipboard.copy_item(self.app, ClipboardItem.from_text(name, text))

    @on(TranscriptView.PromptMenuRequested)
    @background_task(WorkerGroup.ACTION)
    async def _show_prompt_menu(self, message: TranscriptView.PromptMenuRequested) -> None:
        await outline.jump_to_prompt(self.app, message.view)

    @on(TranscriptView.TopicMenuRequested)
    @background_task(WorkerGroup.ACTION)
    async def _show_topic_menu(self, message: TranscriptView.TopicMenuRequested) -> None:
        await outline.jump_to_topic(self.app, message.view)

    def action_copy(self) -> None:
        if self.selections:
            self.action_copy_selection()
        else:
            self._run_cursor_action(clipboard.copy_cursor_item, is_copy=True)

    def action_copy_selection(self) -> None:
        text = self.get_selected_text() or ""
        self.clear_selection()
        self.copy_text("selection", text)

    def action_show_copy_menu(self, preferred_name: str = "") -> None:
        self._run_cursor_action(partial(clipboard.show_copy_menu, preferred_name=preferred_name))

    def action_tag_threads(self) -> None:
        self._run_cursor_action(annotate.tag_threads)

    def action_tag_turn_or_item(self) -> None:
        self._run_cursor_action(annotate.tag_turn_or_item)

    def action_quick_tag(self, index: int) -> None:
        self._run_cursor_action(partial(annotate.toggle_quick_tag, index=index))

    def action_edit_note(self) -> None:
        self._run_cursor_action(annotate.edit_note)

    def action_rename_thread(self) -> None:
        self._run_cursor_action(annotate.rename_thread)

    def action_toggle_correction(self) -> None:
        self._run_cursor_action(annotate.toggle_correction)

    @background_task(WorkerGroup.ACTION)
    async def action_undo(self) -> None:
        if self.state.undo_stack:
            changes = self.state.undo_annotations()
            show_notification(self, describe_undo(changes), title="Undone")

    def action_open_pager(self) -> None:
        self._run_cursor_action(external.open_in_pager)

    def action_open_editor(self) -> None:
        self._run_cursor_action(external.open_in_editor)

    def action_resume_thread(self) -> None:
        self._run_cursor_action(external.resume_thread)

    def action_show_raw_records(self) -> None:
        self._run_cursor_action(inspection.show_raw_records)

    def action_show_facts(self) -> None:
        self._run_cursor_action(inspection.show_facts)

    def action_mark_or_compare(self) -> None:
        self._run_cursor_action(inspection.mark_or_compare)

    def action_compare_with_parent(self) -> None:
        self._run_cursor_action(inspection.compare_with_parent)

    def action_summarize_thread(self) -> None:
        self._run_cursor_action(llm.summarize_thread)
