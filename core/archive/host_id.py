"""The persistent id of this machine. Unlike a host name, it does not change."""

import os
lazy import socket

from unspool.core.archive.directory import Archive
from unspool.core.common.files import write_temporary_file
from unspool.core.config.paths import Store
from unspool.core.config.sources import get_os_user


def get_host_id(store: Store) -> str:
    """Return `$UNSPOOL_HOST_ID` or the id in `store`, which is generated on first use."""
    if configured_id := os.environ.get("UNSPOOL_HOST_ID"):
        return configured_id
    if not store.host_id.exists():
        _create_host_id_file(store)
    return store.host_id.read_text().strip()


def _create_host_id_file(store: Store) -> None:
    store.create_home()
    host_id = _find_archived_host_id(store) or os.urandom(8).hex()
    with write_temporary_file(store.home, [host_id.encode()], mode=0o666) as temporary_path:
        try:
            os.link(temporary_path, store.host_id)  # fails if another process created it first
        except OSError:
            if not store.host_id.exists():  # the file system does not support hard links
                temporary_path.rename(store.host_id)


def _find_archived_host_id(store: Store) -> str | None:
    """Return the id that this host and user have in an archive that was restored from a backup."""
    hostname = socket.gethostname()
    user = get_os_user()
    for source in Archive(store).load_sources(skip_invalid=True).values():
        if not source.via and source.hostname == hostname and source.user == user:
            return source.host_id
    return None
