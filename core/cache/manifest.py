"""The manifest: the file that describes the cache's contents. Replacing it commits a sync.

It contains the state of every log and the list of threads, so listing sessions, searching and a
sync without changes do not need DuckDB, whose import takes longer than any of those operations.

The encoded field names are also stored in shared targets.
"""

import os
import zlib

import msgspec
from msgspec import Struct, field

from unspool.core.common.files import write_atomically
from unspool.core.config.paths import Store
from unspool.core.config.project_settings import ProjectPatterns
from unspool.core.config.settings import CaptureSetting
from unspool.core.config.sources import REMOTE_ID_SEPARATOR, Source
from unspool.core.model.log import LogMetadata
from unspool.core.model.thread import Badges, Thread, Totals
from unspool.core.pricing.inputs import PriceInputs
from unspool.core.pricing.rates import Rate
from unspool.core.readers.discovery import DatabaseListing, DiscoveredLog, FileSignature, LogRole


class LogLocation(Struct, array_like=True, gc=False):
    """A path in a source at which a log was discovered."""

    source_id: str
    path: str
    signature: FileSignature
    mtime: int
    gone: bool = False  # the file has been deleted
    is_current: bool = True  # the file matches the log's current version

    @property
    def is_remote(self) -> bool:
        """Whether the log was read from a target or from another machine's archive."""
        return REMOTE_ID_SEPARATOR in self.source_id


class Ownership(Struct, omit_defaults=True):
    """The records of a log that are copies from other logs. `cache.ownership` computes it."""

    own_from: int = 0  # all earlier lines are copies
    lost: list[int] = []  # the lines of later responses that another log owns
    raised: dict[int, int] = {}  # by line, output token counts that are complete only in a copy
    copied_from: str | None = None  # the name of the log that owns the last copied record
    rewritten: bool = False  # the copies have new timestamps
    ambiguous: bool = False  # the logs do not determine which of the two is the original


class LogAggregates(Struct, omit_defaults=True):
    """The aggregates over a log's own records."""

    totals: Totals = field(default_factory=Totals)
    badges: Badges = field(default_factory=Badges)
    started: int | None = None
    ended: int | None = None
    first_prompt: str | None = field(default=None, name="opening")
    summary: str | None = None
    models: list[str] = []  # in the order of their last use
    effort: str | None = None


class CachedLog(Struct, omit_defaults=True):
    """The state of one log in the cache."""

    name: str
    role: LogRole
    stem: str = ""
    key: int = 0  # identifies this version in DuckDB and in the search index
    version: int = 0  # 0 if only the first records of the source have been read
    versions: int = 0  # the number of archived versions
    size: int = 0
    offset: int = 0  # the number of bytes parsed
    next_line: int = 1
    # Changes whenever the log is parsed from its start. Otherwise, only open calls are updated.
    parse_id: str = field(default="", name="reading")
    stale: bool = False  # it must be parsed again from its start
    pruned: bool = False
    stored_size: int = field(default=0, name="stored")  # of its archive files
    locations: list[LogLocation] = field(default_factory=list, name="places")
    # By log name, the size that each external output file had when this log was parsed.
    external_output_sizes: dict[str, int] = field(default_factory=dict, name="spills")
    project_path: str | None = None
    patterns: ProjectPatterns = ProjectPatterns()  # the project's patterns when it was parsed
    metadata: LogMetadata = field(default_factory=LogMetadata, name="facts")
    ownership: Ownership = field(default_factory=Ownership)
    aggregates: LogAggregates = field(default_factory=LogAggregates, name="tally")


class RemoteLogLocation(Struct, array_like=True):
    """A location of a log on another machine, and the path `file` of its archive file."""

    name: str
    role: LogRole
    path: str
    signature: FileSignature
    size: int
    mtime: int
    file: str

    def to_discovered_log(self) -> DiscoveredLog:
        """Return the log in the form that a sync ingests."""
        return DiscoveredLog(
            name=self.name,
            role=self.role,
            path=self.path,
            signature=self.signature,
            size=self.size,
            mtime=self.mtime,
            archive_path=self.file,
        )


class RemoteArchiveLog(Struct, array_like=True):
    """A log in another machine's archive. It is cached so that unchanged files are not opened."""

    size: int  # of its archive files
    locations: list[tuple[str, RemoteLogLocation]]  # each with its source id on that machine


class MetadataDocument(Struct, array_like=True, frozen=True):
    """Searchable text that describes a thread, such as a title or a note."""

    kind: str
    text: str
    ts: int
    subject_id: str = ""  # the turn or item that it describes


class Manifest(Struct):
    """The contents of the cache after one sync."""

    epoch: str = field(default_factory=lambda: os.urandom(8).hex())  # changes with each rebuild
    generation: int = 0  # the number of the current snapshot; 0 if there is none
    snapshot_signature: FileSignature = field(default=(), name="snapshot_stamp")
    annotations_signature: FileSignature = field(default=(), name="annotations_stamp")
    synced: int | None = None
    cutoff: int | None = None  # threads that started earlier are outside the window
    cutoff_is_explicit: bool = False
    progress: float = 1.0  # the fraction of the discovered bytes that is searchable
    sources: dict[str, Source] = {}
    logs: dict[str, CachedLog] = {}
    threads: list[Thread] = []
    issues: dict[str, list[str]] = {}  # the linked issue ids, by thread id
    listings: dict[str, DatabaseListing] = {}
    # By archive directory, and then by stem.
    remote_archive_logs: dict[str, dict[str, RemoteArchiveLog]] = field(
        default_factory=dict, name="copies"
    )
    # The documents that are in the search index, by log key.
    metadata_documents: dict[int, list[MetadataDocument]] = field(
        default_factory=dict, name="captions"
    )
    correction_patterns: list[str] = []  # the setting when the prompts were classified
    capture: CaptureSetting | None = None  # the setting when the facts were extracted
    price_table: str = ""  # its name and version, which are displayed with any cost
    price_inputs: PriceInputs = field(default_factory=PriceInputs, name="price_basis")
    rates: dict[str, list[Rate]] = {}  # for each model in the logs; empty if it has no price


_DECODER = msgspec.msgpack.Decoder(Manifest)
_CHECKSUM_BYTES = 4


def load_manifest(store: Store) -> Manifest:
    """Read the manifest. A missing or corrupt one gives an empty cache, which a sync rebuilds."""
    try:
        content = memoryview(store.manifest.read_bytes())
        payload = content[_CHECKSUM_BYTES:]
        if zlib.crc32(payload) == int.from_bytes(content[:_CHECKSUM_BYTES]):
            return _DECODER.decode(payload)
    except FileNotFoundError, NotADirectoryError, msgspec.DecodeError:
        pass
    return Manifest()


def save_manifest(store: Store, manifest: Manifest) -> None:
    """Atomically write `manifest` as a CRC-32 followed by MessagePack."""
    payload = msgspec.msgpack.encode(manifest)
    write_atomically(store.manifest, [zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES), payload])


def get_undone_ordinals(logs: list[CachedLog]) -> dict[str, int]:
    """Map the name of each of a thread's `logs`, except the last, to its first undone ordinal.

    A log that the last log does not continue, directly or indirectly, is undone from ordinal 0.
    """
    ordinals = dict.fromkeys((log.name for log in logs[:-1]), 0)
    unvisited_logs = {log.name: log for log in logs[:-1]}
    base = logs[-1].metadata.base
    while base and base.log in unvisited_logs:
        ordinals[base.log] = base.ordinal
        base = unvisited_logs.pop(base.log).metadata.base
    return ordinals
