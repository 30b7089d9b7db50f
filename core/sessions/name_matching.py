"""Match threads by a project, branch, model or host name, ignoring case and accents."""

from collections.abc import Callable
from unicodedata import combining, normalize

from unspool.core.model.thread import Thread
from unspool.core.sessions.catalog import Catalog

type ThreadPredicate = Callable[[Thread], bool]
type NameGetter = Callable[[Thread], list[str]]


def build_name_matcher(
    catalog: Catalog,
    value: str,
    get_names: NameGetter,
    get_substring_names: NameGetter | None = None,
) -> ThreadPredicate:
    """Return a test for whether one of `get_names(thread)` matches `value`.

    If any thread in `catalog` has exactly that name, only exact matches count, so `api` does not
    select `rapid`. Otherwise `value` matches as a substring of `get_substring_names(thread)`, which
    defaults to the same names.
    """
    value = _fold_name(value.rstrip("/") or value)
    get_candidates = get_substring_names or get_names

    def matches_exactly(thread: Thread) -> bool:
        return any(value == _fold_name(name) for name in get_names(thread))

    def matches_substring(thread: Thread) -> bool:
        return any(value in _fold_name(name) for name in get_candidates(thread))

    def matches_directory(thread: Thread) -> bool:
        # Only complete path components match: /code/api does not select /code/api-internal.
        directory = f"{value.rstrip('/')}/"
        return any(directory in f"{_fold_name(name)}/" for name in get_names(thread))

    if any(map(matches_exactly, catalog.threads.values())):
        return matches_exactly
    return matches_directory if value.startswith("/") else matches_substring


def build_project_matcher(catalog: Catalog, value: str) -> ThreadPredicate:
    """Return a test for whether a thread's project name, project path or cwd matches `value`.

    A `value` without a slash is not matched as a substring of the paths, or `home` would select
    nearly every project.
    """
    if "/" in value.rstrip("/"):
        return build_name_matcher(catalog, value, _get_project_names)
    return build_name_matcher(
        catalog, value, _get_project_names, get_substring_names=lambda thread: [thread.project]
    )


def _get_project_names(thread: Thread) -> list[str]:
    return [thread.project, thread.project_path, thread.cwd or ""]


def _fold_name(name: str) -> str:
    """Return `name` in lower case and without accents."""
    if name.isascii():
        return name.lower()
    decomposed = normalize("NFKD", name.casefold())
    return "".join(character for character in decomposed if not combining(character))
