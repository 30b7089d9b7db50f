"""A tolerant parser for the YAML front matter of Markdown files."""

import re
from collections.abc import Collection

import yaml

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"^([\w-]+) *:(.*(?:\n(?:[ \t-].*)?$)*)", re.MULTILINE)
_MAX_FIELD_LENGTH = 4000


def split_front_matter(
    text: str, field_names: Collection[str]
) -> tuple[dict[str, str | list[str]], str]:
    """Return the front matter fields that are in `field_names`, and the rest of `text`.

    Values stay strings or lists of strings. Each field is parsed separately, so that invalid YAML
    in one of them, such as a title with a colon, does not affect the others.
    """
    match = _FRONT_MATTER.match(text)
    if not match:
        return {}, text
    fields = {
        name.lower(): _parse_value(raw_value[:_MAX_FIELD_LENGTH])
        for name, raw_value in _FIELD.findall(match[1] or "")
        if name.lower() in field_names
    }
    return fields, text[match.end() :]


def _parse_value(raw_value: str) -> str | list[str]:
    """Parse a YAML string or list of strings. Return any other `raw_value` as plain text."""
    try:
        value = yaml.load(f"field:{raw_value}", yaml.BaseLoader)["field"]
    except yaml.YAMLError, RecursionError, TypeError, KeyError:
        return raw_value.strip()
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list) and all(isinstance(element, str) for element in value):
        return value
    return raw_value.strip()
