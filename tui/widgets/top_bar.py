"""The top bar: the program's name, the tabs, the sync status and the notice."""

from rich.text import Text
from textual import events

from unspool.core.common.dates import to_local_datetime
from unspool.core.common.formatting import format_age, format_count
from unspool.core.model.labels import format_price_note
from unspool.tui.navigation import Tab, TabRequested
from unspool.tui.render.lines import Canvas, align_ends, join_texts, truncate_line, wrap_text
from unspool.tui.render.palette import Palette, make_style
from unspool.tui.state import ExplorerMode, ExplorerState
from unspool.tui.widgets.panel import Panel

_PROGRAM_LABEL = "unspool  "
_PRICE_SEPARATOR = "   "
_PROGRESS_BAR_WIDTH = 16
_MAX_NOTICE_LINES = 4


class TopBar(Panel):
    """Shows the tabs and the status. A click on a tab posts `TabRequested`."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(self._draw_bar)
        self._state = state

    def _draw_bar(self, canvas: Canvas) -> list[Text]:
        palette = canvas.palette
        tabs = self._draw_tabs(palette)
        available_width = canvas.width - tabs.cell_len - 2
        status = self._draw_status(palette, available_width)
        price_table = self._state.catalog.manifest.price_table
        price_note = Text(format_price_note(price_table), make_style(palette.muted))
        if price_note.cell_len + len(_PRICE_SEPARATOR) + status.cell_len <= available_width:
            status = join_texts(price_note, status, separator=_PRICE_SEPARATOR)
        lines = [align_ends(tabs, truncate_line(status, available_width), canvas.width)]
        if self._state.notice:
            notice = Text(self._state.notice, make_style(palette.accent))
            lines += wrap_text(notice, canvas.width)[:_MAX_NOTICE_LINES]
        return lines

    def _draw_tabs(self, palette: Palette) -> Text:
        text = Text.assemble((_PROGRAM_LABEL, make_style(palette.accent, bold=True)))
        for tab in Tab:
            if tab == self.app.current_mode:
                style = make_style(background=palette.cursor, bold=True)
            else:
                style = make_style(palette.muted)
            text.append(_format_tab_label(tab), style)
        return text

    def _draw_status(self, palette: Palette, available_width: int) -> Text:
        """Return the progress of a sync or a model request, or else a summary of the history."""
        state = self._state
        manifest = state.catalog.manifest
        if state.is_syncing and not manifest.generation:
            return _draw_progress_bar(0, palette)
        if state.is_syncing and manifest.progress < 1:
            return _draw_progress_bar(manifest.progress, palette)
        if state.llm_status:
            return Text(f"✦ {state.llm_status}", make_style(palette.purple))

        badge = None
        if state.mode is not ExplorerMode.LOCAL:
            badge_style = make_style(palette.background, background=palette.accent, bold=True)
            badge = Text(f" {state.mode.name} ", badge_style)
            available_width -= len(badge)
        parts = [format_count(len(state.catalog.sessions), "session")]
        if manifest.cutoff:
            parts.append(f"since {to_local_datetime(manifest.cutoff):%Y-%m-%d}")
        if sync_status := self._describe_sync_status():
            parts.append(sync_status)
        while len(parts) > 1 and len(" · ".join(parts)) > available_width:
            del parts[0]
        summary = Text(" · ".join(parts), make_style(palette.muted))
        return join_texts(badge, summary, separator=" ")

    def _describe_sync_status(self) -> str:
        state = self._state
        if state.is_syncing:
            return "up to date" if state.has_synced else "syncing…"
        age = format_age(state.catalog.manifest.synced)
        if state.mode is ExplorerMode.LOCAL and age not in ("", "now"):
            return f"synced {age} ago"
        return ""

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y != 0:
            return
        start_x = len(_PROGRAM_LABEL)
        for tab in Tab:
            end_x = start_x + len(_format_tab_label(tab))
            if start_x <= offset.x < end_x:
                self.post_message(TabRequested(tab))
            start_x = end_x


def _format_tab_label(tab: Tab) -> str:
    return f" {tab} "


def _draw_progress_bar(fraction: float, palette: Palette) -> Text:
    filled_width = int(fraction * _PROGRESS_BAR_WIDTH)
    return Text.assemble(
        ("━" * filled_width, make_style(palette.accent)),
        ("━" * (_PROGRESS_BAR_WIDTH - filled_width), make_style(palette.faint)),
        f" {int(fraction * 100)}% searchable",
    )
