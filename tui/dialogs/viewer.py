"""A dialog that shows one scrolling page, such as the help or a raw record."""

from collections.abc import Callable, Hashable
from typing import ClassVar, override

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen

from unspool.tui.dialogs.prompts import build_dialog_frame
from unspool.tui.render.lines import Canvas, Lines
from unspool.tui.render.row import ListRow
from unspool.tui.widgets.row_view import RowView


class PageRow(ListRow, kw_only=False):
    """A page of text as the only row of a `RowView`, which then scrolls without a cursor."""

    selectable: ClassVar[bool] = False

    draw_page: Callable[[Canvas], Lines]

    @property
    @override
    def key(self) -> Hashable:
        return "page"

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        return self.draw_page(canvas)


class ViewerDialog(ModalScreen[None]):
    """Shows the lines that `draw_page` returns."""

    BINDINGS = [Binding("escape,q,question_mark,J,enter", "dismiss(None)", "Close")]

    def __init__(self, title: str, draw_page: Callable[[Canvas], Lines]) -> None:
        super().__init__()
        self._title = title
        self._page_row = PageRow(draw_page)
        self._page_view: RowView[PageRow] = RowView()

    @override
    def compose(self) -> ComposeResult:
        with build_dialog_frame(self._title, "j k scroll · esc closes"):
            yield self._page_view

    def on_mount(self) -> None:
        self._page_view.set_rows([self._page_row])
