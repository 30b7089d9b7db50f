"""Render transcripts as Markdown.

With `blobs` true, the output includes tool input and output, thinking and injected context, each in
a collapsed `<details>` element. Otherwise each tool call is one list item.
"""

import html
import json
import re
from collections.abc import Callable, Iterator

from unspool.core.common.formatting import format_compact_number, format_count, format_timestamp
from unspool.core.common.patches import format_patch
from unspool.core.common.text import escape_markdown, sanitise_text
from unspool.core.model.labels import (
    STATUS_GLYPHS,
    format_call_label,
    format_call_outcome,
    format_call_subject,
    format_cost,
)
from unspool.core.model.thread import MESSAGE_ROLES, Action, Body, BodyLoader, Item, Kind
from unspool.core.secrets.masking import mask_value
from unspool.core.sessions.transcript import Transcript, TranscriptTurn

_FENCE = re.compile(r"^(?P<indent> {0,3})(?P<marker>`{3,}|~{3,})(?P<info>.*)$", re.MULTILINE)
_CODE_SPAN_OR_BLOCK = re.compile(r"(```.*?```|`[^`\n]*`)", re.DOTALL)
_TITLE_BY_COLLAPSED_KIND = {
    Kind.THINKING: "Thinking",
    Kind.CONTEXT: "Context",
    Kind.NOTICE: "Notice",
    Kind.COMPACTION: "Compacted",
}


def render_masked_markdown(
    transcript: Transcript, load_body: BodyLoader, blobs: bool
) -> Iterator[str]:
    """Render `transcript` as `render_transcript_markdown` does, with secrets masked.

    The input is masked and not the output, because an escaped secret is not recognised.
    """
    masked_transcript = transcript.copy()
    masked_transcript.mask_secrets()
    return render_transcript_markdown(
        masked_transcript, lambda item: mask_value(load_body(item)), blobs
    )


def render_transcript_markdown(
    transcript: Transcript, load_body: BodyLoader, blobs: bool
) -> Iterator[str]:
    """Yield the heading of `transcript`, and then each turn that is not inherited."""
    thread = transcript.thread
    details = [
        thread.agent,
        thread.project,
        thread.branch,
        thread.model,
        format_timestamp(thread.started),
        format_count(thread.totals.turns, "turn"),
        f"{format_compact_number(thread.totals.total_tokens)} tokens",
    ]
    if cost := format_cost(thread.totals):
        details.append(f"{cost} by {transcript.price_table}")
    subtitle = escape_markdown(" · ".join(filter(None, details)))
    yield sanitise_text(f"# {escape_markdown(thread.title)}\n\n{subtitle} · `{thread.id}`\n")
    if inherited_count := sum(turn.inherited for turn in transcript.turns):
        inherited_turns = format_count(inherited_count, "turn")
        yield sanitise_text(f"*After {inherited_turns} inherited from `{thread.parent_id}`.*\n")
    for turn in transcript.turns:
        if not turn.inherited:
            yield render_turn_markdown(turn, thread.cwd, load_body, blobs)


def render_turn_markdown(
    turn: TranscriptTurn, cwd: str | None, load_body: BodyLoader, blobs: bool = False
) -> str:
    """Return `turn` as one Markdown section, with paths relative to `cwd`."""
    heading = [f"Turn {turn.number}", format_timestamp(turn.turn.ts)]
    if turn.undone:
        heading.append("undone")
    markdown = f"## {' · '.join(filter(None, heading))}"
    is_in_list = False
    for item in turn.items:
        if block := _render_item(item, cwd, load_body, blobs):
            is_list_item = item.kind is Kind.TOOL and not blobs
            separator = "\n" if is_list_item and is_in_list else "\n\n"
            markdown += separator + block
            is_in_list = is_list_item
    return sanitise_text(markdown) + "\n"


