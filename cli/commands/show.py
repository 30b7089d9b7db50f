"""The `show` command."""

from functools import partial

import click

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import get_invocation, pass_history, resolve_id_argument
from unspool.cli.output import Output
from unspool.core.history import History
lazy from unspool.core.views.markdown import render_masked_markdown, render_transcript_markdown
lazy from unspool.core.views.records import serialize_transcript
lazy from unspool.tui.render.printing import print_transcript


def _open_file_argument(context: click.Context, _argument: click.Parameter, value: str) -> str:
    """If `value` is a file, open it as the history and return its thread's id instead."""
    if context.resilient_parsing:  # shell completion
        return value
    return get_invocation().open_if_file(value) or value


@click.command()
@click.argument(
    "session", metavar="ID|FILE", callback=_open_file_argument, shell_complete=complete_session_id
)
@click.option(
    "--blobs", is_flag=True, help="Include tool output, diffs, thinking and injected context."
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "markdown"], case_sensitive=False),
    default="text",
    help="Markdown is for sharing, so it is masked even in a terminal unless you add --raw.",
)
@pass_history()
def show(history: History, output: Output, session: str, blobs: bool, output_format: str) -> None:
    """Print one session, or a transcript file."""
    if output_format == "markdown":
        output.enable_masking()
    thread = resolve_id_argument(history, session)
    transcript = history.sessions.load_transcript(thread, with_texts=output.as_json)
    catalog = history.stores.get_catalog()
    read_body = partial(history.sessions.read_body, transcript)
    if output.as_json:
        if not blobs:
            read_body = partial(history.sessions.read_brief_body, transcript)
        output.print_json(serialize_transcript(transcript, catalog, read_body))
    elif output_format == "markdown":
        render_markdown = render_transcript_markdown if output.raw else render_masked_markdown
        for block in render_markdown(transcript, read_body, blobs):
            output.print_premasked(f"{block}\n")
    else:
        print_transcript(
            transcript,
            output.mask_transcripts(catalog, transcript),
            output.mask_body_loader(read_body),
            blobs,
            output.width,
            output.uses_color,
        )
