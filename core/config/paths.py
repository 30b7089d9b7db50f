"""The paths of the settings file and of everything in the store."""

import errno
import os
from pathlib import Path

lazy import platformdirs

# Increment this when the cache's tables, the search index or a reader change, to force a rebuild.
CACHE_VERSION = 6
# The version of the SQL tables and views, which shared targets also have. Increment it (and
# `CACHE_VERSION`) only when they change: an installation refuses a target with a higher number.
TARGET_FORMAT = 5


def get_data_directory(application: str = "unspool") -> Path:
    """Return the platform's user data directory for `application`."""
    return platformdirs.user_data_path(application, appauthor=False)


def get_settings_path() -> Path:
    """Return `$UNSPOOL_CONFIG`, or the default path of the settings file. It may not exist."""
    if configured_path := os.environ.get("UNSPOOL_CONFIG"):
        return Path(configured_path).expanduser()
    return platformdirs.user_config_path("unspool", appauthor=False) / "config.toml"


class Store:
    """The paths in the directory that contains the archive, the annotations and the cache."""

    def __init__(self, home: Path | None = None) -> None:
        """`home` defaults to `$UNSPOOL_HOME`, and then to the platform's user data directory."""
        directory = home or os.environ.get("UNSPOOL_HOME") or get_data_directory()
        self.home = Path(directory).expanduser().absolute()
        self.archive = self.home / "archive"
        self.annotations = self.home / "annotations.sqlite"
        self.lock = self.home / "writer.lock"
        self.summary_lock = self.home / "summaries.lock"
        self.publish_lock = self.home / "targets.lock"
        self.host_id = self.home / "host-id"
        self.caches = self.home / "cache"
        self.public_database = self.caches / "history.duckdb"
        # One directory per version, so that two installed releases do not overwrite each other's.
        self.cache = self.caches / f"v{CACHE_VERSION}"
        self.manifest = self.cache / "manifest"
        self.snapshots = self.cache / "snapshots"
        self.index = self.cache / "index"
        self.index_links = self.cache / "index-links"
        self.checkpoints = self.cache / "checkpoints"
        self.spool = self.cache / "spool"

    def create_home(self) -> None:
        """Create `home`, and make it private even if it exists: transcripts contain secrets."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.home.stat().st_mode & 0o077:
            self.home.chmod(0o700)

    def is_writable(self) -> bool:
        """Return whether this process can write to `home`.

        This opens a file, because a sandbox can deny what the permission bits allow.
        """
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(self.lock, os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS)
        return os.access(self.home, os.W_OK)
