"""Editing of the `SessionStart` hooks in the text of Claude Code's settings file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unspool.core.readers.claude.agent import ClaudeAgent
lazy from unspool.core.readers.claude.json_edit import append_member, remove_member

_SETTINGS_FILE_NAME = "settings.json"
_EVENT = "SessionStart"


class _CommandHook(NamedTuple):
    group_index: int
    hook_index: int
    command: str


def get_settings_path() -> Path:
    """Return the absolute path of the settings file in Claude Code's default root."""
    return ClaudeAgent().get_default_root().absolute() / _SETTINGS_FILE_NAME


def list_hook_commands(text: str) -> list[str]:
    """Return the commands that the settings `text` runs at the start of a session.

    Raise `ValueError` if `text` is not a settings document to which a hook can be added.
    """
    return [hook.command for hook in _iter_hooks(_parse_settings(text))]


def add_hook_command(text: str, command: str) -> str:
    """Return the settings `text` with a hook that runs `command`."""
    settings = _parse_settings(text)
    # A group without a matcher runs on start, resume, clear and compaction.
    group = {"hooks": [{"type": "command", "command": command}]}
    if "hooks" not in settings:
        return append_member(text, [], key="hooks", value={_EVENT: [group]})
    if _EVENT not in settings["hooks"]:
        return append_member(text, ["hooks"], key=_EVENT, value=[group])
    return append_member(text, ["hooks", _EVENT], key=None, value=group)


def remove_hook_command(text: str, command: str) -> str:
    """Return `text` without its first hook for `command`, and without containers left empty."""
    settings = _parse_settings(text)
    hook = next(hook for hook in _iter_hooks(settings) if hook.command == command)
    groups = settings["hooks"][_EVENT]
    if len(groups[hook.group_index]["hooks"]) > 1:
        return remove_member(text, ["hooks", _EVENT, hook.group_index, "hooks", hook.hook_index])
    if len(groups) > 1:
        return remove_member(text, ["hooks", _EVENT, hook.group_index])
    if len(settings["hooks"]) > 1:
        return remove_member(text, ["hooks", _EVENT])
    return remove_member(text, ["hooks"])


def _parse_settings(text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    groups_by_event = settings.get("hooks", {})
    if not isinstance(groups_by_event, dict):
        raise ValueError("its `hooks` is not an object")
    if not isinstance(groups_by_event.get(_EVENT, []), list):
        raise ValueError(f"its `hooks.{_EVENT}` is not a list")
    return settings


def _iter_hooks(settings: dict[str, Any]) -> Iterator[_CommandHook]:
    """Yield each command hook of the event. Malformed groups and hooks are skipped."""
    for group_index, group in enumerate(settings.get("hooks", {}).get(_EVENT, [])):
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list):
            continue
        for hook_index, hook in enumerate(hooks):
            if isinstance(hook, dict) and isinstance(hook.get("command"), str):
                yield _CommandHook(group_index, hook_index, hook["command"])
