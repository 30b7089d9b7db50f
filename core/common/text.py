"""Sanitising, escaping, shortening and hashing of text.

Transcript text is untrusted, so it must be sanitised here before it reaches a terminal.
"""

import re
lazy import hashlib

COLOUR_CODE = re.compile(r"\x1b\[[0-9;:]*[mK]")

_CARRIAGE_RETURNS = re.compile(r"\r+\n?")
# Control characters, bidirectional controls, line separators and lone surrogates.
_UNSAFE_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_CONTROL_PICTURES_START = 0x2400  # the Unicode block that has a symbol for each C0 control
_REPLACEMENTS = {"\x7f": "␡", "\u2028": " ", "\u2029": " "}
_LEADING_WHITESPACE = re.compile(r"\s*")
# An underscore inside a word is not markup, and neither is a `#` that touches a word.
_MARKDOWN_SYNTAX = r"[\\`*|<>\[\]~&]|(?<![^\W_])_|_(?![^\W_])|(?<!\S)#(?=#*(?!\S))"


def sanitise_text(text: str) -> str:
    """Remove colour codes from `text`, and replace other control characters with symbols."""
    return _UNSAFE_CHARACTER.sub(_to_visible_character, _normalize_terminal_output(text))


def sanitise_for_clipboard(text: str) -> str:
    """Remove every character from `text` that a terminal could interpret when it is pasted."""
    return _UNSAFE_CHARACTER.sub("", _normalize_terminal_output(text))


def _normalize_terminal_output(text: str) -> str:
    return _CARRIAGE_RETURNS.sub("\n", COLOUR_CODE.sub("", text))


def _to_visible_character(match: re.Match[str]) -> str:
    character = match[0]
    if character < " ":
        return chr(_CONTROL_PICTURES_START + ord(character))
    return _REPLACEMENTS.get(character, "\ufffd")


def to_single_line(text: str, max_length: int = 160) -> str:
    """Return the start of `text` as one sanitised line of at most `max_length` characters.

    Only a prefix is examined, so the cost does not depend on the length of `text`.
    """
    start = _LEADING_WHITESPACE.match(text).end()  # type: ignore[union-attr]  # always matches
    end = start + 2 * max_length
    prefix = text[start:end]
    if not prefix.isprintable():
        prefix = sanitise_text(prefix)
    line = " ".join(prefix.split())
    if len(line) > max_length or end < len(text):
        return line[: max_length - 1] + "…"
    return line


def escape_markdown(text: str) -> str:
    """Escape `text` so that it renders literally in a paragraph, heading or table cell."""
    return re.sub(_MARKDOWN_SYNTAX, r"\\\g<0>", text)


def count_lines(text: str) -> int:
    """Count the lines of `text`, including a last line that has no newline."""
    if not text:
        return 0
    newline_count = text.count("\n")
    return newline_count if text.endswith("\n") else newline_count + 1


def compute_digest(*parts: object) -> str:
    """Return a 20-digit hexadecimal hash of `str(part)` for all `parts`.

    Digests are stored as ids, so the algorithm must not change. The string form of a struct
    includes its class name and field names: renaming either changes its digest.
    """
    text = "\0".join(map(str, parts))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=10).hexdigest()
