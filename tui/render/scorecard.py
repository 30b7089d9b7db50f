"""Render the scorecard: the totals of both threads, shown above a diff."""

from msgspec.structs import replace
from rich.text import Text

from unspool.core.common.formatting import (
    format_compact_number,
    format_count,
    format_duration,
    format_model_name,
)
from unspool.core.common.text import to_single_line
from unspool.core.compare.diff import Diff
from unspool.core.compare.pairs import Relation
from unspool.core.compare.scorecard import Score
from unspool.core.model.thread import Thread
from unspool.tui.render.diff_rows import get_side_canvas, is_unified, render_side_by_side
from unspool.tui.render.header import render_badges, render_cost
from unspool.tui.render.lines import Canvas, iter_lines, join_texts, truncate_line, wrap_text
from unspool.tui.render.palette import Palette, make_style


def render_scorecard(
    diff: Diff, canvas: Canvas, selected_side: int | None, is_expanded: bool
) -> list[Text]:
    """Render the scorecard of `diff`. Long lines wrap if `is_expanded`, and are otherwise cut.

    `selected_side` is 0 for the left side, 1 for the right side, or None.
    """
    palette = canvas.palette
    side_canvas = get_side_canvas(canvas)
    transcripts = (diff.left, diff.right)
    scores = (diff.scorecard.left, diff.scorecard.right)
    sides = []
    for side_index, score in enumerate(scores):
        # Names come from the transcript's thread, because only that copy has been masked.
        scored_thread = diff.scored_threads[side_index]
        thread = replace(
            transcripts[side_index].thread, totals=scored_thread.totals, badges=scored_thread.badges
        )
        side_lines = [
            _render_title(thread, palette, is_selected=side_index == selected_side),
            _render_totals(thread, score, palette),
            _render_outcomes(thread, score, palette),
        ]
        if is_expanded or not is_unified(canvas):
            side_lines += _render_exclusive_names(score, palette)
        sides.append(_fit_lines(side_lines, side_canvas, is_expanded))

    # Stacked sides are both shown only if their relation is not SAME.
    relation = Relation.CHANGED if is_unified(canvas) else Relation.SAME
    lines = list(iter_lines(render_side_by_side(sides[0], sides[1], relation, canvas)))
    if diff.scorecard.tools:
        lines += _fit_lines([_render_call_counts(diff, palette)], canvas, is_expanded)
    if diff.is_scored_from_fork_point:
        lines.append(Text("counted from the fork point", make_style(palette.muted, italic=True)))
    return lines


def _fit_lines(lines: list[Text], canvas: Canvas, is_expanded: bool) -> list[Text]:
    if is_expanded:
        return [segment for line in lines for segment in wrap_text(line, canvas.text_width)]
    return [truncate_line(line, canvas.width) for line in lines]


def _render_title(thread: Thread, palette: Palette, is_selected: bool) -> Text:
    muted = make_style(palette.muted)
    if is_selected:
        label = Text(f"● {thread.label}", make_style(palette.accent, bold=True))
    else:
        label = Text(thread.label, make_style(bold=True))
    return join_texts(
        label,
        Text(thread.agent, palette.get_agent_style(thread.agent)),
        Text(to_single_line(format_model_name(thread.model or ""), 40), muted),
        style=muted,
    )


def _render_totals(thread: Thread, score: Score, palette: Palette) -> Text:
    return join_texts(
        Text(format_duration(score.duration_ms)),
        Text(format_count(score.turns, "turn")),
        Text(f"{format_compact_number(score.tokens)} tokens"),
        render_cost(thread.totals, palette),
        Text(format_count(score.tool_calls, "call")),
        style=make_style(palette.muted),
    )


def _render_outcomes(thread: Thread, score: Score, palette: Palette) -> Text:
    muted = make_style(palette.muted)
    red = make_style(palette.red)
    errors = f"{format_count(score.tool_errors, 'error')} ({score.error_rate:.0%})"
    return join_texts(
        Text(errors, red if score.tool_errors else muted),
        Text(format_count(score.corrections, "correction"), red if score.corrections else muted),
        *render_badges(thread, palette, with_corrections=False),
        style=muted,
    )


def _render_exclusive_names(score: Score, palette: Palette) -> list[Text]:
    """Render a line with the skills and programs that only this side used, if there are any."""
    names = [f"/{skill}" for skill in score.only_skills]
    names += score.only_programs
    if not names:
        return []
    text = " ".join(to_single_line(name, 40) for name in names)
    return [Text.assemble(("only here  ", make_style(palette.muted)), text)]


def _render_call_counts(diff: Diff, palette: Palette) -> Text:
    counts = []
    for tool in diff.scorecard.tools:
        style = make_style(palette.accent if tool.change else palette.muted)
        name = to_single_line(tool.name, 30)
        counts.append(Text.assemble(name, (f" {tool.left}→{tool.right}", style)))
    heading = ("calls  ", make_style(palette.muted))
    return Text.assemble(heading, join_texts(*counts, separator="  "))
