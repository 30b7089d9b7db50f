"""Masking of secrets in strings and in nested values."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import msgspec
import re2

from unspool.core.secrets.rules import (
    COLOUR_BEFORE_TOKEN_PATTERN,
    COLOUR_PATTERN,
    MIN_KEY_LENGTH,
    MIN_PASSWORD_LENGTH,
    RULES,
    SECRET_FIELD_PATTERN,
)

MASK = "[masked]"

# A line of Base64 in a PEM block. Group 1 is its diff marker, if it has one.
_PEM_BODY_LINE = r"([-+ ]?)\s*[A-Za-z0-9+/=]{4,}\s*"


def mask_text(text: str) -> str:
    """Replace each secret in `text` with `MASK`.

    A colour code can split a secret, so text that contains a secret also loses its colour codes.
    """
    if "\x1b" not in text and "\\u001" not in text:
        return _apply_rules(text)
    # A colour code can be the only separator between a word and a token.
    plain_text = re.sub(COLOUR_BEFORE_TOKEN_PATTERN, " ", text)
    plain_text = re.sub(COLOUR_PATTERN, "", plain_text)
    masked_text = _apply_rules(plain_text)
    return text if masked_text == plain_text else masked_text


def _apply_rules(text: str) -> str:
    rule_indexes = _compile_prefilters().Match(text.encode(errors="replace")) or ()
    for index in sorted(rule_indexes):
        text = re.sub(RULES[index].pattern, rf"\1{MASK}", text)
    return text


@cache
def _compile_prefilters() -> re2.Set:
    prefilters = re2.Set.SearchSet()
    for rule in RULES:
        prefilters.Add(rule.prefilter)
    prefilters.Compile()
    return prefilters


def format_secret_argument(name: object, value: object) -> str | None:
    """Format a tool argument as `name="value"` if `name` indicates a secret, else return None.

    `mask_text` detects that form, but would miss the value alone.
    """
    if isinstance(name, str) and isinstance(value, str) and SECRET_FIELD_PATTERN.search(name):
        return f"{name}={msgspec.json.encode(value).decode()}"
    return None


def get_text_masker(raw: bool) -> Callable[[str], str]:
    """Return `mask_text`, or a function that changes nothing if `raw` is true."""
    return str if raw else mask_text


def mask_value[T](value: T) -> T:
    """Return a copy of `value` with every string in its dicts, lists and structs masked.

    Tuples become lists.
    """
    return cast("T", _mask_recursively(value))


def _mask_recursively(value: Any, field_name: object = None) -> Any:
    if type(value) is str and len(value) >= MIN_PASSWORD_LENGTH:
        # The field's name can be the only evidence that its value is a secret.
        if isinstance(field_name, str) and (match := SECRET_FIELD_PATTERN.search(field_name)):
            is_password = match[1] is not None
            if is_password or len(value) >= MIN_KEY_LENGTH:
                return MASK
        return mask_text(value)
    if isinstance(value, dict):
        return {key: _mask_recursively(child, key) for key, child in value.items()}
    if isinstance(value, list | tuple):
        elements = [_mask_recursively(child) for child in value]
        _mask_private_key_lines(elements)
        return elements
    if isinstance(value, msgspec.Struct):
        masked_fields = _mask_recursively(msgspec.structs.asdict(value))
        return msgspec.structs.replace(value, **masked_fields)
    return value


def _mask_private_key_lines(lines: list[Any]) -> None:
    """Mask, in place, a private key that is split into one string per line, as in a patch."""
    is_inside_key = False
    for index, line in enumerate(lines):
        if type(line) is not str:
            is_inside_key = False
        elif "PRIVATE KEY" in line and "-----" in line:
            is_inside_key = "-----END" not in line and "\n" not in line
        elif is_inside_key and (match := re.fullmatch(_PEM_BODY_LINE, line)):
            lines[index] = match[1] + MASK
