"""Parse the report definitions in `definitions/`, and validate the arguments of a report.

docs/reports.md describes the header of a definition.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Literal
lazy from difflib import get_close_matches

from msgspec import Struct, field
from msgspec.structs import replace

from unspool.core.errors import BadInput
from unspool.core.reports.sql_files import SqlFile, load_sql_files

REPORT_TOPICS = ("Cost", "Tokens", "Work", "Tools", "Time", "Health")

_PARAMETER_PATTERN = re.compile(r"(\w+) *=(.*?)\|(.+)")
_INTEGER_PATTERN = re.compile(r"[0-9]{1,9}")
_TABLE_REFERENCE_PATTERN = re.compile(r"\b(?:FROM|JOIN)\s+([a-z_]+)\b(?![.(])")
_CTE_NAME_PATTERN = re.compile(r"\b([a-z_]+)(?:\([^()]*\))? AS (?:(?:NOT )?MATERIALIZED )?\(")
_MAX_SUGGESTIONS = 3


class ReportParameter(Struct, frozen=True):
    """A `$name` in a report's SQL that the user can set."""

    name: str
    default: int | str  # its type is the parameter's type
    description: str = field(name="about")

    def parse_value(self, raw_value: int | str) -> int | str:
        """Convert `raw_value` to the type of `default`, or raise `BadInput`."""
        text = str(raw_value).encode(errors="replace").decode()  # replaces lone surrogates
        if isinstance(self.default, str):
            return text
        if not _INTEGER_PATTERN.fullmatch(text):
            raise BadInput(
                f"cannot set {self.name} to {text!r}; expected a whole number of up to 9 digits"
            )
        return int(text)


class ChartDefinition(Struct, frozen=True):
    """The result columns that a chart displays. Rows with the same label and series are summed."""

    kind: Literal["bars", "heatmap"]
    label: str  # names a bar, or a heatmap's row
    value: str
    series: str | None = None  # names a segment of a stacked bar, or a heatmap's column


class ReportDefinition(Struct, frozen=True):
    """A report's SQL and the fields of its header."""

    name: str
    title: str
    topic: str
    asks: str  # the question that the report answers
    caveat: str  # the limits of its numbers
    parameters: list[ReportParameter]
    chart: ChartDefinition | None
    sql: str

    def list_table_names(self) -> list[str]:
        """Return the views and input tables that `sql` reads without a schema prefix, sorted.

        DuckDB's parser would add about 7 ms to every report, so this uses regular expressions.
        A test compares the two for every definition.
        """
        references = set(_TABLE_REFERENCE_PATTERN.findall(self.sql))
        return sorted(references - set(_CTE_NAME_PATTERN.findall(self.sql)))

    def parse_arguments(self, raw_values: Mapping[str, int | str]) -> dict[str, int | str]:
        """Return a value for every parameter, from `raw_values` or else from its default."""
        values = {
            parameter.name: parameter.parse_value(raw_values.get(parameter.name, parameter.default))
            for parameter in self.parameters
        }
        if unknown_names := sorted(raw_values.keys() - values.keys()):
            expected = f"one of: {', '.join(values)}" if values else "no parameters"
            raise BadInput(
                f"unknown parameter {unknown_names[0]!r} of report {self.name}; expected {expected}"
            )
        return values


class ReportFilters(Struct, frozen=True):
    """The user's arguments for a report. A date is user input or Unix milliseconds."""

    since: str | int | None = None  # "all" overrides the setting `report_days`
    until: str | int | None = None  # includes the day, week or month that it names
    project: str | None = None
    agent: str | None = None
    tz: str | None = None  # such as Europe/Paris; None is the local time zone
    parameters: Mapping[str, int | str] = {}
    is_exact: bool = False  # whether `project` is the full path of one project


@cache
def load_report_definitions() -> list[ReportDefinition]:
    """Return all report definitions, sorted by topic and then by name."""
    definitions = map(_parse_definition, load_sql_files("definitions"))
    return sorted(definitions, key=lambda report: (REPORT_TOPICS.index(report.topic), report.name))


def get_report_definition(name: str) -> ReportDefinition:
    """Return the report called `name`, or raise `BadInput` with the most similar names."""
    definitions = {definition.name: definition for definition in load_report_definitions()}
    if name in definitions:
        return definitions[name]
    suggestions = [candidate for candidate in definitions if name in candidate]
    if not suggestions:
        suggestions = get_close_matches(name, definitions)
    if suggestions:
        fix = f"did you mean {' or '.join(suggestions[:_MAX_SUGGESTIONS])}?"
    else:
        fix = "run `unspool report` for the list"
    raise BadInput(f"unknown report {name!r}; {fix}")


def split_filters_by_report(
    reports: list[ReportDefinition], filters: ReportFilters
) -> dict[str, ReportFilters]:
    """Map each report name to `filters`, restricted to the parameters that the report declares.

    Raise `BadInput` for an invalid value, or a parameter that none of `reports` declares.
    """
    declared_names = {parameter.name for report in reports for parameter in report.parameters}
    unknown_names = sorted(filters.parameters.keys() - declared_names)
    # For a single report, `parse_arguments` raises a more specific error.
    if unknown_names and len(reports) > 1:
        raise BadInput(
            f"unknown report parameter {unknown_names[0]!r}; "
            f"expected one of: {', '.join(sorted(declared_names))}"
        )
    filters_by_report = {}
    for report in reports:
        other_names = declared_names - {parameter.name for parameter in report.parameters}
        raw_values = {
            name: value for name, value in filters.parameters.items() if name not in other_names
        }
        arguments = report.parse_arguments(raw_values)
        filters_by_report[report.name] = replace(filters, parameters=arguments)
    return filters_by_report


def _parse_definition(sql_file: SqlFile) -> ReportDefinition:
    """Parse a header that consists of a title line followed by `key: value` lines."""
    title, *lines = sql_file.header
    fields: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        key, _, value = line.partition(": ")
        fields[key].append(value)
    return ReportDefinition(
        name=sql_file.name,
        title=title,
        topic=fields["topic"][0],
        asks=" ".join(fields["asks"]),
        caveat=" ".join(fields["caveat"]),
        parameters=[_parse_parameter(line) for line in fields["parameter"]],
        chart=_parse_chart(fields["chart"][0]) if fields["chart"] else None,
        sql=sql_file.sql,
    )


def _parse_parameter(line: str) -> ReportParameter:
    """Parse `NAME = DEFAULT | DESCRIPTION`."""
    match = _PARAMETER_PATTERN.fullmatch(line)
    assert match, line
    name, default, description = map(str.strip, match.groups())
    return ReportParameter(name, int(default) if default.isdigit() else default, description)


def _parse_chart(line: str) -> ChartDefinition:
    """Parse `bars LABEL VALUE [SERIES]` or `heatmap ROW COLUMN VALUE`."""
    match line.split():
        case ["bars", label, value]:
            return ChartDefinition("bars", label=label, value=value)
        case ["bars", label, value, series]:
            return ChartDefinition("bars", label=label, value=value, series=series)
        case ["heatmap", row, column, value]:
            return ChartDefinition("heatmap", label=row, value=value, series=column)
    raise ValueError(
        f"cannot parse the chart {line!r}; "
        "expected `bars LABEL VALUE [SERIES]` or `heatmap ROW COLUMN VALUE`"
    )
