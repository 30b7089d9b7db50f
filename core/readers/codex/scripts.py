"""Code mode, in which the model calls its tools from a script."""

import re
from contextlib import suppress
from typing import Self

import msgspec
from msgspec import Struct

from unspool.core.common.jsonl import UnreadableRecord, decode_record
from unspool.core.model.thread import Status
from unspool.core.readers.codex.records import Part
from unspool.core.readers.codex.tools import SCRIPT_CALL_PATTERN, ToolResult, to_object
from unspool.core.readers.tool_calls import get_text

_COMMAND_LITERAL_PATTERN = re.compile(
    r'tools\.exec_command\(\s*\{\s*"?cmd"?\s*:\s*("(?>(?:[^"\\]++|\\.)*)")\s*[,}]'
)
_COMMAND_RESULT_PREFIX = '{"chunk_id"'
_MCP_RESULT_PREFIX = '{"content":['
# A part of a script's output repeats a call's result if this many leading characters are equal.
_RESULT_PREFIX_LENGTH = 200
_STRING_DECODER = msgspec.json.Decoder(str)


class RunningScript(Struct):
    """A script whose output has not been read yet."""

    call_id: str
    call_count: int  # The number of tool calls in its source.
    result_prefixes: list[str] = []  # The start of each result that its calls have returned.

    @classmethod
    def from_source(cls, call_id: str, source: str) -> Self:
        """Create the state of the script `source`, which the call `call_id` runs."""
        return cls(call_id, call_count=len(SCRIPT_CALL_PATTERN.findall(source)))

    @property
    def command_call_id(self) -> str:
        """The call id of the commands that are read from the script's source."""
        return f"{self.call_id}/command"

    @property
    def is_wrapper(self) -> bool:
        """Whether every call in the script has an item of its own."""
        return 0 < self.call_count <= len(self.result_prefixes)

    def add_result(self, output: str) -> None:
        """Record that one of the script's calls returned `output`."""
        self.result_prefixes.append(output[:_RESULT_PREFIX_LENGTH])

    def remove_call_results(self, output_parts: list[Part]) -> list[Part]:
        """Return `output_parts` without the results of calls, which are in those calls' items."""
        if not self.result_prefixes:
            return output_parts
        return [part for part in output_parts if not self._is_call_result(part.text)]

    def _is_call_result(self, text: str) -> bool:
        if text == "{}" or text.startswith((_COMMAND_RESULT_PREFIX, _MCP_RESULT_PREFIX)):
            return True
        return bool(text) and text[:_RESULT_PREFIX_LENGTH] in self.result_prefixes


def find_commands(source: str) -> list[str]:
    """Return the shell commands that are string literals in the script `source`."""
    commands = []
    for literal in _COMMAND_LITERAL_PATTERN.findall(source):
        with suppress(UnreadableRecord):
            commands.append(decode_record(_STRING_DECODER, literal))
    return commands


def split_results(
    output_parts: list[Part], command_count: int, script_result: ToolResult
) -> list[ToolResult]:
    """Return a result for each of a script's `command_count` commands.

    Unless the script printed exactly one result for each, they get the status of `script_result`.
    """
    raw_results = [
        to_object(part.text)
        for part in output_parts
        if part.text.startswith(_COMMAND_RESULT_PREFIX)
    ]
    if len(raw_results) != command_count:
        output = script_result.output if command_count == 1 else ""
        return [ToolResult(script_result.status, output) for _ in range(command_count)]
    results = []
    for raw_result in raw_results:
        exit_code = raw_result.get("exit_code")
        if not isinstance(exit_code, int) or abs(exit_code) >= 2**32:
            exit_code = None
        status = Status.FAILED if exit_code else script_result.status
        results.append(ToolResult(status, get_text(raw_result, "output"), exit_code))
    return results
