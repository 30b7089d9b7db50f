"""The Textual app, which owns the shared state, switches screens and watches the stores."""

import threading
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, override

from textual import on
from textual.app import SystemCommand
from textual.message import Message
from textual.screen import Screen

from unspool.core.errors import UnspoolError
from unspool.core.history import History
from unspool.tui import keys
from unspool.tui.navigation import (
    DiffRequested,
    FactsRequested,
    SearchRequested,
    Tab,
    TabRequested,
    TranscriptRequested,
)
from unspool.tui.notifications import show_notification
from unspool.tui.screens.base import ExplorerScreen
from unspool.tui.screens.sessions import SessionsScreen
from unspool.tui.state import ExplorerMode, ExplorerState
from unspool.tui.textual_patches import DeferredTaskApp, SingleParseApp, TypeAheadApp
from unspool.tui.theme import THEMES
from unspool.tui.widgets.top_bar import TopBar
from unspool.tui.workers import TaskFailed, WorkerGroup, background_task
lazy from unspool.core.history.background import SyncStatus
lazy from unspool.tui.dialogs.help import build_help_dialog
lazy from unspool.tui.dialogs.prompts import MenuDialog, MenuOption
lazy from unspool.tui.screens.corrections import CorrectionsScreen
lazy from unspool.tui.screens.diff import DiffScreen
lazy from unspool.tui.screens.facts import FactsScreen
lazy from unspool.tui.screens.project import ProjectScreen
lazy from unspool.tui.screens.reports import ReportsScreen
lazy from unspool.tui.screens.sql import SqlScreen

_POLL_INTERVAL_SECONDS = 0.5
# The sync worker reports the end of a sync, but not the partial results of the first one.
_FIRST_SYNC_POLL_INTERVAL_SECONDS = 0.08
_REDRAW_INTERVAL_SECONDS = 60  # keeps ages such as "5m" current
_MAX_SYNC_WARNING_COUNT = 3
_COST_PERIODS = ("today", "this week", "this month")


class StoresChanged(Message):
    """Some process has synced or annotated the history."""

    @override
    def can_replace(self, message: Message) -> bool:
        return isinstance(message, StoresChanged)


class SyncFinished(Message):
    """The sync worker has finished a pass."""

    def __init__(self, status: SyncStatus) -> None:
        super().__init__()
        self.status = status