def format_code_block(text: str, language: str = "") -> str:
    """Return `text` as a fenced code block, with a fence that `text` cannot close."""
    fence = "`" * max(3, _count_max_backticks(text) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def parse_code_blocks(text: str) -> tuple[list[tuple[str, str]], str]:
    """Return the (language, code) of each fenced block, and the fence of an unclosed one or ""."""
    blocks = []
    open_fence = None
    for fence in _FENCE.finditer(text):
        if open_fence is None:
            open_fence = fence
        elif fence["marker"].startswith(open_fence["marker"]) and not fence["info"].strip():
            code = text[open_fence.end() + 1 : fence.start()].removesuffix("\n")
            indent_width = len(open_fence["indent"])
            dedented_code = re.sub(rf"(?m)^ {{0,{indent_width}}}", "", code)
            blocks.append((open_fence["info"].strip(), dedented_code))
            open_fence = None
    return blocks, open_fence["marker"] if open_fence else ""


def format_arguments(body: Body) -> str:
    """Return a tool call's arguments as indented JSON, or "" if it has none."""
    return json.dumps(body.arguments, indent=2, ensure_ascii=False) if body.arguments else ""


def format_checklist(body: Body, escape_text: Callable[[str], str] = str) -> str:
    """Return the steps of a plan as a Markdown task list, with `escape_text` applied to each."""
    lines = []
    for step in body.steps:
        checkbox = "[x]" if step.status == "completed" else "[ ]"
        lines.append(f"- {checkbox} {escape_text(step.text)}")
    return "\n".join(lines)


def _render_item(item: Item, cwd: str | None, load_body: BodyLoader, blobs: bool) -> str:
    """Return `item` as one Markdown block, or "" if it is omitted."""
    if item.kind is Kind.TOOL:
        return "" if item.wrapper else _render_tool_call(item, cwd, load_body, blobs)
    if title := _TITLE_BY_COLLAPSED_KIND.get(item.kind):
        if blobs and item.size:
            return _format_details(title, [format_code_block(load_body(item).text)])
        return "*Compacted.*" if item.kind is Kind.COMPACTION else ""
    if item.kind is Kind.INTERRUPT:
        return "*Interrupted.*"
    text = load_body(item).text.strip()
    if item.kind is Kind.ANSWER:
        _, closing_fence = parse_code_blocks(text)  # an open block would swallow the next turns
        return f"{text}\n{closing_fence}".rstrip()
    role = "error" if item.kind is Kind.ERROR else MESSAGE_ROLES[item.kind]
    return _format_blockquote(role.capitalize(), text)


def _render_tool_call(item: Item, cwd: str | None, load_body: BodyLoader, blobs: bool) -> str:
    glyph = STATUS_GLYPHS[item.status] if item.status else ""
    label = format_call_label(item)
    subject = format_call_subject(item, cwd)
    outcome = format_call_outcome(item)
    if not outcome and (item.added or item.removed):
        outcome = f"+{item.added} −{item.removed}"
    suffix = f" ({outcome})" if outcome else ""
    body = load_body(item) if blobs or item.feedback else Body()
    feedback = f"\n\n{_format_blockquote('User', body.feedback)}\n" if body.feedback else ""
    if blobs:
        summary = f"{glyph} {label} {subject}{suffix}"
        return _format_details(summary, _render_call_body(item, body, cwd)) + feedback
    code = f" {_format_code_span(subject)}" if subject else ""
    return f"- {glyph} **{escape_markdown(label)}**{code}{suffix}{feedback}"


def _render_call_body(item: Item, body: Body, cwd: str | None) -> list[str]:
    """Return the Markdown blocks for the input and output of a tool call."""
    blocks = []
    if body.diff:
        blocks.append(format_code_block(format_patch(body.diff, cwd), "diff"))
    elif body.text:
        blocks.append(format_code_block(body.text, "sh" if item.action is Action.SHELL else ""))
    elif body.arguments:
        blocks.append(format_code_block(format_arguments(body), "json"))
    if body.steps:
        blocks.append(format_checklist(body, escape_markdown))
    if body.output.strip():
        blocks.append(format_code_block(body.output))
    return blocks


def _format_details(summary: str, blocks: list[str]) -> str:
    content = "\n\n".join(blocks)
    return f"<details><summary>{html.escape(summary)}</summary>\n\n{content}\n\n</details>"


def _format_blockquote(speaker: str, text: str) -> str:
    """Quote `text` verbatim. Outside code, `<` is escaped so that it does not start an HTML tag."""
    segments = _CODE_SPAN_OR_BLOCK.split(text)  # the odd indexes are code
    segments[::2] = [segment.replace("<", "&lt;") for segment in segments[::2]]
    separator = "\n\n" if "\n" in text else " "
    return "> " + f"**{speaker}:**{separator}{''.join(segments)}".replace("\n", "\n> ")


def _format_code_span(text: str) -> str:
    if "`" not in text:
        return f"`{text}`"
    delimiter = "`" * (_count_max_backticks(text) + 1)
    return f"{delimiter} {text} {delimiter}"


def _count_max_backticks(text: str) -> int:
    """Return the length of the longest run of backticks in `text`."""
    return max(map(len, re.findall(r"`+", text)), default=0)
