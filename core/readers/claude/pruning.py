"""Removal of the payloads that a Claude Code transcript needs only to be resumed."""

from typing import override

from unspool.core.common.json_values import JsonObject, filter_objects, get_object, remove_keys
from unspool.core.readers.pruning import Pruner

_REQUEST_LOG_TYPES = ("api-request", "api-request-blob", "api-request-shape", "api-request-route")
_DUPLICATE_CALL_TYPES = ("call-started", "declined-call")
# Each of these keys of `toolUseResult` repeats the call's input, its output, or a file's content.
_DUPLICATE_DETAIL_KEYS = ("content", "file", "newString", "oldString", "originalFile", "prompt")
_PLACEHOLDER_TEXT = "[pruned]"


class ClaudePruner(Pruner):
    """Remove request logs, signatures, image data, read files and duplicated results."""

    def __init__(self) -> None:
        self._read_call_ids: set[str] = set()

    @override
    def prune_record(self, record: JsonObject) -> None:
        record_type = record.get("type")
        if record_type in _REQUEST_LOG_TYPES or record_type in _DUPLICATE_CALL_TYPES:
            record.clear()
            record["type"] = record_type
        elif record_type == "progress":
            remove_keys(record, "data")
        elif record.get("uuid"):  # Without a UUID, the record's id is a hash of its line.
            remove_keys(record, "rendered")
            attachment = get_object(record, "attachment")
            self._prune_blocks(get_object(record, "message").get("content"))
            self._prune_blocks(attachment.get("prompt"))
            if attachment.get("type") == "file":
                remove_keys(get_object(attachment, "content", "file"), "content", "base64")
            _prune_result_details(record)

    def _prune_blocks(self, content: object) -> None:
        """Prune each block of `content`. None is removed, because item ids count the blocks."""
        for block in filter_objects(content):
            match block.get("type"):
                case "thinking":
                    remove_keys(block, "signature")
                case "redacted_thinking":
                    remove_keys(block, "data")
                case "image" | "document":
                    remove_keys(get_object(block, "source"), "data")
                case "tool_use" if block.get("name") == "Read":
                    self._read_call_ids.add(str(block.get("id")))
                case "tool_result":
                    self._prune_blocks(block.get("content"))
                    is_read = str(block.get("tool_use_id")) in self._read_call_ids
                    if is_read and not block.get("is_error"):
                        _replace_file_content(block)


def _replace_file_content(result_block: JsonObject) -> None:
    if isinstance(result_block.get("content"), str):
        result_block["content"] = _PLACEHOLDER_TEXT
    for block in filter_objects(result_block.get("content")):
        if "text" in block:
            block["text"] = _PLACEHOLDER_TEXT


def _prune_result_details(record: JsonObject) -> None:
    details = record.get("toolUseResult")
    if isinstance(details, str):
        del record["toolUseResult"]
    elif isinstance(details, dict):
        remove_keys(details, *_DUPLICATE_DETAIL_KEYS)
        # The result block has only a preview of a large output, and the side file may be missing.
        if "persistedOutputPath" not in details:
            remove_keys(details, "stdout", "stderr")
