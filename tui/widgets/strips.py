"""Convert Rich lines to Textual strips."""

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from unspool.tui.render.lines import MEASURING_CONSOLE


def to_strip(line: Text) -> Strip:
    """Return the segments of `line`."""
    # `assemble` turns the line's base style into a span, which `render` would otherwise drop.
    return Strip(Text.assemble(line).render(MEASURING_CONSOLE, end=""))


def remove_background(strip: Strip, background_style: Style) -> Strip:
    """Return `strip` without the background of `background_style`, so that another one shows."""
    segments = []
    for text, style, _ in strip:
        if style and style.bgcolor == background_style.bgcolor:
            segments.append(Segment(text, Style(color=style.color, bold=style.bold)))
        else:
            segments.append(Segment(text, style))
    return Strip(segments)
