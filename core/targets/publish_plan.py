"""Decide what to send to a target and what to delete from it, before anything is written."""

from collections import defaultdict
from enum import Enum, auto

import msgspec
from duckdb import DuckDBPyConnection as Connection
from msgspec import Struct
from msgspec.structs import replace

from unspool.core.archive.directory import Archive
from unspool.core.cache.manifest import CachedLog, LogAggregates, Manifest, Ownership
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.cache.tables import PER_LOG_TABLES
from unspool.core.common.text import compute_digest
from unspool.core.config.settings import TargetSetting
from unspool.core.readers.discovery import LogRole, is_forgotten
from unspool.core.readers.registry import get_thread_id
from unspool.core.secrets.masking import mask_value
from unspool.core.secrets.rules import compute_rules_checksum
from unspool.core.sync.forget.filter import ForgetFilter
from unspool.core.targets.blobs import BlobUpload
from unspool.core.targets.manifest import BlockDigests, PublishedLog, TargetManifest

_LINES_PER_BLOCK = 1000
_ENRICHMENT_STATE_QUERY = "SELECT log, (count(*), max(seen)) FROM history.raw.findings GROUP BY log"


class PublishMode(Enum):
    """What a publish may send. Every mode deletes forgotten sessions."""

    PUBLISH = auto()  # everything that is new or changed
    WITHDRAW = auto()  # only the logs that mention a forgotten session, without the mentions
    WITHDRAW_ONLY = auto()  # the same, but such a log is deleted if it has any new content


class LogChange(Struct, kw_only=True):
    """The addition, update or deletion of this machine's copy of one log."""

    previous: PublishedLog | None  # None for an addition
    entry: PublishedLog | None  # None for a deletion
    previous_blocks: BlockDigests = {}
    blocks: BlockDigests = {}
    upload: BlobUpload | None = None

    @property
    def log(self) -> CachedLog:
        """The new state of the log, or its last state if it is deleted."""
        entry = self.entry or self.previous
        assert entry
        return entry.log

    @property
    def drops_blob(self) -> bool:
        """Whether the target's chunks of the log are deleted or replaced, and not appended to."""
        if not self.previous or not self.previous.blob:
            return False
        if not self.entry or not self.entry.blob:
            return True
        return self.entry.blob.edition != self.previous.blob.edition

    def list_stale_blocks(self, table: str) -> list[tuple[int, int]]:
        """Return the log key and the number of each block of `table` that must be deleted."""
        if not self.previous:
            return []
        numbers = _subtract_blocks(self.previous_blocks, self.blocks, table)
        return [(self.previous.log.key, number) for number in numbers]

    def list_new_blocks(self, table: str) -> list[tuple[int, int]]:
        """Return the log key and the number of each block of `table` that must be inserted."""
        if not self.entry:
            return []
        numbers = _subtract_blocks(self.blocks, self.previous_blocks, table)
        return [(self.entry.log.key, number) for number in numbers]


class PublishPlan(Struct, kw_only=True):
    """The changes of one publish."""

    changes: list[LogChange]
    local_logs: list[CachedLog]  # the logs whose rows in the target will equal the local rows
    withdraws_data: bool  # data is removed that must not remain anywhere in the target's file


def build_block_expression(table: str) -> str:
    """Return the SQL expression for the block number of a row in `table`."""
    has_lines = "line" in PER_LOG_TABLES[table].__struct_fields__
    return f"line // {_LINES_PER_BLOCK}" if has_lines else "0::BIGINT"