class Explorer(TypeAheadApp, DeferredTaskApp, SingleParseApp):
    """The explorer. Each tab is a Textual mode, whose screen is imported when it first opens."""

    TITLE = "unspool"
    CSS_PATH = [
        f"../styles/{name}.tcss"
        for name in ("app", "sessions", "list_detail", "tables", "diff", "dialogs")
    ]
    COMMAND_PALETTE_BINDING = "ctrl+p"
    NOTIFICATION_TIMEOUT = 4
    DEFAULT_MODE = Tab.SESSIONS

    def __init__(
        self,
        history: History,
        *,
        mode: ExplorerMode = ExplorerMode.LOCAL,
        initial_thread_id: str | None = None,
        notice: str = "",
        sync_statuses: Iterator[SyncStatus] | None = None,
    ) -> None:
        """`sync_statuses` yields the result of each pass of the sync worker, if one is running."""
        keys.validate_keymap(history.settings.keys)
        super().__init__()
        self.state = ExplorerState(
            history, listener=self, mode=mode, notice=notice, is_syncing=sync_statuses is not None
        )
        self._sync_statuses = sync_statuses
        self._reported_sync_warnings: set[str] = set()
        self._stop_threads = threading.Event()

        for theme in THEMES:
            self.register_theme(theme)
        self.set_initial_theme("light" if self.state.prefers_light_theme else "dark")
        self.animation_level = "none"

        self.sessions_tab = SessionsScreen(self.state, initial_thread_id)
        self._tab_screens: dict[Tab, ExplorerScreen] = {}
        for tab in Tab:
            self.add_mode(tab, partial(self._open_tab_screen, tab))

    def _open_tab_screen(self, tab: Tab) -> ExplorerScreen:
        """Return the screen of `tab`. Textual calls this once, when the tab first opens."""
        screen: ExplorerScreen
        match tab:
            case Tab.SESSIONS:
                screen = self.sessions_tab
            case Tab.CORRECTIONS:
                screen = CorrectionsScreen(self.state)
            case Tab.REPORTS:
                screen = ReportsScreen(self.state)
            case Tab.PROJECT:
                screen = ProjectScreen(self.state)
            case Tab.SQL:
                screen = SqlScreen(self.state)
        self._tab_screens[tab] = screen
        return screen

    def on_mount(self) -> None:
        self.set_keymap(self.state.settings.keys)
        self.set_interval(_REDRAW_INTERVAL_SECONDS, self._redraw_screens)
        threading.Thread(target=self._poll_stores, daemon=True).start()
        threading.Thread(target=self._relay_sync_statuses, daemon=True).start()

    def on_unmount(self) -> None:
        self._stop_threads.set()

    @override
    def should_delay_input(self) -> bool:
        return isinstance(self.screen, ExplorerScreen) and self.screen.should_delay_input()

    # Watching the stores

    def _poll_stores(self) -> None:
        """Post `StoresChanged` whenever the catalog changes. This runs on its own thread."""
        previous_catalog = self.state.catalog
        while not self._stop_threads.wait(self._get_poll_interval()):
            try:
                catalog = self.state.history.stores.get_catalog()
            except UnspoolError, OSError:
                continue  # the sync worker reports these
            if catalog is not previous_catalog:
                previous_catalog = catalog
                self.post_message(StoresChanged())

    def _get_poll_interval(self) -> float:
        if self.state.has_synced:
            return _POLL_INTERVAL_SECONDS
        return _FIRST_SYNC_POLL_INTERVAL_SECONDS

    def _relay_sync_statuses(self) -> None:
        """Post `SyncFinished` for each pass of the sync worker. This runs on its own thread."""
        for status in self._sync_statuses or ():
            if not self._stop_threads.is_set():
                self.post_message(SyncFinished(status))

    @on(StoresChanged)
    def _reload_catalog(self) -> None:
        self.state.reload_catalog()

    @on(SyncFinished)
    def _complete_sync(self, message: SyncFinished) -> None:
        status = message.status
        warnings = list(status.warnings)
        if status.error:
            warnings.append(f"Sync stopped: {status.error}")
        new_warnings = [text for text in warnings if text not in self._reported_sync_warnings]
        if new_warnings:
            self._reported_sync_warnings.update(new_warnings)
            text = "\n".join(new_warnings[-_MAX_SYNC_WARNING_COUNT:])
            show_notification(self, text, severity="warning", timeout_seconds=12)
        self.state.complete_sync(has_failed=status.error is not None)

    @on(TaskFailed)
    def _report_task_failure(self, message: TaskFailed) -> None:
        self.handle_error(message.error)

    # The `StateListener` protocol

    def handle_history_change(self) -> None:
        """Pass a change of the history to every open screen."""
        for screen in self._list_open_screens():
            screen.handle_history_change()

    def handle_status_change(self) -> None:
        """Redraw the top bar of every open screen."""
        for screen in self._list_open_screens():
            for top_bar in screen.query(TopBar):
                top_bar.redraw()

    def handle_error(self, error: Exception) -> None:
        """Show `error` in a notification."""
        show_notification(self, self.state.recover_from_error(error), severity="error")

    def _list_open_screens(self) -> list[ExplorerScreen]:
        return [
            screen
            for tab in self._tab_screens
            for screen in self.get_screen_stack(tab)
            if isinstance(screen, ExplorerScreen) and screen.is_mounted and screen.is_running
        ]

    def _redraw_screens(self) -> None:
        for screen in self._list_open_screens():
            screen.redraw()

    # Navigation

    @on(TabRequested)
    def _switch_tab(self, message: TabRequested) -> None:
        self.switch_mode(message.tab)

    @on(DiffRequested)
    def _open_diff(self, message: DiffRequested) -> None:
        self.clear_notifications()
        self.push_screen(DiffScreen(self.state, message.left_thread, message.right_thread))

    @on(FactsRequested)
    def _open_facts(self, message: FactsRequested) -> None:
        self.push_screen(FactsScreen(self.state, message.thread))

    @on(TranscriptRequested)
    async def _open_transcript(self, message: TranscriptRequested) -> None:
        origin_tab = self.current_mode
        origin_copy = (
            self.screen.clone_screen() if isinstance(self.screen, ExplorerScreen) else None
        )

        async def return_to_origin() -> None:
            await self.switch_mode(origin_tab)
            if origin_copy:
                await self.push_screen(origin_copy)

        await self._go_to_tab(Tab.SESSIONS)
        thread = self.state.catalog.threads.get(message.thread.id)
        if thread:
            self.sessions_tab.open_thread(thread, message.item_key, on_back=return_to_origin)

    @on(SearchRequested)
    async def _open_search(self, message: SearchRequested) -> None:
        await self._go_to_tab(Tab.SESSIONS)
        self.sessions_tab.set_query(message.query)

    async def _open_report(self, name: str, since: str | None = None) -> None:
        await self._go_to_tab(Tab.REPORTS)
        if isinstance(self.screen, ReportsScreen):
            self.screen.select_report(name, since)

    async def _go_to_tab(self, tab: Tab) -> None:
        """Switch to `tab`, and close the screens that cover it or the current tab."""
        for mode in (self.current_mode, tab):
            await self.switch_mode(mode)
            while len(self.screen_stack) > 1:
                await self.pop_screen()

    # Keys and the command palette

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "add_hook":
            return self.state.is_hook_missing
        if action == "dismiss_notice":
            return bool(self.state.notice)
        return True

    @override
    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Yield a palette command for each enabled key of `screen`, and for each report."""
        yield from self._iter_key_commands(screen)
        for report in self.state.history.reports.list_definitions():
            callback = partial(self.call_later, self._open_report, report.name)
            yield SystemCommand(f"Report: {report.title}", report.asks, callback, discover=False)
        for period in _COST_PERIODS:
            callback = partial(self.call_later, self._open_report, "cost-by-day", period)
            title = f"Report: Cost {period}"
            yield SystemCommand(title, "At list prices", callback, discover=False)

    def _iter_key_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        """Yield one command for each enabled binding, except those that move the cursor."""
        skipped_ids = {binding.id for binding in keys.MOVEMENT}
        for node, binding, is_enabled, _ in screen.active_bindings.values():
            if is_enabled and binding.id in keys.BINDINGS_BY_ID and binding.id not in skipped_ids:
                skipped_ids.add(binding.id)  # a binding is listed once for each of its keys
                callback = partial(self.call_later, self.run_action, binding.action, node)
                yield SystemCommand(binding.tooltip, keys.format_keys(binding.key), callback)

    def action_cycle_tab(self, direction: int) -> None:
        tabs = list(Tab)
        index = tabs.index(Tab(self.current_mode))
        self.switch_mode(tabs[(index + direction) % len(tabs)])

    def action_switch_theme(self) -> None:
        self.theme = "light" if self.current_theme.dark else "dark"
        self.state.save_theme(self.theme)
        self._redraw_screens()

    def action_show_help(self) -> None:
        screen = self.screen
        if isinstance(screen, ExplorerScreen):
            dialog = build_help_dialog(screen, self.state.settings, screen.DISABLED_ACTIONS)
            self.push_screen(dialog)

    def action_dismiss_notice(self) -> None:
        self.state.dismiss_notice()

    @background_task(WorkerGroup.ACTION)
    async def action_add_hook(self) -> None:
        options = [
            MenuOption("Add the hook", "to Claude Code's settings.json"),
            MenuOption("Not now"),
        ]
        menu = MenuDialog("Sync in the background whenever Claude Code starts?", options)
        if await self.push_screen_wait(menu) == 0:
            self.state.install_hook()
            show_notification(self, "`unspool setup --remove` removes it.", title="Hook added")
