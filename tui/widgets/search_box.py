"""The search box, whose arrow keys move through the hits while it has the focus."""

from typing import override

from textual.message import Message

from unspool.core.errors import UnspoolError
from unspool.tui import keys
from unspool.tui.state import ExplorerState, RecentInput
from unspool.tui.widgets.line_input import LineInput

_PLACEHOLDER = 'Search everything: words, "a phrase", kind:command, project:shop, after:7d'


class SearchBox(LineInput):
    """A text box that completes filter names, filter values and recent searches."""

    BINDINGS = [*keys.SEARCH_BOX]

    class MoveRequested(Message):
        """Move the cursor of the hit list by one row in `direction`."""

        def __init__(self, direction: int) -> None:
            super().__init__()
            self.direction = direction

    class PageRequested(Message):
        """Scroll the hit list by `page_count` pages."""

        def __init__(self, page_count: int) -> None:
            super().__init__()
            self.page_count = page_count

    class RecentMenuRequested(Message):
        """Offer `queries`, the recent searches, in a menu."""

        def __init__(self, queries: list[str]) -> None:
            super().__init__()
            self.queries = queries

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(
            placeholder=_PLACEHOLDER, list_completions=self._list_completions, id="search"
        )
        self._state = state
        self._recent_queries: list[str] = []
        self.can_focus = False  # so that Tab skips it; `/` and a click call `start_editing`

    def start_editing(self) -> None:
        """Focus the box, and load the recent searches for completion."""
        self._recent_queries = self._state.list_recent_inputs(RecentInput.SEARCHES)
        self.can_focus = True
        self.screen.set_focus(self)

    def on_click(self) -> None:
        self.start_editing()

    def on_blur(self) -> None:
        self.can_focus = False

    def _list_completions(self, text: str) -> list[str]:
        recent_matches = [
            query for query in self._recent_queries if query.startswith(text) and query != text
        ]
        try:
            return self._state.history.search.complete_query(text) + recent_matches
        except UnspoolError, OSError:  # the search for the same text reports the error
            return recent_matches

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "show_recent_searches":
            return bool(self._recent_queries)
        return super().check_action(action, parameters)

    def action_move_hit_cursor(self, direction: int) -> None:
        self.post_message(self.MoveRequested(direction))

    def action_page_hits(self, page_count: int) -> None:
        self.post_message(self.PageRequested(page_count))

    def action_show_recent_searches(self) -> None:
        self.post_message(self.RecentMenuRequested(self._recent_queries))
