"""The `recent` and `blame` commands, which list extracted facts."""

import click

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import (
    build_search_filters,
    pass_history,
    project_option,
    resolve_id_argument,
)
from unspool.cli.output import DIM, ID_STYLE, NAME_STYLE, Output, print_notice
from unspool.core.common.formatting import format_timestamp
from unspool.core.facts.types import Fact, serialize_fact
from unspool.core.history import History
from unspool.core.readers.registry import AGENTS
from unspool.core.search.query import FIXED_VALUES, resolve_kind

_KIND_NAMES = ", ".join(FIXED_VALUES["kind"])
_MAX_DESCRIPTION_LENGTH = 300
_MAX_TITLE_LENGTH = 40


def _parse_kind_argument(_context: click.Context, _argument: click.Parameter, text: str) -> str:
    kind = resolve_kind(text)
    if not kind:
        raise click.BadParameter(f"unknown kind {text!r}; expected one of: {_KIND_NAMES}")
    return kind


@click.command(epilog=f"KIND is one of {_KIND_NAMES}.")
@click.argument("kind", callback=_parse_kind_argument)
@project_option
@click.option(
    "--agent", type=click.Choice(list(AGENTS), case_sensitive=False), help="Use only this agent."
)
@click.option(
    "--session", metavar="ID", shell_complete=complete_session_id, help="Use only this session."
)
@click.option("--issue", metavar="ID", help="Use only sessions linked to this issue.")
@click.option("--since", metavar="DATE|7d", help="List only records since this date or age.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="List at most this many records.",
)
@pass_history()
def recent(
    history: History,
    output: Output,
    kind: str,
    project: str | None,
    agent: str | None,
    session: str | None,
    issue: str | None,
    since: str | None,
    limit: int,
) -> None:
    """List the latest records of one KIND, such as commit, test or prompt."""
    filters = build_search_filters(history, project=project, agent=agent, issue=issue, since=since)
    if session:
        filters.append(("session", resolve_id_argument(history, session, project).id))
    facts = history.facts.list_recent(kind, limit, filters)
    _print_facts(history, output, facts, empty_message=f"no records of kind {kind}")


@click.command()
@click.argument("sha_or_path", metavar="SHA|PATH")
@pass_history()
def blame(history: History, output: Output, sha_or_path: str) -> None:
    """Find the threads that made a commit or wrote to a file or directory."""
    facts = history.facts.find_blame(sha_or_path)
    _print_facts(history, output, facts, empty_message=f"no session made or wrote {sha_or_path}")


def _print_facts(history: History, output: Output, facts: list[Fact], empty_message: str) -> None:
    if output.as_json:
        output.print_json([serialize_fact(fact) for fact in facts])
        return
    if not facts:
        print_notice(empty_message)
        return
    short_ids = history.stores.get_catalog().short_ids
    rows = [
        (
            short_ids.get(fact.thread.id, fact.thread.id),
            format_timestamp(fact.ts),
            fact.thread.project,
            output.truncate_line(fact.describe(), _MAX_DESCRIPTION_LENGTH),
            output.truncate_line(fact.thread.label, _MAX_TITLE_LENGTH),
        )
        for fact in facts
    ]
    header = ("THREAD", "WHEN", "PROJECT", "WHAT", "TITLE")
    output.print_table(header, rows, styles=(ID_STYLE, DIM, NAME_STYLE))
