"""The `report` command."""

from functools import wraps
from typing import Any

import click
from msgspec.structs import replace

from unspool.cli.completion import complete_report
from unspool.cli.invocation import (
    CommandFunction,
    TargetAccess,
    exit_with_failure,
    get_invocation,
    pass_history,
    project_option,
)
from unspool.cli.output import BOLD, DIM, NAME_STYLE, Output, print_notice
from unspool.core.common.text import sanitise_text
from unspool.core.errors import BadInput, CacheDamaged, UnspoolError
from unspool.core.history import History
from unspool.core.readers.registry import AGENTS
from unspool.core.reports import writers
from unspool.core.reports.cell_format import format_cell, format_column_heading
from unspool.core.reports.definition import (
    ReportDefinition,
    ReportFilters,
    get_report_definition,
    split_filters_by_report,
)
from unspool.core.reports.period import parse_period
from unspool.core.reports.result import ReportResult
lazy from unspool.core.model.table import Table


def _skip_sync_when_listing(command: CommandFunction) -> CommandFunction:
    """Disable the sync if `command` will only list the reports, which needs no history."""

    @wraps(command)
    def wrapper(**options: Any) -> None:
        if not (options["arguments"] or options["run_all"]):
            get_invocation().no_sync = True
        command(**options)

    return wrapper


@click.command()
@click.argument(
    "arguments", nargs=-1, metavar="[NAME] [PARAMETER=VALUE]...", shell_complete=complete_report
)
@click.option("--all", "run_all", is_flag=True, help="Run every report.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", *writers.TABLE_WRITERS], case_sensitive=False),
    default="table",
    show_default=True,
    help="The output format.",
)
@click.option("--since", metavar="DATE", help='Start at this date or age (30d), or "all".')
@click.option("--until", metavar="DATE", help="End at this date, inclusive.")
@project_option
@click.option(
    "--agent", type=click.Choice(list(AGENTS), case_sensitive=False), help="Use only this agent."
)
@click.option(
    "--tz", metavar="ZONE", help="Use this time zone for days and hours, such as Europe/Paris."
)
@_skip_sync_when_listing
@pass_history(target_access=TargetAccess.DIRECT)
def report(
    history: History,
    output: Output,
    arguments: tuple[str, ...],
    run_all: bool,
    output_format: str,
    since: str | None,
    until: str | None,
    project: str | None,
    agent: str | None,
    tz: str | None,
) -> None:
    """Run a report on cost, tokens, tools or time.

    Without a NAME, list the reports.
    """
    if output.as_json:
        output_format = "json"
    if not (arguments or run_all):
        _print_definitions(output, history.reports.list_definitions(), output_format)
        return
    names = [argument for argument in arguments if "=" not in argument]
    if len(names) != (0 if run_all else 1):
        raise click.UsageError("expected one NAME or --all, and parameters as PARAMETER=VALUE")
    filters = ReportFilters(
        since=since,
        until=until,
        project=history.sessions.resolve_project(project).path if project else None,
        agent=agent,
        tz=tz,
        parameters=dict(argument.split("=", 1) for argument in arguments if "=" in argument),
        is_exact=True,
    )
    try:
        parse_period(filters, default_days=None)  # validates the dates and the time zone
        if run_all:
            definitions = history.reports.list_definitions()
        else:
            definitions = [get_report_definition(names[0])]
        filters_by_report = split_filters_by_report(definitions, filters)
    except BadInput as error:
        raise click.UsageError(str(error)) from None
    if run_all:
        _run_all_reports(history, output, filters_by_report, output_format)
    else:
        result = history.reports.run_report(names[0], filters_by_report[names[0]])
        _print_result(output, result, output_format)


def _print_definitions(
    output: Output, definitions: list[ReportDefinition], output_format: str
) -> None:
    if output_format == "json":
        output.print_json([_serialize_definition(definition) for definition in definitions])
        return
    columns = ["name", "topic", "asks", "parameters"]
    rows: list[tuple[Any, ...]] = []
    for definition in definitions:
        defaults = (f"{parameter.name}={parameter.default}" for parameter in definition.parameters)
        rows.append((definition.name, definition.topic, definition.asks, " ".join(defaults)))
    if output_format == "table":
        output.print_table([column.upper() for column in columns], rows, styles=(NAME_STYLE, DIM))
    else:
        output.print_premasked(writers.TABLE_WRITERS[output_format](Table(columns, rows)))


def _serialize_definition(definition: ReportDefinition) -> dict[str, object]:
    return {
        "name": definition.name,
        "title": definition.title,
        "topic": definition.topic,
        "asks": definition.asks,
        "caveat": definition.caveat,
        "parameters": definition.parameters,
    }


def _run_all_reports(
    history: History,
    output: Output,
    filters_by_report: dict[str, ReportFilters],
    output_format: str,
) -> None:
    """Run and print every report. A failure sets the exit status, but does not stop the others."""
    results = []
    failures = []
    for name, filters in filters_by_report.items():
        try:
            results.append(history.reports.run_report(name, filters))
        except CacheDamaged:
            raise
        except (UnspoolError, OSError) as error:
            print_notice(str(error))
            failures.append({"name": name, "error": str(error)})
    if output_format == "json":
        output.print_json([*map(writers.serialize_report, results), *failures])
    else:
        for result in results:
            if output_format == "csv":
                output.print_line(result.definition.name)
            _print_result(output, result, output_format)
            output.print_line()
    if failures:
        exit_with_failure()


def _print_result(output: Output, result: ReportResult, output_format: str) -> None:
    if output_format == "json":
        output.print_json(writers.build_export_table(result).to_dicts())
        return
    # The writers truncate and escape cells, so the table is masked first.
    result = replace(result, table=output.mask_secrets(result.table))
    if output_format != "table":
        output.print_premasked(sanitise_text(writers.format_report(result, output_format)))
        return
    details = ", ".join(filter(None, (result.scope, f"{result.elapsed_ms:.0f} ms")))
    output.print_spans((result.definition.title, BOLD), (f"  {details}", DIM))
    _print_result_table(output, result.table)
    for footnote in writers.build_footnotes(result):
        output.print_line(footnote, DIM)


def _print_result_table(output: Output, table: Table) -> None:
    """Print `table`. A single row with multi-line text is printed as one field after another."""
    headings = [format_column_heading(column).upper() for column in table.columns]
    if not table.rows:
        output.print_line("Nothing to show.")
    elif len(table.rows) == 1 and any("\n" in str(value) for value in table.rows[0]):
        for heading, column, value in zip(headings, table.columns, table.rows[0], strict=True):
            text = value if isinstance(value, str) else format_cell(column, value)
            if "\n" in text:
                output.print_line(f"{heading}:\n{text.rstrip()}")
            else:
                output.print_line(f"{heading}: {text}")
    else:
        numeric_columns = writers.detect_numeric_columns(table)
        output.print_table(headings, writers.format_rows(table), numeric_columns=numeric_columns)
