"""Start the explorer's background worker, and read the status that it reports."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from unspool.core.config.settings import Settings
from unspool.core.history.history import History


class SyncStatus(msgspec.Struct):
    """One line of the worker's output: the warnings of a sync, or the error that stopped it."""

    warnings: list[str] = []
    error: str | None = None


@contextmanager
def run_background_sync(history: History) -> Iterator[Iterator[SyncStatus]]:
    """Run the worker during the block. Yield an iterator that blocks until each next status."""
    worker = subprocess.Popen(
        build_worker_command(history.store.home, history.settings),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert worker.stdin and worker.stdout
    try:
        yield _read_statuses(worker.stdout)
    finally:
        worker.kill()  # a sync can safely be interrupted at any step
        worker.stdin.close()
        worker.wait()


def build_worker_command(home: Path, settings: Settings) -> list[str]:
    """Return the command line of a worker for the stores in `home`."""
    settings_json = msgspec.json.encode(settings).decode()
    # -P prevents a file in the current directory from shadowing one of our modules.
    return [sys.executable, "-P", "-m", "unspool.core.history.worker", str(home), settings_json]


def _read_statuses(stream: IO[bytes]) -> Iterator[SyncStatus]:
    with stream:
        for line in stream:
            yield msgspec.json.decode(line, type=SyncStatus)
    yield SyncStatus(error="the background sync has stopped")
