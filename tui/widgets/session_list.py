"""The session list. During a search it shows the hits instead, grouped by session."""

import os
from collections.abc import Hashable, Iterator
from enum import Enum
from typing import override

from textual.content import Content

from unspool.core.common.formatting import format_count
from unspool.core.sessions.catalog import Session
from unspool.core.sessions.grouping import (
    ScriptedRuns,
    SessionGrouping,
    SessionOrder,
    group_sessions,
)
from unspool.core.sessions.project import find_current_project_path
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.render.row import ListRow
from unspool.tui.render.session_rows import (
    HeadingRow,
    HitGroupHeadingRow,
    HitRow,
    MoreHitsRow,
    ScriptedRunsRow,
    SessionRow,
    SuggestionRow,
)
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.row_view import RowView, SavedView
lazy from unspool.core.search.results import HitGroup, SearchResults

NO_MATCHES = "Nothing matches."

_COLLAPSED_HIT_COUNT = 3
_GROUP_HEADER_HEIGHT = 3  # a gap and a heading of two lines
_SCRIPTED_RUN_INDENT = 2


def count_visible_hits(results: SearchResults, height: int) -> list[tuple[HitGroup, int]]:
    """Return the groups that fit in a list of `height` lines, each with its visible hit count."""
    visible_groups = []
    remaining_height = height + 1  # the first group has no gap
    for group in results.groups:
        remaining_height -= _GROUP_HEADER_HEIGHT
        if remaining_height <= 0:
            break
        hit_count = min(remaining_height, _count_collapsed_hits(results, group))
        visible_groups.append((group, hit_count))
        remaining_height -= hit_count
        if hit_count < group.count:
            remaining_height -= 1  # the row that stands for the other hits
    return visible_groups


def _count_collapsed_hits(results: SearchResults, group: HitGroup) -> int:
    """Return how many hits of `group` are listed until the user expands it."""
    shows_all = len(results.groups) == 1 or group.count <= _COLLAPSED_HIT_COUNT + 1
    return group.count if shows_all else _COLLAPSED_HIT_COUNT


def _get_next_member[Member: Enum](member: Member) -> Member:
    members = list(type(member))
    return members[(members.index(member) + 1) % len(members)]


