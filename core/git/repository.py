"""Locate and read git repositories, without modifying them or running programs they configure."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from unspool.core.git.process import capture_output

_SAFE_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",  # `status` then neither refreshes the index nor runs its hook
    "GIT_NO_LAZY_FETCH": "1",
    # For git versions without GIT_NO_LAZY_FETCH. No configuration can override this variable.
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_SAFE_CONFIG = {
    "core.fsmonitor": "",  # must be first: `_run_git` refers to it as GIT_CONFIG_VALUE_0
    "core.hooksPath": os.devnull,
    "log.showRoot": "true",
    "log.showSignature": "false",
}
_LOG_OPTIONS = (
    "-z",
    "--name-only",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--no-notes",
    "--no-color",
    "--encoding=UTF-8",
    "--format=%x00%x01%H%x00%P%x00%ct%x00%an <%ae>%x00%s",
)
_STATUS_OPTIONS = ("--porcelain", "-z", "--untracked-files=all", "--ignore-submodules=all")
_MAX_GIT_TIMESTAMP = 2**31 - 1  # git parses --max-age and --min-age as a C int
_COMMIT_OBJECT = re.compile(r"^([0-9a-f]{40,64}) commit ", re.MULTILINE)
# The content of a linked worktree's `.git` file. Group 1 is the main checkout.
_WORKTREE_GIT_FILE = re.compile(r"gitdir: (.*?)([/\\]\.git)?[/\\]worktrees[/\\][^/\\]+\s*")
_MAX_GIT_FILE_BYTES = 4096


class GitCommit(Struct):
    """One commit as `git log` reports it."""

    sha: str
    parents: list[str]
    committed_ms: int  # a multiple of 1000, since git stores seconds
    author: str
    subject: str
    files: list[str]  # relative to the repository root


class Repository(Struct, frozen=True):
    """A git checkout. If git fails or is not installed, queries return no commits, or None."""

    root: str

    def fetch_commits(self, shas: Iterable[str]) -> list[GitCommit]:
        """Return the commits with the short or full `shas`, omitting those that do not exist."""
        requested = "".join(f"{sha}\n" for sha in shas)
        if not requested:
            return []
        objects = self._run_git("cat-file", "--batch-check", stdin_text=requested)
        full_shas = _COMMIT_OBJECT.findall(objects or "")
        if not full_shas:
            return []
        return self._run_log("--no-walk", "--stdin", stdin_text="\n".join(full_shas) + "\n")

    def fetch_commits_between(
        self, start_ms: int, end_ms: int, include_rewritten: bool
    ) -> list[GitCommit]:
        """Return the commits on local branches with a commit time from `start_ms` to `end_ms`.

        With `include_rewritten`, search every ref and the reflog, which also has the commits that
        an amend or a rebase replaced.
        """
        if include_rewritten:
            revisions = ["--all", "--reflog"]
        else:
            revisions = ["--branches", "--ignore-missing", "HEAD"]
        return self._run_log(
            f"--max-age={_to_git_timestamp(start_ms)}",
            f"--min-age={_to_git_timestamp(end_ms)}",
            *revisions,
        )

    def fetch_last_commit_times(self, directory: str) -> dict[str, int]:
        """Map each file under `directory` to the time of its last commit, in milliseconds."""
        commits = self._run_log(paths=[f":(literal){self.get_relative_path(directory)}"])
        return {file: commit.committed_ms for commit in reversed(commits) for file in commit.files}

    def fetch_status(self) -> dict[str, str] | None:
        """Map each dirty path to git's two-letter status code, or return None if git fails.

        A renamed file is listed under its new path.
        """
        filter_overrides = self._build_filter_overrides()
        if filter_overrides is None:
            return None
        output = self._run_git("status", *_STATUS_OPTIONS, config=_SAFE_CONFIG | filter_overrides)
        if output is None:
            return None
        status_by_path = {}
        entries = iter(output.split("\0"))
        for entry in filter(None, entries):
            code = entry[:2]
            status_by_path[entry[3:]] = code
            if "R" in code or "C" in code:
                next(entries, None)  # the source path of the rename or copy
        return status_by_path

    def get_relative_path(self, path: str) -> str:
        """Return `path` as git prints it: relative to `root`, with forward slashes."""
        return os.path.relpath(os.path.expanduser(path), self.root).replace(os.sep, "/")

    def _build_filter_overrides(self) -> dict[str, str] | None:
        """Return the configuration that disables every filter driver, or None if none can.

        To compare a file, `git status` would otherwise run the filter that its attributes name.
        """
        keys = self._run_git("config", "-z", "--list", "--name-only")
        if keys is None:
            return None
        drivers = {key.rpartition(".")[0] for key in keys.split("\0") if key.startswith("filter.")}
        if any("\ufffd" in driver for driver in drivers):
            return None  # a driver whose name is not UTF-8 cannot be overridden
        options = ("clean", "process", "required")
        return {f"{driver}.{option}": "" for driver in drivers for option in options}

    def _run_git(
        self, *arguments: str, stdin_text: str = "", config: Mapping[str, str] = _SAFE_CONFIG
    ) -> str | None:
        """Run git in `root`, with `config` overriding the repository's configuration."""
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("GIT_")
        }
        environment |= _SAFE_ENVIRONMENT
        # If `.git` is corrupt, git must not continue its search in the parent directories.
        environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(self.root)
        environment["GIT_CONFIG_COUNT"] = str(len(config))
        for index, (key, value) in enumerate(config.items()):
            environment[f"GIT_CONFIG_KEY_{index}"] = key
            environment[f"GIT_CONFIG_VALUE_{index}"] = value
        # `--config-env` and GIT_CONFIG_COUNT were added in the same release. An older git would
        # silently ignore the variables, but it rejects the option.
        options = ["--no-pager", "--config-env=core.fsmonitor=GIT_CONFIG_VALUE_0", "-C", self.root]
        return capture_output("git", [*options, *arguments], environment, stdin_text)

    def _run_log(
        self, *arguments: str, stdin_text: str = "", paths: Iterable[str] = ()
    ) -> list[GitCommit]:
        """Run `git log` and parse its output."""
        output = self._run_git(
            "log", *_LOG_OPTIONS, *arguments, "--", *paths, stdin_text=stdin_text
        )
        commits = []
        for record in (output or "").split("\0\x01")[1:]:
            fields = record.split("\0")
            if len(fields) < 5 or not fields[2].isdecimal():
                continue
            sha, parents, seconds, author, subject, *file_names = fields
            commit = GitCommit(
                sha=sha,
                parents=parents.split(),
                committed_ms=int(seconds) * 1000,
                author=author,
                subject=subject,
                files=[name.removeprefix("\n") for name in file_names if name],
            )
            commits.append(commit)
        return commits


