"""The reader of the `agent-<id>.meta.json` file beside a sub-agent's transcript."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, override

import msgspec
from msgspec import Struct

from unspool.core.common.jsonl import UnreadableRecord, decode_record
from unspool.core.common.text import to_single_line
from unspool.core.readers.base import ParsedBatch, Reader
from unspool.core.readers.claude.ids import SUBAGENT_FILE_PREFIX, get_subagent_id, split_subagent_id


class _SubagentMetadata(Struct, rename="camel"):
    description: str | None = None
    tool_use_id: str | None = None
    parent_agent_id: str | None = None


_DECODER = msgspec.json.Decoder(_SubagentMetadata)


class SubagentMetadataReader(Reader):
    """Read a sub-agent's title, launching call and parent from a single JSON document."""

    resumable: ClassVar[bool] = False

    @override
    def read_batches(self, chunks: Iterable[bytes]) -> Iterator[ParsedBatch]:
        try:
            document = decode_record(_DECODER, b"".join(chunks))
        except UnreadableRecord:
            return  # The file is partially written. The transcript is usable without it.
        thread_id = self.name.split("/")[1].removeprefix(SUBAGENT_FILE_PREFIX)
        thread_metadata = self.ensure_thread_metadata(thread_id)
        thread_metadata.title = to_single_line(document.description or "") or None
        thread_metadata.call_id = document.tool_use_id
        if document.parent_agent_id:
            _, session_id = split_subagent_id(thread_id)
            thread_metadata.parent_id = get_subagent_id(document.parent_agent_id, session_id)
        yield self.batch
