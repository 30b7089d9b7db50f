"""Describe what is under the cursor, for the keys that work in every pane."""

# msgspec would otherwise evaluate the field annotations, and so resolve the lazy import at launch.
from __future__ import annotations

from msgspec import Struct

from unspool.core.annotations.changes import AnnotationSubject, build_subject
from unspool.core.model.thread import Item, Kind, Thread
from unspool.core.sessions.transcript import Transcript, TranscriptTurn
lazy from unspool.core.views.clipboard_items import ClipboardItem


class CursorContext(Struct):
    """The thread under the cursor, and the turn and the item if the pane shows those."""

    thread: Thread
    transcript: Transcript | None = None
    transcript_turn: TranscriptTurn | None = None
    item: Item | None = None
    # The threads of each selected session, primary thread first. If empty, only `thread` is meant.
    session_threads: list[list[Thread]] = []
    # What the row itself offers to copy. These come first in the copy menu.
    clipboard_items: list[ClipboardItem] = []
    # Set for a correction that is listed without its transcript.
    correction_subject: AnnotationSubject | None = None
    # True if the row belongs to no session. `thread` is then a placeholder, and only `y` applies.
    is_copy_only: bool = False

    @property
    def subject_groups(self) -> list[list[AnnotationSubject]]:
        """The subjects to tag, in one list for each selected session."""
        thread_groups = self.session_threads or [[self.thread]]
        return [[build_subject(thread) for thread in threads] for threads in thread_groups]

    @property
    def containing_thread(self) -> Thread:
        """The thread that contains the turn and the item. In a diff it can be the other side."""
        return self.transcript.thread if self.transcript else self.thread

    @property
    def innermost_subject(self) -> AnnotationSubject:
        """The item if there is one, otherwise the turn, otherwise the thread."""
        turn = self.transcript_turn.turn if self.transcript_turn else None
        return build_subject(self.containing_thread, self.item or turn)

    @property
    def can_be_correction(self) -> bool:
        """Whether the user can mark or unmark this as a correction."""
        if self.correction_subject:
            return True
        return self.item is not None and (self.item.kind is Kind.PROMPT or bool(self.item.signal))
