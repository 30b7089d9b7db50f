"""The `sql` and `schema` commands."""

import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import click
import msgspec

from unspool.cli.invocation import TargetAccess, pass_history
from unspool.cli.output import BOLD, NAME_STYLE, Output
from unspool.core.history import History

_MAX_SCHEMA_WIDTH = 100
_NO_BREAK_SPACE = "\xa0"
_BYTE_ORDER_MARK = "\ufeff"


def _read_query_argument(_context: click.Context, _argument: click.Parameter, value: str) -> str:
    query = sys.stdin.read() if value == "-" else value
    return query.removeprefix(_BYTE_ORDER_MARK)


@click.command()
@click.argument("query", callback=_read_query_argument)
@pass_history(target_access=TargetAccess.DIRECT)
def sql(history: History, output: Output, query: str) -> None:
    """Run a read-only SQL query on the history.

    If QUERY is -, read it from standard input.
    """
    # The query runs in another thread, because a thread inside DuckDB might not receive Ctrl-C.
    cancelled = Event()
    with ThreadPoolExecutor(max_workers=1) as executor:
        future = executor.submit(history.sql.execute_query, query, is_cancelled=cancelled.is_set)
        try:
            table = future.result()
        finally:
            cancelled.set()
    if output.as_json:
        output.print_json(table.to_dicts())
    elif table.columns:
        output.print_table(table.columns, table.rows)


@click.command()
@pass_history(sync=False, target_access=TargetAccess.DIRECT)
def schema(history: History, output: Output) -> None:
    """Describe the views that `sql` can query."""
    views = history.sql.describe_views()
    if output.as_json:
        output.print_json(msgspec.to_builtins(views))
        return
    width = min(output.width or _MAX_SCHEMA_WIDTH, _MAX_SCHEMA_WIDTH) - 2
    for view in views:
        output.print_line(view.name, BOLD)
        for line in textwrap.wrap(view.description, width):
            output.print_line(f"  {line}")
        # A no-break space prevents a line break between a column's name and its type.
        columns = (f"{column.name}{_NO_BREAK_SPACE}{column.type}" for column in view.columns)
        for line in textwrap.wrap(", ".join(columns), width):
            output.print_line(f"  {line.replace(_NO_BREAK_SPACE, ' ')}", NAME_STYLE)
        output.print_line()
