"""Compute the resolution of all machines' logs, with the code that does so for the local cache.

It runs in the in-memory database `scratch`. This machine's rows are read from its snapshot, which
is attached as `history`. Other machines' rows are fetched only for the logs that share records
with a changed log.
"""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from unspool.core.annotations.changes import (
    ID_OWNER_KEY,
    NAME_KEY,
    apply_thread_names,
    resolve_annotations,
)
from unspool.core.cache import aggregates, lineage, manifest_rows, ownership
from unspool.core.cache.manifest import CachedLog, Manifest, Ownership
from unspool.core.cache.row_batch import build_log_condition, replace_table
from unspool.core.cache.tables import (
    GLOBAL_TABLES,
    PER_LOG_TABLES,
    build_column_definitions,
    read_view_definitions,
)
from unspool.core.common.dates import get_now_ms
from unspool.core.common.text import compute_digest
from unspool.core.config.paths import Store
from unspool.core.pricing.inputs import PriceInputs
from unspool.core.secrets.masking import mask_value
from unspool.core.sync.rates import update_rates
from unspool.core.targets.connection import Target
from unspool.core.targets.manifest import PublishedLog, Resolution, TargetManifest

# The tables that ownership and the aggregates are computed from.
_FETCHED_TABLES = (
    "items",
    "turns",
    "responses",
    "claims",
    "commits",
    "findings",
    "pulls",
    "test_runs",
    "plans",
)
_IS_SELECTED_COPY = "(host, log) IN (SELECT unnest($hosts::TEXT[]), unnest($logs::BIGINT[]))"

type RowsByTable = dict[str, list[Struct]]


def compute_input_digest(target_manifest: TargetManifest) -> str:
    """Return a digest of everything that a resolution of `target_manifest` depends on."""
    states = sorted(
        (host_id, name, entry.state_digest)
        for (host_id, name), entry in target_manifest.entries.items()
    )
    # Encoded, because the `repr` of a struct would make the digest depend on its Python names.
    annotations = [
        msgspec.json.encode(row)
        for row in resolve_annotations(target_manifest.annotations)
        if row.key in (NAME_KEY, ID_OWNER_KEY)
    ]
    return compute_digest(states, annotations)


