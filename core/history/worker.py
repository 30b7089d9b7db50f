"""The background worker: a process that syncs whenever a source changes, until the explorer exits.

Its arguments are the store directory and the settings as JSON. It prints one `SyncStatus` a line.
"""

import os
import sys
import threading
import time
from itertools import chain
from pathlib import Path

import msgspec

from unspool.core.config.settings import Settings
from unspool.core.errors import StoreBusy, UnspoolError
from unspool.core.history.background import SyncStatus, build_worker_command
from unspool.core.history.history import History
from unspool.core.sync.jobs import SyncScope

_RETRY_INTERVAL_SECONDS = 15
_PULL_INTERVAL_SECONDS = 60
_SUMMARY_INTERVAL_SECONDS = 300
_NICENESS = 10

# The worker restarts to release its memory after a sync this large, or when idle for this long.
_RESTART_THRESHOLD_BYTES = 50_000_000
_RESTART_IDLE_SECONDS = 25


class Worker:
    """The sync loop, and the threads that pull from targets and request summaries."""

    def __init__(self, home: Path, settings: Settings) -> None:
        self._home = home
        self._settings = settings
        self._is_summarizing = bool(settings.model and settings.model.automatic)
        self._first_sync_done = threading.Event()
        self._last_change_time: float | None = None

    def run_forever(self) -> None:
        """Start the threads and sync. After an error, report it and try again later."""
        if self._is_summarizing:
            threading.Thread(target=self._summarize_periodically, daemon=True).start()
        if any(source.target for source in self._settings.sources):
            threading.Thread(target=self._pull_periodically, daemon=True).start()
        while True:
            try:
                self._sync_on_changes()
            except (UnspoolError, OSError) as error:
                _print_status(SyncStatus(error=str(error)))
                time.sleep(_RETRY_INTERVAL_SECONDS)

    def _sync_on_changes(self) -> None:
        sync = History(self._home, self._settings).sync
        scope = SyncScope(explicit=False)
        for report in chain([sync.run_sync(scope)], sync.watch_sources(scope)):
            _print_status(SyncStatus(warnings=report.notes))
            self._first_sync_done.set()
            if report.files:
                self._last_change_time = time.monotonic()
            should_restart = report.bytes > _RESTART_THRESHOLD_BYTES or self._is_idle_after_work()
            if should_restart and os.name == "posix":
                os.execv(sys.executable, build_worker_command(self._home, self._settings))

    def _is_idle_after_work(self) -> bool:
        """Return whether this process has synced a change, and has had nothing to do since."""
        if self._last_change_time is None or self._is_summarizing:
            return False
        return time.monotonic() - self._last_change_time > _RESTART_IDLE_SECONDS

    def _summarize_periodically(self) -> None:
        self._first_sync_done.wait()
        while True:
            if errors := self._summarize_queue():
                _print_status(SyncStatus(warnings=[f"Summaries: {error}" for error in errors]))
            time.sleep(_SUMMARY_INTERVAL_SECONDS)

    def _summarize_queue(self) -> list[str]:
        """Make one pass over the summary queue, and return its error messages."""
        try:
            result = History(self._home, self._settings).llm.summarize_queue()
        except StoreBusy:  # another process is making the pass
            return []
        except (UnspoolError, OSError) as error:
            return [str(error)]
        errors = list(result.failed.values())
        if result.stopped:
            errors.append(result.stopped)
        return errors

    def _pull_periodically(self) -> None:
        self._first_sync_done.wait()
        while True:
            if errors := History(self._home, self._settings).targets.pull_sources():
                _print_status(SyncStatus(warnings=errors))
            time.sleep(_PULL_INTERVAL_SECONDS)


def _print_status(status: SyncStatus) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(status) + b"\n")
    sys.stdout.buffer.flush()


def _exit_when_stdin_closes() -> None:
    """End the process when the explorer, which holds the other end of the pipe, is gone."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    """Run the worker at a low priority, so that it does not delay the explorer's keystrokes."""
    if hasattr(os, "setpriority"):
        os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    home, settings_json = sys.argv[1:]
    Worker(Path(home), msgspec.json.decode(settings_json, type=Settings)).run_forever()


if __name__ == "__main__":
    main()
