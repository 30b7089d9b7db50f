"""Copy a complete table, or save it to a file."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from textual.app import App

from unspool.core.common.files import write_output_file
from unspool.core.errors import BadInput
from unspool.core.views.clipboard_items import ClipboardItem
from unspool.tui.actions.clipboard import copy_item
from unspool.tui.dialogs.prompts import InputDialog, MenuDialog, MenuOption
from unspool.tui.notifications import show_notification
from unspool.tui.workers import run_in_thread


class _ExportFormat(NamedTuple):
    name: str
    title: str
    suffix: str


_FORMATS = (
    _ExportFormat(name="csv", title="CSV", suffix=".csv"),
    _ExportFormat(name="json", title="JSON", suffix=".json"),
    _ExportFormat(name="markdown", title="Markdown", suffix=".md"),
)


async def export_table(app: App[None], file_stem: str, format_table: Callable[[str], str]) -> None:
    """Prompt for a destination and a format, and export the table.

    `format_table` takes a format name and returns the table. `file_stem` is the suggested name.
    """
    copy_options = [MenuOption(f"Copy as {export_format.title}") for export_format in _FORMATS]
    save_options = [MenuOption(f"Save as {export_format.title}") for export_format in _FORMATS]
    menu = MenuDialog("The whole table, with secrets masked", copy_options + save_options)
    index = await app.push_screen_wait(menu)
    if index is None:
        return
    export_format = _FORMATS[index % len(_FORMATS)]
    get_text = partial(format_table, export_format.name)
    if index < len(copy_options):
        await copy_item(app, ClipboardItem(f"table as {export_format.title}", get_text))
    else:
        text = await run_in_thread(get_text)
        dialog = InputDialog(
            "Save as",
            on_submit=partial(_save_table, app, text),
            value=file_stem + export_format.suffix,
        )
        await app.push_screen_wait(dialog)


def _save_table(app: App[None], text: str, file_name: str) -> None:
    """Write `text` to a new file. An existing file is never overwritten."""
    file_name = file_name.strip()
    if not file_name:
        return
    path = Path(os.path.expanduser(file_name)).absolute()
    try:
        write_output_file(path, [text.encode()], overwrite=False)
    except OSError as error:
        raise BadInput(f"cannot save {file_name!r}: {error.strerror}") from error
    show_notification(app, str(path), title="Saved")
