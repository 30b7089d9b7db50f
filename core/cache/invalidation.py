"""Removal of all caches, which must precede any change to archived content."""

import shutil

from unspool.core.archive.frames import sync_directory
from unspool.core.config.paths import Store


def remove_caches(store: Store) -> None:
    """Delete the caches of all versions of unspool in `store`.

    The manifests are deleted first, so that a partially deleted cache is never used after a crash.
    """
    for manifest_path in list(store.caches.glob(f"*/{store.manifest.name}")):
        manifest_path.unlink()
        sync_directory(manifest_path.parent)
    for path in list(store.caches.glob("*")):
        if path.is_dir():
            shutil.rmtree(path.resolve())  # the directory can be a symbolic link
        path.unlink(missing_ok=True)
