"""Tests of the creation of the host id."""

from concurrent.futures import ThreadPoolExecutor

from unspool.core.archive.host_id import get_host_id
from unspool.core.config.paths import Store


def test_concurrent_threads_create_same_host_id(tmp_path, monkeypatch):
    monkeypatch.delenv("UNSPOOL_HOST_ID", raising=False)
    with ThreadPoolExecutor(4) as threads:
        for number in range(10):
            assert len(set(threads.map(get_host_id, [Store(tmp_path / str(number))] * 4))) == 1
