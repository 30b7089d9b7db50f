"""The commands that use a language model: `summarize`, `tree` and `insights`."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import click
import msgspec

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import (
    TargetAccess,
    exit_with_failure,
    find_default_project,
    pass_history,
    pass_project,
    project_option,
    resolve_id_argument,
)
from unspool.cli.output import BOLD, DIM, ID_STYLE, Output, print_notice, show_progress
from unspool.core.common.formatting import format_count, format_timestamp
from unspool.core.errors import BadInput
from unspool.core.history import History
from unspool.core.model.llm import INSIGHT_TYPES, SummaryNode
from unspool.core.model.thread import Thread
from unspool.core.views.records import serialize_summary
lazy from unspool.core.common.json_values import Record
lazy from unspool.core.llm.insights import serialize_insight, write_insight_notes
lazy from unspool.core.llm.tree import serialize_message, serialize_node
lazy from unspool.core.sessions.project import Project

_PROGRESS_LABEL = "Summarising"
_SHORT_NODE_ID_LENGTH = 8
_MAX_CHILD_SUMMARY_LENGTH = 200

_force_option = click.option(
    "--force", is_flag=True, help="Ignore the daily budget and the cooldown."
)


@click.command()
@click.argument("session", metavar="[ID]", required=False, shell_complete=complete_session_id)
@click.option(
    "--queue", is_flag=True, help="Show the queue and today's cost without calling the model."
)
@click.option(
    "--requeue", is_flag=True, help="Return the parked session ID, or all of them, to the queue."
)
@_force_option
@pass_history(target_access=TargetAccess.UNSUPPORTED)
def summarize(
    history: History, output: Output, session: str | None, queue: bool, requeue: bool, force: bool
) -> None:
    """Write the gist and topics of a session with a model.

    Without an ID, summarize the next sessions in the queue.
    """
    if not (queue or requeue):
        history.llm.check_configured()
    thread = resolve_id_argument(history, session) if session else None
    if requeue:
        print_notice(f"requeued {format_count(history.llm.requeue_threads(thread), 'session')}")
    if queue or requeue:
        _print_queue(history, output)
    elif thread:
        _summarize_thread(history, output, thread, force)
    else:
        _summarize_queue(history, output, force)


def _summarize_thread(history: History, output: Output, thread: Thread, force: bool) -> None:
    with show_progress(_PROGRESS_LABEL) as progress:
        summary = history.llm.summarize_thread(thread, force, progress)
    if output.as_json:
        output.print_json(serialize_summary(summary))
        return
    output.print_line(summary.gist)
    rows = [
        (f"{topic.first_turn}-{topic.last_turn}", topic.title, topic.summary)
        for topic in summary.topics
    ]
    output.print_table(("TURNS", "TOPIC", ""), rows, styles=(DIM, BOLD))
    output.print_line(
        f"{summary.activity} · written by {summary.model}, {format_timestamp(summary.ts)}"
    )


def _summarize_queue(history: History, output: Output, force: bool) -> None:
    with show_progress(_PROGRESS_LABEL) as progress:
        result = history.llm.summarize_queue(force, progress)
    for thread_id, error in result.failed.items():
        print_notice(f"{thread_id}: {error}")
    if result.stopped:
        print_notice(result.stopped)
    if output.as_json:
        output.print_json(msgspec.structs.asdict(result))
    else:
        output.print_line(
            f"Summarised {format_count(len(result.summarised), 'session')}"
            f" in {format_count(result.calls, 'call')}."
            f" {result.waiting} waiting, {result.parked} parked."
        )
    if result.failed or result.is_fault:
        exit_with_failure()


def _print_queue(history: History, output: Output) -> None:
    spend = history.llm.get_spend_today()
    records: list[Record] = [
        {
            "thread_id": entry.thread.id,
            "state": entry.state,
            "attempts": entry.record.attempts,
            "title": entry.thread.label,
            "error": entry.record.error,
        }
        for entry in history.llm.list_queue()
    ]
    if output.as_json:
        today = {
            "calls": spend.calls,
            "cost_usd": spend.cost_usd,
            "unpriced_tokens": spend.unpriced_tokens,
        }
        output.print_json({"today": today, "entries": records})
        return
    if records:
        short_ids = history.stores.get_catalog().short_ids
        rows = [
            (short_ids[row["thread_id"]], row["state"], row["attempts"], row["title"], row["error"])
            for row in records
        ]
        header = ("ID", "STATE", "ATTEMPTS", "TITLE", "LAST ERROR")
        output.print_table(header, rows, styles=(ID_STYLE,))
    output.print_line(f"{format_count(len(records), 'session')} in the queue. {spend}")


@click.command()
@click.argument("node_id", metavar="[NODE]", required=False)
@click.option("--build", is_flag=True, help="Build or update the tree with the model first.")
@click.option("--expand", is_flag=True, help="Print the messages below the node.")
@click.option("--search", metavar="QUERY", help="Print the messages below the node that match.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=50,
    show_default=True,
    help="Print at most this many messages.",
)
@_force_option
@pass_project(target_access=TargetAccess.UNSUPPORTED)
def tree(
    history: History,
    output: Output,
    project: Project,
    node_id: str | None,
    build: bool,
    expand: bool,
    search: str | None,
    limit: int,
    force: bool,
) -> None:
    """Show a NODE of a project's summary tree, by default the root."""
    if build:
        _build_tree(history, project, force)
    summary_tree = history.llm.load_tree()
    node = summary_tree.resolve_node(node_id) if node_id else summary_tree.get_root(project.path)
    if node is None:
        raise BadInput(f"project {project.name!r} has no summary tree; add --build to create it")
    if search:
        messages = summary_tree.search_messages(node, search)
        _print_messages(history, output, map(serialize_message, messages), limit)
    elif expand:
        messages = summary_tree.iter_messages(node)
        _print_messages(history, output, map(serialize_message, messages), limit)
    else:
        _print_node(output, node, summary_tree.list_children(node))


