"""The texts that can be copied from an item, a turn, a thread or a set of corrections."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import Struct

from unspool.core.common.patches import format_patch
from unspool.core.common.text import sanitise_for_clipboard
from unspool.core.model.labels import format_call_outcome
from unspool.core.model.thread import Action, Body, BodyLoader, Item, Kind, Status, Thread
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.resume import build_resume_command
from unspool.core.sessions.transcript import Transcript, TranscriptTurn
from unspool.core.views.markdown import (
    format_arguments,
    format_checklist,
    parse_code_blocks,
    render_masked_markdown,
    render_turn_markdown,
)

_CORRECTION_PREAMBLE = re.compile(
    r"^(no+|nope|wait|stop)\s*[,.!:-]+\s+(?=\S)|!remember:?", re.IGNORECASE
)
_PLAIN_WORD = re.compile(r"[a-z]+(['’][a-z]+)?")
# The name of an item's `body.text`. The default is the item's kind.
_TEXT_NAME_BY_ACTION: dict[Action | None, str] = {
    Action.SHELL: "command",
    Action.WRITE: "file content",
    Action.SCRIPT: "script",
}
_TEXT_NAME_BY_KIND = {Kind.TOOL: "task", Kind.SLASH: "slash command"}


class ClipboardItem(Struct):
    """One entry of the copy menu."""

    name: str
    source: Callable[[], str]  # called only when the entry is selected, because it can be slow
    preview: str = ""

    @classmethod
    def from_text(cls, name: str, text: str) -> ClipboardItem:
        """Return an entry for a `text` that is already available."""
        return cls(name, source=lambda: text, preview=text)

    def get_text(self) -> str:
        """Return the text to copy, without control characters."""
        return sanitise_for_clipboard(self.source())


def list_item_clipboard_items(item: Item, body: Body, cwd: str | None) -> list[ClipboardItem]:
    """Return the non-empty parts of `item`. The first is the default for the copy key."""
    text_name = _TEXT_NAME_BY_ACTION.get(item.action) or _TEXT_NAME_BY_KIND.get(
        item.kind, item.kind
    )
    texts = {
        text_name: body.text,
        "patch": format_patch(body.diff, cwd),
        "checklist": format_checklist(body),
    }
    if item.action is Action.READ:  # the path then precedes the output
        texts["file path"] = item.path or ""
    texts["output"] = body.output
    texts["file path"] = item.path or ""
    texts["arguments"] = format_arguments(body)
    texts["correction"] = body.feedback
    if item.kind in (Kind.ANSWER, Kind.PROMPT):
        code_blocks, _ = parse_code_blocks(body.text)
        for number, (language, code) in enumerate(code_blocks, start=1):
            texts[f"code block {number} {language}".strip()] = code
    return [ClipboardItem.from_text(name, text) for name, text in texts.items() if text.strip()]


def build_turn_clipboard_item(
    turn: TranscriptTurn, cwd: str | None, load_body: BodyLoader
) -> ClipboardItem:
    """Return the entry that copies `turn` as Markdown."""
    return ClipboardItem(
        name=f"turn {turn.number} as Markdown",
        source=partial(render_turn_markdown, turn, cwd, load_body),
        preview=turn.first_prompt,
    )


def list_thread_clipboard_items(thread: Thread, catalog: Catalog) -> list[ClipboardItem]:
    """Return the entries that need no transcript: the id, the resume command and the path."""
    return [
        ClipboardItem.from_text("session id", thread.id),
        ClipboardItem.from_text("resume command", str(build_resume_command(thread, catalog))),
        ClipboardItem.from_text("transcript path", thread.path),
    ]


def list_transcript_clipboard_items(
    transcript: Transcript, catalog: Catalog, load_body: BodyLoader
) -> list[ClipboardItem]:
    """Return the entries for all of `transcript`: a script, Markdown, and any corrections."""
    clipboard_items = [
        ClipboardItem(
            name="session's commands as a script",
            source=partial(_format_shell_script, transcript, load_body),
        ),
        ClipboardItem(
            name="session as Markdown",
            source=lambda: "\n".join(render_masked_markdown(transcript, load_body, blobs=False)),
            preview="with secrets masked",
        ),
    ]
    corrections = [
        item.feedback or load_body(item).text
        for item in transcript.iter_items()
        if not item.copied and catalog.is_correction(item)
    ]
    if corrections:
        name = "session's corrections as rules"
        clipboard_items.append(build_rules_clipboard_item(corrections, name))
    return clipboard_items


def build_rules_clipboard_item(
    texts: Iterable[str], name: str = "corrections as rules"
) -> ClipboardItem:
    """Return the correction `texts` as bullets for CLAUDE.md or AGENTS.md, without a leading No."""
    rules = (" ".join(_CORRECTION_PREAMBLE.sub("", text.strip()).split()) for text in texts)
    bullets = dict.fromkeys(f"- {_to_sentence_case(rule)}\n" for rule in rules if rule)
    return ClipboardItem.from_text(name, "".join(bullets))


def format_full_text(item: Item, body: Body, cwd: str | None) -> tuple[str, str]:
    """Return all the content of `item` for a pager or an editor, and a file extension for it."""
    if body.diff:
        return format_patch(body.diff, cwd), ".diff"
    if item.action in (Action.READ, Action.WRITE) and item.status is Status.COMPLETED:
        return body.text or body.output, os.path.splitext(item.path or "")[1]
    if item.action is Action.SHELL:
        return f"$ {body.text}\n{body.output}", ".txt"
    parts = list_item_clipboard_items(item, body, cwd)
    text = "\n\n".join(part.preview for part in parts if "code block" not in part.name)
    return text, ".md" if item.kind is Kind.ANSWER else ".txt"


def _format_shell_script(transcript: Transcript, load_body: BodyLoader) -> str:
    """Return the thread's own commands as a script. Failed and undone ones become comments."""
    lines = ["#!/usr/bin/env bash", _format_comment(transcript.thread.title)]
    if cwd := transcript.thread.cwd:
        lines.append(f"cd {shlex.quote(cwd)} || exit")
    for turn in transcript.turns:
        calls = [item for item in turn.items if item.action is Action.SHELL and not item.copied]
        if turn.inherited or not calls:
            continue
        lines += ["", _format_comment(f"Turn {turn.number}: {turn.first_prompt}")]
        for call in calls:
            command = sanitise_for_clipboard(load_body(call).text).rstrip()
            if call.status is Status.COMPLETED and not turn.undone:
                lines.append(command)
            else:
                outcome = format_call_outcome(call) or "undone"
                lines.append(_format_comment(f"({outcome}) {command}"))
    return "\n".join(lines) + "\n"


def _format_comment(text: str) -> str:
    return "# " + sanitise_for_clipboard(text).replace("\n", "\n# ")


def _to_sentence_case(text: str) -> str:
    """Capitalise `text`, unless its first word is an identifier or other code."""
    first_word = text.partition(" ")[0].rstrip(",:")
    return text[0].upper() + text[1:] if _PLAIN_WORD.fullmatch(first_word) else text
