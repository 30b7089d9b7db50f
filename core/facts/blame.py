"""Find the thread that made a commit, or the threads that wrote a file."""

import os
import re
from pathlib import Path

from unspool.core.cache.row_batch import build_log_condition
from unspool.core.facts.git_commits import fetch_commit_details, link_writes_to_commits
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.types import IS_WRITE, Commit, Fact, FileEvent
from unspool.core.git.repository import find_main_repository

_SHA = re.compile(r"[0-9a-f]{4,64}")
_MATCHES_SHA = "(starts_with(sha, $sha) OR starts_with($sha, sha))"
_LOGS_WITH_SILENT_COMMITS = "SELECT DISTINCT log FROM raw.own('raw.commits') WHERE sha IS NULL"
_MATCHES_FILE = "(path IN ($path, $real_path) OR moved_to IN ($path, $real_path))"
_MATCHES_DIRECTORY = "starts_with(coalesce(moved_to, path), $directory)"
_MATCHES_SUFFIX = "(ends_with(path, $suffix) OR ends_with(moved_to, $suffix))"


def blame_commit_or_path(snapshot: FactSnapshot, sha_or_path: str) -> list[Fact]:
    """Return the commits with that sha or the writes to that path, latest first.

    A value that could be either is a sha if any commit matches it.
    """
    sha_or_path = sha_or_path.encode(errors="replace").decode()  # replaces lone surrogates
    sha = sha_or_path.strip().lower()
    commits = _find_commits(snapshot, sha) if _SHA.fullmatch(sha) else []
    return [*reversed(commits or _find_writes(snapshot, sha_or_path))]


def _find_commits(snapshot: FactSnapshot, sha: str) -> list[Commit]:
    """Return the commits that match the short or full `sha`.

    Git supplies the full sha, which separates commits with the same short sha. If no printed commit
    matches, git identifies the commits that printed nothing.
    """
    log_keys = [commit.log for commit in snapshot.load_facts(Commit, _MATCHES_SHA, sha=sha)]
    if not log_keys:
        log_keys = [log_key for (log_key,) in snapshot.fetch_rows(_LOGS_WITH_SILENT_COMMITS)]
    fetch_commit_details(snapshot, build_log_condition(log_keys))
    return snapshot.load_facts(Commit, _MATCHES_SHA, sha=sha)


def _find_writes(snapshot: FactSnapshot, path: str) -> list[FileEvent]:
    """Return the writes that match `path` as a file, else as a directory, else as a suffix."""
    if not path or "\0" in path:
        return []
    absolute_path = os.path.abspath(os.path.expanduser(path))
    matches_suffix = f"{_MATCHES_SUFFIX} AND {_build_checkout_condition(snapshot, absolute_path)}"
    searches = (
        (_MATCHES_FILE, {"path": absolute_path, "real_path": os.path.realpath(absolute_path)}),
        (_MATCHES_DIRECTORY, {"directory": os.path.join(absolute_path, "")}),
        (matches_suffix, {"suffix": os.sep + os.path.normpath(path)}),
    )
    for path_condition, parameters in searches:
        condition = f"{IS_WRITE} AND {path_condition}"
        if writes := snapshot.load_facts(FileEvent, condition, latest=None, **parameters):
            fetch_commit_details(snapshot, build_log_condition({write.log for write in writes}))
            link_writes_to_commits(snapshot, writes)
            # Loaded again, because `commit_sha` is now set.
            return snapshot.load_facts(FileEvent, condition, latest=None, **parameters)
    return []


def _build_checkout_condition(snapshot: FactSnapshot, path: str) -> str:
    """Return the SQL condition for the threads in which a suffix match can be the file `path`.

    If `path` exists in a repository, these are the threads in checkouts with the same name.
    """
    root = find_main_repository(os.path.dirname(path)) if os.path.exists(path) else None
    if root is None:
        return "true"
    return snapshot.build_thread_condition(
        thread
        for thread in snapshot.catalog.threads.values()
        if root.name in Path(thread.project_path).parts
    )