class PublishPlanner:
    """Compares the local `manifest` with the entries of `host_id` in `target_manifest`."""

    def __init__(
        self,
        *,
        archive: Archive,
        manifest: Manifest,
        target_manifest: TargetManifest,
        setting: TargetSetting,
        host_id: str,
        forget_filter: ForgetFilter,
    ) -> None:
        self._archive = archive
        self._manifest = manifest
        self._setting = setting
        self._host_id = host_id
        self._forget_filter = forget_filter
        self._forgotten_thread_ids = set(map(get_thread_id, forget_filter.owners))
        self._masking_id = compute_rules_checksum() if setting.mask else "raw"
        self._published_blocks = target_manifest.blocks
        self._published = {
            name: entry
            for (entry_host, name), entry in target_manifest.entries.items()
            if entry_host == host_id
        }

    def build_plan(self, connection: Connection, mode: PublishMode) -> PublishPlan:
        """Return the changes that `mode` allows. `connection` has the snapshot as `history`."""
        publishable = {log.name: log for log in _list_publishable_logs(self._manifest)}
        local_logs = []
        if mode is PublishMode.PUBLISH:
            local_logs = [log for name, log in publishable.items() if name not in self._published]
        changes = []
        for name, entry in self._published.items():
            log = publishable.get(name)
            if self._must_delete(entry, log, mode):
                blocks = self._published_blocks.get(name, {})
                changes.append(LogChange(previous=entry, entry=None, previous_blocks=blocks))
            elif log and self._has_forgotten_mentions(entry, log):
                local_logs.append(log)
            elif log and mode is PublishMode.PUBLISH:
                if not self._is_unpruned_copy(entry, log):
                    local_logs.append(log)
                elif log.locations != entry.log.locations:
                    changes.append(self._build_location_change(entry, log))
        changes += self._build_updates(connection, local_logs)
        withdraws_data = any(map(self._is_withdrawal, changes))
        return PublishPlan(changes=changes, local_logs=local_logs, withdraws_data=withdraws_data)

    def _must_delete(self, entry: PublishedLog, log: CachedLog | None, mode: PublishMode) -> bool:
        """Return whether `entry` is forgotten, or needs replacing but cannot be sent again.

        `log` is its local state, or None if that is not publishable.
        """
        if is_forgotten(entry.log.name, self._forget_filter.owners):
            return True
        if log:
            return (
                mode is PublishMode.WITHDRAW_ONLY
                and _has_source_changed(entry, log)
                and self._has_forgotten_mentions(entry, log)
            )
        local_log = self._manifest.logs.get(entry.log.name)
        if not local_log or all(location.is_remote for location in local_log.locations):
            return False  # the target may have the only copy
        # Another machine has extended the log, and this one must not publish those lines.
        return self._has_forgotten_mentions(entry, local_log) or self._is_overexposed(entry)

    def _has_forgotten_mentions(self, entry: PublishedLog, log: CachedLog) -> bool:
        """Return whether `entry`, the published copy of `log`, describes a forgotten session."""
        metadata = entry.log.metadata
        if not self._forgotten_thread_ids.isdisjoint(metadata.thread_metadata):
            return True
        if not self._forget_filter.items.isdisjoint(metadata.summaries):
            return True
        # The metadata does not reflect every row. But only forgetting removes rows from a version,
        # so there was a mention if the published bytes are no longer a prefix of the log.
        if (
            self._forgotten_thread_ids
            and entry.blob
            and log.role is LogRole.METADATA
            and log.key == entry.log.key
        ):
            return BlobUpload(self._archive, log, entry.blob).start < entry.blob.size
        return False

    def _is_overexposed(self, entry: PublishedLog) -> bool:
        """Return whether `entry` has outdated masking, or a blob that the settings now exclude."""
        if self._setting.mask and entry.masking_id != self._masking_id:
            return True
        return entry.blob is not None and not self._setting.blobs

    def _is_unpruned_copy(self, entry: PublishedLog, log: CachedLog) -> bool:
        """Return whether `entry` is the complete form of the pruned `log`, and may be retained."""
        return (
            log.pruned
            and not entry.log.pruned
            and entry.blob is not None
            and entry.log.key == log.key
            and entry.log.next_line == log.next_line
            and not self._is_overexposed(entry)
        )

    def _is_withdrawal(self, change: LogChange) -> bool:
        """Return whether `change` removes data that must not remain in the target's file."""
        previous = change.previous
        entry = change.entry
        if previous is None:
            return False
        if entry is None or previous.masking_id != entry.masking_id:
            return True
        if previous.blob and not entry.blob:
            return True
        return self._has_forgotten_mentions(previous, entry.log)

    def _build_location_change(self, previous: PublishedLog, log: CachedLog) -> LogChange:
        """Return a change that publishes the locations of `log`, but not its rows or its blob."""
        entry = replace(
            previous,
            log=replace(previous.log, locations=log.locations),
            state_digest=compute_digest(previous.state_digest, msgspec.json.encode(log.locations)),
        )
        blocks = self._published_blocks.get(log.name, {})
        return LogChange(previous=previous, entry=entry, previous_blocks=blocks, blocks=blocks)

    def _build_updates(self, connection: Connection, logs: list[CachedLog]) -> list[LogChange]:
        """Return a change for each of `logs` whose local state differs from the published one."""
        enrichment_states = dict(connection.execute(_ENRICHMENT_STATE_QUERY).fetchall())
        changed_logs = []
        for log in logs:
            # The epoch changes when the cache is rebuilt, as it is after a reader fix. All blocks
            # are then compared, and those whose rows differ are sent again.
            state_digest = compute_digest(
                self._manifest.epoch,
                msgspec.json.encode(log),
                enrichment_states.get(log.key),
                self._masking_id,
                self._setting.blobs,
            )
            previous = self._published.get(log.name)
            if not previous or previous.state_digest != state_digest:
                changed_logs.append((log, state_digest))
        blocks = self._compute_block_digests(connection, [log.key for log, _ in changed_logs])
        return [
            self._build_update(log, state_digest, blocks.get(log.key, {}))
            for log, state_digest in changed_logs
        ]

    def _build_update(self, log: CachedLog, state_digest: str, blocks: BlockDigests) -> LogChange:
        """Return the change that makes the target's copy of `log` equal to the local one."""
        previous = self._published.get(log.name)
        upload = None
        if self._setting.blobs:
            published_blob = None
            if previous and previous.log.key == log.key and previous.masking_id == self._masking_id:
                published_blob = previous.blob
            upload = BlobUpload(self._archive, log, published_blob)
        if self._setting.mask:
            log = replace(log, metadata=mask_value(log.metadata))
        source_ids = sorted({location.source_id for location in log.locations})
        digests = sorted(digest for table in blocks.values() for digest in table.values())
        entry = PublishedLog(
            host=self._host_id,
            log=log,
            sources=[self._manifest.sources[source_id] for source_id in source_ids],
            masking_id=self._masking_id,
            state_digest=state_digest,
            revision=compute_digest(self._host_id, digests, msgspec.json.encode(log.metadata)),
            blob=upload.blob if upload else None,
        )
        return LogChange(
            previous=previous,
            entry=entry,
            previous_blocks=self._published_blocks.get(log.name, {}),
            blocks=blocks,
            upload=upload,
        )

    def _compute_block_digests(
        self, connection: Connection, keys: list[int]
    ) -> dict[int, BlockDigests]:
        """Return the block digests of the local rows of the logs `keys`."""
        if not keys:
            return {}
        digests: dict[int, BlockDigests] = defaultdict(lambda: defaultdict(dict))
        for table in PER_LOG_TABLES:
            query = f"""
                SELECT log, {build_block_expression(table)}, sum(hash(t)) FROM history.raw.{table} t
                WHERE {build_log_condition(keys)} GROUP BY ALL
            """
            for key, number, hash_sum in connection.execute(query).fetchall():
                digests[key][table][number] = compute_digest(hash_sum, self._masking_id)[:12]
        return digests


