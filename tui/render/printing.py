"""Print transcripts and diffs to standard output, with the explorer's rendering."""

import sys
from collections.abc import Iterable, Sequence

from rich.color import ColorSystem
from rich.text import Text

from unspool.core.model.labels import format_price_note
from unspool.core.model.thread import BodyLoader
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.transcript import Transcript
from unspool.tui.render.header import render_header
from unspool.tui.render.lines import MEASURING_CONSOLE, Canvas, iter_lines, wrap_text
from unspool.tui.render.messages import is_message
from unspool.tui.render.palette import TERMINAL_PALETTE, make_style
from unspool.tui.render.row import ListRow
from unspool.tui.render.transcript_layout import build_transcript_rows
from unspool.tui.render.transcript_state import DetailLevel, TranscriptState
lazy from unspool.core.compare.diff import Diff
lazy from unspool.tui.render.diff_rows import build_file_rows, build_step_rows
lazy from unspool.tui.render.scorecard import render_scorecard

_PIPED_WIDTH = 120
_MIN_WIDTH = 40
_MAX_TRANSCRIPT_WIDTH = 170
_MAX_DIFF_WIDTH = 300


def print_transcript(
    transcript: Transcript,
    catalog: Catalog,
    load_body: BodyLoader,
    blobs: bool,
    width: int | None,
    colour: bool,
) -> None:
    """Print the header and the turns of `transcript`, with every message in full.

    With `blobs`, all items are included and expanded. `width` is the terminal's width, or None
    if the output is not a terminal.
    """
    thread = transcript.thread
    canvas = _create_canvas(width, colour, max_width=_MAX_TRANSCRIPT_WIDTH)
    state = TranscriptState(transcript, catalog, load_body)
    state.detail_level = DetailLevel.EVERYTHING if blobs else DetailLevel.CALLS
    state.expanded_keys = {
        (item.log, item.seq)
        for turn in transcript.turns
        for item in turn.items
        if blobs or is_message(item)
    }
    title = Text.assemble(
        (thread.title, make_style(bold=True)),
        (f"  {thread.id}", make_style(TERMINAL_PALETTE.muted)),
    )
    header = wrap_text(title, canvas.text_width)
    header += render_header(thread, transcript.context_sizes, catalog, canvas)
    _print_header(header, catalog, colour)
    _print_rows(build_transcript_rows(state), canvas, colour)


def print_diff(
    diff: Diff,
    catalog: Catalog,
    body_loaders: Sequence[BodyLoader],
    files: bool,
    blobs: bool,
    width: int | None,
    colour: bool,
) -> None:
    """Print the scorecard of `diff`, and then its steps or, with `files`, its edits by file.

    `body_loaders` has one loader for each side. With `blobs`, the items that differ are expanded.
    `width` is the terminal's width, or None if the output is not a terminal.
    """
    canvas = _create_canvas(width, colour, max_width=_MAX_DIFF_WIDTH)
    load_left_body, load_right_body = body_loaders
    sides = (
        TranscriptState(diff.left, catalog, load_left_body, shows_times=False),
        TranscriptState(diff.right, catalog, load_right_body, shows_times=False),
    )
    if files:
        rows = list(build_file_rows(diff, sides))
    else:
        rows = list(build_step_rows(diff, sides, shows_common_prefix=False))
    if blobs:
        for row in rows:
            for state, item in zip(sides, row.items, strict=True):
                if item and row.is_different:
                    state.expanded_keys.add((item.log, item.seq))
    scorecard = render_scorecard(diff, canvas, selected_side=None, is_expanded=True)
    _print_header(scorecard, catalog, colour)
    _print_rows(rows, canvas, colour)


def _create_canvas(width: int | None, colour: bool, max_width: int) -> Canvas:
    """Create a canvas that wraps only in a terminal, so that grep matches entire piped lines."""
    return Canvas(
        width=max(_MIN_WIDTH, min(width or _PIPED_WIDTH, max_width)),
        palette=TERMINAL_PALETTE,
        wraps=width is not None,
        highlights=colour,
    )


def _print_header(lines: list[Text], catalog: Catalog, colour: bool) -> None:
    """Print `lines`, the note on the source of the prices, and a blank line."""
    _print_lines(lines, colour)
    if price_note := format_price_note(catalog.manifest.price_table):
        _print_lines([Text(price_note, make_style(TERMINAL_PALETTE.muted))], colour)
    sys.stdout.write("\n")


def _print_rows(rows: Iterable[ListRow], canvas: Canvas, colour: bool) -> None:
    for row in rows:
        if row.gap:
            sys.stdout.write("\n" * row.gap)
        _print_lines(iter_lines(row.draw_lines(canvas)), colour)


def _print_lines(lines: Iterable[Text], colour: bool) -> None:
    for line in lines:
        if colour:
            # `Text.render` ignores the base style of a line without spans; `assemble` adds a span.
            segments = Text.assemble(line).render(MEASURING_CONSOLE, end="")
            output = "".join(
                style.render(text, color_system=ColorSystem.STANDARD) if style else text
                for text, style, _ in segments
            )
        else:
            output = line.plain.rstrip()
        sys.stdout.write(output + "\n")
