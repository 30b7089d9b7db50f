"""Render Markdown as terminal lines. HTML, and underscores in names, are shown literally."""

from functools import cache

from rich.style import Style
from rich.text import Text
lazy from markdown_it import MarkdownIt
lazy from markdown_it.tree import SyntaxTreeNode

from unspool.tui.render.code import CodeLines
from unspool.tui.render.lines import (
    Canvas,
    Lines,
    LineStack,
    WrappedLines,
    clean_display_text,
    wrap_text,
)
from unspool.tui.render.palette import make_style

# Parsing and wrapping a longer text causes a noticeable delay.
_MAX_MARKDOWN_CHARACTERS = 30_000
_MIN_COLUMN_WIDTH = 4
_BLANK_LINE = [Text()]


def render_markdown(text: str, canvas: Canvas) -> Lines:
    """Render `text` as Markdown, or as plain text if it is too long or too deeply nested."""
    if len(text) > _MAX_MARKDOWN_CHARACTERS:
        return WrappedLines(text, canvas.text_width)
    try:
        tokens = _create_parser().parse(clean_display_text(text))
        return _render_blocks(SyntaxTreeNode(tokens), canvas)
    except RecursionError:  # The parser does not limit the nesting of emphasis.
        return WrappedLines(text, canvas.text_width)


@cache
def _create_parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def _render_blocks(parent: SyntaxTreeNode, canvas: Canvas, is_tight: bool = False) -> LineStack:
    """Render the children of `parent`, with blank lines between them unless `is_tight`."""
    stack = LineStack()
    for node in parent.children:
        if len(stack) and not is_tight:
            stack.add_lines(_BLANK_LINE)
        _add_block(stack, node, canvas)
    return stack


def _add_block(stack: LineStack, node: SyntaxTreeNode, canvas: Canvas) -> None:
    palette = canvas.palette
    match node.type:
        case "heading":
            heading = _render_inline(node, canvas, make_style(palette.blue, bold=True))
            stack.add_lines(wrap_text(heading, canvas.text_width))
        case "fence" | "code_block":
            language = node.info.strip().partition(" ")[0].lower()
            code = CodeLines(node.content, language, canvas.reduce_width(3))
            background = (make_style(background=palette.raised), canvas.width)
            stack.add_lines(code, margin="  ", background=background)
        case "blockquote":
            quote = _render_blocks(node, canvas.reduce_width(2))
            stack.add_lines(quote, margin=Text("▏ ", make_style(palette.muted)))
        case "bullet_list" | "ordered_list":
            first_number = int(node.attrs.get("start", 1))
            for number, item in enumerate(node.children, first_number):
                marker = "• " if node.type == "bullet_list" else f"{number}. "
                lines = _render_blocks(item, canvas.reduce_width(len(marker)), is_tight=True)
                stack.add_lines(
                    lines if len(lines) else _BLANK_LINE,
                    margin=" " * len(marker),
                    first_margin=Text(marker, make_style(palette.muted)),
                )
        case "table":
            stack.add_lines(_render_table(node, canvas))
        case "hr":
            stack.add_lines([Text("─" * min(canvas.width, 40), make_style(palette.faint))])
        case _:
            stack.add_lines(wrap_text(_render_inline(node, canvas), canvas.text_width))


def _render_inline(parent: SyntaxTreeNode, canvas: Canvas, style: Style | str = "") -> Text:
    palette = canvas.palette
    text = Text(style=style)
    for node in parent.children:
        match node.type:
            case "text":
                # Cleaned again, because a decoded entity can be a control character.
                text.append(clean_display_text(node.content))
            case "code_inline":
                text.append(node.content, make_style(palette.cyan))
            case "softbreak" | "hardbreak":
                text.append("\n")
            case "strong" if node.markup == "__" and " " not in _render_inline(node, canvas).plain:
                # One word between double underscores is a name such as __init__.
                text.append(Text.assemble("__", _render_inline(node, canvas), "__"))
            case "strong":
                text.append(_render_inline(node, canvas, make_style(bold=True)))
            case "em":
                text.append(_render_inline(node, canvas, make_style(italic=True)))
            case "s":
                text.append(_render_inline(node, canvas, make_style(strike=True)))
            case "link" | "image":
                label = _render_inline(node, canvas, make_style(palette.blue, underline=True))
                url = clean_display_text(str(node.attrs.get("href") or node.attrs.get("src")))
                text.append(label)
                if url != label.plain and url.startswith(("http:", "https:")):
                    text.append(f" ({url})", make_style(palette.muted))
            case _:
                text.append(_render_inline(node, canvas))
    return text


def _render_table(table: SyntaxTreeNode, canvas: Canvas) -> list[Text]:
    """Render aligned columns of wrapped cells, or delimited rows if the columns do not fit."""
    rows = [
        [
            _render_inline(cell, canvas, make_style(bold=True) if cell.type == "th" else "")
            for cell in row.children
        ]
        for section in table.children
        for row in section.children
    ]
    widths = [max(1, *(cell.cell_len for cell in column)) for column in zip(*rows, strict=False)]
    available_width = canvas.width - 2 * (len(widths) - 1)
    lines: list[Text] = []
    if available_width < _MIN_COLUMN_WIDTH * len(widths):
        for row in rows:
            lines += wrap_text(Text(" | ").join(row), canvas.text_width)
        return lines

    max_width = max(widths)
    while sum(min(width, max_width) for width in widths) > available_width:
        max_width = min(max_width - 1, available_width)
    widths = [min(width, max_width) for width in widths]
    header, *body_rows = rows
    lines += _render_table_row(header, widths)
    lines.append(Text("  ".join("─" * width for width in widths), make_style(canvas.palette.faint)))
    for row in body_rows:
        lines += _render_table_row(row, widths)
    return lines


def _render_table_row(cells: list[Text], widths: list[int]) -> list[Text]:
    wrapped_cells = [wrap_text(cell, width) for cell, width in zip(cells, widths, strict=False)]
    lines = []
    for line_index in range(max(map(len, wrapped_cells))):
        parts = []
        for cell_lines, width in zip(wrapped_cells, widths, strict=False):
            part = cell_lines[line_index].copy() if line_index < len(cell_lines) else Text()
            part.truncate(width, pad=True)
            parts.append(part)
        lines.append(Text("  ").join(parts))
    return lines
