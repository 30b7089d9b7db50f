"""Render a tool call: its summary line, and its body when it is expanded."""

import json
import re

from rich.text import Text

from unspool.core.common.formatting import format_byte_size, format_count, format_duration
from unspool.core.common.json_values import indent_json
from unspool.core.common.text import to_single_line
from unspool.core.model.labels import (
    STATUS_GLYPHS,
    format_call_label,
    format_call_outcome,
    format_call_subject,
    format_cost,
)
from unspool.core.model.thread import Action, Body, Image, Item, Status, Thread
from unspool.tui.render.lines import (
    Canvas,
    Lines,
    LineStack,
    WrappedLines,
    align_ends,
    join_texts,
    render_prose,
    truncate_line,
)
from unspool.tui.render.palette import Palette, make_style
lazy from unspool.core.common.patches import split_diff_by_file
lazy from unspool.tui.render.code import CodeLines, HunkLines, detect_language
lazy from unspool.tui.render.markdown import render_markdown

_LABEL_WIDTH = 5
_MIN_DISPLAYED_DURATION_MS = 100
_MIN_WIDTH_FOR_DURATION = 60
_MIN_RESULT_WIDTH = 14
_MAX_RESULT_WIDTH = 60
_MAX_INDENTED_JSON_CHARACTERS = 200_000
# On success, the output of these calls only confirms that they succeeded.
_CONFIRMATION_ONLY_ACTIONS = (Action.EDIT, Action.WRITE, Action.PLAN)
# The shell commands with which an agent that has no read tool prints a file.
_FILE_READ_PATTERN = re.compile(
    r"(cat|sed -n '?(?P<first>\d{1,9}),\d+p'?) (?P<path>\w[\w./@+-]*|[./][\w./@+-]+)"
)


def render_call_line(
    item: Item,
    cwd: str | None,
    canvas: Canvas,
    child: Thread | None = None,
    labels: Text | None = None,
    shows_time: bool = True,
) -> Text:
    """Render the one-line summary of the call `item`.

    `child` is the sub-agent thread that the call launched. `labels`, such as tags, precede the
    result at the right end of the line.
    """
    palette = canvas.palette
    status = item.status or Status.OPEN
    status_style = make_style(_get_status_colour(status, palette))
    if item.action is Action.AGENT and status in (Status.COMPLETED, Status.OPEN):
        glyph = Text("◆", make_style(palette.purple))
    else:
        glyph = Text(STATUS_GLYPHS[status], status_style)
    subject = child.title if child and child.named else format_call_subject(item, cwd)
    label = f" {format_call_label(item):<{_LABEL_WIDTH}} "
    left = Text.assemble(glyph, (label, make_style(palette.muted, bold=True)), subject)

    duration = None
    if shows_time and canvas.width >= _MIN_WIDTH_FOR_DURATION:
        duration_ms = item.duration_ms or 0
        text = format_duration(duration_ms) if duration_ms >= _MIN_DISPLAYED_DURATION_MS else ""
        duration = Text(f"{text:>5}", make_style(palette.muted))
    outcome = format_call_outcome(item)
    result_width = min(canvas.width - left.cell_len - len(outcome) - 12, _MAX_RESULT_WIDTH)
    result = _render_result_summary(item, child, palette, result_width)
    right = join_texts(labels, result, Text(outcome, status_style), duration, separator="  ")

    if not canvas.wraps and left.cell_len + right.cell_len + 2 > canvas.width:
        return Text.assemble(left, "  ", right)
    return align_ends(left, right, canvas.width)


def render_line_counts(added: int, removed: int, palette: Palette) -> Text:
    """Render the numbers of `added` and `removed` lines with their signs, omitting a zero."""
    return join_texts(
        Text(f"+{added}", make_style(palette.green)) if added else None,
        Text(f"−{removed}", make_style(palette.red)) if removed else None,
        separator=" ",
    )


def render_call_body(item: Item, body: Body, cwd: str | None, canvas: Canvas) -> LineStack:
    """Render the input, output and images of the expanded call `item`."""
    palette = canvas.palette
    stack = LineStack().add_lines(_render_input(item, body, cwd, canvas))
    has_output = bool(body.output.strip())
    is_confirmation = item.action in _CONFIRMATION_ONLY_ACTIONS and item.status is Status.COMPLETED
    if has_output and not is_confirmation:
        if len(stack) and item.action is not Action.SHELL:
            stack.add_lines([Text()])
        stack.add_lines(_render_output(item, body, canvas))
    stack.add_lines(render_image_lines(body.images, palette))
    if not len(stack) or (item.action is Action.SHELL and not has_output):
        stack.add_lines([Text("no output", make_style(palette.muted, italic=True))])
    return stack


