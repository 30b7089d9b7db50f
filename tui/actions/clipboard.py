"""Copy what is under the cursor, directly or through a menu."""

import tempfile
from functools import partial

from textual.app import App

from unspool.core.common.text import to_single_line
from unspool.core.views.clipboard_items import (
    ClipboardItem,
    build_turn_clipboard_item,
    list_item_clipboard_items,
    list_thread_clipboard_items,
    list_transcript_clipboard_items,
)
from unspool.tui.clipboard import can_try_osc_52, copy_with_programs
from unspool.tui.cursor_context import CursorContext
from unspool.tui.dialogs.prompts import MenuDialog, MenuOption
from unspool.tui.notifications import show_notification
from unspool.tui.state import ExplorerState
from unspool.tui.workers import run_in_thread

_MAX_PREVIEW_LENGTH = 90


async def copy_cursor_item(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Copy the most specific text under the cursor, such as a command or a session id."""
    await copy_item(app, _list_cursor_items(state, cursor)[0])


async def show_copy_menu(
    app: App[None], state: ExplorerState, cursor: CursorContext, *, preferred_name: str = ""
) -> None:
    """Offer everything that can be copied, starting on the first name with `preferred_name`."""
    sessions = state.history.sessions
    transcript = cursor.transcript
    if transcript is None:
        transcript = await run_in_thread(partial(sessions.load_transcript, cursor.thread))
    items = _list_cursor_items(state, cursor)
    load_body = partial(sessions.read_body, transcript)
    items += list_transcript_clipboard_items(transcript, state.catalog, load_body)

    options = [MenuOption(item.name[0].upper() + item.name[1:], item.preview) for item in items]
    preferred_indexes = (index for index, item in enumerate(items) if preferred_name in item.name)
    menu = MenuDialog("Copy", options, initial_index=next(preferred_indexes, 0))
    index = await app.push_screen_wait(menu)
    if index is not None:
        await copy_item(app, items[index])


async def copy_item(app: App[None], item: ClipboardItem) -> None:
    """Copy `item` by every available route, and report which routes are confirmed.

    If there is no route, offer to save the text to a file.
    """
    text = await run_in_thread(item.get_text)
    uses_osc_52 = can_try_osc_52(text)
    if uses_osc_52:
        app.copy_to_clipboard(text)
    destinations = await run_in_thread(partial(copy_with_programs, text))
    preview = to_single_line(text, _MAX_PREVIEW_LENGTH)
    if destinations:
        title = f"Copied the {item.name} to {' and '.join(destinations)}"
        show_notification(app, preview, title=title)
    elif uses_osc_52:
        hint = "If nothing pastes, allow clipboard access in the terminal's settings."
        show_notification(app, f"{preview}\n{hint}", title=f"Sent the {item.name} by OSC 52")
    else:
        await _offer_file(app, item.name, text)


def _list_cursor_items(state: ExplorerState, cursor: CursorContext) -> list[ClipboardItem]:
    """Return what can be copied without loading a transcript, the most specific first."""
    items = list(cursor.clipboard_items)
    session_ids = [threads[0].id for threads in cursor.session_threads]
    if session_ids:
        name = "session ids" if len(session_ids) > 1 else "session id"
        items.append(ClipboardItem.from_text(name, "\n".join(session_ids)))
    if cursor.transcript and cursor.transcript_turn:
        cwd = cursor.containing_thread.cwd
        load_body = partial(state.history.sessions.read_body, cursor.transcript)
        if cursor.item:
            items += list_item_clipboard_items(cursor.item, load_body(cursor.item), cwd)
        items.append(build_turn_clipboard_item(cursor.transcript_turn, cwd, load_body))
    items += list_thread_clipboard_items(cursor.thread, state.catalog)

    first_item_by_name: dict[str, ClipboardItem] = {}
    for item in items:
        first_item_by_name.setdefault(item.name, item)
    return list(first_item_by_name.values())


async def _offer_file(app: App[None], item_name: str, text: str) -> None:
    options = [MenuOption("Save it to a file"), MenuOption("Cancel")]
    menu = MenuDialog(f"No clipboard can take the {item_name}", options)
    if await app.push_screen_wait(menu) == 0:
        with tempfile.NamedTemporaryFile(prefix="unspool-", suffix=".txt", delete=False) as file:
            file.write(text.encode())
        show_notification(app, file.name, title=f"Saved the {item_name}", timeout_seconds=20)
