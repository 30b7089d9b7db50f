"""Publish to shared targets, and pull from those that the settings list as sources."""

from collections.abc import Container

import msgspec
lazy import filelock

from unspool.core.archive.host_id import get_host_id
from unspool.core.common.progress import ProgressCallback
from unspool.core.config.settings import TargetSetting
from unspool.core.errors import TargetFailed, TargetNeedsMemory, UnspoolError
from unspool.core.sessions.preferences import Preferences
from unspool.core.sessions.stores import LocalStores
from unspool.core.sync.jobs import SyncScope
from unspool.core.sync.service import SyncService
lazy from unspool.core.cache.snapshots import limit_memory
lazy from unspool.core.pricing.inputs import get_price_inputs
lazy from unspool.core.sync.runner import acquire_writer_lock
lazy from unspool.core.targets.connection import open_target
lazy from unspool.core.targets.manifest import read_target_manifest
lazy from unspool.core.targets.publish import PublishResult, TargetPublisher
lazy from unspool.core.targets.publish_plan import PublishMode
lazy from unspool.core.targets.pull import TargetPuller
lazy from unspool.core.targets.schema import require_schema

# Stored preference keys: the targets that this machine has published to, and for each address
# the count of forgotten logs at its last withdrawal.
_PUBLISHED_TARGETS_KEY = "targets"
_WITHDRAWN_COUNT_PREFIX = "withdrawn from "


class TargetService:
    """Transfers to and from targets. The writer lock is never held while a target opens."""

    def __init__(self, stores: LocalStores, sync: SyncService, preferences: Preferences) -> None:
        self._stores = stores
        self._store = stores.store
        self._settings = stores.settings
        self._sync = sync
        self._preferences = preferences

    def publish_to(
        self, targets: list[TargetSetting], progress: ProgressCallback | None = None
    ) -> list[PublishResult]:
        """Send the result of the last sync to `targets`. A failure does not stop the others."""
        results = [self._try_publish(target, PublishMode.PUBLISH, progress) for target in targets]
        self.withdraw_forgotten(excluded_addresses={target.address for target in targets})
        return results

    def withdraw_forgotten(self, excluded_addresses: Container[str] = ()) -> list[PublishResult]:
        """Delete forgotten sessions from each target that may still have them."""
        configured = {target.address: target for target in self._settings.targets}
        results = []
        for target in self._list_published_targets():
            if target.address in excluded_addresses or not self._needs_withdrawal(target):
                continue
            if target.address in configured:
                results.append(self._try_publish(configured[target.address], PublishMode.WITHDRAW))
            else:
                results.append(self._try_publish(target, PublishMode.WITHDRAW_ONLY))
        return results

    def pull_sources(self, progress: ProgressCallback | None = None) -> list[str]:
        """Pull each target that is a source. Return an error message for each that failed."""
        failures = []
        for source in self._settings.sources:
            if not source.target:
                continue
            try:
                setting = self._settings.resolve_target(source.target)
                self._pull_target(setting, source.mirror, progress)
            except (UnspoolError, OSError) as error:
                failures.append(str(error))
        return failures

    def _pull_target(
        self, setting: TargetSetting, is_mirror: bool, progress: ProgressCallback | None
    ) -> None:
        with open_target(setting, writable=False) as target:
            require_schema(target)
            target_manifest = read_target_manifest(target, get_host_id(self._store))
            manifest = self._stores.get_manifest()
            puller = TargetPuller(
                self._store, manifest, target, target_manifest, is_mirror=is_mirror
            )
            if puller.has_work:
                with acquire_writer_lock(self._store):
                    puller.pull_logs()
        self._stores.annotations.merge_annotation_rows(target_manifest.annotations)
        self._sync.run_sync(SyncScope(explicit=False), progress)

    def _try_publish(
        self, setting: TargetSetting, mode: PublishMode, progress: ProgressCallback | None = None
    ) -> PublishResult:
        """Publish to one target, and return a failure as the `error` of the result."""
        result = PublishResult(str(setting))
        try:
            if setting.address.startswith(f"{self._store.home}/"):
                raise TargetFailed(setting, f"it is inside the store directory {self._store.home}")
            with filelock.FileLock(self._store.publish_lock):
                try:
                    self._publish_once(setting, mode, result, progress, is_memory_limited=True)
                except TargetNeedsMemory:  # other machines' rows can be larger than ours
                    self._publish_once(setting, mode, result, progress, is_memory_limited=False)
        except UnspoolError as error:
            return PublishResult(str(setting), error=str(error))
        except OSError as error:
            return PublishResult(str(setting), error=str(TargetFailed(setting, str(error))))
        return result

    def _publish_once(
        self,
        setting: TargetSetting,
        mode: PublishMode,
        result: PublishResult,
        progress: ProgressCallback | None,
        *,
        is_memory_limited: bool,
    ) -> None:
        """Open the target, publish to it, and add what was sent to the counts in `result`."""
        prices = get_price_inputs(self._store, self._settings)
        with open_target(setting, writable=True, create=mode is PublishMode.PUBLISH) as target:
            self._record_published_target(setting)
            if is_memory_limited and setting.duckdb:
                limit_memory(target.connection, self._store)
            # Counted first, so that a session forgotten during the publish is withdrawn next time.
            forgotten_count = self._count_forgotten_logs()
            publisher = TargetPublisher(
                self._store, self._stores.get_manifest(), target, prices, mode
            )
            publisher.publish_changes(result, progress)
        if forgotten_count != self._get_withdrawn_count(setting):
            key = _WITHDRAWN_COUNT_PREFIX + setting.address
            self._preferences.set_value(key, str(forgotten_count))

    def _list_published_targets(self) -> list[TargetSetting]:
        encoded = self._preferences.get_all().get(_PUBLISHED_TARGETS_KEY, "[]")
        return msgspec.json.decode(encoded, type=list[TargetSetting])

    def _record_published_target(self, target: TargetSetting) -> None:
        targets = {existing.address: existing for existing in self._list_published_targets()}
        if targets.get(target.address) != target:
            targets[target.address] = target
            encoded = msgspec.json.encode(list(targets.values())).decode()
            self._preferences.set_value(_PUBLISHED_TARGETS_KEY, encoded)

    def _count_forgotten_logs(self) -> int:
        """Return the number of logs forgotten on this machine, which never decreases."""
        return len(self._stores.annotations.load_forgotten("owner"))

    def _get_withdrawn_count(self, target: TargetSetting) -> int:
        return int(self._preferences.get_all().get(_WITHDRAWN_COUNT_PREFIX + target.address, "0"))

    def _needs_withdrawal(self, target: TargetSetting) -> bool:
        return self._get_withdrawn_count(target) != self._count_forgotten_logs()
