"""The Reports tab: the list of reports, and the chart and the table of the selected one."""

from collections.abc import Hashable
from functools import partial
from itertools import groupby
from typing import override

from msgspec.structs import replace
from rich.text import Text
from textual import on
from textual.content import Content

from unspool.core.common.formatting import format_count
from unspool.core.common.text import to_single_line
from unspool.core.readers.registry import AGENTS
from unspool.core.reports.cell_format import format_cell, format_column_heading
from unspool.core.reports.chart_data import build_chart_data
from unspool.core.reports.definition import ReportDefinition, ReportFilters
from unspool.core.reports.period import parse_period
from unspool.core.reports.result import ReportResult
from unspool.core.reports.writers import build_footnotes, format_report
from unspool.tui import keys
from unspool.tui.dialogs.prompts import InputDialog, prompt_for_filter
from unspool.tui.navigation import SearchRequested
from unspool.tui.notifications import show_notification
from unspool.tui.render.charts import render_bar_chart, render_heatmap
from unspool.tui.render.lines import Canvas, Lines, truncate_line, wrap_text
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow
from unspool.tui.render.session_rows import HeadingRow
from unspool.tui.screens.table_screen import TableScreen
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.panel import Panel
from unspool.tui.widgets.row_view import RowView
from unspool.tui.widgets.table import TableLayout
from unspool.tui.workers import WorkerGroup, background_task

_MIN_CHART_HEIGHT = 4
_MAX_CHART_HEIGHT = 12
_MAX_FOOTNOTE_LENGTH = 600
_DATE_RANGE_SEPARATOR = ".."


class ReportRow(ListRow, kw_only=False):
    """The title of one report."""

    definition: ReportDefinition

    @property
    @override
    def key(self) -> Hashable:
        return self.definition.name

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        return [truncate_line(Text(self.definition.title), canvas.width)]


class ReportList(RowView[ListRow]):
    """Lists the reports under their topics."""

    BINDINGS = [*keys.ACTIVATION]
    BORDER_TITLE = "Reports"


