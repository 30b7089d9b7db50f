"""Request summaries from the user's model in the background, one request at a time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from textual.app import App

from unspool.core.common.formatting import format_count
from unspool.core.common.progress import ProgressCallback
from unspool.core.common.text import to_single_line
from unspool.core.errors import NoModel, UnspoolError
from unspool.core.sessions.project import Project
from unspool.tui.cursor_context import CursorContext
from unspool.tui.notifications import show_notification
from unspool.tui.state import ExplorerState
from unspool.tui.workers import WorkerGroup, background_task, run_in_thread

# Longer than for other errors, because a request can fail long after the key was pressed.
_ERROR_TIMEOUT_SECONDS = 15

# Calls the model, and returns the text of the notification that reports the result.
type ModelRequest = Callable[[ProgressCallback], str]


async def summarize_thread(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Start a request for the gist and topics of the thread under the cursor."""

    def request_summary(progress: ProgressCallback) -> str:
        return state.history.llm.summarize_thread(cursor.thread, progress=progress).gist

    title = f"Summarising {to_single_line(cursor.thread.label, 30)}"
    _start_request(app, state, title, request_summary)


def build_summary_tree(app: App[None], state: ExplorerState, project: Project) -> None:
    """Start a request that brings the summary tree of `project` up to date."""

    def request_tree(progress: ProgressCallback) -> str:
        result = state.history.llm.build_tree(project, progress=progress)
        node_count = format_count(result.nodes, "node")
        call_count = format_count(result.calls, "call")
        return "\n".join([f"{node_count}, from {call_count}.", *result.misses[:2]])

    _start_request(app, state, f"Summarising {project.name}", request_tree)


def _start_request(app: App[None], state: ExplorerState, title: str, request: ModelRequest) -> None:
    if state.llm_status:
        show_notification(app, f"{state.llm_status} Wait for this request to finish.")
    else:
        state.set_llm_status(f"{title}…")
        _run_request(app, state, title, request)


@background_task(WorkerGroup.LLM)
async def _run_request(
    app: App[None], state: ExplorerState, title: str, request: ModelRequest
) -> None:
    loop = asyncio.get_running_loop()

    def report_progress(done_count: int, total_count: int) -> None:
        if total_count > 1:
            status = f"{title}: {done_count + 1} of {total_count}"
            with suppress(RuntimeError):  # the explorer has exited and its loop is closed
                loop.call_soon_threadsafe(state.set_llm_status, status)

    try:
        # A daemon thread, so that quitting does not wait for the model's response.
        result = await run_in_thread(partial(request, report_progress), daemon=True)
    except NoModel as error:
        message = f"{error}\nRestart the explorer after you change the settings."
        show_notification(app, message, timeout_seconds=_ERROR_TIMEOUT_SECONDS)
    except (UnspoolError, OSError) as error:
        message = state.recover_from_error(error)
        show_notification(app, message, severity="error", timeout_seconds=_ERROR_TIMEOUT_SECONDS)
    else:
        show_notification(app, result, title="Written by your model", timeout_seconds=8)
    finally:
        if app.is_running:
            state.set_llm_status("")
            state.reload_catalog(force=True)
