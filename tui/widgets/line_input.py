"""A text box for one line, with completion on Tab."""

from collections.abc import Callable
from typing import override

from textual import events
from textual.suggester import Suggester, SuggestionReady

from unspool.core.common.text import sanitise_for_clipboard
from unspool.tui import keys
from unspool.tui.textual_patches import NoLayoutInput

# Takes the text so far, and returns the full text for each way to continue it, the best first.
type CompletionProvider = Callable[[str], list[str]]

_MAX_PASTE_LENGTH = 4000


class _FirstCompletionSuggester(Suggester):
    def __init__(self, list_completions: CompletionProvider) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._list_completions = list_completions

    @override
    async def get_suggestion(self, value: str) -> str | None:
        completions = self._list_completions(value)
        return completions[0] if completions else None


class LineInput(NoLayoutInput):
    """A text box that shows the first result of `list_completions`, and accepts it on Tab."""

    BINDINGS = [keys.BINDINGS_BY_ID["complete"]]

    _completion = ""  # of the current value

    def __init__(
        self,
        *,
        placeholder: str = "",
        value: str = "",
        list_completions: CompletionProvider | None = None,
        id: str | None = None,
    ) -> None:
        suggester = _FirstCompletionSuggester(list_completions) if list_completions else None
        super().__init__(
            _flatten_text(value), placeholder, suggester=suggester, id=id, compact=True
        )
        self.cursor_blink = False  # so that an idle explorer draws nothing

    def on_paste(self, event: events.Paste) -> None:
        """Join the pasted lines before `Input` handles the event, which would take only one."""
        event.text = _flatten_text(event.text[:_MAX_PASTE_LENGTH])

    def watch_value(self) -> None:
        self._set_completion("")

    def on_suggestion_ready(self, event: SuggestionReady) -> None:
        if event.value == self.value:
            self._set_completion(event.suggestion)

    def _set_completion(self, completion: str) -> None:
        if completion != self._completion:
            self._completion = completion
            self.refresh_bindings()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "complete":
            return len(self._completion) > len(self.value)
        return True

    def action_complete(self) -> None:
        self.value = self._completion
        self.cursor_position = len(self.value)


def _flatten_text(text: str) -> str:
    """Return `text` on one line, without control characters."""
    return sanitise_for_clipboard(text).replace("\n", " ").replace("\t", " ")
