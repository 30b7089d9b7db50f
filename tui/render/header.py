"""Render a thread's header, and the badges and state labels that the session list shares."""

from itertools import pairwise

from rich.text import Text

from unspool.core.common.formatting import (
    format_compact_number,
    format_count,
    format_duration,
    format_model_name,
)
from unspool.core.common.text import to_single_line
from unspool.core.model.labels import format_cost
from unspool.core.model.thread import Thread, Totals
from unspool.core.sessions.catalog import Catalog, Session
from unspool.tui.render.annotations import add_note_lines, render_llm_text, render_tags
from unspool.tui.render.lines import (
    Canvas,
    LineStack,
    align_ends,
    iter_lines,
    join_texts,
    truncate_line,
    wrap_text,
)
from unspool.tui.render.palette import Palette, make_style

_SPARKLINE_GLYPHS = "▁▂▃▄▅▆▇█"
_MAX_SPARKLINE_WIDTH = 24
_MIN_WIDTH_FOR_CALL_COUNT = 70
_MAX_GIST_LINES = 3


def format_sparkline(values: list[int], width: int) -> str:
    """Return at most `width` bars, each showing the maximum of one bucket of `values`.

    The result is empty if there would be fewer than two bars, or if all values are zero.
    """
    bar_count = min(width, len(values))
    max_value = max(values, default=0)
    if bar_count < 2 or not max_value:
        return ""
    boundaries = [index * len(values) // bar_count for index in range(bar_count + 1)]
    maxima = (max(values[start:end]) for start, end in pairwise(boundaries))
    max_level = len(_SPARKLINE_GLYPHS) - 1
    return "".join(_SPARKLINE_GLYPHS[round(value / max_value * max_level)] for value in maxima)


def render_state_labels(thread: Thread, palette: Palette) -> Text:
    """Render the labels `gone` and `archived`, each only if it applies to `thread`."""
    return join_texts(
        Text("gone", make_style(palette.red, italic=True)) if thread.gone else None,
        Text("archived", make_style(palette.muted, italic=True)) if thread.archived else None,
        separator=" ",
    )


def render_cost(totals: Totals, palette: Palette) -> Text:
    """Render the cost of `totals` in green."""
    return Text(format_cost(totals), make_style(palette.green))


def render_badges(
    subject: Thread | Session, palette: Palette, with_corrections: bool = True
) -> list[Text]:
    """Render the outcomes of `subject`, such as tests and commits, in order of importance."""
    totals = subject.totals
    badges = subject.badges
    muted = make_style(palette.muted)
    texts = []
    if test_run := badges.last_test:
        if test_run.failed:
            texts.append(Text(f"✗ {test_run.failed} failed", make_style(palette.red)))
        else:
            texts.append(Text("✓ tests", make_style(palette.green)))
    if numbers := badges.pull_requests:
        label = f"PR {numbers[0]}" if len(numbers) == 1 else f"{len(numbers)} PRs"
        texts.append(Text(label, make_style(palette.purple)))
    if totals.commits:
        texts.append(Text(format_count(totals.commits, "commit"), muted))
    if totals.corrections and with_corrections:
        texts.append(Text(format_count(totals.corrections, "correction"), muted))
    if tasks := badges.tasks:
        texts.append(Text(f"{tasks.done}/{tasks.total} tasks", muted))
    return texts


def render_header(
    thread: Thread, context_sizes: list[int], catalog: Catalog, canvas: Canvas
) -> list[Text]:
    """Render two lines of metadata and totals, followed by the thread's gist and note if any.

    `context_sizes` are token counts in order of time, and are drawn as a sparkline.
    """
    lines = [
        _render_metadata_line(thread, catalog, canvas),
        _render_totals_line(thread, context_sizes, canvas),
    ]
    if summary := catalog.summaries.get(thread.id):
        stale_notice = "" if summary.is_current(thread) else ", before the latest changes"
        gist = f"{summary.gist} (written by {summary.model}{stale_notice})"
        gist_lines = wrap_text(render_llm_text(gist, canvas.palette), canvas.text_width)
        lines += gist_lines[:_MAX_GIST_LINES]
    if note := catalog.get_note("thread", thread.id):
        note_lines = LineStack()
        add_note_lines(to_single_line(note, 2 * canvas.width), canvas, note_lines)
        # The slice removes the indentation that a note has inside a transcript.
        lines += (truncate_line(line[2:], canvas.width) for line in iter_lines(note_lines))
    return lines


def _render_metadata_line(thread: Thread, catalog: Catalog, canvas: Canvas) -> Text:
    palette = canvas.palette
    muted = make_style(palette.muted)
    project = Text.assemble((thread.project, make_style(palette.blue)))
    if host := catalog.format_host(thread):
        project.append(f"@{host}", muted)
    metadata = join_texts(
        Text(thread.agent, palette.get_agent_style(thread.agent)),
        project,
        Text(to_single_line(thread.branch or "", 40), muted),
        Text(to_single_line(format_model_name(thread.model or ""), 40), muted),
        render_state_labels(thread, palette),
        style=muted,
    )
    tags = render_tags(catalog.get_subject_tags("thread", thread.id), palette)
    for badge in render_badges(thread, palette):
        if metadata.cell_len + tags.cell_len + badge.cell_len + 6 <= canvas.width:
            metadata = join_texts(metadata, badge, style=muted)
    return align_ends(metadata, tags, canvas.width)


def _render_totals_line(thread: Thread, context_sizes: list[int], canvas: Canvas) -> Text:
    muted = make_style(canvas.palette.muted)
    totals = Text("" if thread.pending else _format_totals(thread, canvas.width), muted)
    sparkline_width = max(0, min(_MAX_SPARKLINE_WIDTH, canvas.width - totals.cell_len - 16))
    chart = Text()
    if sparkline := format_sparkline(context_sizes, sparkline_width):
        chart.append("context ", muted)
        chart.append(sparkline, make_style(canvas.palette.cyan))
        chart.append(f" {format_compact_number(max(context_sizes))}", muted)
    return align_ends(totals, chart, canvas.width)


def _format_totals(thread: Thread, width: int) -> str:
    totals = thread.totals
    parts = [format_count(totals.turns, "turn")]
    if width >= _MIN_WIDTH_FOR_CALL_COUNT:
        parts.append(format_count(totals.tool_calls, "call"))
    duration_ms = (thread.ended or 0) - thread.started if thread.started else 0
    if duration_ms >= 1000:
        parts.append(format_duration(duration_ms))
    if totals.total_tokens:
        parts.append(f"{format_compact_number(totals.total_tokens)} tokens")
    if cost := format_cost(totals):
        parts.append(cost)
    return " · ".join(parts)
