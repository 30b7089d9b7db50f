"""Safe access to decoded JSON values of unknown structure and depth."""

from typing import Any
lazy import json

type JsonObject = dict[str, Any]  # read from a transcript
type Record = dict[str, Any]  # built for JSON output

MAX_JSON_DEPTH = 100
TOO_DEEP_PLACEHOLDER = "[nested too deeply]"


def truncate_depth(value: Any, max_depth: int = MAX_JSON_DEPTH) -> Any:
    """Copy `value`, replacing containers below `max_depth` levels with `TOO_DEEP_PLACEHOLDER`."""
    if not isinstance(value, dict | list):
        return value
    if not max_depth:
        return TOO_DEEP_PLACEHOLDER
    if isinstance(value, list):
        return [truncate_depth(child, max_depth - 1) for child in value]
    return {key: truncate_depth(child, max_depth - 1) for key, child in value.items()}


def indent_json(text: str) -> str | None:
    """Pretty-print `text`, or return None if it is not valid JSON."""
    try:
        return json.dumps(truncate_depth(json.loads(text)), indent=2, ensure_ascii=False)
    except ValueError, RecursionError:
        return None


def get_object(value: object, *keys: str) -> JsonObject:
    """Return the object at the path `keys` in `value`, or an empty dict if there is none."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def filter_objects(value: object) -> list[JsonObject]:
    """Return the objects in the array `value`, or an empty list if `value` is not an array."""
    if not isinstance(value, list):
        return []
    return [element for element in value if isinstance(element, dict)]


def remove_keys(record: JsonObject, *keys: str) -> None:
    """Remove `keys` from `record`, ignoring the missing ones."""
    for key in keys:
        record.pop(key, None)
