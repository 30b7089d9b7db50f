"""Find the files that threads wrote and that git now reports as dirty."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from unspool.core.cache.tables import build_struct_query, encode_rows_parameter
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.session_facts import UncommittedFile
from unspool.core.git.repository import Repository, RepositoryFinder
from unspool.core.model.thread import Thread


class _DirectoryRow(Struct):
    """A directory that contains a written file."""

    directory: str  # as the transcript has it, with the trailing separator
    repository: str | None
    has_status: bool  # whether `git status` succeeded in its repository


class _DirtyFileRow(Struct):
    """A file that `git status` lists."""

    file: str  # as the transcript has it
    status: str


_WRITES_QUERY = """
    SELECT log, seq, ts, item_id, coalesce(moved_to, path) AS file
    FROM raw.uncopied('raw.file_events') WHERE operation <> 'read' AND {condition}
"""
_CREATE_WRITTEN_TABLE = r"""
    CREATE OR REPLACE TEMP TABLE written AS
    SELECT file, regexp_replace(file, '[^/\\]*$', '') AS directory
    FROM (SELECT DISTINCT file FROM ({writes}))
"""
# The inner query finds the last write to each file by any thread on this machine. The outer
# condition then selects the files whose last write is by one of the requested threads.
_CREATE_UNCOMMITTED_TABLE = f"""
    CREATE OR REPLACE TEMP TABLE uncommitted AS
    WITH directories AS ({build_struct_query(_DirectoryRow, "directories")}),
        dirty_files AS ({build_struct_query(_DirtyFileRow, "dirty_files")})
    FROM (
        SELECT unnest(arg_max(w, (coalesce(ts, 0), seq))), repository, status
        FROM ({{local_writes}}) w JOIN written USING (file) JOIN directories USING (directory)
        LEFT JOIN dirty_files USING (file)
        WHERE status NOT NULL OR NOT has_status GROUP BY file, repository, status
    )
    WHERE {{condition}}
"""


def load_uncommitted_files(
    snapshot: FactSnapshot, threads: Iterable[Thread], host_id: str, with_unknown: bool = True
) -> list[UncommittedFile]:
    """Call `create_uncommitted_table` and return its rows, sorted by path."""
    create_uncommitted_table(snapshot, threads, host_id, with_unknown)
    rows = snapshot.fetch_rows("FROM uncommitted ORDER BY file")
    return [UncommittedFile(snapshot.get_thread(row[0]), *row) for row in rows]


def create_uncommitted_table(
    snapshot: FactSnapshot, threads: Iterable[Thread], host_id: str, with_unknown: bool = True
) -> None:
    """Create the temporary table `uncommitted`: the dirty files that `threads` wrote last.

    Only writes on the machine `host_id` count. `with_unknown` also includes the files that git
    cannot check, such as those outside a repository, with a null status.
    """
    condition = snapshot.build_thread_condition(threads)
    writes_query = _WRITES_QUERY.format(condition=condition)
    snapshot.fetch_rows(_CREATE_WRITTEN_TABLE.format(writes=writes_query))

    finder = RepositoryFinder()
    directories_by_repository: dict[Repository | None, list[str]] = defaultdict(list)
    for (directory,) in snapshot.fetch_rows("SELECT DISTINCT directory FROM written"):
        directories_by_repository[finder.find_repository(directory)].append(directory)

    directory_rows = []
    dirty_file_rows = []
    for repository, directories in directories_by_repository.items():
        status_by_path = repository.fetch_status() if repository else None
        has_status = status_by_path is not None
        if has_status or with_unknown:
            root = repository.root if repository else None
            directory_rows += [_DirectoryRow(path, root, has_status) for path in directories]
        if repository and status_by_path:
            dirty_file_rows += _build_dirty_file_rows(repository, directories, status_by_path)

    sources = snapshot.catalog.manifest.sources
    local_condition = snapshot.build_thread_condition(
        thread
        for thread in snapshot.catalog.threads.values()
        if sources[thread.source_id].host_id == host_id
    )
    local_writes = _WRITES_QUERY.format(condition=local_condition)
    snapshot.fetch_rows(
        _CREATE_UNCOMMITTED_TABLE.format(local_writes=local_writes, condition=condition),
        directories=encode_rows_parameter(directory_rows),
        dirty_files=encode_rows_parameter(dirty_file_rows),
    )


def _build_dirty_file_rows(
    repository: Repository, directories: list[str], status_by_path: dict[str, str]
) -> list[_DirtyFileRow]:
    """Return the dirty files in `directories`, with paths in the form that the transcripts use.

    Git's paths are relative to the root. A transcript's can start with `~` or have backslashes.
    """
    statuses_by_directory: dict[str, dict[str, str]] = defaultdict(dict)
    for path, status in status_by_path.items():
        relative_directory, _, name = path.rpartition("/")
        statuses_by_directory[relative_directory or "."][name] = status
    return [
        _DirtyFileRow(directory + name, status)
        for directory in directories
        for name, status in statuses_by_directory[repository.get_relative_path(directory)].items()
    ]