class OwnershipResolver:
    """Builds one resolution. `selected` has the copy of each log that is used, by log key."""

    def __init__(
        self, target: Target, target_manifest: TargetManifest, local_entries: set[tuple[str, str]]
    ) -> None:
        """`target_manifest` already includes the changes that are about to be published.

        `local_entries` are the keys of its entries whose rows are in the local snapshot.
        """
        self._target = target
        self._connection = target.connection
        self._target_manifest = target_manifest
        self._previous = target_manifest.resolution
        self._copies = target_manifest.group_copies()
        self.selected = {copies[0].log.key: copies[0] for copies in self._copies.values()}
        self._unfetched_keys = {
            key
            for key, entry in self.selected.items()
            if (entry.host, entry.log.name) not in local_entries
        }

    def build_resolution(self, store: Store, prices: PriceInputs) -> tuple[Resolution, RowsByTable]:
        """Return the new resolution, and the rows of each of its tables."""
        manifest = self._build_manifest()
        logs = {log.key: log for log in manifest.logs.values()}
        self._create_working_tables()
        affected_keys = self._fetch_connected_logs(self._find_changed_keys())
        ownership.resolve_ownership(self._connection, logs, affected_keys)
        tables = manifest_rows.build_ownership_rows(logs.values())
        for table, rows in tables.items():
            replace_table(self._connection, table, rows)
        self._compute_aggregates(logs, affected_keys)
        update_rates(store, prices, manifest)

        annotations = resolve_annotations(self._target_manifest.annotations)
        manifest.threads = lineage.build_threads(manifest, annotations)
        for table, table_rows in manifest_rows.build_manifest_rows(manifest).items():
            tables[table] = list(table_rows)
        tables["threads"] = list(apply_thread_names(manifest.threads, annotations))
        tables["rates"] = [rate for rates in manifest.rates.values() for rate in rates]
        manifest.threads = []  # a reader of the target builds them again, with their costs

        resolution = Resolution(
            manifest=manifest,
            input_digest=compute_input_digest(self._target_manifest),
            revisions={entry.log.name: entry.revision for entry in self.selected.values()},
            table_digests={
                table: compute_digest(msgspec.json.encode(rows)) for table, rows in tables.items()
            },
            # Later than the previous resolution, even if another machine's clock is ahead.
            ts=max(get_now_ms(), self._previous.ts + 1),
        )
        return resolution, tables

    def _build_manifest(self) -> Manifest:
        """Return the previous resolution's manifest, with the current sources and logs."""
        entries = self._target_manifest.entries.values()
        return replace(
            self._previous.manifest,
            sources={source.id: source for entry in entries for source in entry.sources},
            logs={name: self._merge_copies(copies) for name, copies in self._copies.items()},
            generation=1,
            synced=get_now_ms(),
        )

    def _merge_copies(self, copies: list[PublishedLog]) -> CachedLog:
        """Return the first of `copies`, with the locations of all and its previous ownership."""
        selected, *others = copies
        locations = list(selected.log.locations)
        for other in others:
            locations += [replace(location, is_current=False) for location in other.log.locations]
        log = replace(selected.log, locations=locations)
        if previous := self._previous.manifest.logs.get(log.name):
            log.ownership = previous.ownership
            log.aggregates = previous.aggregates
        return log

    def _compute_aggregates(self, logs: dict[int, CachedLog], affected_keys: set[int]) -> None:
        """Update the aggregates of `logs`, and mask them if the target requires that."""
        aggregates.compute_aggregates(self._connection, logs, affected_keys)
        # A summary can only be assigned to a log whose rows are available.
        previous_summaries = {key: logs[key].aggregates.summary for key in self._unfetched_keys}
        aggregates.assign_summaries(self._connection, logs)
        for key, log in logs.items():
            log.aggregates.summary = log.aggregates.summary or previous_summaries.get(key)
            if self._target.setting.mask:
                log.aggregates = mask_value(log.aggregates)

    def _find_changed_keys(self) -> set[int]:
        """Return the keys of the logs whose ownership may differ from the previous resolution."""
        previous_logs = self._previous.manifest.logs
        names = {
            entry.log.name
            for entry in self.selected.values()
            if entry.revision != self._previous.revisions.get(entry.log.name)
        }
        current = {(entry.log.name, key) for key, entry in self.selected.items()}
        if any((name, log.key) not in current for name, log in previous_logs.items()):
            # Records that a removed log owned pass to the other logs that contain them.
            names |= {name for name, log in previous_logs.items() if log.ownership != Ownership()}
        return {key for key, entry in self.selected.items() if entry.log.name in names}

    def _create_working_tables(self) -> None:
        """Create the cache's tables and views in `scratch`, over the local and the fetched rows."""
        statements = ["USE scratch", "CREATE SCHEMA raw", "CREATE SCHEMA fetched"]
        for table in PER_LOG_TABLES | GLOBAL_TABLES:
            schema = "fetched" if table in PER_LOG_TABLES else "raw"
            columns = ", ".join(build_column_definitions(table).values())
            statements.append(f"CREATE TABLE {schema}.{table} ({columns})")
        is_local = build_log_condition(self.selected.keys() - self._unfetched_keys)
        for table in PER_LOG_TABLES:
            rows = f"FROM history.raw.{table} WHERE {is_local} UNION ALL FROM fetched.{table}"
            statements.append(f"CREATE VIEW raw.{table} AS {rows}")
        statements.append(read_view_definitions())
        self._connection.execute(";".join(statements))

    def _fetch_connected_logs(self, changed_keys: set[int]) -> set[int]:
        """Fetch all logs that transitively share records with `changed_keys`. Return their keys."""
        connected_keys: set[int] = set()
        new_keys = changed_keys
        while new_keys:
            self._fetch_rows(new_keys & self._unfetched_keys)
            connected_keys = ownership.find_connected_logs(
                self._connection, connected_keys | new_keys
            )
            if not self._unfetched_keys:
                break
            query = f"""
                SELECT DISTINCT log FROM {{rows}}.claims
                WHERE {_IS_SELECTED_COPY} AND key IN (
                    SELECT key FROM scratch.raw.claims WHERE {build_log_condition(connected_keys)}
                )
            """
            rows = self._target.execute(query, **self._build_parameters(self._unfetched_keys))
            new_keys = {key for (key,) in rows}
        return connected_keys

    def _fetch_rows(self, keys: set[int]) -> None:
        """Copy the rows of the logs `keys` from the target to `scratch.fetched`."""
        if not keys:
            return
        condition = f"{build_log_condition(keys)} AND {_IS_SELECTED_COPY}"
        for table in _FETCHED_TABLES:
            # The text is most of an item's size, and no resolution depends on it.
            names = [name for name in build_column_definitions(table) if name != "text"]
            columns = ", ".join(f'"{name}"' for name in names)
            self._target.execute(
                f"INSERT INTO scratch.fetched.{table} BY NAME "
                f"SELECT {columns} FROM {{rows}}.{table} WHERE {condition}",
                **self._build_parameters(keys),
            )
        self._unfetched_keys -= keys

    def _build_parameters(self, keys: Iterable[int]) -> dict[str, object]:
        """Return the parameters of `_IS_SELECTED_COPY` for the logs `keys`."""
        sorted_keys = sorted(keys)
        return {"hosts": [self.selected[key].host for key in sorted_keys], "logs": sorted_keys}
