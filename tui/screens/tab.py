"""The frame that all tabs share: the top bar, a sidebar beside a main pane, and the footer."""

from typing import override

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from unspool.tui import keys
from unspool.tui.navigation import Tab, TabRequested
from unspool.tui.screens.base import ExplorerScreen
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.key_hints import KeyHints
from unspool.tui.widgets.top_bar import TopBar
from unspool.tui.workers import is_loading

_MIN_TWO_PANE_WIDTH = 100  # on a narrower screen, a focused main pane takes the full width


class TabScreen(ExplorerScreen):
    """A tab. Subclasses supply the widgets, and load their data in `load_data`."""

    BINDINGS = [*keys.TABS]

    def __init__(
        self,
        state: ExplorerState,
        *,
        sidebar_lists: list[Widget],
        main_pane: Widget,
        toolbar: Widget | None = None,
    ) -> None:
        """Esc returns the focus to the first of `sidebar_lists`. `toolbar` goes above the panes."""
        super().__init__(state)
        self.main_pane = main_pane
        self.is_enlarged = False
        self._top_bar = TopBar(state)
        self._toolbar = toolbar
        self._sidebar = Vertical(*sidebar_lists, id="sidebar")
        self._primary_list = sidebar_lists[0]
        self._is_stale = True

    @override
    def compose(self) -> ComposeResult:
        yield self._top_bar
        if self._toolbar:
            yield self._toolbar
        yield Horizontal(self._sidebar, self.main_pane, id="panes")
        yield KeyHints()

    def load_data(self) -> None:
        """Load the tab's data for the current catalog. A hidden tab does so when it next opens."""

    def leave_screen(self) -> None:
        """Respond to Esc in the primary list, by default with a switch to the Sessions tab."""
        self.post_message(TabRequested(Tab.SESSIONS))

    @override
    def handle_history_change(self) -> None:
        self._is_stale = not self.is_current
        if self.is_current:
            self._top_bar.redraw()
            self.load_data()

    def on_screen_resume(self) -> None:
        if self._is_stale:
            self.handle_history_change()

    @override
    def should_delay_input(self) -> bool:
        """Delay keys for a loading main pane that has the focus, and for a waiting action.

        Moving through a list never waits for the preview of the previous row. Text typed after `t`
        must wait, or it would run as commands before the dialog opens.
        """
        if self._waiting_action_count:
            return True
        return self.main_pane.has_focus_within and is_loading(self)

    def set_enlarged(self, is_enlarged: bool) -> None:
        """Give the focused pane the full width, or return to two panes."""
        self.is_enlarged = is_enlarged
        self._arrange_panes()

    def _arrange_panes(self) -> None:
        is_main_focused = self.focused is not None and self.main_pane in self.focused.ancestors
        is_too_small = self.size.width < _MIN_TWO_PANE_WIDTH
        shows_one_pane = self.is_enlarged or (is_main_focused and is_too_small)
        # The other pane is moved off the screen, because Tab cannot reach one that is hidden.
        for pane, is_focused in (
            (self._sidebar, not is_main_focused),
            (self.main_pane, is_main_focused),
        ):
            pane.set_class(shows_one_pane and is_focused, "full-width")
            pane.set_class(shows_one_pane and not is_focused, "off-screen")

    def on_descendant_focus(self) -> None:
        self._arrange_panes()

    def on_resize(self) -> None:
        self._arrange_panes()

    def action_toggle_enlarged(self) -> None:
        self.set_enlarged(not self.is_enlarged)

    def action_go_back(self) -> None:
        if self.is_enlarged:
            self.set_enlarged(False)
        elif self.focused is not self._primary_list:
            self.set_focus(self._primary_list)
        else:
            self.leave_screen()
