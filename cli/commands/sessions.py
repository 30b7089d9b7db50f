"""The `sessions` and `path` commands, which need only the catalog."""

from collections.abc import Iterable

import click

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import (
    TargetAccess,
    get_invocation,
    pass_history,
    project_option,
    resolve_id_argument,
)
from unspool.cli.output import DIM, ID_STYLE, NAME_STYLE, Output, print_notice
from unspool.core.common.formatting import format_compact_number, format_timestamp
from unspool.core.history import History
from unspool.core.model.thread import Tag, Thread
from unspool.core.sessions.catalog import Catalog, Session
lazy from unspool.core.views.records import serialize_session, serialize_thread

_COLUMN_STYLES = (ID_STYLE, DIM, DIM, NAME_STYLE)


@click.command()
@click.option(
    "--lineage",
    metavar="ID",
    shell_complete=complete_session_id,
    help="List the threads of this session instead.",
)
@click.option(
    "--tag", "tags", multiple=True, metavar="KEY[=VALUE]", help="List only sessions with this tag."
)
@project_option
@click.option("--limit", type=click.IntRange(0), help="List at most this many rows.")
@pass_history(target_access=TargetAccess.DIRECT)
def sessions(
    history: History,
    output: Output,
    lineage: str | None,
    tags: tuple[str, ...],
    project: str | None,
    limit: int | None,
) -> None:
    """List the sessions, latest first."""
    catalog = history.stores.get_catalog()
    if lineage is not None:
        session = catalog.get_session(resolve_id_argument(history, lineage, project))
        _print_lineage(output, catalog, session, limit)
        return
    filters = [("tag", tag) for tag in tags]
    matches = history.search.list_sessions(filters=filters, project=project)[:limit]
    if output.as_json:
        output.print_json([serialize_session(session, catalog) for session in matches])
    elif catalog.sessions:
        header = ("ID", "LAST ACTIVE", "AGENT", "PROJECT", "TURNS", "TITLE")
        rows = [_build_session_row(catalog, session) for session in matches]
        output.print_table(header, rows, _COLUMN_STYLES)
    elif target_name := get_invocation().target_name:
        print_notice(f"no history in {target_name}")
    else:
        roots = ", ".join(source.root for source in history.sync.list_sources())
        print_notice(f"no history in {roots}; `unspool --demo` shows a synthetic one")


def _build_session_row(catalog: Catalog, session: Session) -> tuple[object, ...]:
    thread = session.primary_thread
    return (
        catalog.short_ids[thread.id],
        format_timestamp(thread.ended),
        thread.agent,
        "@".join(filter(None, (thread.project, catalog.format_host(thread)))),
        session.turn_count,
        _format_title(thread.title, thread, session.tags),
    )


def _print_lineage(output: Output, catalog: Catalog, session: Session, limit: int | None) -> None:
    """Print the threads of `session`, each indented by its depth in the tree."""
    tree = list(session.walk_tree())[:limit]
    if output.as_json:
        output.print_json(
            [serialize_thread(thread, catalog.get_thread_tags(thread)) for thread, _ in tree]
        )
        return
    rows = []
    for thread, ancestry in tree:
        title = _format_title(thread.label, thread, catalog.get_thread_tags(thread))
        row = (
            catalog.short_ids[thread.id],
            format_timestamp(thread.started),
            thread.edge or "root",
            format_compact_number(thread.totals.total_tokens),
            thread.totals.turns,
            "  " * len(ancestry) + title,
        )
        rows.append(row)
    output.print_table(("ID", "STARTED", "EDGE", "TOKENS", "TURNS", "THREAD"), rows, _COLUMN_STYLES)


def _format_title(title: str, thread: Thread, tags: Iterable[Tag]) -> str:
    """Return `title`, followed by the state of `thread` and by each of `tags` once."""
    parts = [title]
    if thread.gone:
        parts.append("(gone)")
    if thread.archived:
        parts.append("(archived)")
    parts.extend(dict.fromkeys(f"#{tag}" for tag in tags))
    return " ".join(parts)


@click.command()
@click.argument("session", metavar="ID", shell_complete=complete_session_id)
@pass_history()
def path(history: History, output: Output, session: str) -> None:
    """Print the path of a session's transcript file."""
    thread = resolve_id_argument(history, session)
    if thread.gone:
        print_notice(f"this file is gone; `unspool restore {thread.id}` restores it")
    if thread.elsewhere:
        print_notice(f"this file is on {history.stores.get_catalog().get_host(thread)}")
    if output.as_json:
        output.print_json({"thread_id": thread.id, "path": thread.path, "gone": thread.gone})
    else:
        output.print_line(thread.path)
