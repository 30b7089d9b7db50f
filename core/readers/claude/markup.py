"""Classification of `user` records, which hold both user input and text that the client injects."""

import re

from unspool.core.model.thread import Kind
from unspool.core.readers.claude.records import ClaudeRecord

_PASTE_TAG_PATTERN = re.compile(
    r'\n{0,2}<pasted_content id="[^"]*">\n?|\n?</pasted_content id="[^"]*">\n{0,2}'
)
_INJECTED_BLOCK_PATTERN = re.compile(r"\s*<(system-reminder|ide_\w+)>.*</\1>\s*", re.DOTALL)
_LEADING_TAG_PATTERN = re.compile(r"\s*<[\w-]+>\s*")
# A forked sub-agent's task follows this tag.
_FORK_BOILERPLATE_END = "</fork-boilerplate>"

_KIND_BY_PREFIX = {
    "<command-name>": Kind.SLASH,
    "<command-message>": Kind.SLASH,
    "<local-command-caveat>": Kind.CONTEXT,
    "<local-command-": Kind.NOTICE,
    "<task-notification>": Kind.NOTICE,
    "[Request interrupted by user": Kind.INTERRUPT,
}


def get_tag_content(text: str, tag: str) -> str:
    """Return the part of `text` between the first `<tag>` and the last `</tag>`, or ""."""
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]


def is_injected(text: str) -> bool:
    """Return whether all of `text` is a system reminder or context from an editor."""
    return text.lstrip().startswith("<") and bool(_INJECTED_BLOCK_PATTERN.fullmatch(text))


def detect_kind(text: str) -> Kind | None:
    """Return the kind that the prefix of `text` indicates, or None."""
    for prefix, kind in _KIND_BY_PREFIX.items():
        if text.startswith(prefix):
            return kind
    return None


def classify_user_text(record: ClaudeRecord, text: str, *, has_tool_result: bool) -> Kind:
    """Return the kind of `text`, the content of the `user` record `record`."""
    if record.is_compact_summary:
        return Kind.COMPACTION
    if record.is_meta:
        return Kind.CONTEXT
    if record.prompt_source != "typed" and (kind := detect_kind(text)):
        return kind
    if record.is_sidechain:
        return Kind.TASK
    if has_tool_result:
        return Kind.CONTEXT
    return Kind.NOTICE if record.prompt_source == "system" else Kind.PROMPT


def is_model_command(text: str) -> bool:
    """Return whether `text` is a skill or a custom slash command, which sends a request.

    Those start with `<command-message>`, and built-in commands start with `<command-name>`.
    """
    return text.startswith("<command-message>")


def strip_markup(kind: Kind, text: str) -> tuple[str, str | None]:
    """Return `text` without the client's tags, and its summary if the tags provide one."""
    match kind:
        case Kind.PROMPT if "pasted_content" in text:
            return _PASTE_TAG_PATTERN.sub("", text), None
        case Kind.TASK if _FORK_BOILERPLATE_END in text:
            task = text.partition(_FORK_BOILERPLATE_END)[2].strip()
            return task.removeprefix("Your directive: "), None
        case Kind.SLASH:
            command_name = get_tag_content(text, "command-name").strip().removeprefix("/")
            return f"/{command_name} {get_tag_content(text, 'command-args')}".strip(), None
        case Kind.NOTICE if text.startswith("<local-command-"):
            stdout = get_tag_content(text, "local-command-stdout")
            stderr = get_tag_content(text, "local-command-stderr")
            return stdout + stderr, None
        case Kind.NOTICE if summary := get_tag_content(text, "summary"):
            return f"{summary}\n\n{get_tag_content(text, 'result')}".strip(), summary
        case Kind.CONTEXT if leading_tag := _LEADING_TAG_PATTERN.match(text):
            return text, text[leading_tag.end() :].partition("</")[0]
        case Kind.INTERRUPT:
            return "", "Interrupted"
    return text, None
