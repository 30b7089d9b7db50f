"""The `corrections` command."""

import click

from unspool.cli.invocation import pass_history, project_option
from unspool.cli.output import DIM, ID_STYLE, PLAIN, Output, print_notice
from unspool.core.common.formatting import format_timestamp
from unspool.core.facts.corrections import CorrectionGroup, serialize_corrections
from unspool.core.history import History
from unspool.core.sessions.catalog import Catalog
from unspool.core.views.clipboard_items import build_rules_clipboard_item

_MAX_TEXT_LENGTH = 500
_PIPED_WIDTH = 200


@click.command()
@project_option
@click.option(
    "--recurring",
    is_flag=True,
    help="List only groups that occurred twice in 90 days and are not retired.",
)
@click.option("--rules", is_flag=True, help="Print a bullet list for CLAUDE.md or AGENTS.md.")
@click.option(
    "--retire",
    nargs=2,
    metavar="GROUP RULE",
    help="Record that RULE now covers GROUP. An empty RULE undoes this.",
)
@click.option("--limit", type=click.IntRange(0), help="List at most this many groups.")
@pass_history()
def corrections(
    history: History,
    output: Output,
    project: str | None,
    recurring: bool,
    rules: bool,
    retire: tuple[str, str] | None,
    limit: int | None,
) -> None:
    """List your corrections of agents, the most repeated first."""
    filters = history.search.build_project_filters(project)
    if retire:
        group_id, rule = retire
        history.corrections.retire_group(group_id, rule)
    groups = history.corrections.list_groups(filters)
    if recurring:
        groups = [group for group in groups if group.is_recurring]
    groups = groups[:limit]
    if output.as_json:
        output.print_json(serialize_corrections(groups))
    elif not groups:
        print_notice("no corrections")
    elif rules:
        texts = (group.latest.text for group in groups if not group.retirements)
        output.print_line(build_rules_clipboard_item(texts).get_text().rstrip())
    else:
        catalog = history.stores.get_catalog()
        for group in groups:
            _print_group(output, catalog, group)


def _print_group(output: Output, catalog: Catalog, group: CorrectionGroup) -> None:
    heading = f"{len(group.corrections)}×  group {group.subject.id[:8]}"
    if group.retirements:
        heading += "  " + output.truncate_line(f"retired: {group.rule}", _PIPED_WIDTH)
    elif group.is_recurring:
        heading += "  recurring"
    output.print_line(heading, DIM)
    max_details_length = (output.width or _PIPED_WIDTH) - 3
    for correction in group.corrections:
        output.print_spans(
            (f"  {catalog.short_ids[correction.thread.id]}", ID_STYLE),
            (f"  {output.truncate_line(correction.text, _MAX_TEXT_LENGTH)}", PLAIN),
        )
        details = (
            f"{format_timestamp(correction.ts)} · {correction.thread.project}"
            f" · signal: {correction.signal} · after {correction.preceded_by}"
        )
        output.print_line(f"  {output.truncate_line(details, max_details_length)}", DIM)
