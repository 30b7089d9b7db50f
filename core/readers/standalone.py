"""Identification and reading of a transcript file that is outside any agent's directory."""

from collections.abc import Iterator
from compression import zstd
from contextlib import suppress
from io import BufferedIOBase
from itertools import islice
from pathlib import Path

import msgspec

from unspool.core.common.json_values import JsonObject
from unspool.core.common.jsonl import UnreadableRecord, decode_record
from unspool.core.errors import BadInput
from unspool.core.readers.registry import AGENTS, format_display_names

_OBJECT_DECODER = msgspec.json.Decoder(JsonObject)
_DETECTION_LINE_COUNT = 50
_CHUNK_BYTES = 2**20


class NotATranscript(BadInput):
    """`file` is not a transcript of any agent that supports standalone files."""

    def __init__(self, file: Path, cause: str = "it contains no message") -> None:
        agents = [agent for agent in AGENTS.values() if agent.supports_standalone_files]
        agent_names = format_display_names(agents, conjunction="or")
        super().__init__(f"cannot open {file}: it is not a transcript of {agent_names} ({cause})")


def identify_transcript(file: Path) -> tuple[str, str]:
    """Return the name of the agent that wrote `file`, and a path for it in that agent's root."""
    first_records = _read_first_records(file)
    paths_by_agent = {}
    for agent in AGENTS.values():
        if path := agent.get_standalone_path(file, first_records):
            paths_by_agent[agent.name] = path
    if len(paths_by_agent) == 1:
        return paths_by_agent.popitem()
    if paths_by_agent:
        raise NotATranscript(file, f"it mixes the formats of {' and '.join(paths_by_agent)}")
    if not first_records:
        raise NotATranscript(file, "no line is a JSON object")
    raise NotATranscript(file)


def read_chunks(file: Path) -> Iterator[bytes]:
    """Yield the content of `file`, decompressed if its suffix is `.zst`.

    A truncated compressed file is read up to the truncation. A corrupt one raises `NotATranscript`.
    """
    with _open_file(file) as stream, suppress(EOFError):
        try:
            while chunk := stream.read1(_CHUNK_BYTES):
                yield chunk
        except zstd.ZstdError as error:
            raise NotATranscript(file, str(error)) from None


def _open_file(file: Path) -> BufferedIOBase:
    try:
        return zstd.open(file) if file.suffix == ".zst" else file.open("rb")
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None


def _read_first_records(file: Path) -> list[JsonObject]:
    """Return the JSON objects among the first `_DETECTION_LINE_COUNT` lines of `file`."""
    records = []
    with suppress(zstd.ZstdError, EOFError), _open_file(file) as stream:
        for line in islice(stream, _DETECTION_LINE_COUNT):
            with suppress(UnreadableRecord):
                records.append(decode_record(_OBJECT_DECODER, line))
    return records
