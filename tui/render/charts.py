"""Draw charts with block characters. Each series has its own fill, so colour is optional."""

from itertools import accumulate, batched
from math import ceil
from statistics import fmean

from rich.style import Style
from rich.text import Text

from unspool.core.reports.cell_format import format_cell
from unspool.core.reports.chart_data import ChartData
from unspool.tui.render.lines import Canvas, align_ends, join_texts, truncate_line
from unspool.tui.render.palette import Palette, make_style

_SERIES_FILLS = "█▓▒░"
# The glyph for a cell that is filled by 0 to 8 eighths.
_VERTICAL_EIGHTHS = " ▁▂▃▄▅▆▇█"
_HORIZONTAL_EIGHTHS = " ▖▖▖▖▖▆▆▆"
_HEAT_LEVELS = "·░▒▓█"
_AXIS_WIDTH = 10


def render_bar_chart(chart: ChartData, canvas: Canvas, height: int) -> list[Text]:
    """Render `chart` in at most `height` lines, with a legend if it has several series.

    Bars are horizontal, unless the chart is a sequence with more bars than `height`.
    """
    has_legend = len(chart.series) > 1
    plot_height = height - 1 if has_legend else height
    if chart.is_sequence and len(chart.bars) > height:
        lines = _render_vertical_bars(chart, canvas, plot_height)
    else:
        lines = _render_horizontal_bars(chart, canvas, plot_height)
    if has_legend:
        legend = zip(chart.series, _SERIES_FILLS, _get_series_styles(canvas.palette), strict=False)
        entries = [Text.assemble((fill, style), f" {name}") for name, fill, style in legend]
        lines.append(join_texts(*entries, separator="  "))
    return [truncate_line(line, canvas.width) for line in lines]


def render_heatmap(chart: ChartData, canvas: Canvas) -> list[Text]:
    """Render `chart` as a grid with one row for each bar and one column for each series."""
    palette = canvas.palette
    muted = make_style(palette.muted)
    cell_width = max(1, min(3, (canvas.width - 4) // len(chart.series)))
    max_value = max(max(values) for _, values in chart.bars)
    column_labels = "".join(name.ljust(3 * cell_width) for name in chart.series[::3])
    lines = [Text(f"    {column_labels}", muted)]
    for label, values in chart.bars:
        line = Text.assemble((f"{label[:3]:<4}", muted))
        for value in values:
            if value > 0:
                level = max(1, round(value / max_value * (len(_HEAT_LEVELS) - 1)))
                line.append(_HEAT_LEVELS[level] * cell_width, make_style(palette.accent))
            else:
                line.append(_HEAT_LEVELS[0].ljust(cell_width), make_style(palette.faint))
        lines.append(line)
    legend = f"    {_HEAT_LEVELS[1:]} up to {_format_value(chart, max_value)} {chart.column}"
    lines.append(Text(legend, muted))
    return [truncate_line(line, canvas.width) for line in lines]


def _get_series_styles(palette: Palette) -> list[Style]:
    colours = (palette.accent, palette.blue, palette.green, palette.purple)
    return [make_style(colour) for colour in colours]


def _format_value(chart: ChartData, value: float) -> str:
    return format_cell(chart.column, int(value) if value.is_integer() else value)


def _build_bar_cells(
    values: list[float], cells_per_unit: float, eighths: str, palette: Palette
) -> list[tuple[str, Style]]:
    """Return the glyph and style of each cell of a stacked bar, starting from its base.

    A bar with one series ends in a partial cell from `eighths`. A positive total has at least
    one cell.
    """
    styles = _get_series_styles(palette)
    series_ends = [total * cells_per_unit for total in accumulate(values)]
    length = series_ends[-1]
    if len(values) == 1:
        min_eighths = 1 if values[0] > 0 else 0
        full_count, remainder = divmod(max(round(length * 8), min_eighths), 8)
        glyphs = eighths[8] * full_count + eighths[remainder].strip()
        return [(glyph, styles[0]) for glyph in glyphs]
    min_cell_count = 1 if length > 0 else 0
    dominant_series = values.index(max(values))
    cells = []
    for cell_index in range(max(round(length), min_cell_count)):
        # A cell belongs to the series that covers its centre.
        series = next(
            (index for index, end in enumerate(series_ends) if end > cell_index + 0.5),
            dominant_series,
        )
        cells.append((_SERIES_FILLS[series], styles[series]))
    return cells


def _render_horizontal_bars(chart: ChartData, canvas: Canvas, height: int) -> list[Text]:
    bars = chart.bars[:height]
    muted = make_style(canvas.palette.muted)
    label_width = min(max(Text(label).cell_len for label, _ in bars), canvas.width // 3)
    max_bar_width = max(4, min(canvas.width - label_width - 12, 70))
    max_total = max(sum(values) for _, values in bars) or 1
    cells_per_unit = max_bar_width / max_total
    lines = []
    for label, values in bars:
        label_text = Text(label)
        label_text.truncate(label_width, overflow="ellipsis", pad=True)
        cells = _build_bar_cells(values, cells_per_unit, _HORIZONTAL_EIGHTHS, canvas.palette)
        total = f" {_format_value(chart, sum(values))}"
        lines.append(Text.assemble(label_text, " ", *cells, (total, muted)))
    return lines


def _render_vertical_bars(chart: ChartData, canvas: Canvas, height: int) -> list[Text]:
    """Render one column for each bar or, if they do not fit, for the mean of several bars."""
    palette = canvas.palette
    muted = make_style(palette.muted)
    plot_width = canvas.width - _AXIS_WIDTH
    bars_per_column = ceil(len(chart.bars) / max(1, plot_width))
    bar_values = [values for _, values in chart.bars]
    column_values = [
        [fmean(series_values) for series_values in zip(*batch, strict=True)]
        for batch in batched(bar_values, bars_per_column, strict=False)
    ]
    column_pitch = max(1, min(4, plot_width // len(column_values)))
    column_gap = 1 if column_pitch > 1 else 0
    max_total = max(sum(values) for values in column_values) or 1
    row_count = max(1, height - 1)
    columns = [
        _build_bar_cells(values, row_count / max_total, _VERTICAL_EIGHTHS, palette)
        for values in column_values
    ]

    lines = []
    for row in reversed(range(row_count)):
        axis_label = _format_value(chart, max_total) if row == row_count - 1 else ""
        line = Text.assemble(
            (f"{axis_label:>{_AXIS_WIDTH - 2}} ", muted), ("│", make_style(palette.faint))
        )
        for cells in columns:
            glyph, style = cells[row] if row < len(cells) else (" ", muted)
            line.append((glyph * (column_pitch - column_gap)).ljust(column_pitch), style)
        lines.append(line)

    first_label = chart.bars[0][0]
    if bars_per_column > 1:
        first_label += f" (means of {bars_per_column})"
    labels_width = max(24, column_pitch * len(columns) - column_gap)
    labels = align_ends(Text(first_label, muted), Text(chart.bars[-1][0], muted), labels_width)
    lines.append(Text.assemble(" " * _AXIS_WIDTH, labels))
    return lines
