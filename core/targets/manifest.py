"""The description of a target's content: each machine's logs, the resolution, and annotations.

`PublishedBlob`, `PublishedLog` and `Resolution` are stored in targets as JSON, so their encoded
field names must not change.
"""

from collections import defaultdict
from compression import zstd

import msgspec
from msgspec import Struct, field

from unspool.core.annotations.changes import AnnotationRow
from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.config.sources import Source
from unspool.core.targets.annotations import ALL_ANNOTATIONS_QUERY, decode_annotations
from unspool.core.targets.connection import Target

# The digest of each block of a log's rows, by table and block number. A block is a range of lines.
type BlockDigests = dict[str, dict[int, str]]

# One statement, because each statement is a round trip to MotherDuck.
_MANIFEST_QUERY = f"""
    SELECT
        (SELECT list((host, entry, if(host = $host, blocks, NULL))) FROM {{rows}}.ledger),
        (SELECT verdict FROM {{rows}}.latest),
        (SELECT arg_max(verdict, ts) FROM {{rows}}.verdicts WHERE host = $host),
        ({ALL_ANNOTATIONS_QUERY})
"""


class PublishedBlob(Struct, frozen=True):
    """How much of a log's original content a target has."""

    edition: int  # a random number that changes whenever the content is sent from its start
    size: int  # before masking
    fingerprint: int  # a checksum of those bytes


class PublishedLog(Struct):
    """One machine's copy of a log."""

    host: str
    log: CachedLog
    sources: list[Source]
    masking_id: str = field(name="flavour")  # identifies the masking rules that were applied
    state_digest: str = field(name="stamp")  # of the local state that it was published from
    revision: str = ""  # changes whenever its rows do
    blob: PublishedBlob | None = field(name="sent", default=None)  # None with `blobs = false`

    @property
    def mtime(self) -> int:
        """The latest modification time of its files."""
        return max(location.mtime for location in self.log.locations)


class Resolution(Struct):
    """The combination of all machines' logs, as computed by one publish.

    It selects one copy of each log, and assigns each record to the log that owns it.
    """

    manifest: Manifest = field(default_factory=Manifest)
    input_digest: str = field(name="basis", default="")  # see `compute_input_digest`
    revisions: dict[str, str] = {}  # of the selected copies, by log name
    table_digests: dict[str, str] = field(name="digests", default_factory=dict)
    ts: int = 0

    def encode(self) -> bytes:
        """Return the compressed JSON that the target stores."""
        return zstd.compress(msgspec.json.encode(self))


class TargetManifest(Struct, kw_only=True):
    """What a target contains, as read by one machine."""

    entries: dict[tuple[str, str], PublishedLog]  # by host id and log name
    blocks: dict[str, BlockDigests]  # of this machine's logs, by name
    resolution: Resolution  # the latest of any machine
    own_resolution: Resolution  # the latest of this machine
    annotations: list[AnnotationRow]

    def group_copies(self) -> dict[str, list[PublishedLog]]:
        """Map each log name to its copies: the longest first, and then the newest."""
        copies: dict[str, list[PublishedLog]] = defaultdict(list)
        entries = self.entries.values()
        for entry in sorted(entries, key=lambda entry: (-entry.log.size, -entry.mtime, entry.host)):
            copies[entry.log.name].append(entry)
        return copies


def read_target_manifest(target: Target, host_id: str) -> TargetManifest:
    """Read the manifest of `target`, with the block digests and the resolution of `host_id`."""
    [(entry_rows, latest, own, annotations)] = target.execute(_MANIFEST_QUERY, host=host_id)
    entries = {}
    blocks = {}
    for entry_host, entry_json, blocks_json in entry_rows or ():
        entry = msgspec.json.decode(entry_json, type=PublishedLog)
        entries[entry_host, entry.log.name] = entry
        if blocks_json:
            blocks[entry.log.name] = msgspec.json.decode(blocks_json, type=BlockDigests)
    return TargetManifest(
        entries=entries,
        blocks=blocks,
        resolution=decode_resolution(latest),
        own_resolution=decode_resolution(own),
        annotations=decode_annotations(annotations),
    )


def decode_resolution(encoded: bytes | None) -> Resolution:
    """Decode a stored resolution. None, as in a new target, gives an empty one."""
    if not encoded:
        return Resolution()
    return msgspec.json.decode(zstd.decompress(encoded), type=Resolution)
