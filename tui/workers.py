"""Run background work and report its errors.

Background work is a coroutine decorated with `background_task`. It runs on the event loop, so it
can update widgets, and it awaits its blocking calls through a `SerialExecutor` or `run_in_thread`.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from enum import StrEnum, auto
from functools import partial, wraps
from typing import Any, Concatenate

from textual.dom import DOMNode
from textual.message import Message
from textual.worker import WorkType

from unspool.core.errors import UnspoolError


class WorkerGroup(StrEnum):
    """The kinds of background task. A node's tasks of one kind can cancel each other."""

    LOAD = auto()  # the rows or the transcript of a pane
    SEARCH = auto()
    FIND = auto()  # hits within one transcript
    ACTION = auto()  # a key's action, which may wait for a dialog
    SEARCH_FOLLOW_UP = auto()
    SEARCH_WARM_UP = auto()
    REPAINT = auto()
    GIT = auto()
    SQL = auto()
    LLM = auto()


# Tasks in these groups can change what is under the cursor.
_LOADING_GROUPS = frozenset({WorkerGroup.LOAD, WorkerGroup.SEARCH, WorkerGroup.FIND})


class TaskFailed(Message):
    """A background task raised `error`. The app shows it in a notification."""

    def __init__(self, error: Exception) -> None:
        super().__init__()
        self.error = error


def background_task[Node: DOMNode, **Parameters](
    group: WorkerGroup,
    *,
    exclusive: bool = False,
    on_error: Callable[[Any, Exception], None] | None = None,
) -> Callable[
    [Callable[Concatenate[Node, Parameters], Awaitable[None]]],
    Callable[Concatenate[Node, Parameters], None],
]:
    """Make a coroutine function start as a Textual worker of its first argument, a node.

    If `exclusive` is true, starting it cancels the node's other tasks in `group`. An
    `UnspoolError` or `OSError` is passed to `on_error`, or by default posted as `TaskFailed`.
    Any other exception is a bug, and ends the app with a traceback.
    """

    def decorate_task(
        function: Callable[Concatenate[Node, Parameters], Awaitable[None]],
    ) -> Callable[Concatenate[Node, Parameters], None]:
        @wraps(function)
        def start_task(node: Node, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
            async def run_task() -> None:
                try:
                    await function(node, *args, **kwargs)
                except (UnspoolError, OSError) as error:
                    if on_error:
                        on_error(node, error)
                    else:
                        node.app.post_message(TaskFailed(error))

            name = function.__name__
            work: WorkType[None] = run_task
            node.run_worker(work, name, group, description=name, exclusive=exclusive)

        return start_task

    return decorate_task


def is_loading(node: DOMNode) -> bool:
    """Return whether any task of `node`'s app may still change what is under the cursor."""
    workers = node.app.workers
    return any(worker.group in _LOADING_GROUPS and not worker.is_finished for worker in workers)


class SerialExecutor:
    """Runs blocking calls in order, on one thread.

    With an exclusive task, only the latest request has an effect: a cancelled call that has not
    started never runs, and the result of one that has started is discarded.
    """

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)

    async def run_call[Result, **Parameters](
        self,
        function: Callable[Parameters, Result],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        """Return `function(*args, **kwargs)`, computed after all previous calls."""
        call = partial(function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._executor, call)


async def run_in_thread[Result](function: Callable[[], Result], *, daemon: bool = False) -> Result:
    """Return `function()`, computed on a thread of its own.

    The explorer waits for the thread when it exits, unless `daemon` is true.
    """
    if not daemon:
        return await asyncio.to_thread(function)

    future = Future[Result]()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return await asyncio.wrap_future(future)
