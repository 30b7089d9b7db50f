"""Render what is attached to a thread, turn or item: tags, notes and model-written text."""

from rich.text import Text

from unspool.core.common.text import to_single_line
from unspool.core.model.thread import Tag
from unspool.tui.render.lines import Canvas, LineStack, render_prose
from unspool.tui.render.palette import Palette, make_style


def render_tags(tags: list[Tag], palette: Palette) -> Text:
    """Render each distinct tag as `#name`, and the tag `star` as `★`."""
    labels = dict.fromkeys(
        "★" if str(tag) == "star" else f"#{to_single_line(str(tag), 40)}" for tag in tags
    )
    return Text(" ").join(
        Text(label, make_style(palette.accent if label == "★" else palette.purple))
        for label in labels
    )


def render_llm_text(text: str, palette: Palette, bold: bool = False) -> Text:
    """Render `text` on one line, with the `✦` prefix that identifies model-written text."""
    if bold:
        style = make_style(palette.purple, bold=True)
    else:
        style = make_style(palette.muted, italic=True)
    return Text.assemble(("✦ ", make_style(palette.purple)), (to_single_line(text, 400), style))


def add_note_lines(note: str, canvas: Canvas, stack: LineStack) -> None:
    """Append the user's `note` to `stack`, indented by two cells."""
    style = make_style(canvas.palette.purple, italic=True)
    lines = render_prose(note, style, canvas.reduce_width(4).text_width)
    stack.add_lines(lines, margin="    ", first_margin=Text("  ✎ ", style))