class ReportsScreen(TableScreen):
    """Runs the report under the list's cursor. The date, project and agent filters apply to all."""

    BINDINGS = [*keys.REPORTS]
    AUTO_FOCUS = "#reports"

    def __init__(self, state: ExplorerState) -> None:
        self.report_list = ReportList(id="reports")
        self._chart_panel = Panel(self._draw_chart, id="chart")
        self._footnote_panel = Panel(self._draw_footnotes, id="footnotes")
        super().__init__(
            state,
            sidebar_list=self.report_list,
            above_table=[self._chart_panel],
            below_table=[self._footnote_panel],
        )
        self.result: ReportResult | None = None
        self._definitions = state.history.reports.list_definitions()
        self._report_filters = ReportFilters()
        self._parameters_by_report: dict[str, dict[str, str]] = {}

    def on_mount(self) -> None:
        rows: list[ListRow] = []
        for topic, definitions in groupby(self._definitions, lambda definition: definition.topic):
            rows.append(HeadingRow(topic, gap=1 if rows else 0))
            rows += [ReportRow(definition) for definition in definitions]
        self.report_list.set_rows(rows)

    @property
    def current_definition(self) -> ReportDefinition:
        """The report under the list's cursor."""
        row = self.report_list.current_row
        return row.definition if isinstance(row, ReportRow) else self._definitions[0]

    def select_report(self, name: str, since: str | None = None) -> None:
        """Move to the report `name`. If `since` is set, it replaces the date range."""
        if since:
            self._report_filters = replace(self._report_filters, since=since, until=None)
        self.report_list.move_cursor(self.report_list.find_row_index(name) or 0)

    @override
    def load_data(self) -> None:
        self._run_report()

    @on(RowView.Highlighted, "#reports")
    def _run_highlighted_report(self) -> None:
        self._run_report()

    def _show_report_error(self, error: Exception) -> None:
        self.result = None
        self.table.show_message(self.state.recover_from_error(error))
        self._update_labels([self.current_definition.title], subtitle="")

    @background_task(WorkerGroup.LOAD, exclusive=True, on_error=_show_report_error)
    async def _run_report(self) -> None:
        definition = self.current_definition
        parameters = self._parameters_by_report.get(definition.name, {})
        filters = replace(self._report_filters, parameters=parameters)
        run_report = self.state.history.reports.run_report
        result = await self._executor.run_call(run_report, definition.name, filters)

        is_same_report = self.result is not None and self.result.definition.name == definition.name
        self.result = result
        headings = [format_column_heading(column) for column in result.table.columns]
        layout = TableLayout(result.table, headings, format_cell)
        self.table.show_table(layout, preserve_position=is_same_report)
        title_parts = [definition.title]
        if result.scope:
            title_parts.append(result.scope)
        if result.total_cost:
            title_parts.append(f"{format_cell('cost_usd', result.total_cost)} in all")
        row_count = format_count(len(result.table.rows), "row")
        self._update_labels(title_parts, subtitle=f"{row_count} · {result.elapsed_ms:.0f} ms")

    def _update_labels(self, title_parts: list[str], subtitle: str) -> None:
        self.main_pane.border_title = Content(to_single_line(" · ".join(title_parts)))
        self.main_pane.border_subtitle = Content(subtitle)
        self._chart_panel.redraw()
        self._footnote_panel.redraw()
        self.refresh_bindings()

    def _draw_chart(self, canvas: Canvas) -> list[Text]:
        """Return the report's description, and its chart if it has one and the screen is tall."""
        definition = self.result.definition if self.result else self.current_definition
        description = Text(definition.asks, make_style(canvas.palette.muted))
        lines = [*wrap_text(description, canvas.width), Text()]
        height = min(_MAX_CHART_HEIGHT, self.size.height // 3)
        if self.result is None or definition.chart is None or height < _MIN_CHART_HEIGHT:
            return lines
        chart_data = build_chart_data(self.result)
        if not chart_data:
            return lines
        if definition.chart.kind == "heatmap":
            lines += render_heatmap(chart_data, canvas)
        else:
            lines += render_bar_chart(chart_data, canvas, height)
        lines.append(Text())
        return lines

    def _draw_footnotes(self, canvas: Canvas) -> list[Text]:
        footnotes = build_footnotes(self.result) if self.result else []
        text = to_single_line(" ".join(footnotes), _MAX_FOOTNOTE_LENGTH)
        return wrap_text(Text(text, make_style(canvas.palette.muted, italic=True)), canvas.width)

    @override
    def get_export_name(self) -> str:
        return self.current_definition.name

    @override
    def format_table(self, format_name: str) -> str:
        result = self.result
        if result is None:
            return ""
        return format_report(replace(result, table=result.table.mask_secrets()), format_name)

    @on(RowView.Activated, "#reports")
    def _focus_table(self) -> None:
        self.set_focus(self.table.body)

    @on(RowView.Activated, "#table")
    def _open_row_sessions(self) -> None:
        """Open the thread that the row names, or else search for the sessions that it counts."""
        if self.state.catalog.find_thread_in_row(self.get_row_values()):
            self.open_row_transcript()
            return
        row = self.table.body.current_row
        query = self.result.build_session_query(row.values) if self.result and row else None
        if query:
            self.post_message(SearchRequested(query))
        else:
            show_notification(self, "This row covers all sessions.")

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "edit_parameters":
            return bool(self.current_definition.parameters)
        return super().check_action(action, parameters)

    def action_edit_dates(self) -> None:
        filters = self._report_filters
        date_range = str(filters.since or "")
        if filters.until is not None:
            date_range += f"{_DATE_RANGE_SEPARATOR}{filters.until}"
        hint = "7d, this week, 2027-01-01, 2026-11..2026-12, or all. Empty is the default."
        dialog = InputDialog("Dates", on_submit=self._set_date_range, hint=hint, value=date_range)
        self.app.push_screen(dialog)

    def _set_date_range(self, date_range: str) -> None:
        since, _, until = date_range.partition(_DATE_RANGE_SEPARATOR)
        filters = replace(
            self._report_filters, since=since.strip() or None, until=until.strip() or None
        )
        parse_period(filters, default_days=None)  # raises `BadInput`, which the dialog shows
        self._report_filters = filters
        self._run_report()

    @background_task(WorkerGroup.ACTION)
    async def action_pick_project(self) -> None:
        project = await prompt_for_filter(
            self.app,
            "Project",
            self.state.catalog.projects,
            no_filter_label="All projects",
            current_value=self._report_filters.project,
        )
        self._report_filters = replace(self._report_filters, project=project)
        self._run_report()

    @background_task(WorkerGroup.ACTION)
    async def action_pick_agent(self) -> None:
        agent = await prompt_for_filter(
            self.app,
            "Agent",
            list(AGENTS),
            no_filter_label="All agents",
            current_value=self._report_filters.agent,
        )
        self._report_filters = replace(self._report_filters, agent=agent)
        self._run_report()

    @background_task(WorkerGroup.ACTION)
    async def action_edit_parameters(self) -> None:
        """Prompt for each parameter of the report in turn, until the user cancels one."""
        definition = self.current_definition
        values = self._parameters_by_report.setdefault(definition.name, {})

        def set_value(name: str, text: str) -> None:
            definition.parse_arguments({name: text.strip()})  # raises `BadInput` if it is invalid
            values[name] = text.strip()

        for parameter in definition.parameters:
            dialog = InputDialog(
                parameter.name,
                on_submit=partial(set_value, parameter.name),
                hint=parameter.description,
                value=values.get(parameter.name, str(parameter.default)),
            )
            if not await self.app.push_screen_wait(dialog):
                break
        self._run_report()