def _to_git_timestamp(timestamp_ms: int) -> int:
    return min(max(0, timestamp_ms // 1000), _MAX_GIT_TIMESTAMP)


def find_checkout_root(
    directory: str, is_git_entry: Callable[[str], bool] = os.path.exists
) -> str | None:
    """Return `directory` or its nearest ancestor that contains `.git`, or None.

    `directory` need not exist. `is_git_entry` tests the path of `.git`. The default also accepts
    the `.git` file of a linked worktree or a submodule, and `os.path.isdir` skips those.
    """
    while not is_git_entry(os.path.join(directory, ".git")):
        parent = os.path.dirname(directory)
        if parent == directory:
            return None
        directory = parent
    return directory


class RepositoryFinder:
    """Finds the checkouts of many directories, and tests each `.git` path only once."""

    def __init__(self) -> None:
        self._exists_by_path: dict[str, bool] = {}
        self._repository_by_directory: dict[str | None, Repository | None] = {}

    def find_repository(self, directory: str | None) -> Repository | None:
        """Return the checkout that contains `directory`. A linked worktree is its own checkout.

        `directory` need not exist. It must be absolute or start with `~`, or the result is None.
        """
        if directory not in self._repository_by_directory:
            root = self._find_root(directory or "")
            self._repository_by_directory[directory] = Repository(root) if root else None
        return self._repository_by_directory[directory]

    def _find_root(self, directory: str) -> str | None:
        if "\0" in directory:
            return None
        directory = os.path.expanduser(directory)
        if not os.path.isabs(directory):
            return None
        return find_checkout_root(os.path.normpath(directory), self._exists)

    def _exists(self, path: str) -> bool:
        if path not in self._exists_by_path:
            self._exists_by_path[path] = os.path.exists(path)
        return self._exists_by_path[path]


def find_main_checkout(directory: str) -> str | None:
    """Translate a `directory` in a linked worktree to the same directory in the main checkout.

    Return None if `directory` is not in a linked worktree.
    """
    root = find_checkout_root(directory) if os.path.isabs(directory) else None
    if root is None:
        return None
    with suppress(OSError, ValueError):
        git_file = Path(root, ".git")
        if not git_file.is_file() or git_file.stat().st_size >= _MAX_GIT_FILE_BYTES:
            return None
        if match := _WORKTREE_GIT_FILE.fullmatch(git_file.read_text("utf-8")):
            return str(Path(root, match[1]).resolve() / Path(directory).relative_to(root))
    return None


def find_main_repository(directory: str) -> Path | None:
    """Return the root of the main checkout for `directory`, which may be in a linked worktree.

    For a directory in a submodule, this is the root of the superproject.
    """
    root = find_checkout_root(find_main_checkout(directory) or directory, os.path.isdir)
    return None if root is None else Path(root)
