"""Run external programs: a pager, an editor, an image viewer or the agent itself."""

import binascii
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import partial

from textual.app import App

from unspool.core.common.formatting import format_count
from unspool.core.common.text import sanitise_text, to_single_line
from unspool.core.errors import UnspoolError
from unspool.core.model.thread import Image, Thread, find_launching_thread
from unspool.core.sessions.resume import build_resume_command
from unspool.core.views.clipboard_items import format_full_text
from unspool.tui.cursor_context import CursorContext
from unspool.tui.dialogs.prompts import MenuDialog, MenuOption
from unspool.tui.notifications import show_notification
from unspool.tui.state import ExplorerMode, ExplorerState
from unspool.tui.workers import run_in_thread

_IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")
_SAFE_SUFFIX_PATTERN = re.compile(r"\.\w{1,10}")


def run_in_terminal(
    app: App[None],
    state: ExplorerState,
    command: list[str],
    *,
    directory: str | None = None,
    environment: dict[str, str] | None = None,
) -> None:
    """Suspend the explorer and run `command` to its end, with `environment` added to ours."""
    warning = None
    with app.suspend():
        # Ctrl+C is meant for the program. SIG_IGN would be inherited, so use an empty handler.
        previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            full_environment = os.environ | (environment or {})
            state.external_process = subprocess.Popen(command, cwd=directory, env=full_environment)
            exit_status = state.external_process.wait()
            if exit_status not in (0, -signal.SIGINT):
                warning = f"{command[0]} exited with status {exit_status}"
        except OSError as error:
            warning = f"cannot run {command[0]}: {error.strerror}"
        finally:
            state.external_process = None
            signal.signal(signal.SIGINT, previous_handler)
    if warning:
        show_notification(app, warning, severity="warning")


async def open_in_pager(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Open the item under the cursor in the pager, or its images in the desktop's viewer."""
    if not cursor.transcript or not cursor.item:
        return
    images = state.history.sessions.read_body(cursor.transcript, cursor.item).images
    for image in images:
        _open_image(app, state, image)
    if not images:
        _open_text(app, state, cursor, _find_program("PAGER", "VISUAL", "EDITOR") or "less")


async def open_in_editor(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Open a temporary copy of the item under the cursor in the editor."""
    _open_text(app, state, cursor, _find_program("VISUAL", "EDITOR") or "vi")


async def resume_thread(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Offer to resume or fork the thread in its agent. Restore it instead if its file is absent."""
    if state.mode is not ExplorerMode.LOCAL:
        raise UnspoolError(
            f"cannot resume a session of the {state.mode.name.lower()} view: "
            "it is not in an agent's directory"
        )
    thread = find_launching_thread(cursor.thread, state.catalog.threads)
    if thread.gone or thread.elsewhere:
        await _restore_thread(app, state, thread)
        return

    resume_command = build_resume_command(thread, state.catalog, fork=False)
    fork_command = build_resume_command(thread, state.catalog, fork=True)
    resume_command.check_runnable()
    options = [
        MenuOption("Resume", shlex.join(resume_command.arguments)),
        MenuOption("Fork", shlex.join(fork_command.arguments)),
    ]
    index = await app.push_screen_wait(MenuDialog(to_single_line(thread.label, 60), options))
    if index is not None:
        command = resume_command if index == 0 else fork_command
        run_in_terminal(
            app,
            state,
            command.arguments,
            directory=command.directory,
            environment=command.environment,
        )


async def _restore_thread(app: App[None], state: ExplorerState, thread: Thread) -> None:
    result = await run_in_thread(partial(state.history.retention.restore_thread, thread))
    file_count = format_count(len(result.written), "file")
    summary = f"Restored {file_count}. Press r again to resume the session."
    show_notification(app, "\n".join([summary, *result.warnings]))


def _find_program(*variable_names: str) -> str | None:
    """Return the value of the first environment variable that is set and not empty."""
    return next((os.environ[name] for name in variable_names if os.environ.get(name)), None)


def _open_text(app: App[None], state: ExplorerState, cursor: CursorContext, program: str) -> None:
    """Write the item under the cursor to a file, and run the command line `program` on it."""
    if not cursor.transcript or not cursor.item:
        return
    try:
        command = shlex.split(program)
    except ValueError as error:
        raise UnspoolError(f"cannot run {program!r}: {error}") from None
    body = state.history.sessions.read_body(cursor.transcript, cursor.item)
    text, suffix = format_full_text(cursor.item, body, cursor.containing_thread.cwd)
    if not _SAFE_SUFFIX_PATTERN.fullmatch(suffix):
        suffix = ".txt"
    path = _write_temporary_file(state, suffix, sanitise_text(text).encode())
    run_in_terminal(app, state, [*command, path])


def _open_image(app: App[None], state: ExplorerState, image: Image) -> None:
    if not image.base64:
        raise UnspoolError("cannot open the image: it was pruned from the archive")
    try:
        content = binascii.a2b_base64(image.base64)
    except ValueError:
        raise UnspoolError("cannot open the image: its data is not valid base64") from None
    image_format = image.media_type.removeprefix("image/")
    is_supported = image_format in _IMAGE_FORMATS
    path = _write_temporary_file(state, f".{image_format}" if is_supported else ".bin", content)
    viewer = shutil.which("open" if sys.platform == "darwin" else "xdg-open")
    if viewer and is_supported:
        subprocess.Popen(
            [viewer, path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    show_notification(app, f"Saved as {path} until you quit.", title="Image", timeout_seconds=15)


def _write_temporary_file(state: ExplorerState, suffix: str, content: bytes) -> str:
    directory = state.get_temporary_directory()
    with tempfile.NamedTemporaryFile(dir=directory, suffix=suffix, delete=False) as file:
        file.write(content)
    return file.name
