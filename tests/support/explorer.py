"""Drive the explorer in tests, through Textual's `Pilot`."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key, key_to_character

from unspool.tui.app import Explorer
from unspool.tui.workers import WorkerGroup

_PILOT_TIMEOUT_SECONDS = 5
_IDLE_TIMEOUT_SECONDS = 120
_CONDITION_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.02


async def wait_with_timeout(pilot_call):
    """Await `pilot_call`, and return False if it times out.

    `Pilot` waits forever for a screen that closes during the call. Callers retry, so only a real
    hang times out every time.
    """
    try:
        await asyncio.wait_for(pilot_call, _PILOT_TIMEOUT_SECONDS)
    except TimeoutError:
        return False
    return True


async def wait_until_idle(pilot):
    """Wait until all keys are handled and no task runs, except actions that wait for a dialog."""
    app = pilot.app
    deadline = time.monotonic() + _IDLE_TIMEOUT_SECONDS
    idle_count = 0
    while idle_count < 2:
        has_paused = await wait_with_timeout(pilot.pause())
        workers = [worker for worker in app.workers if not worker.is_finished]
        if app.screen.is_modal:
            workers = [worker for worker in workers if worker.group != WorkerGroup.ACTION]
        is_idle = has_paused and not workers and not app.has_pending_input
        idle_count = idle_count + 1 if is_idle else 0
        assert time.monotonic() < deadline, (
            f"{workers} on {app.screen_stack}, {app.has_pending_input=}"
        )


class ExplorerDriver:
    """Sends input to a running explorer, and exposes the widgets of its Sessions tab."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.state = self.app.state
        self.tab = self.app.sessions_tab
        self.session_list = self.tab.session_list
        self.lineage_tree = self.tab.lineage_tree
        self.pane = self.tab.pane
        self.reader = self.tab.pane.view

    async def press(self, *keys):
        """Press each of `keys`, and wait until the explorer is idle after each."""
        for key in keys:
            await self.pilot.press(key)
            await wait_until_idle(self.pilot)

    def send_keys(self, *keys):
        """Queue all `keys` at once, as they arrive from a fast typist."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(name, key_to_character(key)))

    async def type_text(self, text):
        """Type `text`, and wait until the explorer is idle after the last character."""
        await self.pilot.press(*text)
        await wait_until_idle(self.pilot)

    async def search(self, query):
        """Type `query` in the search box."""
        await self.press("/")
        await self.type_text(query)

    async def sync(self):
        """Sync the history, and wait until the explorer shows the result."""
        history = self.state.history
        await asyncio.to_thread(history.sync.run_sync)
        await self.wait_until(lambda: self.state.catalog is history.stores.get_catalog())

    async def wait_until(self, condition):
        """Wait until `condition()` is true. It runs on the event loop, so it can read widgets."""
        async with asyncio.timeout(_CONDITION_TIMEOUT_SECONDS):
            while not condition():
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        await wait_until_idle(self.pilot)

    async def go_to_row(self, text):
        """Move to the first row of the transcript whose first line contains `text`."""
        await self.press("g")
        for _ in self.reader.rows:
            if text in self.reader.get_row_lines(self.reader.cursor)[0].plain:
                return
            await self.press("j")
        raise AssertionError(f"no row contains {text!r}")

    def get_text(self, widget=None):
        """Return the text of `widget`, or of the full screen."""
        if widget is None:
            strips = self.app.screen._compositor.render_strips()
        else:
            widget.render_lines(widget.size.region)
            strips = [widget.render_line(y) for y in range(widget.size.height)]
        return "\n".join(strip.text for strip in strips)

    @property
    def notifications(self):
        """The current notifications, each as "title: message"."""
        return "\n".join(f"{toast.title}: {toast.message}" for toast in self.app._notifications)

    @property
    def item(self):
        """The item under the transcript's cursor."""
        return self.reader.get_cursor_context().item


@asynccontextmanager
async def run_explorer(history, size=(130, 40), sync=True, **options):
    """Yield an `ExplorerDriver` for an idle, headless `Explorer(history, **options)`."""
    if sync:
        history.sync.run_sync()
    async with Explorer(history, **options).run_test(size=size, notifications=True) as pilot:
        await wait_until_idle(pilot)
        yield ExplorerDriver(pilot)