class SessionList(RowView[ListRow]):
    """Lists sessions under headings, or the hits of a search under their sessions."""

    BINDINGS = [*keys.ACTIVATION, *keys.SELECTION, *keys.SESSION_LIST]

    class ProjectFilterChanged(RowView.ViewMessage):
        """The user set or cleared `project_path`."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(id="sessions")
        self.order = SessionOrder.RECENCY
        self.grouping = SessionGrouping.DAY
        self.project_path: str | None = None  # if set, only this project is listed
        self.selected_ids: set[str] = set()
        self.results: SearchResults | None = None
        self._state = state
        self._sessions: list[Session] = []
        self._expanded_keys: set[Hashable] = set()  # of scripted runs and of hit groups
        self._view_before_search: SavedView[ListRow] | None = None

    @property
    def current_session(self) -> Session | None:
        """The session to which the cursor's row belongs."""
        match row := self.current_row:
            case SessionRow():
                return row.session
            case ScriptedRunsRow():
                return row.runs.sessions[0]
            case HitRow() | MoreHitsRow():
                return row.group.session
        return None

    def get_cursor_context(self) -> CursorContext | None:
        """Return the selected sessions, or else those of the cursor's row."""
        current_session = self.current_session
        if current_session is None:
            return None
        sessions = []
        if self.selected_ids:
            all_sessions = self._state.catalog.sessions
            sessions = [session for session in all_sessions if session.id in self.selected_ids]
        if not sessions:
            row = self.current_row
            sessions = row.runs.sessions if isinstance(row, ScriptedRunsRow) else [current_session]
        return CursorContext(
            current_session.primary_thread,
            session_threads=[[session.primary_thread, *session.threads] for session in sessions],
        )

    def show_sessions(self, sessions: list[Session], *, is_filtered: bool) -> None:
        """List `sessions`. An unfiltered list returns to its position from before the search."""
        if is_filtered:
            self._save_view_before_search()
        elif self._view_before_search:
            self.restore_view(self._view_before_search)
            self._view_before_search = None
        # The order of sessions that are not parsed yet is a guess. A cursor on the first of them
        # should stay at the top, and not follow its row.
        session = self.current_session
        is_on_provisional_top = self.cursor <= 1 and session and session.primary_thread.pending
        replaces_hits = is_filtered and self.results is not None
        self.results = None
        self._sessions = sessions
        self.set_rows(
            list(self._iter_session_rows()),
            preserve_position=not replaces_hits and not is_on_provisional_top,
        )
        if is_filtered:
            self._set_title(format_count(len(sessions), "session"))
        elif self.order is SessionOrder.RECENCY:
            self._set_title("Sessions")
        else:
            self._set_title(f"Sessions by {self.order}")

    def show_results(self, results: SearchResults, *, preserve_position: bool) -> None:
        """List the hits of `results`."""
        self._save_view_before_search()
        self.results = results
        if not preserve_position:
            self._expanded_keys.clear()
        self.set_rows(list(self._iter_hit_rows(results)), preserve_position=preserve_position)
        hit_count = format_count(results.total, "hit")
        title = f"{hit_count} in {format_count(len(results.groups), 'session')}"
        self._set_title(title if results.is_complete else f"{title}, scanning…")

    def show_suggestion(self, query: str) -> None:
        """Offer `query` as a corrected form of a query without hits."""
        self.set_rows([HeadingRow(NO_MATCHES), SuggestionRow(query)], preserve_position=False)

    def rebuild_rows(self) -> None:
        """Build the rows again from the same sessions or hits."""
        if self.results:
            self.show_results(self.results, preserve_position=True)
        else:
            self.show_sessions(self._sessions, is_filtered=self._view_before_search is not None)

    def go_to_session(self, session: Session) -> None:
        """Put the cursor on `session`, and expand the scripted runs that contain it."""
        for section in group_sessions(self._sessions, self.order, self.grouping):
            for entry in section.entries:
                if isinstance(entry, ScriptedRuns) and session in entry.sessions:
                    self._expanded_keys.add(entry.key)
        self.rebuild_rows()
        index = self.find_row_index(session.id)
        if index is not None:
            self.move_cursor(index, post_message=False)

    def _save_view_before_search(self) -> None:
        if self._view_before_search is None:
            self._view_before_search = self.save_view()

    def _set_title(self, title: str) -> None:
        if self.project_path:
            title += f" · {os.path.basename(self.project_path)}"
        self.border_title = Content(title)
        selected_count = len(self.selected_ids)
        self.border_subtitle = Content(f"{selected_count} selected") if selected_count else None

    def _iter_session_rows(self) -> Iterator[ListRow]:
        catalog = self._state.catalog
        diff_base_id = self._state.diff_base.id if self._state.diff_base else None

        def build_row(session: Session, indent: int = 0) -> SessionRow:
            return SessionRow(
                session,
                order=self.order,
                selected_ids=self.selected_ids,
                diff_base_id=diff_base_id,
                catalog=catalog,
                indent=indent,
            )

        for index, section in enumerate(group_sessions(self._sessions, self.order, self.grouping)):
            yield HeadingRow(section.title, gap=1 if index else 0)
            for entry in section.entries:
                if not isinstance(entry, ScriptedRuns):
                    yield build_row(entry)
                    continue
                is_expanded = entry.key in self._expanded_keys
                yield ScriptedRunsRow(entry, is_expanded)
                if is_expanded:
                    for session in entry.sessions:
                        yield build_row(session, indent=_SCRIPTED_RUN_INDENT)

    def _iter_hit_rows(self, results: SearchResults) -> Iterator[ListRow]:
        for group_index, group in enumerate(results.groups):
            yield HitGroupHeadingRow(group, gap=1 if group_index else 0)
            is_expanded = group.session.id in self._expanded_keys
            hit_count = group.count if is_expanded else _count_collapsed_hits(results, group)
            for hit_index in range(hit_count):
                yield HitRow(results, group, hit_index)
            if hit_count < group.count:
                yield MoreHitsRow(group, hidden_count=group.count - hit_count)

    @override
    def activate_row(self, row: ListRow) -> None:
        if isinstance(row, ScriptedRunsRow):
            self._toggle_expansion(row.runs.key)
        elif isinstance(row, MoreHitsRow):
            self._toggle_expansion(row.group.session.id)
        else:
            super().activate_row(row)

    def _toggle_expansion(self, key: Hashable) -> None:
        self._expanded_keys ^= {key}
        self.rebuild_rows()
        self.post_message(self.Highlighted(self))

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("cycle_order", "cycle_grouping", "toggle_selection"):
            return self.results is None and bool(self.rows)
        if action == "activate":
            return self.current_row is not None
        return True

    def action_toggle_selection(self) -> None:
        if isinstance(self.current_row, SessionRow):
            self.selected_ids ^= {self.current_row.session.id}
            self.rebuild_rows()
        self.action_move(1)

    def action_cycle_order(self) -> None:
        self.order = _get_next_member(self.order)
        self.rebuild_rows()
        self.action_jump(to_end=False)

    def action_cycle_grouping(self) -> None:
        self.grouping = _get_next_member(self.grouping)
        self.rebuild_rows()
        self.move_cursor(self.cursor)

    def action_toggle_project_filter(self) -> None:
        """List all projects, or only that of the working directory, or else of the cursor's row."""
        if self.project_path:
            self.project_path = None
        elif current_path := find_current_project_path(self._state.catalog):
            self.project_path = current_path
        elif self.current_session:
            self.project_path = self.current_session.primary_thread.project_path
        else:
            return
        self.post_message(self.ProjectFilterChanged(self))
