"""The help dialog, which lists the keys of the current screen as the user has mapped them."""

from collections.abc import Container
from functools import partial
from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding
from textual.screen import Screen

from unspool.core.config.settings import Settings
from unspool.tui import keys
from unspool.tui.dialogs.viewer import ViewerDialog
from unspool.tui.disabled_keys import is_quick_tag_binding, iter_declared_bindings
from unspool.tui.render.lines import Canvas, Lines, LineStack, TwoColumnLines, wrap_text
from unspool.tui.render.palette import make_style

_KEY_COLUMN_WIDTH = 11
_MIN_TWO_COLUMN_WIDTH = 100
_COLUMN_GAP = "  "


class _HelpSection(NamedTuple):
    title: str
    entries: list[tuple[str, str]]  # the keys and the description of each binding


def build_help_dialog(
    screen: Screen[None], settings: Settings, disabled_actions: Container[str]
) -> ViewerDialog:
    """Return the help for `screen`, with the sections of the focused widget first."""
    available_ids = {
        binding.id
        for binding in iter_declared_bindings([screen, *screen.query("*")])
        if binding.action not in disabled_actions
    }
    if "open_hit" not in available_ids:  # every text box binds it, but only search completes
        available_ids.discard("complete")
    focused_nodes = [screen.focused] if screen.focused else []
    focused_ids = {binding.id for binding in iter_declared_bindings(focused_nodes)}

    focused_sections = []
    other_sections = []
    for title, bindings in keys.GROUPS.items():
        entries = _list_entries([b for b in bindings if b.id in available_ids], settings)
        if not entries:
            continue
        is_generic = keys.MOVEMENT[0] in bindings  # every list has these keys
        if not is_generic and any(binding.id in focused_ids for binding in bindings):
            focused_sections.append(_HelpSection(title, entries))
        else:
            other_sections.append(_HelpSection(title, entries))
    return ViewerDialog("Keys", partial(_draw_sections, focused_sections + other_sections))


def _list_entries(bindings: list[Binding], settings: Settings) -> list[tuple[str, str]]:
    entries = []
    for binding in bindings:
        description = binding.tooltip
        if is_quick_tag_binding(binding):
            tag_index = int(binding.key) - 1
            if tag_index >= len(settings.quick_tags):
                continue
            description = f"Toggle the tag {settings.quick_tags[tag_index]}"
        mapped_keys = settings.keys.get(binding.id or "", binding.key)
        entries.append((keys.format_keys(mapped_keys), description))
    return entries


def _draw_sections(sections: list[_HelpSection], canvas: Canvas) -> Lines:
    column_count = 2 if canvas.width >= _MIN_TWO_COLUMN_WIDTH else 1
    columns = [LineStack() for _ in range(column_count)]
    column_width = canvas.width // column_count - len(_COLUMN_GAP)
    description_width = max(10, column_width - _KEY_COLUMN_WIDTH)
    key_style = make_style(canvas.palette.accent, bold=True)
    for section in sections:
        column = min(columns, key=len)
        column.add_lines([Text(section.title, make_style(canvas.palette.blue, bold=True))])
        for key_text, description in section.entries:
            column.add_lines(
                wrap_text(Text(description), description_width),
                " " * _KEY_COLUMN_WIDTH,
                first_margin=Text(f"{key_text} ".ljust(_KEY_COLUMN_WIDTH), key_style),
            )
        column.add_lines([Text()])
    if column_count == 1:
        return columns[0]
    gap = Text(_COLUMN_GAP)
    return TwoColumnLines(columns[0], columns[1], column_width, gap, gap)
