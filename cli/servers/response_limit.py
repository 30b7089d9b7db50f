"""Limit the size of MCP responses, so that they fit in an agent's context."""

from collections.abc import Iterable
from typing import Any

import msgspec

from unspool.core.api.client import encode_json
from unspool.core.common.json_values import Record

MAX_RESPONSE_CHARACTERS = 20_000

_MAX_TEXT_LENGTH = 3000
_MAX_LIST_LENGTH = 25


def build_limited_page(
    items: Iterable[Any], offset: int, limit: int, total: int | None = None, has_more: bool = False
) -> Record:
    """Return a page of as many of `items` as fit in `limit` and `MAX_RESPONSE_CHARACTERS`.

    `items` must already start at `offset`. The page has a `next_offset` if any item was left out,
    or if `has_more` is true.
    """
    page_items: list[Any] = []
    remaining_characters = MAX_RESPONSE_CHARACTERS
    for item in items:
        value, size = _truncate_to_fit(item)
        if len(page_items) >= limit or (page_items and size > remaining_characters):
            has_more = True
            break
        page_items.append(value)
        remaining_characters -= size
    page: Record = {"items": page_items}
    if total is not None:
        page["total"] = total
    if has_more:
        page["next_offset"] = offset + len(page_items)
    return page


def truncate_item(item: Any) -> Any:
    """Return `item` as plain data, with long values truncated so that it fits in a response."""
    return _truncate_to_fit(item)[0]


def _truncate_to_fit(item: Any) -> tuple[Any, int]:
    """Shorten the strings of `item` until it fits. Return the result and its size as JSON."""
    value = msgspec.to_builtins(item, enc_hook=str, str_keys=True)
    max_text_length = _MAX_TEXT_LENGTH
    while True:
        truncated = _truncate_value(value, max_text_length)
        size = len(encode_json(truncated))
        if size <= MAX_RESPONSE_CHARACTERS:
            return truncated, size
        if max_text_length == 0:
            return "[a row too large to show]", size
        max_text_length //= 4


def _truncate_value(value: Any, max_text_length: int) -> Any:
    if isinstance(value, str) and len(value) > max_text_length:
        return f"{value[:max_text_length]}… [{len(value) - max_text_length:,} characters cut]"
    if isinstance(value, list | tuple):
        elements = [_truncate_value(inner, max_text_length) for inner in value[:_MAX_LIST_LENGTH]]
        if len(value) > _MAX_LIST_LENGTH:
            elements.append(f"[{len(value) - _MAX_LIST_LENGTH:,} more cut]")
        return elements
    if isinstance(value, dict):
        return {key: _truncate_value(inner, max_text_length) for key, inner in value.items()}
    return value
