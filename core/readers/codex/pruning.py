"""Removal of the payloads that a Codex rollout needs only to be resumed.

Codex reads files with shell commands, whose output is retained.
"""

from typing import override

from unspool.core.common.json_values import JsonObject, filter_objects, get_object, remove_keys
from unspool.core.readers.pruning import Pruner

# Payload keys to remove, by the type of the payload or else of its line. They hold text that is
# sent with every request, encrypted content, image data, and copies of other lines.
_PRUNED_KEYS_BY_TYPE = {
    "session_meta": ("base_instructions", "instructions"),
    "turn_context": ("user_instructions", "developer_instructions"),
    "additional_tools": ("tools",),
    "reasoning": ("encrypted_content",),
    "compaction": ("encrypted_content",),
    "compacted": ("replacement_history", "retained_context"),
    "task_complete": ("last_agent_message",),
    "image_generation_call": ("result",),
    "image_generation_end": ("result",),
}


class CodexPruner(Pruner):
    """Remove instructions, encrypted reasoning, image data and duplicated command output."""

    def __init__(self) -> None:
        self._finished_call_ids: set[str] = set()  # Commands whose output an event contains.

    @override
    def prune_record(self, record: JsonObject) -> None:
        payload = get_object(record, "payload")
        item = get_object(payload, "item")
        payload_type = str(payload.get("type", record.get("type")))
        call_id = str(payload.get("call_id"))
        remove_keys(payload, *_PRUNED_KEYS_BY_TYPE.get(payload_type, ()))
        if payload_type == "exec_command_end":
            self._prune_finished_command(call_id, payload)
        elif item.get("type") == "CommandExecution":
            self._prune_finished_command(str(item.get("id")), item)
        elif payload_type == "function_call":
            self._finished_call_ids.discard(call_id)
        elif payload_type == "function_call_output" and call_id in self._finished_call_ids:
            remove_keys(payload, "output")

        for parts in (payload.get("content"), payload.get("output"), item.get("content")):
            for part in filter_objects(parts):
                if "image_url" in part:
                    part["image_url"] = _strip_image_data(part["image_url"])
        if isinstance(payload.get("images"), list):
            payload["images"] = [_strip_image_data(url) for url in payload["images"]]

    def _prune_finished_command(self, call_id: str, command: JsonObject) -> None:
        if command.get("aggregated_output"):
            remove_keys(command, "stdout", "stderr", "formatted_output")
            self._finished_call_ids.add(call_id)


def _strip_image_data(url: object) -> object:
    """Return the data URL `url` with only its media type, so that the image is still counted."""
    if isinstance(url, str) and url.startswith("data:"):
        header, comma, _ = url.partition(",")
        return header + comma
    return url
