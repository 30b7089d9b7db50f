"""Start the explorer.

The sync worker starts first, so that it runs while Textual is being imported.
"""

import gc
import os
import sys
from contextlib import ExitStack

from unspool.core.common.text import sanitise_text
from unspool.core.history import History
from unspool.tui.state import ExplorerMode
lazy from unspool.core.history.background import run_background_sync
lazy from unspool.core.history.temporary import describe_skipped_lines, open_demo_history
lazy from unspool.tui.app import Explorer
lazy from unspool.tui.signals import run_until_exit

_FRAMES_PER_SECOND = 240  # at Textual's default of 60, a change waits 8 ms for its frame
_GC_THRESHOLD = 10_000  # lower than for a command, because a key press waits for each collection
_THREAD_SWITCH_SECONDS = 0.001  # how long a background thread can delay a key press


def launch_explorer(
    history: History, initial_thread_id: str | None, mode: ExplorerMode, sync: bool
) -> None:
    """Run the explorer on `history` until it exits. An empty local history opens the demo.

    If `sync` is true, a background worker keeps a local or shared history up to date.
    """
    gc.disable()
    with ExitStack() as stack:
        notice = ""
        sync_statuses = None
        if mode is ExplorerMode.LOCAL and history.sync.is_history_empty():
            notice = _describe_missing_history(history)
            mode = ExplorerMode.DEMO
            history = stack.enter_context(open_demo_history())
        elif mode is ExplorerMode.FILE:
            notice = describe_skipped_lines(history)
        elif mode is not ExplorerMode.DEMO and sync and history.store.is_writable():
            sync_statuses = stack.enter_context(run_background_sync(history))
        os.environ.setdefault("TEXTUAL_FPS", str(_FRAMES_PER_SECOND))  # read as Textual is imported
        app = Explorer(
            history,
            mode=mode,
            initial_thread_id=initial_thread_id,
            notice=sanitise_text(notice),
            sync_statuses=sync_statuses,
        )
        gc.freeze()  # everything loaded so far lives until exit, so collections can skip it
        gc.set_threshold(_GC_THRESHOLD)
        gc.enable()
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        run_until_exit(app)
    if app.return_code:
        raise SystemExit(app.return_code)


def _describe_missing_history(history: History) -> str:
    """Return a notice that lists the directories in which no transcript was found."""
    home = os.path.expanduser("~")
    roots = [source.root.replace(f"{home}/", "~/", 1) for source in history.sync.list_sources()]
    return f"No history found in {', '.join(roots)}. This is a generated demo."
