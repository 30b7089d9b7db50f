"""Render the items of a transcript that are not tool calls."""

from typing import NamedTuple

from rich.text import Text

from unspool.core.common.formatting import format_count
from unspool.core.model.thread import Body, BodyLoader, Item, Kind
from unspool.tui.render.calls import render_image_lines
from unspool.tui.render.lines import Canvas, Lines, LineStack, align_ends, render_prose
from unspool.tui.render.palette import make_style
lazy from unspool.tui.render.markdown import render_markdown

MAX_PROSE_WIDTH = 110


class _SizeLimit(NamedTuple):
    line_count: int
    character_count: int


# The kinds of message. One that exceeds its limit is truncated until it is expanded.
_SIZE_LIMIT_BY_KIND = {
    Kind.SLASH: _SizeLimit(line_count=8, character_count=900),
    Kind.PROMPT: _SizeLimit(line_count=14, character_count=1500),
    Kind.TASK: _SizeLimit(line_count=8, character_count=900),
    Kind.ANSWER: _SizeLimit(line_count=150, character_count=15_000),
}
# The kinds of item that take one line until they are expanded.
_GLYPH_AND_LABEL_BY_KIND = {
    Kind.THINKING: ("∴", "Thought"),
    Kind.CONTEXT: ("≡", "Context"),
    Kind.NOTICE: ("›", "Notice"),
    Kind.COMPACTION: ("⇲", "Compacted"),
    Kind.ERROR: ("✗", "Error"),
    Kind.INTERRUPT: ("■", ""),
}


def is_message(item: Item) -> bool:
    """Return whether `item` is a prompt, a slash command, a sub-agent's task or an answer."""
    return item.kind in _SIZE_LIMIT_BY_KIND


def is_expandable(item: Item) -> bool:
    """Return whether expanding `item` shows more than its collapsed form."""
    if limit := _SIZE_LIMIT_BY_KIND.get(item.kind):
        return item.lines > limit.line_count or item.size > limit.character_count
    return item.kind is Kind.TOOL or item.lines > 1 or item.size > 40


def estimate_item_height(item: Item, width: int) -> int:
    """Estimate the line count of the collapsed `item` for the scroll bar, without its body."""
    limit = _SIZE_LIMIT_BY_KIND.get(item.kind)
    if limit is None:
        return 1
    wrapped_line_count = item.size // width + item.lines // 2 + 1
    return min(max(item.lines, wrapped_line_count), limit.line_count)


def render_message(
    item: Item, body: Body, canvas: Canvas, *, is_expanded: bool, labels: Text
) -> Lines:
    """Render an answer as Markdown, or any other message as plain text on a raised background.

    `labels`, such as tags, are right-aligned on the last line or below it.
    """
    palette = canvas.palette
    text_canvas = canvas.clamp_width(MAX_PROSE_WIDTH).reduce_width(2)
    is_truncated = is_expandable(item) and not is_expanded
    text = _truncate_message(body.text, item.kind) if is_truncated else body.text
    stack = LineStack()
    background = None
    if item.kind is Kind.ANSWER:
        stack.add_lines(render_markdown(text, text_canvas), margin="  ")
    else:
        background = (make_style(background=palette.raised), canvas.width)
        style = make_style(bold=item.kind is Kind.PROMPT)
        lines = render_prose(text, style, text_canvas.text_width)
        if labels and isinstance(lines, list):
            last_line = lines[-1] if lines else Text()
            if last_line.cell_len + labels.cell_len + 5 < canvas.width:
                lines[-1:] = [align_ends(last_line, labels, canvas.width - 3)]
                labels = Text()
        marker_colour = palette.purple if item.kind is Kind.TASK else palette.accent
        marker = Text("❯ ", make_style(marker_colour, bold=True))
        stack.add_lines(lines, margin="  ", first_margin=marker, background=background)
    if is_truncated:
        hint = Text(f"▸ {_describe_remainder(item, text)}", make_style(palette.muted))
        stack.add_lines([hint], margin="  ", background=background)
    stack.add_lines(render_image_lines(body.images, palette), margin="  ", background=background)
    if labels:
        stack.add_lines([align_ends(Text(), labels, canvas.width - 1)], background=background)
    return stack


def render_collapsible_item(
    item: Item, load_body: BodyLoader, canvas: Canvas, *, is_expanded: bool, labels: Text
) -> Lines:
    """Render thinking, a notice or a similar item as one line, plus its body if `is_expanded`."""
    palette = canvas.palette
    muted = make_style(palette.muted)
    glyph, label = _GLYPH_AND_LABEL_BY_KIND[item.kind]
    colour_by_kind = {
        Kind.ERROR: palette.red,
        Kind.INTERRUPT: palette.accent,
        Kind.COMPACTION: palette.blue,
    }
    colour = colour_by_kind.get(item.kind, palette.muted)
    heading = f"{glyph} {label} " if label else f"{glyph} "
    summary = "" if item.kind is Kind.COMPACTION or (is_expanded and label) else item.summary
    left = Text.assemble(
        (heading, make_style(colour, bold=True)),
        (summary, make_style(colour, italic=item.kind is Kind.THINKING)),
    )
    line_count = format_count(item.lines, "line") if item.lines > 1 else ""
    right = Text.assemble(labels, "  " if labels else "", (line_count, muted))
    stack = LineStack().add_lines([align_ends(left, right, canvas.width)])
    if is_expanded and (text := load_body(item).text):
        text_canvas = canvas.clamp_width(MAX_PROSE_WIDTH).reduce_width(4)
        if item.kind in (Kind.COMPACTION, Kind.THINKING):
            lines = render_markdown(text, text_canvas)
        else:
            lines = render_prose(text, muted, text_canvas.text_width)
        stack.add_lines(lines, margin=render_expanded_margin(canvas))
    return stack


def render_expanded_margin(canvas: Canvas) -> Text:
    """Render the vertical rule to the left of an expanded item's body."""
    return Text("  │ ", make_style(canvas.palette.faint))


def _truncate_message(text: str, kind: Kind) -> str:
    """Cut `text` to three quarters of its limit, so that expanding it shows substantially more."""
    limit = _SIZE_LIMIT_BY_KIND[kind]
    character_count = limit.character_count - limit.character_count // 4
    line_count = limit.line_count - limit.line_count // 4
    return "\n".join(text[:character_count].split("\n")[:line_count])


def _describe_remainder(item: Item, visible_text: str) -> str:
    hidden_line_count = item.lines - visible_text.count("\n") - 1
    if hidden_line_count > 0:
        return format_count(hidden_line_count, "more line")
    return f"{item.size - len(visible_text):,} more characters"
