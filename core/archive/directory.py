"""The layout of the archive directory: its format number, file names and source records.

This module does not open logs, so a sync that finds no changes does not import zstd.
"""

import os
import re
from pathlib import Path
lazy import hashlib

import msgspec

from unspool.core.common.files import write_atomically
from unspool.core.config.paths import Store
from unspool.core.config.sources import Source
from unspool.core.errors import NewerStore, UnspoolError
from unspool.core.readers.registry import DISCOVERY_FUNCTIONS

ARCHIVE_FORMAT = 1
TEMPORARY_SUFFIX = ".tmp"

_UNSAFE_FILE_NAME_CHARACTERS = re.compile(r"[^A-Za-z0-9_-]+")
_FIRST_VERSION_SUFFIX = ".1.zst"


class Archive:
    """An archive directory. Each version of a log is the file `AGENT/NAME-HASH.VERSION.zst`.

    `AGENT/NAME-HASH` is the log's *stem*. Versions start at 1, and each rewrite of the source file
    adds one.
    """

    def __init__(self, location: Store | Path) -> None:
        """`location` is the local store, or the directory of another machine's archive."""
        self.directory = location if isinstance(location, Path) else location.archive
        self._format_path = self.directory / "format"

    def check_format(self) -> None:
        """Raise an error if the archive's format number is invalid or above `ARCHIVE_FORMAT`."""
        if not self._format_path.exists():
            return
        text = self._format_path.read_text(errors="replace").strip()
        if not text.isdecimal():
            raise UnspoolError(
                f"cannot read {self._format_path}: it contains {text[:20]!r}; expected a format "
                f"number, such as {ARCHIVE_FORMAT}"
            )
        if int(text) > ARCHIVE_FORMAT:
            raise NewerStore(self.directory, int(text), ARCHIVE_FORMAT)

    def write_format_file(self) -> None:
        """Create the directory and its `format` file, unless they exist."""
        if not self._format_path.exists():
            write_atomically(self._format_path, f"{ARCHIVE_FORMAT}\n".encode())

    @staticmethod
    def build_stem(log_name: str) -> str:
        """Return the stem of `log_name`. It is unique even on a case-insensitive file system."""
        agent, _, name = log_name.partition("/")
        readable_name = _UNSAFE_FILE_NAME_CHARACTERS.sub("-", name)[:60]
        digest = hashlib.sha256(log_name.encode(errors="replace")).hexdigest()[:12]
        return f"{agent}/{readable_name}-{digest}"

    def get_version_path(self, stem: str, version: int) -> Path:
        """Return the path of one version of a log. The file may not exist."""
        return self.directory / f"{stem}.{version}.zst"

    def list_stems(self) -> set[str]:
        """Return the stem of every archived log."""
        return {
            f"{agent}/{file_name.removesuffix(_FIRST_VERSION_SUFFIX)}"
            for agent in DISCOVERY_FUNCTIONS
            if (self.directory / agent).is_dir()
            for file_name in os.listdir(self.directory / agent)
            if file_name.endswith(_FIRST_VERSION_SUFFIX)
        }

    def get_stored_sizes(self) -> dict[str, int]:
        """Map each stem to the total size of its files, which every append changes."""
        sizes = dict.fromkeys(self.list_stems(), 0)
        for agent in {stem.partition("/")[0] for stem in sizes}:
            for entry in os.scandir(self.directory / agent):
                stem = f"{agent}/{entry.name.partition('.')[0]}"
                if stem in sizes and entry.name.endswith(".zst"):
                    sizes[stem] += entry.stat().st_size
        return sizes

    def remove_temporary_files(self) -> None:
        """Delete the replacement files that an interrupted forget or prune left behind."""
        for agent in DISCOVERY_FUNCTIONS:
            for path in list((self.directory / agent).glob(f"*{TEMPORARY_SUFFIX}")):
                path.unlink()

    def load_sources(self, skip_invalid: bool = False) -> dict[str, Source]:
        """Return the recorded sources by id. `skip_invalid` ignores partially copied files."""
        sources = {}
        for path in sorted((self.directory / "sources").glob("*.json")):
            try:
                sources[path.stem] = msgspec.json.decode(path.read_bytes(), type=Source)
            except msgspec.DecodeError:
                if not skip_invalid:
                    raise
        return sources

    def add_source(self, source: Source) -> None:
        """Record `source`, replacing any record with the same id."""
        path = self.directory / "sources" / f"{source.id}.json"
        write_atomically(path, msgspec.json.encode(source))
