"""Connect to a target. A DuckDB file and MotherDuck differ only in how they are opened."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.snapshots import ENGINE_SETTINGS, STORAGE_VERSION_OPTION, close_after_use
from unspool.core.cache.user_sql import quote_literal
from unspool.core.common.duckdb_errors import DuckDbErrorKind, classify_duckdb_error
from unspool.core.config.settings import TargetSetting
from unspool.core.errors import TargetFailed, TargetNeedsMemory
from unspool.core.secrets.masking import MASK, mask_text

# The newest DuckDB client that MotherDuck accepts. The `motherduck` extra installs this version.
MAX_MOTHERDUCK_CLIENT_VERSION = (1, 5, 6)

_LOCK_TIMEOUT_SECONDS = 3
_LOCK_POLL_SECONDS = 0.05
# Row groups are small because DuckDB rewrites the last group of blobs whenever it grows.
_WRITE_OPTIONS = f"ROW_GROUP_SIZE 4096, {STORAGE_VERSION_OPTION}"
_DEFAULT_TOKEN_VARIABLES = ("MOTHERDUCK_TOKEN", "motherduck_token")
# This table exists while the free blocks of a file may contain withdrawn data.
_COMPACTION_MARKER = "unspool_rows.unswept"
# Matched by text, because DuckDB also reports this as the cause of an error of another type.
_OUT_OF_MEMORY_PATTERN = re.compile("Out of Memory|could not allocate|failed to pin")
_UNSUPPORTED_VERSION_PATTERN = re.compile(
    r"(?is)duckdb.{0,40}not (yet )?supported|unsupported version|no longer supported"
    r"|download extension.{0,300}(404|403)"
)
_MOTHERDUCK_INSTALL_HINT = (
    "reinstall unspool with the motherduck extra: `pipx install --force '.[motherduck]'`"
)


class Target:
    """An open connection to a target."""

    def __init__(self, setting: TargetSetting, connection: Connection, catalog_name: str) -> None:
        self.setting = setting
        self.connection = connection
        self.statement_count = 0  # each statement is one round trip to MotherDuck
        self._catalog = '"{}"'.format(catalog_name.replace('"', '""'))

    def execute(self, statement: str, **parameters: object) -> list[tuple[Any, ...]]:
        """Run `statement` and return its rows. `{rows}` and `{tags}` name the target's schemas."""
        self.statement_count += 1
        statement = statement.replace("{rows}", f"{self._catalog}.unspool_rows")
        statement = statement.replace("{tags}", f"{self._catalog}.unspool_tags")
        return self.connection.execute(statement, parameters).fetchall()

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Run the block in a transaction. After an error, closing the connection rolls it back."""
        self.execute("BEGIN")
        yield
        self.execute("COMMIT")

    def use_catalog(self) -> Connection:
        """Make the target the default database, and return the connection."""
        return self.connection.execute(f"USE {self._catalog}")

    def schedule_compaction(self) -> None:
        """Record in a file target that it must be compacted.

        Call this in the transaction that deletes, so that any later publish retries a compaction
        that fails.
        """
        if self.setting.duckdb:
            self.connection.execute(
                f"CREATE TABLE IF NOT EXISTS {self._catalog}.{_COMPACTION_MARKER} (host TEXT)"
            )

    def compact_if_scheduled(self) -> bool:
        """Replace a file target with a copy if that is scheduled, and return whether it was.

        Deleted rows remain in the free blocks of a DuckDB file, but are absent from a copy.
        """
        if not self.setting.duckdb:
            return False
        marker_query = "FROM duckdb_tables() WHERE schema_name || '.' || table_name = ?"
        if not self.connection.execute(marker_query, [_COMPACTION_MARKER]).fetchall():
            return False
        path = Path(self.setting.duckdb).resolve()
        copy_path = path.with_name(f".{path.name}.draft")
        copy_path.unlink(missing_ok=True)
        Path(f"{copy_path}.wal").unlink(missing_ok=True)
        _attach_file(self.connection, copy_path, alias="compacted", writable=True)
        self.use_catalog().execute(f"COPY FROM DATABASE {self._catalog} TO compacted")
        self.connection.execute(f"DROP TABLE compacted.{_COMPACTION_MARKER}; DETACH compacted")
        self.connection.execute(f"CHECKPOINT {self._catalog}")
        shutil.copymode(path, copy_path)
        with suppress(OSError, AttributeError):  # preserve the access of a team's group
            os.chown(copy_path, -1, path.stat().st_gid)
        copy_path.replace(path)
        return True


@contextmanager
def open_target(setting: TargetSetting, writable: bool, create: bool = False) -> Iterator[Target]:
    """Connect to the target `setting`. With `create`, a missing file is created.

    A DuckDB error in the block is re-raised as `TargetFailed`, without any secret in its message.
    """
    token = ""
    if setting.motherduck:
        _check_motherduck_client(setting)
        token = _read_token(setting)
    try:
        with close_after_use(_connect_database(setting, token)) as connection:
            connection.execute("SET enable_progress_bar = false")
            if setting.duckdb:
                _attach_target_file(connection, setting, writable=writable, create=create)
            yield Target(setting, connection, setting.motherduck or "target")
    except duckdb.Error as error:
        raise _translate_error(setting, error, token) from None


def _check_motherduck_client(setting: TargetSetting) -> None:
    """Raise `TargetFailed` if MotherDuck would reject the installed version of DuckDB."""
    version = tuple(int(number) for number in re.findall(r"\d+", duckdb.__version__)[:3])
    if version > MAX_MOTHERDUCK_CLIENT_VERSION:
        max_version = ".".join(map(str, MAX_MOTHERDUCK_CLIENT_VERSION))
        raise TargetFailed(
            setting,
            f"MotherDuck accepts DuckDB up to {max_version}, but {duckdb.__version__} is "
            f"installed; {_MOTHERDUCK_INSTALL_HINT}",
        )


def _read_token(setting: TargetSetting) -> str:
    """Return the MotherDuck token. Without one, the client would open a browser to log in."""
    names = (setting.token_variable,) if setting.token_variable else _DEFAULT_TOKEN_VARIABLES
    for name in names:
        if token := os.environ.get(name, "").strip():
            return token
    raise TargetFailed(setting, f"no token is set; set ${names[0]} to a MotherDuck access token")


def _connect_database(setting: TargetSetting, token: str) -> Connection:
    """Connect to MotherDuck, or open an in-memory database to which a file can be attached."""
    if setting.motherduck:
        address = f"md:{setting.motherduck}?attach_mode=single"
        return duckdb.connect(address, config={"motherduck_token": token})
    return duckdb.connect(config={**ENGINE_SETTINGS, "temp_directory": ""})


def _translate_error(setting: TargetSetting, error: duckdb.Error, token: str) -> TargetFailed:
    """Return `error` as a `TargetFailed`, with `token` and all other secrets masked."""
    reason = str(error).replace(token, MASK) if token else str(error)
    reason = mask_text(reason).strip()
    if _OUT_OF_MEMORY_PATTERN.search(reason):
        return TargetNeedsMemory(setting, reason)
    if setting.motherduck and _UNSUPPORTED_VERSION_PATTERN.search(reason):
        reason = (
            f"MotherDuck rejected DuckDB {duckdb.__version__} ({reason}); "
            f"{_MOTHERDUCK_INSTALL_HINT}"
        )
    return TargetFailed(setting, reason)


def _attach_target_file(
    connection: Connection, setting: TargetSetting, *, writable: bool, create: bool
) -> None:
    """Attach the file of `setting` as `target`, retrying while another process has it locked."""
    path = Path(setting.duckdb or "")
    required_path = path.parent if create else path
    if not required_path.exists():
        raise TargetFailed(setting, f"{required_path} does not exist")
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            _attach_file(connection, path, alias="target", writable=writable)
            return
        except duckdb.Error as error:
            if classify_duckdb_error(error) is not DuckDbErrorKind.LOCKED:
                raise
        if time.monotonic() > deadline:
            raise TargetFailed(
                setting,
                f"it is busy; another program has had it open for {_LOCK_TIMEOUT_SECONDS} s",
            )
        time.sleep(_LOCK_POLL_SECONDS)


def _attach_file(connection: Connection, path: Path, *, alias: str, writable: bool) -> None:
    """Attach the database `path`. A new file is private, like the stores, until it is shared."""
    is_new = not path.exists()
    options = _WRITE_OPTIONS if writable else "READ_ONLY"
    connection.execute(f"ATTACH {quote_literal(str(path))} AS {alias} (TYPE duckdb, {options})")
    if is_new:
        path.chmod(0o600)
