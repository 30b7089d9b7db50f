"""How `History` composes its services, for the local stores and for targets."""

import pytest

from unspool.core.config.settings import TargetSetting
from unspool.core.errors import BadInput, CacheDamaged
from unspool.core.history.remote import MirrorHistory, TargetHistory


@pytest.mark.parametrize("service", ["sync", "retention", "targets", "llm"])
def test_target_history_refuses_services_that_write_locally(history, target, service):
    remote = TargetHistory(history, TargetSetting(name="team", duckdb=str(target)))
    with pytest.raises(BadInput, match="on a target"):
        getattr(remote, service)


def test_mirror_history_refuses_retention(history, target):
    mirror = MirrorHistory(history, TargetSetting(name="team", duckdb=str(target)))
    with pytest.raises(BadInput, match="on a target"):
        mirror.retention.prune_archive()


def test_cache_recovery_rebuilds_and_repeats_the_operation(history, claude):
    session = claude().add_prompt("Count the zeppelins").save_transcripts()
    history.sync.run_sync()
    for snapshot in history.store.snapshots.glob("*.duckdb"):
        snapshot.write_bytes(b"not a database")
    errors = []

    def rebuild_cache(error):
        errors.append(error)
        history.refresh()

    table = history.run_with_cache_recovery(
        lambda: history.sql.execute_query("SELECT id FROM threads"), rebuild_cache
    )
    assert table.rows == [(session.id,)]
    assert [isinstance(error, CacheDamaged) for error in errors] == [True]


def test_cache_recovery_raises_if_the_second_attempt_fails(history):
    attempts = []

    def fail_operation():
        attempts.append(None)
        raise CacheDamaged("damaged")

    with pytest.raises(CacheDamaged):
        history.run_with_cache_recovery(fail_operation, lambda _error: None)
    assert len(attempts) == 2
