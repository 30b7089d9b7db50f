"""Dialogs that prompt for a line of text, or for one of several options."""

from collections.abc import Callable, Hashable, Sequence
from typing import override

from rich.cells import cell_len
from rich.text import Text
from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input

from unspool.core.common.text import to_single_line
from unspool.core.errors import UnspoolError
from unspool.tui.render.lines import Canvas, Lines, truncate_line, wrap_text
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow
from unspool.tui.widgets.line_input import CompletionProvider, LineInput
from unspool.tui.widgets.panel import Panel
from unspool.tui.widgets.row_view import RowView

_MAX_UNFILTERED_OPTION_COUNT = 12
_MIN_DETAIL_WIDTH = 12  # reserved for an option's detail, however long its label is
_DETAIL_SEPARATOR = "  "
_BORDER_HEIGHT = 2


def build_dialog_frame(title: str, footer: str) -> Vertical:
    """Return the bordered container of a dialog."""
    frame = Vertical(classes="dialog")
    frame.border_title = Content(to_single_line(title, 70))
    frame.border_subtitle = Content(footer)
    return frame


class InputDialog(ModalScreen[bool]):
    """Prompts for a line of text. Its result is whether the text was accepted."""

    BINDINGS = [Binding("escape", "dismiss(False)", "Cancel")]

    def __init__(
        self,
        title: str,
        *,
        on_submit: Callable[[str], object],
        hint: str = "",
        value: str = "",
        list_completions: CompletionProvider | None = None,
    ) -> None:
        """If `on_submit` raises `UnspoolError` or `OSError`, the dialog stays open to show it."""
        super().__init__()
        self._title = title
        self._submit_callback = on_submit
        self._hint = hint
        self._error_message = ""
        self._input = LineInput(value=value, list_completions=list_completions)
        self._message_panel = Panel(self._draw_message)

    @override
    def compose(self) -> ComposeResult:
        with build_dialog_frame(self._title, "enter accepts · esc cancels"):
            yield self._input
            yield self._message_panel

    def _draw_message(self, canvas: Canvas) -> list[Text]:
        message = self._error_message or self._hint
        if not message:
            return []
        colour = canvas.palette.red if self._error_message else canvas.palette.muted
        return wrap_text(Text(message, make_style(colour)), canvas.width)

    def _set_error_message(self, message: str) -> None:
        self._error_message = message
        self._message_panel.redraw()

    @on(Input.Changed)
    def _clear_error_message(self) -> None:
        self._set_error_message("")

    @on(Input.Submitted)
    def _submit_text(self, event: Input.Submitted) -> None:
        if not self.is_active:  # a second Enter arrived while the dialog was closing
            return
        try:
            self._submit_callback(event.value)
        except (UnspoolError, OSError) as error:
            self._set_error_message(to_single_line(str(error), 400))
        else:
            self.dismiss(True)


class MenuOption(ListRow, kw_only=False):
    """One line of a menu."""

    label: str
    detail: str = ""
    label_width: int = 0  # set by the menu, to align the details of its options

    @property
    @override
    def key(self) -> Hashable:
        return id(self)

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        label = Text(self.label)
        label.pad_right(max(0, min(self.label_width, canvas.width // 2) - label.cell_len))
        detail = Text(to_single_line(self.detail), make_style(canvas.palette.muted))
        if not detail:
            return [truncate_line(label, canvas.width)]
        detail_width = min(detail.cell_len + len(_DETAIL_SEPARATOR), _MIN_DETAIL_WIDTH)
        label = truncate_line(label, canvas.width - detail_width)
        return [truncate_line(Text.assemble(label, _DETAIL_SEPARATOR, detail), canvas.width)]


class MenuOptionList(RowView[MenuOption]):
    """The options of a menu."""

    BINDINGS = [Binding("enter", "activate", "Choose")]


class MenuDialog(ModalScreen[int | None]):
    """Prompts for one option. Its result is the option's index, or None if it is cancelled."""

    # These move the list's cursor while the filter box has the focus.
    BINDINGS = [
        Binding("escape", "dismiss(None)", "Cancel"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
    ]

    def __init__(
        self,
        title: str,
        options: list[MenuOption],
        *,
        initial_index: int = 0,
        always_filter: bool = False,
    ) -> None:
        """A long menu has a box that filters it. `always_filter` gives a short menu one too."""
        super().__init__()
        self._title = title
        self._options = options
        self._initial_index = initial_index
        self._has_filter = always_filter or len(options) > _MAX_UNFILTERED_OPTION_COUNT
        self._option_list = MenuOptionList()
        self._option_list.is_controlled_externally = True
        label_width = max((cell_len(option.label) for option in options), default=0)
        for option in options:
            option.label_width = label_width

    @override
    def compose(self) -> ComposeResult:
        with build_dialog_frame(self._title, "enter chooses · esc cancels") as frame:
            filter_height = 1 if self._has_filter else 0
            frame.styles.height = len(self._options) + filter_height + _BORDER_HEIGHT
            if self._has_filter:
                yield LineInput(placeholder="Type to filter")
            yield self._option_list

    def on_mount(self) -> None:
        self._option_list.set_rows(self._options)
        self._option_list.cursor = self._initial_index

    @on(Input.Changed)
    def _filter_options(self, event: Input.Changed) -> None:
        words = event.value.casefold().split()
        matches = [
            option
            for option in self._options
            if all(word in option.label.casefold() for word in words)
        ]
        self._option_list.set_rows(matches, preserve_position=False)

    @on(Input.Submitted)
    @on(RowView.Activated)
    def _choose_option(self) -> None:
        option = self._option_list.current_row
        if option and self.is_active:
            self.dismiss(self._options.index(option))

    def action_move(self, direction: int) -> None:
        self._option_list.action_move(direction)

    def action_page(self, page_count: float) -> None:
        self._option_list.action_page(page_count)


async def prompt_for_filter(
    app: App[None],
    title: str,
    values: Sequence[str],
    *,
    no_filter_label: str,
    current_value: str | None,
) -> str | None:
    """Return the user's choice of `values`, None for no filter, or `current_value` on Esc."""
    options = [MenuOption(label) for label in (no_filter_label, *values)]
    index = await app.push_screen_wait(MenuDialog(title, options, always_filter=True))
    if index is None:
        return current_value
    return values[index - 1] if index > 0 else None
