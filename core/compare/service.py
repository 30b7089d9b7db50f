"""Compare two threads."""

from unspool.core.compare.diff import Diff, load_diff
from unspool.core.model.thread import Thread
from unspool.core.sessions.service import SessionService
from unspool.core.sessions.stores import Stores


class CompareService:
    """Side-by-side comparisons."""

    def __init__(self, stores: Stores, sessions: SessionService) -> None:
        self._stores = stores
        self._sessions = sessions

    def diff_threads(self, first: Thread, second: Thread) -> Diff:
        """Load `first` and `second` from one snapshot, and align their turns."""
        with self._stores.open_snapshot() as (connection, catalog):
            return load_diff(connection, catalog, (first, second), self._sessions.read_body)
