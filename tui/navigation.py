"""The tabs, and the messages that ask the app to show another screen.

Screens do not import each other. They post one of these messages, and the app handles it.
"""

from enum import StrEnum

from textual.message import Message

from unspool.core.model.thread import Thread
from unspool.core.sessions.transcript import ItemKey


class Tab(StrEnum):
    """The tabs in display order. A value is both the tab's title and its Textual mode name."""

    SESSIONS = "Sessions"
    CORRECTIONS = "Corrections"
    REPORTS = "Reports"
    PROJECT = "Project"
    SQL = "SQL"


class TabRequested(Message):
    """Switch to `tab`."""

    def __init__(self, tab: Tab) -> None:
        super().__init__()
        self.tab = tab


class TranscriptRequested(Message):
    """Open `thread` in the Sessions tab, at `item_key` if set. Esc returns to the sender."""

    def __init__(self, thread: Thread, item_key: ItemKey | None = None) -> None:
        super().__init__()
        self.thread = thread
        self.item_key = item_key


class SearchRequested(Message):
    """Run `query` in the Sessions tab."""

    def __init__(self, query: str) -> None:
        super().__init__()
        self.query = query


class DiffRequested(Message):
    """Compare two threads side by side."""

    def __init__(self, left_thread: Thread, right_thread: Thread) -> None:
        super().__init__()
        self.left_thread = left_thread
        self.right_thread = right_thread


class FactsRequested(Message):
    """Show the facts of the session that contains `thread`."""

    def __init__(self, thread: Thread) -> None:
        super().__init__()
        self.thread = thread
