"""Remove the mentions of forgotten sessions from logs that also have other content."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain

from msgspec import Struct

from unspool.core.annotations.store import AnnotationStore
from unspool.core.archive.frames import FRAME_BYTES, ChunkReader, Readable
from unspool.core.common.jsonl import split_lines
from unspool.core.readers.discovery import LogRole
from unspool.core.readers.registry import get_reader_type, get_thread_id
from unspool.core.readers.target_rows import remove_mentions

_UUID_PATTERN = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MAX_SUMMARY_LINE_BYTES = 4000


class ForgetFilter(Struct):
    """The ids of everything that was forgotten. They reveal nothing of its content."""

    owners: frozenset[str]  # log names, each of which also covers its side files
    items: frozenset[str]  # record ids for which another transcript may have a summary

    @classmethod
    def load(cls, annotations: AnnotationStore) -> ForgetFilter:
        """Return the filter for everything that `annotations` records as forgotten."""
        return cls(annotations.load_forgotten("owner"), annotations.load_forgotten("item"))

    def applies_to(self, role: LogRole) -> bool:
        """Return whether a log with `role` can have a row, such as a name, to be removed."""
        return bool(self.owners) and role in (LogRole.METADATA, LogRole.TARGET_ROWS)

    def filter_lines(self, role: LogRole, lines: Iterable[bytes]) -> Iterable[bytes]:
        """Return the `lines` of a log with `role`, without the rows for forgotten threads."""
        if not self.applies_to(role):
            return lines
        thread_ids = set(map(get_thread_id, self.owners))
        if role is LogRole.TARGET_ROWS:
            return (remove_mentions(line, thread_ids, self.items) for line in lines)
        return (
            line
            for line in lines
            if not line.startswith(b'{"table"') or thread_ids.isdisjoint(_find_uuids(line))
        )

    def erase_summaries(self, name: str, head: bytes) -> bytes:
        """Return `head`, the first frame of the transcript `name`, without forgotten summaries.

        Each summary is overwritten with spaces, so that all offsets stay valid.
        """
        lines = head.split(b"\n")
        for index, line in enumerate(lines):
            if len(line) < _MAX_SUMMARY_LINE_BYTES and self._is_forgotten_summary(name, line):
                lines[index] = b" " * len(line)
        return b"\n".join(lines)

    @contextmanager
    def open_filtered(
        self, name: str, role: LogRole, open_source: Callable[[], AbstractContextManager[Readable]]
    ) -> Iterator[Readable]:
        """Call `open_source`, and filter its content in the same way as the archived copy.

        The source is then still recognized as a continuation of that copy.
        """
        with open_source() as source:
            chunks = iter(partial(source.read, FRAME_BYTES), b"")
            if self.applies_to(role):
                lines = (line for line, _ in split_lines(chunks) if line)
                yield ChunkReader(self.filter_lines(role, lines))
            elif self.items and role is LogRole.TRANSCRIPT:
                head = self.erase_summaries(name, next(chunks, b""))
                yield ChunkReader(chain([head], chunks))
            else:
                yield source

    def _is_forgotten_summary(self, name: str, line: bytes) -> bool:
        if self.items.isdisjoint(_find_uuids(line)):
            return False
        reader = get_reader_type(name, LogRole.TRANSCRIPT)(log=0, name=name)
        for _ in reader.read_batches([line]):
            pass
        return not self.items.isdisjoint(reader.metadata.summaries)


def _find_uuids(line: bytes) -> Iterator[str]:
    return map(bytes.decode, _UUID_PATTERN.findall(line))
