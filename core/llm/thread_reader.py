"""Read access to the threads that are sent to a language model."""

from collections.abc import Callable
from dataclasses import dataclass

from unspool.core.model.thread import Thread
from unspool.core.sessions.service import SessionService
from unspool.core.sessions.stores import Stores


@dataclass(frozen=True)
class ThreadReader:
    """Services whose catalog is reloaded after a sync, but not after each stored summary."""

    stores: Stores
    sessions: SessionService
    build_summary: Callable[[Thread, int, bool], str]  # takes thread, max_tokens and raw
