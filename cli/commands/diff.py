"""The `diff` command."""

import os
from functools import partial
from pathlib import Path

import click

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import pass_history, resolve_id_argument
from unspool.cli.output import Output
from unspool.core.history import History
from unspool.core.model.thread import Thread
lazy from unspool.core.compare.records import serialize_diff
lazy from unspool.tui.render.printing import print_diff


@click.command()
@click.argument("left", metavar="A", shell_complete=complete_session_id)
@click.argument("right", metavar="B", shell_complete=complete_session_id)
@click.option("--files", is_flag=True, help="Compare the file changes instead of the steps.")
@click.option("--blobs", is_flag=True, help="Include the full content of the steps that differ.")
@pass_history()
def diff(history: History, output: Output, left: str, right: str, files: bool, blobs: bool) -> None:
    """Compare two sessions.

    A and B are each a session ID, or the path of a transcript in the history.
    """
    result = history.compare.diff_threads(
        _resolve_id_or_path(history, left), _resolve_id_or_path(history, right)
    )
    catalog = history.stores.get_catalog()
    if output.as_json:
        output.print_json(serialize_diff(result, catalog, history.sessions.read_brief_body))
        return
    body_loaders = [
        output.mask_body_loader(partial(history.sessions.read_body, transcript))
        for transcript in (result.left, result.right)
    ]
    print_diff(
        result,
        output.mask_transcripts(catalog, result.left, result.right),
        body_loaders,
        files,
        blobs,
        output.width,
        output.uses_color,
    )


def _resolve_id_or_path(history: History, argument: str) -> Thread:
    if os.path.isfile(argument):
        return history.stores.get_catalog().resolve_thread_by_path(Path(argument))
    return resolve_id_argument(history, argument)
