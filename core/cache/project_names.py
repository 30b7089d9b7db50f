"""Grouping of threads into projects by working directory, and the naming of those projects."""

import re
from collections import Counter, defaultdict

from unspool.core.common.text import to_single_line
from unspool.core.model.thread import Thread
from unspool.core.readers.registry import AGENTS


def _compile_path_suffix_pattern(directories: list[str]) -> re.Pattern[str]:
    """Match a path from any of `directories` to its end, with either kind of separator."""
    alternatives = "|".join(f"/{re.escape(directory)}/" for directory in directories)
    return re.compile(f"({alternatives}).*".replace("/", r"[/\\]"))


# A worktree inside the project's directory.
_NESTED_WORKTREE = _compile_path_suffix_pattern(
    [
        ".worktrees",
        *(name for agent in AGENTS.values() for name in agent.nested_worktree_directories),
    ]
)
# A worktree whose path does not contain the project's directory.
_EXTERNAL_WORKTREE = _compile_path_suffix_pattern(
    [name for agent in AGENTS.values() for name in agent.external_worktree_directories]
)


def assign_project_names(threads: list[Thread]) -> None:
    """Set `project_path` of `threads` to the main checkout, and `project` to its unique name."""
    _resolve_worktrees(threads)
    names = _build_unique_names({thread.project_path for thread in threads})
    for thread in threads:
        thread.project = names[thread.project_path]


def _resolve_worktrees(threads: list[Thread]) -> None:
    """Replace worktree paths. An external worktree maps to its repository's most used checkout."""
    checkouts_by_repo: dict[str, Counter[str]] = defaultdict(Counter)
    for thread in threads:
        thread.project_path = _NESTED_WORKTREE.sub("", thread.project_path)
        if thread.repo and not _EXTERNAL_WORKTREE.search(thread.project_path):
            checkouts_by_repo[thread.repo][thread.project_path] += 1
    for thread in threads:
        if _EXTERNAL_WORKTREE.search(thread.project_path) and thread.repo in checkouts_by_repo:
            [(thread.project_path, _)] = checkouts_by_repo[thread.repo].most_common(1)


def _build_unique_names(paths: set[str]) -> dict[str, str]:
    """Map each of `paths` to its shortest run of trailing components that no other path has."""
    suffixes_by_path = {}
    for path in paths:
        components = re.split(r"[/\\]", path.rstrip("/\\"))
        starts = reversed(range(len(components)))
        suffixes_by_path[path] = ["/".join(components[start:]) for start in starts]
    counts = Counter(suffix for suffixes in suffixes_by_path.values() for suffix in suffixes)
    names = {}
    for path, suffixes in suffixes_by_path.items():
        name = next((suffix for suffix in suffixes if counts[suffix] == 1), suffixes[-1])
        names[path] = to_single_line(name or path)
    return names
