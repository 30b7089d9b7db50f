"""The `search` command."""

import click

from unspool.cli.invocation import build_search_filters, pass_history, project_option
from unspool.cli.output import BOLD, DIM, ID_STYLE, NAME_STYLE, PLAIN, Output, Style, print_notice
from unspool.core.common.formatting import format_count, format_timestamp
from unspool.core.history import History
from unspool.core.model.thread import Thread
from unspool.core.readers.registry import AGENTS
from unspool.core.search.query import FIXED_VALUES
from unspool.core.search.results import SearchHit, serialize_hit
from unspool.core.search.snippets import Snippet
from unspool.core.sessions.catalog import Catalog

_MATCH_STYLE: Style = {"fg": "magenta", "bold": True}
_PIPED_WIDTH = 160
_MIN_TITLE_LENGTH = 20
_THREAD_ID_WIDTH = 18  # includes the gaps of the heading
_KIND_LABEL_WIDTH = 12  # includes the indentation of a hit


# In a query, `-word` excludes a word, so unknown options and `-h` are passed through as words.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1, required=True)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice([str(kind) for kind in FIXED_VALUES["kind"]], case_sensitive=False),
    help="List only hits of this kind.",
)
@project_option
@click.option(
    "--agent", type=click.Choice(list(AGENTS), case_sensitive=False), help="Use only this agent."
)
@click.option("--since", metavar="DATE|7d", help="List only hits since this date or age.")
@click.option("--issue", metavar="ID", help="Use only sessions linked to this issue.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="List at most this many hits.",
)
@pass_history()
def search(
    history: History,
    output: Output,
    query: tuple[str, ...],
    kinds: tuple[str, ...],
    project: str | None,
    agent: str | None,
    since: str | None,
    issue: str | None,
    limit: int,
) -> None:
    """Search prompts, answers, commands and tool output.

    All words must match, and the last one matches as a prefix. QUERY also supports "a phrase",
    -word, a OR b, re:PATTERN, and the filters kind:, agent:, project:, branch:, model:, tool:,
    file:, tag:, session:, issue:, host:, after:, before: and is:.
    """
    query_text = " ".join(query)
    filters = [("kind", kind) for kind in kinds]
    filters += build_search_filters(history, project=project, agent=agent, issue=issue, since=since)
    results = history.search.run_query(query_text, filters)
    # A snippet is a truncated text, so it is masked as it is built.
    hits = [
        (hit, results.get_snippet(hit, masked=output.masks_secrets))
        for hit in results.get_top_hits(limit)
    ]
    for warning in results.query.warnings:
        print_notice(warning)
    if output.as_json:
        output.print_json([serialize_hit(hit, snippet) for hit, snippet in hits])
        return
    _print_hits(output, history.stores.get_catalog(), hits)
    if not results.total:
        suggestion = history.search.find_spelling_suggestion(query_text)
        print_notice(f"no matches; did you mean: {suggestion}" if suggestion else "no matches")
    elif results.is_complete and results.total > len(hits):
        print_notice(f"{len(hits)} of {format_count(results.total, 'hit')}; --limit shows more")


def _print_hits(output: Output, catalog: Catalog, hits: list[tuple[SearchHit, Snippet]]) -> None:
    """Print `hits` grouped by thread, with the threads in the order of their best hits."""
    hits_by_thread: dict[str, list[tuple[SearchHit, Snippet]]] = {}
    for hit, snippet in hits:
        hits_by_thread.setdefault(hit.thread.id, []).append((hit, snippet))
    for thread_id, thread_hits in hits_by_thread.items():
        _print_thread_heading(output, catalog, catalog.resolve_thread(thread_id))
        for hit, snippet in thread_hits:
            label = f"✦ {hit.label}" if hit.is_model_generated else hit.label
            snippet_spans = _highlight_matches(snippet, output.width)
            output.print_spans((f"  {label:<8} ", NAME_STYLE), *snippet_spans)


def _print_thread_heading(output: Output, catalog: Catalog, thread: Thread) -> None:
    fields = (
        thread.agent,
        thread.project,
        catalog.format_host(thread),
        format_timestamp(thread.ended),
    )
    details = " · ".join(filter(None, fields))
    available_width = (output.width or _PIPED_WIDTH) - len(details) - _THREAD_ID_WIDTH
    title = output.truncate_line(thread.label, max(_MIN_TITLE_LENGTH, available_width))
    output.print_spans(
        (catalog.short_ids[thread.id], ID_STYLE), (f"  {title}", BOLD), (f"  {details}", DIM)
    )


def _highlight_matches(snippet: Snippet, width: int | None) -> list[tuple[str, Style]]:
    """Split the text of `snippet`, truncated to the terminal's `width`, into styled spans."""
    text = snippet.text[: width - _KIND_LABEL_WIDTH] if width else snippet.text
    spans = []
    position = 0
    for start, end in snippet.spans:
        if start >= position:
            spans.append((text[position:start], PLAIN))
            spans.append((text[start:end], _MATCH_STYLE))
            position = end
    spans.append((text[position:], PLAIN))
    return spans