def render_image_lines(images: list[Image], palette: Palette) -> list[Text]:
    """Render one placeholder line, with the media type and size, for each of `images`."""
    lines = []
    for image in images:
        media_type = to_single_line(image.media_type, 20)
        size = format_byte_size(len(image.base64) * 3 // 4)
        description = (f"{media_type}, {size}", make_style(palette.muted))
        lines.append(Text.assemble(("▣ ", make_style(palette.purple)), description))
    return lines


def _get_status_colour(status: Status, palette: Palette) -> str:
    match status:
        case Status.COMPLETED:
            return palette.green
        case Status.FAILED:
            return palette.red
        case Status.OPEN:
            return palette.muted
        case _:
            return palette.accent


def _render_result_summary(
    item: Item, child: Thread | None, palette: Palette, available_width: int
) -> Text:
    """Render the most informative short description of what the call `item` produced."""
    muted = make_style(palette.muted)
    if child:
        totals = [format_count(child.totals.tool_calls, "call"), format_cost(child.totals)]
        return Text("  ".join(filter(None, totals)) + " ›", muted)
    if item.added or item.removed:
        return render_line_counts(item.added, item.removed, palette)
    if item.action is Action.PLAN and item.gist:
        return Text(item.gist, muted)
    if item.images:
        return Text(format_count(item.images, "image"), muted)
    if available_width >= _MIN_RESULT_WIDTH:
        if item.gist and item.status in (Status.COMPLETED, Status.FAILED):
            return Text(to_single_line(item.gist, available_width), muted)
        if item.lines and item.action in (Action.READ, Action.SEARCH, Action.SHELL):
            return Text(format_count(item.lines, "line"), muted)
    return Text()


def _render_input(item: Item, body: Body, cwd: str | None, canvas: Canvas) -> Lines:
    palette = canvas.palette
    match item.action:
        case Action.SHELL:
            command = CodeLines(body.text, "bash", canvas.reduce_width(2))
            shell_prompt = Text("$ ", make_style(palette.accent))
            return LineStack().add_lines(command, margin="  ", first_margin=shell_prompt)
        case Action.SCRIPT:
            return CodeLines(body.text, "javascript", canvas)
        case Action.EDIT | Action.WRITE if body.diff:
            return _render_diff(body.diff, cwd, canvas)
        case Action.WRITE:
            return CodeLines(body.text, detect_language(item.path), canvas, first_line_number=1)
        case Action.PLAN:
            return _render_checklist(item, body, canvas)
        case Action.AGENT if body.text:
            style = make_style(palette.muted, italic=True)
            return render_prose(body.text, style, canvas.text_width)
        case _:
            return _render_arguments(body.arguments, canvas)


def _render_output(item: Item, body: Body, canvas: Canvas) -> Lines:
    """Render the output as source code, JSON, Markdown, a diff or plain text, by its content."""
    output = body.output
    if body.first_line is not None:
        language = detect_language(item.path)
        return CodeLines(output, language, canvas, first_line_number=body.first_line)
    if item.action is Action.SHELL:
        if not item.exit_code and (match := _FILE_READ_PATTERN.fullmatch(body.text)):
            language = detect_language(match["path"])
            return CodeLines(output, language, canvas, first_line_number=int(match["first"] or 1))
    elif output.startswith(("{", "[")) and len(output) < _MAX_INDENTED_JSON_CHARACTERS:
        indented_json = indent_json(output)
        if indented_json:
            return CodeLines(indented_json, "json", canvas)
    if item.action in (Action.AGENT, Action.WEB) and item.status is Status.COMPLETED:
        return render_markdown(output, canvas)
    if output.startswith(("diff --git ", "commit ")):
        return CodeLines(output, "diff", canvas)
    return WrappedLines(output, canvas.text_width, make_style(canvas.palette.muted))


def _render_diff(diff: str, cwd: str | None, canvas: Canvas) -> Lines:
    """Render each file's heading and hunks. A plain edit of a single file has no heading."""
    file_diffs = split_diff_by_file(diff, cwd)
    heading_style = make_style(canvas.palette.blue, bold=True)
    stack = LineStack()
    for file_diff in file_diffs:
        if file_diff.new_path is None:
            heading = f"{file_diff.path} (deleted)"
        elif file_diff.old_path is None:
            heading = f"{file_diff.path} (new)"
        elif file_diff.old_path != file_diff.new_path:
            heading = f"{file_diff.old_path} → {file_diff.new_path}"
        else:
            heading = file_diff.path if len(file_diffs) > 1 else ""
        heading = to_single_line(heading, 300)
        if heading:
            stack.add_lines([truncate_line(Text(heading, heading_style), canvas.width)])
        if file_diff.hunks:
            stack.add_lines(HunkLines(file_diff.hunks, detect_language(file_diff.path), canvas))
    return stack


def _render_checklist(item: Item, body: Body, canvas: Canvas) -> Lines:
    palette = canvas.palette
    text_width = canvas.reduce_width(2).text_width
    stack = LineStack()
    for step in body.steps:
        if step.status == "completed":
            checkbox = Text("☑ ", make_style(palette.green))
            style = make_style(palette.muted)
        elif step.status == "in_progress":
            checkbox = Text("◐ ", make_style(palette.accent))
            style = make_style(bold=True)
        else:
            checkbox = Text("☐ ", make_style(palette.muted))
            style = make_style()
        # A call that changes only a task's status omits its text, which `item.summary` has.
        text = item.summary if "text" in step.unchanged else step.text
        stack.add_lines(render_prose(text, style, text_width), margin="  ", first_margin=checkbox)
    return stack


def _render_arguments(arguments: dict[str, object], canvas: Canvas) -> Lines:
    """Render `arguments` as a column of names and a column of values."""
    max_name_length = min(20, canvas.width // 3 + 2)
    labels = {name: to_single_line(name, max_name_length) for name in arguments}
    label_width = max(map(len, labels.values()), default=0) + 2
    value_width = canvas.reduce_width(label_width).text_width
    stack = LineStack()
    for name, value in arguments.items():
        if isinstance(value, str):
            text = value
        else:
            text = json.dumps(value, ensure_ascii=False)
            if len(text) > canvas.width:
                text = json.dumps(value, ensure_ascii=False, indent=2)
        stack.add_lines(
            render_prose(text, make_style(), value_width),
            margin=" " * label_width,
            first_margin=Text(labels[name].ljust(label_width), make_style(canvas.palette.blue)),
        )
    return stack