def _build_tree(history: History, project: Project, force: bool) -> None:
    with show_progress(_PROGRESS_LABEL) as progress:
        result = history.llm.build_tree(project, force, progress)
    for message in result.misses:
        print_notice(message)
    print_notice(f"{format_count(result.nodes, 'node')}, {format_count(result.calls, 'call')}")


def _print_messages(
    history: History, output: Output, messages: Iterable[Record], limit: int
) -> None:
    records = list(islice(messages, limit + 1))
    if len(records) > limit:
        print_notice(f"showing the first {limit} messages; increase --limit for more")
        records.pop()
    if output.as_json:
        output.print_json(records)
        return
    short_ids = history.stores.get_catalog().short_ids
    for record in records:
        output.print_line(f"{short_ids[record['thread_id']]}  {record['role']}: {record['text']}\n")


def _print_node(output: Output, node: SummaryNode, children: list[SummaryNode]) -> None:
    if output.as_json:
        child_records = [serialize_node(child) for child in children]
        output.print_json(serialize_node(node) | {"children": child_records})
        return
    content = format_count(node.messages, "message")
    if node.thread_id:
        content += f" of {node.thread_id}"
    output.print_line(
        f"{node.id[:_SHORT_NODE_ID_LENGTH]}  level {node.level} · {content} · {node.attribution}"
    )
    output.print_line(f"\n{node.text}\n")
    if children:
        rows = [
            (
                child.id[:_SHORT_NODE_ID_LENGTH],
                child.messages,
                output.truncate_line(child.text, _MAX_CHILD_SUMMARY_LENGTH),
            )
            for child in children
        ]
        output.print_table(("NODE", "MESSAGES", "SUMMARY"), rows, styles=(ID_STYLE,))


@click.command()
@click.argument("session", metavar="[ID]", required=False, shell_complete=complete_session_id)
@click.option(
    "--last", type=click.IntRange(1), help="Extract insights from this many recent sessions."
)
@click.option(
    "--type",
    "types",
    multiple=True,
    type=click.Choice(INSIGHT_TYPES, case_sensitive=False),
    help="List only insights of this type.",
)
@click.option(
    "--save",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write each insight as a Markdown note in this directory.",
)
@project_option
@_force_option
@pass_history(target_access=TargetAccess.UNSUPPORTED)
def insights(
    history: History,
    output: Output,
    session: str | None,
    last: int | None,
    types: tuple[str, ...],
    output_directory: Path | None,
    project: str | None,
    force: bool,
) -> None:
    """List the insights that a model has extracted from sessions.

    With an ID or --last, first extract the insights of those sessions.
    """
    if not project and (session or last or output_directory):
        project = find_default_project()
    if session or last:
        threads = _extract_insights(history, project, session=session, last=last, force=force)
    else:
        threads = history.search.list_threads(project, issue=None)
    records = [serialize_insight(insight) for insight in history.llm.list_insights(threads, types)]
    if not records and not history.llm.list_insights(threads):
        history.llm.check_configured()  # the likely reason that there are none
    if output_directory:
        _save_insight_notes(records, output_directory, raw=output.raw)
    if output.as_json:
        output.print_json(records)
        return
    if not records:
        print_notice("no insights" if session else "no insights; an ID or --last extracts them")
    short_ids = history.stores.get_catalog().short_ids
    for record in records:
        output.print_line(f"[{record['type']}] {record['title']}\n{record['body']}")
        output.print_line(f"{short_ids[record['thread_id']]} · written by {record['model']}\n")


def _extract_insights(
    history: History, project: str | None, *, session: str | None, last: int | None, force: bool
) -> list[Thread]:
    """Extract from `session`, or else from the `last` sessions of `project`. Return the threads."""
    if session:
        threads = [resolve_id_argument(history, session, project)]
    else:
        latest_sessions = history.sessions.list_latest_sessions(project)[:last]
        threads = [latest.primary_thread for latest in latest_sessions]
    with show_progress("Reading") as progress:
        history.llm.extract_insights(threads, force, progress)
    return threads


def _save_insight_notes(records: list[Record], output_directory: Path, raw: bool) -> None:
    """Write `records` as files, which are masked unless `raw` even if stdout is a terminal."""
    file_output = Output(raw=raw)
    file_output.enable_masking()
    paths = write_insight_notes(file_output.mask_secrets(records), output_directory)
    print_notice(f"wrote {format_count(len(paths), 'note')} in {output_directory}")
