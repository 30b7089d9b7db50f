"""The view state of a transcript: its detail level, and which items are expanded."""

from enum import IntEnum

from unspool.core.model.llm import ThreadSummary, Topic
from unspool.core.model.thread import Action, BodyLoader, Item, Kind, Status
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.transcript import ItemKey, Transcript, TranscriptTurn


class DetailLevel(IntEnum):
    """Which kinds of item are visible. Each level includes the lower ones."""

    MESSAGES = 0
    CALLS = 1
    EVERYTHING = 2

    @property
    def label(self) -> str:
        """The name of the level in the user interface."""
        return ("talk", "talk and calls", "everything")[self]


_MIN_DETAIL_LEVEL_BY_KIND = {
    Kind.TOOL: DetailLevel.CALLS,
    Kind.NOTICE: DetailLevel.CALLS,
    Kind.THINKING: DetailLevel.EVERYTHING,
    Kind.CONTEXT: DetailLevel.EVERYTHING,
}


def get_min_detail_level(item: Item) -> DetailLevel:
    """Return the lowest detail level at which `item` is visible."""
    if item.wrapper:
        return DetailLevel.EVERYTHING
    if item.action is Action.AGENT or item.status is Status.REFUSED:
        return DetailLevel.MESSAGES
    default_level = DetailLevel.CALLS if item.nested else DetailLevel.MESSAGES
    return _MIN_DETAIL_LEVEL_BY_KIND.get(item.kind, default_level)


class TranscriptState:
    """A `transcript` together with the user's choices of what to show.

    `shows_times` controls whether tool calls show their durations.
    """

    def __init__(
        self,
        transcript: Transcript,
        catalog: Catalog,
        load_body: BodyLoader,
        shows_times: bool = True,
    ) -> None:
        self.transcript = transcript
        self.catalog = catalog
        self.load_body = load_body
        self.shows_times = shows_times
        self.detail_level = DetailLevel.CALLS
        self.expanded_keys: set[ItemKey] = set()
        self.revealed_keys: set[ItemKey] = set()  # These are visible at every detail level.
        self.shows_inherited = False

    def replace_transcript(
        self, transcript: Transcript, catalog: Catalog, load_body: BodyLoader
    ) -> None:
        """Switch to newer data of the same thread, and preserve the user's choices."""
        self.transcript = transcript
        self.catalog = catalog
        self.load_body = load_body

    @property
    def summary(self) -> ThreadSummary | None:
        """The model-written summary of the thread, if there is one."""
        return self.catalog.summaries.get(self.transcript.thread.id)

    def find_topic(self, transcript_turn: TranscriptTurn) -> Topic | None:
        """Return the topic of `summary` that starts at `transcript_turn`, if any."""
        topics = self.summary.topics if self.summary else ()
        return next((topic for topic in topics if topic.turn_id == transcript_turn.turn.id), None)

    def is_visible(self, item: Item) -> bool:
        """Return whether `item` is within the detail level or was revealed."""
        return (
            get_min_detail_level(item) <= self.detail_level
            or (item.log, item.seq) in self.revealed_keys
        )

    def is_expanded(self, item: Item) -> bool:
        """Return whether the body of `item` is shown."""
        return (item.log, item.seq) in self.expanded_keys

    def is_correction(self, item: Item) -> bool:
        """Return whether `item` is a correction by the user."""
        return self.catalog.is_correction(item)

    def is_annotated(self, kind: str, subject_id: str) -> bool:
        """Return whether the "turn" or "item" (`kind`) with `subject_id` has a tag or a note."""
        catalog = self.catalog
        return bool(
            catalog.get_subject_tags(kind, subject_id) or catalog.get_note(kind, subject_id)
        )

    def reveal_item(self, transcript_turn: TranscriptTurn, item: Item) -> bool:
        """Make `item` visible. Return True if it was hidden, so that the rows must be rebuilt."""
        was_hidden = not self.is_visible(item)
        if transcript_turn.inherited and not self.shows_inherited:
            self.shows_inherited = True
            was_hidden = True
        self.revealed_keys.add((item.log, item.seq))
        return was_hidden
