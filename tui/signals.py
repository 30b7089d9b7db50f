"""Close the explorer cleanly on SIGTERM and SIGHUP.

The CLI's handlers raise `SystemExit` at whichever line is executing. Inside the event loop that
interrupts Textual partway through a frame or a mount, and its shutdown then either waits forever or
skips restoring the terminal. While the explorer runs, a signal therefore only schedules `App.exit`.
"""

import asyncio
import os
import signal
from contextlib import ExitStack, suppress
from functools import partial

from unspool.tui.app import Explorer

_EXIT_TIMEOUT_SECONDS = 3


def run_until_exit(app: Explorer) -> None:
    """Run `app` until the user quits or a signal stops it. A signal sets `app.return_code`."""
    with ExitStack() as stack, asyncio.Runner() as runner:
        handler = partial(_schedule_exit, app, runner.get_loop())
        for signal_number in _list_exit_signals():
            previous_handler = signal.signal(signal_number, handler)
            stack.callback(signal.signal, signal_number, previous_handler)
        runner.run(app.run_async())


def _list_exit_signals() -> list[signal.Signals]:
    """Return the signals to handle. A signal that is ignored, as under `nohup`, stays ignored."""
    if os.name != "posix":
        return []
    candidates = (signal.SIGTERM, signal.SIGHUP)
    return [number for number in candidates if signal.getsignal(number) != signal.SIG_IGN]


def _schedule_exit(
    app: Explorer, loop: asyncio.AbstractEventLoop, signal_number: int, _frame: object
) -> None:
    signal.alarm(_EXIT_TIMEOUT_SECONDS)  # ends the process if a thread blocks the exit
    if app.state.external_process:
        app.state.external_process.kill()  # the event loop is blocked until this process ends
    # `call_later` waits for start-up to finish. Calling `exit` before then raises `MountError`.
    exit_app = partial(app.exit, return_code=128 + signal_number)
    with suppress(RuntimeError):  # the loop is closed, so the explorer is already exiting
        loop.call_soon_threadsafe(app.call_later, exit_app)
