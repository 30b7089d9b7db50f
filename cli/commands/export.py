"""The `export` command."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import msgspec

from unspool.cli.invocation import parse_date_option, pass_history, project_option
from unspool.cli.output import Output
from unspool.core.errors import CacheDamaged, UnspoolError
from unspool.core.history import History
lazy from unspool.core.common.files import write_output_file
lazy from unspool.core.export.fixtures import format_yaml
lazy from unspool.core.export.tables import ExportSelection

_DEFAULT_FIXTURE_LIMIT = 100


@click.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["jsonl", "parquet", "fixtures"], case_sensitive=False),
    default="jsonl",
    show_default=True,
    help="The output format.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=click.Path(path_type=Path),
    help="Write to this file, or for Parquet to this directory.",
)
@click.option(
    "--since",
    "since_ms",
    metavar="DATE|7d",
    callback=parse_date_option,
    help="Export only rows since this date or age.",
)
@project_option
@click.option("--issue", metavar="ID", help="Export only sessions linked to this issue.")
@click.option("--include-messages", is_flag=True, help="Include the text of prompts and answers.")
@click.option("--skill", metavar="NAME", help="Export only the fixtures of this skill.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    help=f"Export at most this many fixtures.  [default: {_DEFAULT_FIXTURE_LIMIT}]",
)
@pass_history()
def export(
    history: History,
    output: Output,
    tables: tuple[str, ...],
    output_format: str,
    output_path: Path | None,
    since_ms: int | None,
    project: str | None,
    issue: str | None,
    include_messages: bool,
    skill: str | None,
    limit: int | None,
) -> None:
    """Export tables as JSON lines or Parquet, or skill invocations as YAML.

    TABLE is any view that `unspool schema` lists. The default is all of them. Secrets are masked
    unless you add --raw.
    """
    if output_format == "fixtures" and tables:
        raise click.UsageError("TABLE cannot be used with --format fixtures")
    if output_format != "fixtures" and (skill or limit is not None):
        raise click.UsageError("--skill and --limit require --format fixtures")
    selection = ExportSelection(
        tables=tuple(name for table in tables for name in table.split(",") if name),
        since_ms=since_ms,
        include_messages=include_messages,
        raw=output.raw,
    )
    if project or issue:
        selection.threads = history.search.list_threads(project, issue)
    if project and not issue:
        selection.project_path = history.sessions.resolve_project(project).path

    if output_format == "parquet":
        _export_parquet(history, output, selection, output_path)
    elif output_format == "jsonl":
        batches = history.export.iter_json_lines(selection)
        _write_chunks(output, _to_json_array(batches) if output.as_json else batches, output_path)
    else:
        if limit is None:
            limit = _DEFAULT_FIXTURE_LIMIT
        fixtures = history.export.load_fixtures(selection, skill or "", limit)
        if output.as_json:
            content = msgspec.json.encode(fixtures) + b"\n"
        else:
            content = format_yaml(fixtures).encode()
        _write_chunks(output, [content], output_path)


def _export_parquet(
    history: History, output: Output, selection: ExportSelection, output_directory: Path | None
) -> None:
    if output_directory is None:
        raise click.UsageError("--format parquet requires -o DIRECTORY")
    row_counts = history.export.write_parquet(selection, output_directory)
    if output.as_json:
        output.print_json([{"table": table, "rows": count} for table, count in row_counts.items()])
    else:
        output.print_table(("TABLE", "ROWS"), row_counts.items())


def _to_json_array(batches: Iterable[bytes]) -> Iterator[bytes]:
    """Convert `batches` of JSON lines to the chunks of one JSON array."""
    is_first = True
    for lines in batches:
        separator = b"[" if is_first else b",\n"
        yield separator + lines.removesuffix(b"\n").replace(b"\n", b",\n")
        is_first = False
    yield b"[]\n" if is_first else b"]\n"


def _write_chunks(output: Output, chunks: Iterable[bytes], output_path: Path | None) -> None:
    """Write `chunks` to `output_path`, or to stdout if it is None or "-"."""
    if output_path is not None and str(output_path) != "-":
        write_output_file(output_path, chunks)
        return
    try:
        for chunk in chunks:
            output.print_premasked_bytes(chunk)
    except CacheDamaged as error:  # the automatic retry would print the first rows twice
        raise UnspoolError(
            f"cannot finish the export: {error}; run `unspool sync --full`"
        ) from None
