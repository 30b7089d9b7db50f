"""Watch the sources and the annotations for changes that need a sync."""

import threading
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from unspool.core.common.files import get_file_signature
from unspool.core.config.paths import Store
from unspool.core.config.sources import Source
from unspool.core.readers.registry import AGENTS

# How long to wait for a file event before checking the store and the set of watched paths.
WATCH_TIMEOUT_MS = 1000
# How often to check the sources when file events are unavailable.
POLL_INTERVAL_SECONDS = 2
# A sync after this many timeouts finds the changes that send no event, as on a network drive.
_MAX_IDLE_TIMEOUTS = 60
_DEBOUNCE_MS = 200
_EVENT_POLL_MS = 25  # this accounts for most of the CPU time of an idle explorer


def wait_for_changes(store: Store, sources: list[Source], stop: threading.Event) -> Iterator[bool]:
    """Yield whenever a sync may be needed, until `stop` is set.

    The value is true after a file event, and false if the sources merely need to be checked.
    """
    while not stop.is_set():
        try:
            yield from _watch_current_paths(store, sources, stop)
        except OSError, RuntimeError:
            # A directory was deleted, or the system's limit on watches was reached.
            if not stop.wait(POLL_INTERVAL_SECONDS):
                yield False


def _watch_current_paths(
    store: Store, sources: list[Source], stop: threading.Event
) -> Iterator[bool]:
    """Yield as `wait_for_changes` does, until a watched path appears or disappears."""
    paths = _list_watched_paths(sources)
    store_state = _get_store_state(store)
    idle_count = _MAX_IDLE_TIMEOUTS  # the first timeout covers changes from before the watch
    event_batches = watchfiles.watch(
        store.archive / "format",  # never changes, but watchfiles needs at least one path
        *paths,
        watch_filter=None,
        debounce=_DEBOUNCE_MS,
        step=_EVENT_POLL_MS,
        stop_event=stop,
        rust_timeout=WATCH_TIMEOUT_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for events in event_batches:
        idle_count += 1
        if events or idle_count >= _MAX_IDLE_TIMEOUTS or _get_store_state(store) != store_state:
            store_state = _get_store_state(store)
            idle_count = 0
            yield bool(events)
        if _list_watched_paths(sources) != paths:
            return


def _get_store_state(store: Store) -> object:
    """Return a value that changes when annotations are written or the cache is discarded."""
    return get_file_signature(store.annotations), store.manifest.exists()


def _list_watched_paths(sources: list[Source]) -> list[Path]:
    """Return the paths that contain history, but not an agent's large plugins and caches."""
    return [
        path
        for source in sources
        for pattern in AGENTS[source.agent].watch_patterns
        for path in sorted(Path(source.root).glob(pattern))
    ]
