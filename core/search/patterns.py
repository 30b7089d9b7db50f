"""Compile and analyse `re:` patterns. They run on RE2, which matches any pattern in linear time."""

import re
from functools import lru_cache

import re2

_ESCAPE_OR_CLASS = re.compile(r"\\(?:[pPxuU]\{[^}]*\}|[pP].|[xuU][0-9a-fA-F]+|.)|\[.*\]")
_GROUP = re.compile(r"\(.*\)")
_OPTIONAL_CHARACTER = re.compile(r".(?:[?*]|\{[^}]*\})")
_LITERAL = re.compile(r"[a-z0-9]{3,}")
# Unlike `_ESCAPE_OR_CLASS`, which may match too much, this ends exactly where a class ends.
_EXACT_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]])*+\]")
_UNICODE_WORD_CHARACTERS = r"\pL\pM\pN_"


@lru_cache(maxsize=16)
def compile_pattern(pattern: str) -> re.Pattern[str] | None:
    """Compile `pattern` in case-insensitive, multi-line mode. Return None if it is invalid."""
    options = re2.Options()
    options.log_errors = False
    unicode_pattern = _EXACT_ESCAPE_OR_CLASS.sub(_expand_word_class, pattern)
    try:
        compiled: re.Pattern[str] = re2.compile(f"(?im){unicode_pattern}", options)
    except re2.error, UnicodeError:
        return None
    return compiled


def _expand_word_class(match: re.Match[str]) -> str:
    r"""Replace `\w` and `\W` with Unicode classes. In RE2 they cover only ASCII."""
    text = match[0]
    if text == r"\w":
        return f"[{_UNICODE_WORD_CHARACTERS}]"
    if text == r"\W":
        return f"[^{_UNICODE_WORD_CHARACTERS}]"
    if text.startswith("["):
        return re.sub(r"\\.", _expand_escape_in_class, text)
    return text


def _expand_escape_in_class(escape: re.Match[str]) -> str:
    return _UNICODE_WORD_CHARACTERS if escape[0] == r"\w" else escape[0]


def extract_required_literals(pattern: str) -> list[str]:
    """Return substrings that every match of `pattern` contains, to select candidates by index.

    The analysis is conservative: if the pattern's structure is unclear, the result is empty.
    """
    if "(?" in pattern.replace("(?:", ""):  # an inline flag can change the meaning of literals
        return []
    top_level = _GROUP.sub(".", _ESCAPE_OR_CLASS.sub(".", pattern))
    if "|" in pattern and ("|" in top_level or pattern.count("(") != 1 or "[" in pattern):
        return []
    if "(" in pattern and "[" in pattern:
        return []
    return _LITERAL.findall(_OPTIONAL_CHARACTER.sub(".", top_level).lower())
