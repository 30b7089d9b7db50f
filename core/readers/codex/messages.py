"""Classification of Codex's messages, which hold both user input and injected text."""

import re

from unspool.core.model.thread import Kind
from unspool.core.readers.codex.records import Part
from unspool.core.readers.codex.tools import to_object
from unspool.core.readers.tool_calls import get_text

_INJECTED_PREFIX_PATTERN = re.compile(
    r"<([a-z]+(?:[_ ][a-z]+)+|skill|tools)>|# (AGENTS\.md instructions)"
)
_SKILL_PATTERN = re.compile(r"<skill>\s*<name>([^<\s]+)</name>")
_REQUEST_HEADING = "## My request for Codex:"
_ENCRYPTED_PREFIX = "gAAAA"


def split_editor_context(prompt: str) -> tuple[str, str]:
    """Split `prompt` into the context that an editor prepended, or "", and the user's input."""
    if prompt.lstrip().startswith("# ") and _REQUEST_HEADING in prompt:
        context, _, request = prompt.partition(_REQUEST_HEADING)
        return context, request.strip("\n")
    return "", prompt


def parse_injected_text(role: str | None, text: str) -> tuple[Kind, str, str | None] | None:
    """Return the kind, text and summary of the message part `text`.

    Return None for a blank part, and for an answer or user input, which an event repeats.
    """
    match = _INJECTED_PREFIX_PATTERN.match(text)
    if role == "assistant" or not text.strip() or (role == "user" and not match):
        return None
    label = (match[1] or match[2]).replace("_", " ") if match else None
    if label == "subagent notification":
        notification = to_object(text[text.find("{") : text.rfind("}") + 1])
        if answer := get_text(to_object(notification.get("status")), "completed", "errored"):
            return Kind.NOTICE, answer, f"Sub-agent finished: {answer}"
    return Kind.CONTEXT, text, label


def find_skill_name(text: str) -> str:
    """Return the name of the skill whose instructions are `text`, or ""."""
    match = _SKILL_PATTERN.match(text)
    return match[1] if match else ""


def parse_agent_message(parts: list[Part]) -> tuple[Kind, str]:
    """Return the kind and the text of a message between agents, without its encrypted `parts`."""
    header, _, text = "".join(part.text for part in parts).partition("Payload:\n")
    for part in parts:
        if not part.encrypted_content.startswith(_ENCRYPTED_PREFIX):
            text += part.encrypted_content
    kind = Kind.TASK if "NEW_TASK" in header else Kind.NOTICE
    return kind, text or header.strip()
