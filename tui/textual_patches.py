"""Every use of Textual's private API, and every change to its default behaviour.

Each class has a test in tests/tui/test_textual_patches.py. Run those first after upgrading Textual.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from textual import events
from textual.app import App
from textual.geometry import Size
from textual.message_pump import MessagePump
from textual.reactive import Reactive
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.widgets import Input

_KEY_TIMEOUT_SECONDS = 1.0  # the longest that one key can delay the next
_POLL_INTERVAL_SECONDS = 0.001
_IDLE_POLL_COUNT = 3  # consecutive idle polls after which a key counts as handled


class TypeAheadApp(App[None]):
    """An app that delays each key until the previous key has had its effect.

    Textual sends a key to the widget that has the focus when the key arrives. After `/` or `t`
    that can still be the previous widget, which would run the following letters as commands.
    """

    def __init__(self) -> None:
        super().__init__()
        self._input_queue: deque[events.Key | events.Paste] = deque()
        self._input_task: asyncio.Task[None] | None = None

    @property
    def has_pending_input(self) -> bool:
        """Whether a key or a paste is queued or being handled."""
        return self._input_task is not None and not self._input_task.done()

    def should_delay_input(self) -> bool:
        """Return whether the data that the next key would act on is still loading."""
        return False

    @override
    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            await super().on_event(event)
            return
        self._input_queue.append(event)
        if not self.has_pending_input:
            self._input_task = asyncio.create_task(self._drain_input_queue())

    async def _drain_input_queue(self) -> None:
        while self._input_queue and self.screen_stack:
            event = self._input_queue.popleft()
            is_text = isinstance(event, events.Paste) or event.is_printable
            is_text_entry = is_text and isinstance(self.focused, Input)
            dispatched = asyncio.Event()
            self.call_next(self._dispatch_input, event, dispatched)
            await dispatched.wait()
            if not is_text_entry:  # text cannot move the focus, so the next key need not wait
                await self._wait_until_idle()

    async def _dispatch_input(self, event: events.Event, dispatched: asyncio.Event) -> None:
        try:
            if self.screen_stack:  # empty for a key that was typed after `q`
                await super().on_event(event)
        finally:
            dispatched.set()

    async def _wait_until_idle(self) -> None:
        deadline = time.monotonic() + _KEY_TIMEOUT_SECONDS
        idle_count = 0
        while idle_count < _IDLE_POLL_COUNT and time.monotonic() < deadline and self.is_running:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            idle_count = 0 if self._is_busy() else idle_count + 1

    def _is_busy(self) -> bool:
        if not self.screen_stack or not self.screen.is_mounted or self.should_delay_input():
            return True
        nodes: list[MessagePump] = [*(self.focused or self.screen).ancestors_with_self]
        return any(node.message_queue_size for node in nodes)


class DeferredTaskApp(App[None]):
    """An app that starts each asyncio task on a later iteration of the event loop.

    Textual installs an eager task factory, under which the widgets of a mode's screen mount before
    the screen is on the stack. Textual's own `Input` then raises `ScreenStackError`. `App.run_test`
    does not install that factory, so this also gives tests and real runs the same event order.
    """

    def on_load(self) -> None:
        asyncio.get_running_loop().set_task_factory(None)


class SingleParseApp(App[None]):
    """An app that parses its style sheets once for each theme.

    Setting the theme before start-up makes Textual schedule `refresh_css`, which would parse every
    style sheet a second time before the first frame, at about 5% of the launch's CPU time.
    """

    _parsed_theme_name: str | None = None

    def set_initial_theme(self, theme_name: str) -> None:
        """Set the registered theme that the app starts with. Call this before the app runs."""
        self.theme = theme_name
        self._parsed_theme_name = theme_name
        self.stylesheet.set_variables(self.get_css_variables())

    @override
    def refresh_css(self, animate: bool = True) -> None:
        if self._parsed_theme_name != self.theme:
            self._parsed_theme_name = self.theme
            super().refresh_css(animate)


class BatchAwareScreen(Screen[None], inherit_bindings=False):
    """A screen that renders no frame during a batch update.

    Textual starts inside a batch update, in which it would render a full frame and discard it.
    That costs about 1% of the launch's CPU time.
    """

    @override
    def _compositor_refresh(self) -> None:
        if self.app._batch_count:
            self.refresh()
        else:
            super()._compositor_refresh()


class NoLayoutInput(Input):
    """An `Input` whose edits do not lay out the screen again, as Textual's does for each letter."""

    virtual_size = Reactive(Size(0, 0))  # Textual's has `layout=True`


class NoLayoutScrollView(ScrollView, inherit_bindings=False):
    """A `ScrollView` whose content height can change on every key without a screen layout."""

    # True while `scroll_y` changes for a reason other than the user's scrolling.
    is_adjusting_scroll = False

    def set_scroll_geometry(self, virtual_size: Size, scroll_y: int) -> None:
        """Set the content size and the scroll position, and update the scroll bar."""
        with self._ignore_scroll_changes():
            if virtual_size != self.virtual_size:
                # Assigning `virtual_size` would lay out the whole screen.
                self.set_reactive(ScrollView.virtual_size, virtual_size)
                self._scroll_update(virtual_size)
            self.scroll_target_y = scroll_y
            self.scroll_y = scroll_y

    def handle_layout(self, *, is_resized: bool) -> None:
        """React to a layout at once. The `Resize` event arrives only after the next frame."""

    @override
    def _size_updated(
        self, size: Size, virtual_size: Size, container_size: Size, layout: bool = True
    ) -> bool:
        is_resized = size != self.outer_size
        with self._ignore_scroll_changes():  # a taller view clamps the scroll position
            has_changed = super()._size_updated(size, virtual_size, container_size, layout)
        self.handle_layout(is_resized=is_resized)
        return has_changed

    @contextmanager
    def _ignore_scroll_changes(self) -> Iterator[None]:
        self.is_adjusting_scroll = True
        try:
            yield
        finally:
            self.is_adjusting_scroll = False
