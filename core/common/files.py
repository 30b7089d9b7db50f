"""Atomic file writes, change detection and path helpers."""

import errno
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import ntpath

PRIVATE_FILE_MODE = 0o600
_O_BINARY = getattr(os, "O_BINARY", 0)  # exists only on Windows


def generate_unique_suffix() -> str:
    """Return a random suffix for a temporary name. A process id is not unique across threads."""
    return os.urandom(4).hex()


@contextmanager
def write_temporary_file(
    directory: Path, chunks: Iterable[bytes], mode: int = PRIVATE_FILE_MODE
) -> Iterator[Path]:
    """Write `chunks` to a new file in `directory`, flush it to disk, and yield its path.

    The block renames or links the file to its destination. The temporary name is removed
    afterwards. The umask applies to `mode`.
    """
    path = directory / f".unspool-{generate_unique_suffix()}.tmp"
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _O_BINARY, mode)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Create or replace `path`, so that a crash leaves either the old or the new `content`.

    Missing parent directories are created. The umask applies to `mode`.
    """
    chunks = [content] if isinstance(content, bytes) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_temporary_file(path.parent, chunks, mode) as temporary_path:
        temporary_path.replace(path)


def write_output_file(path: Path, chunks: Iterable[bytes], overwrite: bool = True) -> None:
    """Write `chunks` atomically to a `path` that the user specified, with private permissions.

    Symbolic links are followed, the directory must exist, and a device or pipe is written to
    directly. If `overwrite` is false, an existing `path` raises `FileExistsError`.
    """
    if overwrite and path.exists() and not path.is_file():
        with path.open("wb") as file:
            file.writelines(chunks)
        return
    destination = path.resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such directory", str(path.parent))
    if not overwrite:
        path.touch(PRIVATE_FILE_MODE, exist_ok=False)  # reserves the name
    try:
        write_atomically(destination, chunks, PRIVATE_FILE_MODE)
    except BaseException:
        if not overwrite:
            path.unlink(missing_ok=True)
        raise


def create_private_directories(directory: Path) -> None:
    """Create `directory` and its missing parents with mode 0700.

    `Path.mkdir(parents=True)` applies its mode to the last directory only.
    """
    missing_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    for path in reversed(missing_directories):
        path.mkdir(0o700, exist_ok=True)


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the size and modification time of `path`, or an empty tuple if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return ()
    return status.st_size, status.st_mtime_ns


def resolve_agent_path(path: str, directory: str | None) -> str:
    """Join a `path` from a transcript to `directory` and normalize it, without disk access.

    The agent may have run on another machine, so Windows rules apply if either has a drive letter.
    A path that starts with `~` is returned unchanged.
    """
    if path.startswith("/") and "/." not in path and "//" not in path:
        return path
    if path.startswith("~"):
        return path
    directory = directory or ""
    is_windows_path = path[1:3] in (":\\", ":/") or directory[1:2] == ":"
    path_module = ntpath if is_windows_path else posixpath
    return str(path_module.normpath(path_module.join(directory, path)))
