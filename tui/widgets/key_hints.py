"""The footer, which lists the keys that are enabled now."""

from rich.text import Text

from unspool.tui import keys
from unspool.tui.render.lines import Canvas, align_ends
from unspool.tui.render.palette import make_style
from unspool.tui.widgets.panel import Panel

_SEPARATOR = "  "


class KeyHints(Panel):
    """Shows as many hints as fit. Those for "back" and "help" are always shown, at the right."""

    def __init__(self) -> None:
        super().__init__(self._draw_hints)

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _draw_hints(self, canvas: Canvas) -> list[Text]:
        key_style = make_style(canvas.palette.accent, bold=True)
        label_style = make_style(canvas.palette.muted)
        hint_by_label: dict[str, Text] = {}
        for _, binding, is_enabled, _ in self.screen.active_bindings.values():
            if binding.show and is_enabled and binding.description not in hint_by_label:
                key = (keys.format_keys(binding.key), key_style)
                label = (binding.description, label_style)
                hint_by_label[binding.description] = Text.assemble(key, " ", label, _SEPARATOR)

        right = Text.assemble(hint_by_label.pop("back", ""), hint_by_label.pop("help", ""))
        right.rstrip()
        available_width = canvas.width - right.cell_len - len(_SEPARATOR)
        left = Text()
        for hint in hint_by_label.values():
            if left.cell_len + hint.cell_len <= available_width:
                left.append(hint)
        return [align_ends(left, right, canvas.width)]
