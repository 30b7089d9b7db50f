"""Shell completion of session ids, projects and reports, from the state of the last sync."""

from collections.abc import Callable, Iterable

import click
lazy from click.shell_completion import CompletionItem

from unspool.core.common.text import to_single_line
from unspool.core.errors import UnspoolError
from unspool.core.history import History
lazy from unspool.core.sessions.service import LATEST

type _Choices = Iterable[tuple[str, str]]  # each a word and its description

_REMOVE_SAFE_PUNCTUATION = str.maketrans("", "", "-_./@")
_MAX_DESCRIPTION_LENGTH = 60


def complete_session_id(
    _context: click.Context, _parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return `latest` and the short session ids that start with `prefix`, with their titles."""
    return _build_completions(_list_session_choices, prefix)


def complete_project(
    _context: click.Context, _parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return the project names that start with `prefix`."""
    return _build_completions(_list_project_choices, prefix)


def complete_report(
    _context: click.Context, _parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return the report names that start with `prefix`, with their titles."""
    return _build_completions(_list_report_choices, prefix)


def _list_session_choices(history: History) -> _Choices:
    catalog = history.stores.get_catalog()
    yield LATEST, "The most recent session"
    for session in catalog.sessions:
        yield catalog.short_ids[session.primary_thread.id], session.primary_thread.title


def _list_project_choices(history: History) -> _Choices:
    return [(name, "") for name in history.stores.get_catalog().projects]


def _list_report_choices(history: History) -> _Choices:
    return [(report.name, report.title) for report in history.reports.list_definitions()]


def _build_completions(
    list_choices: Callable[[History], _Choices], prefix: str
) -> list[CompletionItem]:
    """Return the choices that start with `prefix`, or none if the history cannot be read."""
    try:
        choices = list(list_choices(History()))
    except UnspoolError, OSError:
        return []
    return [
        CompletionItem(word, help=to_single_line(description, _MAX_DESCRIPTION_LENGTH))
        for word, description in choices
        if word.startswith(prefix) and _is_shell_safe(word)
    ]


def _is_shell_safe(word: str) -> bool:
    """A shell inserts a completion unquoted, and `word` comes from an untrusted transcript."""
    return word.translate(_REMOVE_SAFE_PUNCTUATION).isalnum()
