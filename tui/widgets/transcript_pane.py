"""The pane that loads threads into a `TranscriptView`, with a header and a find box."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import override

from msgspec import Struct
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, Static

from unspool.core.common.text import to_single_line
from unspool.core.model.thread import BodyLoader, Thread
from unspool.core.sessions.transcript import ItemKey, Transcript, get_transcript_version
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.render.header import render_header
from unspool.tui.render.lines import Canvas
from unspool.tui.render.transcript_rows import TranscriptRow
from unspool.tui.render.transcript_state import DetailLevel, TranscriptState
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.line_input import LineInput
from unspool.tui.widgets.panel import Panel
from unspool.tui.widgets.row_view import SavedView
from unspool.tui.widgets.transcript_view import TranscriptView
from unspool.tui.workers import SerialExecutor, WorkerGroup, background_task
lazy from unspool.core.search.snippets import QueryMatcher
lazy from unspool.core.search.transcript_search import TranscriptMatches

_MAX_CACHED_THREAD_COUNT = 6
_MAX_BREADCRUMB_COUNT = 3


class _SavedThread(Struct, frozen=True):
    """A loaded transcript with its expanded items, and where the user left it."""

    transcript_state: TranscriptState
    saved_view: SavedView[TranscriptRow] | None  # None if it is on screen


class _FindResult:
    """The matches of `query` in `transcript`.

    Not a `Struct`, whose field annotations would import the search modules at launch.
    """

    def __init__(self, transcript: Transcript, query: str, matches: TranscriptMatches) -> None:
        self.transcript = transcript
        self.query = query
        self.matches = matches


class FindBox(LineInput):
    """The text box for a search within one transcript."""

    BINDINGS = [*keys.FIND_BOX]

    def action_seek_hit(self, direction: int) -> None:
        self.post_message(TranscriptView.HitRequested(direction))


class TranscriptPane(Vertical):
    """Loads threads in the background, and reopens recent ones where the user left them."""

    class ThreadLoaded(Message):
        """The pane shows another thread, or a newer state of the same one."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(id="main")
        self.thread: Thread | None = None  # set before its transcript is loaded
        self.view = TranscriptView()
        self.is_following = False
        self._state = state
        self._executor = SerialExecutor()
        self._detail_level = DetailLevel.CALLS
        self._header = Panel(self._draw_header, id="header")
        self._find_box = FindBox(placeholder="in this session", id="find")
        self._find_line = Horizontal(Static("Find"), self._find_box, id="find-line")
        self._navigation_stack: list[_SavedThread] = []  # the threads that Esc returns to
        self._recent_threads: dict[str, _SavedThread] = {}  # by thread id, the latest last
        self._load_callback: Callable[[], None] | None = None
        self._hit_query = ""  # what `n` and `N` search for
        self._hit_status = ""
        self._find_result: _FindResult | None = None

    @override
    def compose(self) -> ComposeResult:
        yield self._header
        yield self.view
        yield self._find_line

    @property
    def transcript(self) -> Transcript | None:
        """The transcript of `thread`, or None until it is loaded."""
        state = self.view.transcript_state
        if state and self.thread and state.transcript.thread.id == self.thread.id:
            return state.transcript
        return None

    def get_cursor_context(self) -> CursorContext | None:
        """Return what is under the view's cursor, or only the thread while the view is empty."""
        context = self.view.get_cursor_context()
        if context is None and self.thread:
            return CursorContext(self.thread)
        return context

    # Opening threads

    def open_thread(self, thread: Thread | None, *, delay_seconds: float = 0) -> None:
        """Show `thread` where the user left it. None clears the pane."""
        if thread and self.thread and thread.id == self.thread.id:
            self.reload_thread()
        else:
            self._navigation_stack.clear()
            self._switch_thread(thread, delay_seconds=delay_seconds)

    def open_item(
        self,
        thread: Thread,
        key: ItemKey,
        *,
        hit_kind: str | None = None,
        delay_seconds: float = 0,
    ) -> None:
        """Show `thread` at the item with `key`. For `hit_kind`, see `TranscriptView.go_to_item`."""
        self._navigation_stack.clear()
        on_load = partial(self.view.go_to_item, key, hit_kind)
        self._switch_thread(thread, on_load=on_load, delay_seconds=delay_seconds)

    def open_subject(self, thread: Thread, subject_id: str, *, delay_seconds: float = 0) -> None:
        """Show `thread` at the turn or the item whose id is `subject_id`."""
        self._navigation_stack.clear()
        on_load = partial(self.view.go_to_subject, subject_id)
        self._switch_thread(thread, on_load=on_load, delay_seconds=delay_seconds)

    @background_task(WorkerGroup.LOAD, exclusive=True)
    async def open_version(self, thread: Thread, version: int) -> None:
        """Show `thread` as it was before its file was rewritten. Esc returns to the current one."""
        load_version = self._state.history.sessions.load_archived_version
        transcript = await self._executor.run_call(load_version, thread, version)
        self._save_current_thread(push=True)
        self.view.show_transcript(self._build_transcript_state(transcript))
        self.update_labels()

    def reload_thread(self) -> None:
        """Load any new data of the current thread, without moving the cursor."""
        self._load_thread(delay_seconds=0)

    def _switch_thread(
        self,
        thread: Thread | None,
        *,
        on_load: Callable[[], None] | None = None,
        delay_seconds: float = 0,
    ) -> None:
        self.thread = thread
        self.is_following = False
        self._load_callback = on_load
        self._load_thread(delay_seconds)

    def _save_current_thread(self, *, push: bool = False) -> None:
        """Cache the transcript on screen. With `push`, make it the one that Esc returns to."""
        state = self.view.transcript_state
        if state is None:
            return
        saved_thread = _SavedThread(state, self.view.save_view())
        if push:
            self._navigation_stack.append(saved_thread)
        if not state.transcript.older_version:
            thread_id = state.transcript.thread.id
            self._recent_threads.pop(thread_id, None)
            self._recent_threads[thread_id] = saved_thread
            if len(self._recent_threads) > _MAX_CACHED_THREAD_COUNT:
                del self._recent_threads[next(iter(self._recent_threads))]

    def _show_load_error(self, error: Exception) -> None:
        self._show_placeholder(self._state.recover_from_error(error))

    @background_task(WorkerGroup.LOAD, exclusive=True, on_error=_show_load_error)
    async def _load_thread(self, delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        if not self.is_running:  # started by a closing screen, after its tasks were cancelled
            return
        # After the delay, because evicting a transcript is slow enough to delay a search's hits.
        self._save_current_thread()
        catalog = self._state.catalog
        thread = catalog.threads.get(self.thread.id) if self.thread else None
        self.thread = thread
        if self.transcript and self.transcript.older_version and self._navigation_stack:
            return
        if thread is None:
            self._show_placeholder("")
            return
        if thread.pending:
            self._show_placeholder("This session has not been synced yet.")
            return

        saved_thread = self._find_saved_thread(thread)
        transcript = saved_thread.transcript_state.transcript if saved_thread else None
        if transcript and transcript.version == get_transcript_version(thread, catalog):
            transcript.thread = thread
        else:
            load_transcript = self._state.history.sessions.load_transcript
            transcript = await self._executor.run_call(load_transcript, thread, previous=transcript)
        if self.is_running:  # a closing pane loses its view before its tasks are cancelled
            self._show_transcript(transcript, saved_thread)

    def _find_saved_thread(self, thread: Thread) -> _SavedThread | None:
        state = self.view.transcript_state
        if state and self.transcript and not self.transcript.older_version:
            return _SavedThread(state, saved_view=None)
        return self._recent_threads.get(thread.id)

    def _show_transcript(self, transcript: Transcript, saved_thread: _SavedThread | None) -> None:
        on_load = self._load_callback
        self._load_callback = None
        self.view.placeholder = "This session has no messages."
        if saved_thread and not on_load:
            state = saved_thread.transcript_state
            load_body = self._build_body_loader(transcript)
            state.replace_transcript(transcript, self._state.catalog, load_body)
            state.detail_level = self._detail_level
            if saved_thread.saved_view:
                self.view.restore_view(saved_thread.saved_view)
            self.view.show_transcript(state, preserve_position=True)
        else:
            self.view.show_transcript(self._build_transcript_state(transcript))
        if on_load:
            on_load()
        if self.is_following:
            self.view.action_jump(to_end=True)
        self.update_labels()

    def _show_placeholder(self, message: str) -> None:
        self.view.placeholder = message
        self.view.show_transcript(None)
        self.update_labels()

    def _build_body_loader(self, transcript: Transcript) -> BodyLoader:
        return partial(self._state.history.sessions.read_body, transcript)

    def _build_transcript_state(self, transcript: Transcript) -> TranscriptState:
        load_body = self._build_body_loader(transcript)
        state = TranscriptState(transcript, self._state.catalog, load_body)
        state.detail_level = self._detail_level
        return state

    # The title, the header and the subtitle

    def update_labels(self) -> None:
        """Update the title, the header and the subtitle, and post `ThreadLoaded`."""
        self.border_title = Content(self.format_title())
        self._header.redraw()
        self._update_subtitle()
        self.post_message(self.ThreadLoaded())

    def format_title(self) -> str:
        """Return the breadcrumbs from the thread's nearest ancestors to the thread."""
        threads = self._state.catalog.threads
        max_ancestor_width = max(12, (self.size.width - 4) // 4)
        breadcrumbs: list[str] = []
        thread = self.thread
        while thread and len(breadcrumbs) < _MAX_BREADCRUMB_COUNT:
            name = thread.label if thread.parent_id in threads else thread.title
            breadcrumbs.insert(0, to_single_line(name, max_ancestor_width) if breadcrumbs else name)
            thread = threads.get(thread.parent_id or "")
        if thread:
            breadcrumbs.insert(0, "…")
        if self.transcript and self.transcript.older_version:
            breadcrumbs.append(f"version {self.transcript.older_version}")
        return " › ".join(breadcrumbs)

    def _draw_header(self, canvas: Canvas) -> list[Text]:
        if self.thread is None:
            return []
        context_sizes = self.transcript.context_sizes if self.transcript else []
        return render_header(self.thread, context_sizes, self._state.catalog, canvas)

    def _update_subtitle(self) -> None:
        parts = []
        if self.is_following:
            parts.append("● following")
        if self._hit_status:
            parts.append(self._hit_status)
        if self._detail_level is not DetailLevel.CALLS:
            parts.append(self._detail_level.label)
        row = self.view.current_row
        if row and self.transcript:
            parts.append(f"turn {row.transcript_turn.number}/{len(self.transcript.turns)}")
        subtitle = " · ".join(parts)
        if subtitle != (self.border_subtitle or ""):  # setting it repaints the whole pane
            self.border_subtitle = Content(subtitle) if subtitle else None

    @on(TranscriptView.Highlighted)
    def _track_cursor(self, message: TranscriptView.Highlighted) -> None:
        message.stop()
        if self.view.cursor != len(self.view.rows) - 1:
            self.is_following = False
        self._update_subtitle()

    # Navigation

    @on(TranscriptView.LinkFollowed)
    def _follow_link(self, message: TranscriptView.LinkFollowed) -> None:
        origin = self.thread
        self._save_current_thread(push=True)
        if origin and origin.parent_id == message.thread.id:
            self._switch_thread(message.thread, on_load=partial(self.view.go_to_link, origin))
        else:
            self._switch_thread(message.thread)

    def try_go_back(self) -> bool:
        """Close the find box, or else return along the last link. Return whether it did either."""
        if self._find_line.display:
            self._find_line.display = False
            self.clear_highlights()
            self.view.focus()
            return True
        if not self._navigation_stack:
            return False
        self._save_current_thread()
        previous = self._navigation_stack.pop()
        self.thread = previous.transcript_state.transcript.thread
        self.view.transcript_state = previous.transcript_state
        if previous.saved_view:
            self.view.restore_view(previous.saved_view)
        self.reload_thread()
        return True

    def cycle_detail_level(self) -> None:
        """Switch to the next `DetailLevel`, for this thread and for those opened later."""
        self._detail_level = DetailLevel((self._detail_level + 1) % len(DetailLevel))
        if state := self.view.transcript_state:
            state.detail_level = self._detail_level
            state.revealed_keys.clear()
            self.view.rebuild_rows()
        self._update_subtitle()

    def toggle_following(self) -> None:
        """Start or stop moving to the last row whenever the transcript grows."""
        self.is_following = not self.is_following
        if self.is_following:
            self.view.action_jump(to_end=True)
        self._update_subtitle()

    # Hits within the transcript

    def highlight_matches(
        self, query: str, matcher: QueryMatcher | None, *, delay_seconds: float = 0
    ) -> None:
        """Highlight the matches of `matcher`, and make `n` and `N` go to the hits of `query`."""
        self._hit_status = ""
        if matcher is not self.view.matcher:
            self._hit_query = query
            self.view.matcher = matcher
            self._refresh_highlights(delay_seconds)
            self.refresh_bindings()

    def clear_highlights(self) -> None:
        """Remove the highlights, and disable `n` and `N`."""
        self.highlight_matches("", matcher=None)

    @background_task(WorkerGroup.REPAINT, exclusive=True)
    async def _refresh_highlights(self, delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        self.view.refresh_decorations()

    def open_find_box(self) -> None:
        """Show and focus the find box."""
        self.app.clear_notifications()  # they would cover it
        self._find_line.display = True
        self._find_box.focus()

    @on(Input.Changed, "#find")
    def _find_query(self, event: Input.Changed) -> None:
        event.stop()
        self._hit_query = event.value
        self._go_to_hit(direction=0)

    @on(Input.Submitted, "#find")
    def _focus_view(self, event: Input.Submitted) -> None:
        event.stop()
        self.view.focus()

    @on(TranscriptView.HitRequested)
    def _go_to_requested_hit(self, message: TranscriptView.HitRequested) -> None:
        self._go_to_hit(message.direction)

    @background_task(WorkerGroup.FIND, exclusive=True)
    async def _go_to_hit(self, direction: int) -> None:
        transcript = self.transcript
        if transcript is None:
            return
        query = self._hit_query
        result = self._find_result
        if result is None or result.transcript is not transcript or result.query != query:
            find_matches = self._state.history.search.find_in_transcript
            matches = await self._executor.run_call(find_matches, transcript, query)
            result = _FindResult(transcript, query, matches)
            self._find_result = result
        has_query = bool(query.strip())
        self.highlight_matches(query, result.matches.matcher if has_query else None)
        hit_position = self.view.seek_hit(result.matches.kinds, direction)
        if hit_position:
            hit_number, hit_count = hit_position
            self._hit_status = f"hit {hit_number:,}/{hit_count:,}"
        elif has_query:
            self._hit_status = "no hit"
        self._update_subtitle()