def _list_publishable_logs(manifest: Manifest) -> list[CachedLog]:
    """Return the logs that originate on this machine and that no other machine has extended.

    Each has only its local locations, and none of the values that depend on other logs.
    """
    external_outputs = {
        name for log in manifest.logs.values() for name in log.external_output_sizes
    }
    logs = []
    for log in manifest.logs.values():
        # Other side files, such as the agent's backups of files, are only needed for resuming.
        if log.role is LogRole.SIDE and log.name not in external_outputs:
            continue
        locations = [location for location in log.locations if not location.is_remote]
        if log.version and locations and not _is_extended_remotely(log):
            logs.append(
                replace(log, locations=locations, ownership=Ownership(), aggregates=LogAggregates())
            )
    return logs


def _is_extended_remotely(log: CachedLog) -> bool:
    """Return whether a remote copy of `log` is longer than every current local copy."""
    remote_size = 0
    local_size = 0
    for location in log.locations:
        size = location.signature[0] if location.signature else 0
        if location.is_remote:
            remote_size = max(remote_size, size)
        elif location.is_current:
            local_size = max(local_size, size)
    return remote_size > local_size


def _has_source_changed(entry: PublishedLog, log: CachedLog) -> bool:
    """Return whether a file of `log` has changed since it was published as `entry`."""
    published_signatures = [location.signature for location in entry.log.locations]
    return [location.signature for location in log.locations] != published_signatures


def _subtract_blocks(blocks: BlockDigests, other_blocks: BlockDigests, table: str) -> list[int]:
    """Return the numbers of the `blocks` of `table` that are not identical in `other_blocks`."""
    other_digests = other_blocks.get(table, {})
    digests = blocks.get(table, {})
    return [number for number, digest in digests.items() if other_digests.get(number) != digest]
