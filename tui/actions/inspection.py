"""Open a more detailed view of what is under the cursor: facts, a diff or the raw records."""

from functools import partial

from textual.app import App

from unspool.core.common.json_values import indent_json
from unspool.core.common.text import to_single_line
from unspool.tui.cursor_context import CursorContext
from unspool.tui.dialogs.viewer import ViewerDialog
from unspool.tui.navigation import DiffRequested, FactsRequested
from unspool.tui.notifications import show_notification
from unspool.tui.render.code import CodeLines
from unspool.tui.state import ExplorerState


async def show_facts(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Show the commits, files, tests and other facts of the session under the cursor."""
    app.post_message(FactsRequested(cursor.thread))


async def mark_or_compare(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Mark the thread as the diff base, or compare it with the base if one is marked."""
    diff_base = state.diff_base
    if diff_base is None:
        label = to_single_line(cursor.thread.label, 40)
        show_notification(app, f"Press d on another thread to compare it with {label}")
        state.set_diff_base(cursor.thread)
        return
    state.set_diff_base(None)
    if diff_base.id != cursor.thread.id:
        app.post_message(DiffRequested(diff_base, cursor.thread))


async def compare_with_parent(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Compare the thread under the cursor with its parent."""
    parent = state.catalog.threads.get(cursor.thread.parent_id or "")
    if parent:
        app.post_message(DiffRequested(parent, cursor.thread))


async def show_raw_records(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Show the records from which the item under the cursor was parsed."""
    if cursor.transcript and cursor.item:
        records = state.history.sessions.read_raw_records(cursor.transcript, cursor.item)
        text = "\n".join(_format_record(record) for record in records)
        app.push_screen(ViewerDialog("Raw record", partial(CodeLines, text, "json")))


def _format_record(record: bytes) -> str:
    text = record.decode(errors="replace")
    return indent_json(text) or text
