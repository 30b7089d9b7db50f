"""The tree of one session's threads, with their rewinds and older versions."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import override

from unspool.core.common.formatting import format_compact_number, format_count
from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Session
from unspool.core.sessions.transcript import Transcript
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.render.session_rows import ThreadRow, TreeDetailRow
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.row_view import RowView

type LineageRow = ThreadRow | TreeDetailRow


class DetailKind(StrEnum):
    """What a `TreeDetailRow` stands for."""

    REWIND = auto()  # turns that the user undid
    VERSION = auto()  # the transcript before its file was rewritten
    HELPERS = auto()  # hidden threads that the client started itself


class LineageTree(RowView[LineageRow]):
    """Lists each thread of a session under its parent."""

    BINDINGS = [*keys.ACTIVATION]
    BORDER_TITLE = "Lineage"

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(id="lineage")
        self._state = state
        self._thread: Thread | None = None
        self._session_id: str | None = None
        self._transcript: Transcript | None = None
        self._shows_helpers = False

    def get_cursor_context(self) -> CursorContext | None:
        """Return the thread under the cursor."""
        row = self.current_row
        return CursorContext(row.thread) if row else None

    def show_thread(self, thread: Thread | None, transcript: Transcript | None) -> None:
        """Show the session of `thread` with the cursor on it. `transcript` supplies its rewinds."""
        self._thread = thread
        self._transcript = transcript
        session = self._find_session()
        is_same_session = session is not None and session.id == self._session_id
        self._session_id = session.id if session else None
        if not is_same_session:
            self._shows_helpers = False
        if thread and thread.helper:
            self._shows_helpers = True
        self._rebuild_rows(preserve_position=is_same_session)
        if thread and self.current_row and self.current_row.thread.id != thread.id:
            self.move_cursor(self.find_row_index(thread.id) or 0, post_message=False)

    def _find_session(self) -> Session | None:
        """Return the thread's session in the current catalog, or None if it was forgotten."""
        catalog = self._state.catalog
        thread = catalog.threads.get(self._thread.id) if self._thread else None
        return catalog.get_session(thread) if thread else None

    def _rebuild_rows(self, *, preserve_position: bool) -> None:
        session = self._find_session()
        rows = list(self._iter_rows(session)) if session else []
        self.set_rows(rows, preserve_position=preserve_position)

    def _iter_rows(self, session: Session) -> Iterator[LineageRow]:
        diff_base = self._state.diff_base
        tree = list(session.walk_tree(with_helpers=self._shows_helpers))
        parent_ids = {thread.parent_id for thread, _ in tree}
        for thread, last_child_flags in tree:
            yield ThreadRow(
                thread,
                last_child_flags=last_child_flags,
                tags=self._state.catalog.get_thread_tags(thread),
                is_diff_base=diff_base is not None and diff_base.id == thread.id,
            )
            detail_rows = [*self._iter_rewind_rows(thread), *self._iter_version_rows(thread)]
            for row in detail_rows:
                is_last_child = row is detail_rows[-1] and thread.id not in parent_ids
                row.last_child_flags = [*last_child_flags, is_last_child]
                yield row
        hidden_count = len(session.threads) - len(tree)
        if hidden_count:
            yield TreeDetailRow(
                session.primary_thread,
                last_child_flags=[],
                kind=DetailKind.HELPERS,
                label=f"({hidden_count} that the client started itself)",
            )

    def _iter_rewind_rows(self, thread: Thread) -> Iterator[TreeDetailRow]:
        if self._transcript is None or self._transcript.thread.id != thread.id:
            return
        for undone_turns in self._transcript.list_rewinds():
            token_count = format_compact_number(sum(turn.tokens for turn in undone_turns))
            yield TreeDetailRow(
                thread,
                last_child_flags=[],
                kind=DetailKind.REWIND,
                label=undone_turns[0].first_prompt,
                detail=f"{format_count(len(undone_turns), 'turn')} {token_count:>4}",
                number=undone_turns[0].number,
            )

    def _iter_version_rows(self, thread: Thread) -> Iterator[TreeDetailRow]:
        log = self._state.catalog.get_logs(thread)[-1]
        for version in range(1, log.versions + 1):
            if version != log.version:
                yield TreeDetailRow(
                    thread,
                    last_child_flags=[],
                    kind=DetailKind.VERSION,
                    label=f"{version}, before it was rewritten",
                    number=version,
                )

    @override
    def activate_row(self, row: LineageRow) -> None:
        if isinstance(row, TreeDetailRow) and row.kind == DetailKind.HELPERS:
            self._shows_helpers = True
            self._rebuild_rows(preserve_position=True)
            self.post_message(self.Highlighted(self))
        else:
            super().activate_row(row)
