"""The `tag` and `tags` commands."""

import click

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import TargetAccess, get_invocation, pass_history, resolve_id_argument
from unspool.cli.output import DIM, ID_STYLE, Output, Style
from unspool.core.common.formatting import format_timestamp
from unspool.core.history import History
from unspool.core.model.thread import Tag
from unspool.core.sessions.catalog import Catalog
from unspool.core.views.records import serialize_tag

_TAG_STYLE: Style = {"fg": "magenta"}


@click.command()
@click.argument("session", metavar="ID", shell_complete=complete_session_id)
@click.argument("tag_texts", metavar="KEY[=VALUE]...", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Remove these keys instead.")
@pass_history(target_access=TargetAccess.DIRECT)
def tag(
    history: History, output: Output, session: str, tag_texts: tuple[str, ...], remove: bool
) -> None:
    """Tag a session. Setting a key again replaces its value."""
    thread = resolve_id_argument(history, session)
    history.sessions.tag_thread(thread, tag_texts, remove=remove)
    if not get_invocation().no_sync:
        history.refresh()  # copies the tags to history.duckdb, which other programs read
    catalog = history.stores.get_catalog()
    _print_tags(output, catalog, catalog.get_thread_tags(thread))


@click.command()
@click.argument("session", metavar="[ID]", required=False, shell_complete=complete_session_id)
@pass_history(target_access=TargetAccess.DIRECT)
def tags(history: History, output: Output, session: str | None) -> None:
    """List all tags, or those of one session."""
    catalog = history.stores.get_catalog()
    if session:
        thread = resolve_id_argument(history, session)
        _print_tags(output, catalog, catalog.get_session(thread).tags)
    else:
        _print_tags(output, catalog, catalog.tags)


def _print_tags(output: Output, catalog: Catalog, selected_tags: list[Tag]) -> None:
    if output.as_json:
        output.print_json([serialize_tag(tag) for tag in selected_tags])
    elif selected_tags:
        rows = [_build_tag_row(catalog, tag) for tag in selected_tags]
        header = ("ID", "TAG", "ON", "SET", "TITLE")
        output.print_table(header, rows, styles=(ID_STYLE, _TAG_STYLE, DIM, DIM))


def _build_tag_row(catalog: Catalog, tag: Tag) -> tuple[object, ...]:
    thread = catalog.threads.get(tag.thread_id or "")
    displayed_id = catalog.short_ids[thread.id] if thread else tag.thread_id
    title = thread.label if thread else None
    return displayed_id, tag, tag.subject_kind, format_timestamp(tag.ts), title
