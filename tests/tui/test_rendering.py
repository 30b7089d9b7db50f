"""Rendering to Rich lines, without a running app."""

from functools import partial

import pytest

from tests.support.recordings import STORES, install_store
from unspool.core.reports.chart_data import ChartData
from unspool.tui.render.charts import render_bar_chart
from unspool.tui.render.lines import Canvas, iter_lines
from unspool.tui.render.markdown import render_markdown
from unspool.tui.render.palette import DARK_PALETTE
from unspool.tui.render.transcript_layout import build_transcript_rows
from unspool.tui.render.transcript_state import DetailLevel, TranscriptState


def test_markdown_renders_lists_quotes_tables_and_code():
    text = "# T\n\n- `a` **b**\n  1. c\n\n> Vec<String>\n\n"
    text += "|x|y|\n|-|-|\n|1|22|\n\n```py\nif x:\n\ty\n```"
    lines = iter_lines(render_markdown(text, Canvas(30, DARK_PALETTE)))
    assert "\n".join(line.plain.rstrip() for line in lines).split("\n\n") == [
        "T",
        "• a b\n  1. c",
        "▏ Vec<String>",
        "x  y\n─  ──\n1  22",
        "  if x:\n      y",
    ]


@pytest.mark.parametrize("store", STORES)
def test_every_recorded_item_renders_within_width(
    store, recordings_directory, install_history, history
):
    install_store(install_history, recordings_directory, store)
    history.sync.run_sync()
    catalog = history.stores.get_catalog()
    canvas = Canvas(72, DARK_PALETTE)
    drawn_count = 0
    for thread in catalog.threads.values():
        transcript = history.sessions.load_transcript(thread)
        state = TranscriptState(
            transcript, catalog, partial(history.sessions.read_body, transcript)
        )
        state.detail_level = DetailLevel.EVERYTHING
        state.shows_inherited = True
        item_keys = {(item.log, item.seq) for turn in transcript.turns for item in turn.items}
        rows = build_transcript_rows(state)
        assert item_keys <= {row.key for row in rows}
        for expanded_keys in (set(), item_keys):
            state.expanded_keys = expanded_keys
            for row in rows:
                lines = row.draw_lines(canvas)
                assert len(lines), row.key
                # Lines are rendered on demand and independently, so a sample is enough.
                for index in range(0, len(lines), 1 + len(lines) // 6):
                    assert lines[index].cell_len <= canvas.width, lines[index].plain
                drawn_count += 1
    assert drawn_count


def test_small_chart_averages_days_instead_of_dropping_them():
    days = [(f"day{n}", [9.0 * (n == 0)]) for n in range(90)]
    lines = render_bar_chart(ChartData("cost_usd", [""], days, True), Canvas(40, DARK_PALETTE), 6)
    assert lines[0].plain.strip() == "$3.00 │█"
    assert lines[-1].plain.split() == ["day0", "(means", "of", "3)", "day89"]
