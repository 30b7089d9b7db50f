"""Edits of a JSON document that preserve all other characters, including the user's formatting.

Each function requires `text` to be valid JSON.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

# Object keys and array indexes, from the document's root.
type JsonPath = Sequence[str | int]

_DECODER = json.JSONDecoder()
_SEPARATOR_PATTERN = re.compile(r"[\s,:\ufeff]*")
_INDENT_PATTERN = re.compile(r"\n([ \t]+)\S")


class _Member(NamedTuple):
    """The offsets of one member of an object, or of one element of an array."""

    key: str | int
    start: int  # The start of the key, or of the value in an array.
    value_start: int
    end: int


class _Container(NamedTuple):
    """The offsets of the brackets of an object or an array, and its members."""

    open_offset: int
    close_offset: int
    members: list[_Member]


def append_member(text: str, path: JsonPath, key: str | None, value: object) -> str:
    """Return `text` with `value` appended to the container at `path`, in the existing style.

    `key` is None if the container is an array.
    """
    container = _find_container(text, path)
    newline = "\r\n" if "\r\n" in text else "\n"
    indent_match = _INDENT_PATTERN.search(text)
    indent_unit = indent_match[1] if indent_match else "  "
    container_indent = _get_line_indent(text, container.open_offset)
    if container.members:
        preceding_text = text[: container.members[-1].start]
        leading_space = preceding_text[len(preceding_text.rstrip()) :]
    else:
        leading_space = newline + container_indent + indent_unit

    is_multiline = "\n" in leading_space
    encoded = json.dumps(value, ensure_ascii=False, indent=indent_unit if is_multiline else None)
    encoded = encoded.replace("\n", newline + leading_space.rpartition("\n")[2])
    key_prefix = "" if key is None else f"{json.dumps(key)}: "
    member = leading_space + key_prefix + encoded

    if container.members:
        offset = container.members[-1].end
        return f"{text[:offset]},{member}{text[offset:]}"
    content = member + newline + container_indent
    return text[: container.open_offset + 1] + content + text[container.close_offset :]


def remove_member(text: str, path: JsonPath) -> str:
    """Return `text` without the member at `path` and its separator."""
    container = _find_container(text, path[:-1])
    members = container.members
    index = _find_member_index(members, path[-1])
    if index > 0:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: container.open_offset + 1] + text[container.close_offset :]


def _find_container(text: str, path: JsonPath) -> _Container:
    container = _parse_container(text, _skip_separators(text, 0))
    for key in path:
        member = container.members[_find_member_index(container.members, key)]
        container = _parse_container(text, member.value_start)
    return container


def _parse_container(text: str, open_offset: int) -> _Container:
    members: list[_Member] = []
    offset = _skip_separators(text, open_offset + 1)
    while text[offset] not in "]}":
        if text[open_offset] == "{":
            key, key_end = _DECODER.raw_decode(text, offset)
            value_start = _skip_separators(text, key_end)
        else:
            key = len(members)
            value_start = offset
        _, value_end = _DECODER.raw_decode(text, value_start)
        members.append(_Member(key, start=offset, value_start=value_start, end=value_end))
        offset = _skip_separators(text, value_end)
    return _Container(open_offset, close_offset=offset, members=members)


def _find_member_index(members: list[_Member], key: str | int) -> int:
    """Return the index of the last member with `key`, which is the one that a parser uses."""
    return max(index for index, member in enumerate(members) if member.key == key)


def _skip_separators(text: str, offset: int) -> int:
    match = _SEPARATOR_PATTERN.match(text, offset)
    return match.end() if match else offset


def _get_line_indent(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]
