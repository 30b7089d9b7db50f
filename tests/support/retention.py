"""Helpers for the tests of restore, forget, prune and the stored formats."""

import io
import shutil
from compression import zstd

from unspool.core.history import History

# For each table, the columns that must survive a prune, a restore and a cache rebuild.
_COMPARED_COLUMNS = {
    "threads": "id, parent_id, edge, lineage_id, title, started_at, ended_at",
    "turns": "thread_id, id, origin, status, undone",
    "items": "thread_id, id, origin, kind, text, status, exit_code, added, removed, images",
    "prompts": "*",
    "usage_events": "thread_id, response_id, input_tokens, output_tokens, cache_read_tokens",
}


def read_files(directory):
    """Map the relative path of each file below `directory` to its content."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def decompress_frames(content):
    """Return the data of all zstd frames in `content`, as `zstd -dc` prints it."""
    return zstd.decompress(content)


def find_files_containing(directory, word):
    """Return the files below `directory` that contain `word`, directly or once decompressed."""
    return sorted(
        name
        for name, content in read_files(directory).items()
        if word.encode() in content
        or (name.endswith(".zst") and word.encode() in decompress_frames(content))
    )


def dump_tables(history):
    """Return the sorted rows of the main tables, by table name."""
    return {
        table: history.sql.execute_query(f"SELECT {columns} FROM {table} ORDER BY ALL").rows
        for table, columns in _COMPARED_COLUMNS.items()
    }


def rebuild_cache(history):
    """Delete all caches, and return a synced `History` with the current settings file."""
    shutil.rmtree(history.store.caches)
    history = History()
    history.sync.run_sync()
    return history


def archive_and_delete(history, *directories):
    """Sync, delete `directories` as an agent's cleanup would, and return the deleted files."""
    history.sync.run_sync()
    files = {}
    for directory in directories:
        files |= read_files(directory)
        shutil.rmtree(directory)
    history.sync.run_sync()
    return files


class InteractiveStdin(io.StringIO):
    """A standard input that claims to be a terminal."""

    def isatty(self):
        return True
