"""The `unspool` entry point: the command table, the explorer's launch, and error reporting."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import override
lazy from difflib import get_close_matches

import click

from unspool.cli.invocation import (
    Invocation,
    get_invocation,
    install_exit_handlers,
    is_latest_keyword,
    json_option,
    no_sync_option,
    raw_option,
    resolve_id_argument,
)
from unspool.cli.output import print_notice
from unspool.core.errors import NoSuchSession, UnspoolError
from unspool.core.readers.registry import format_display_names
lazy from unspool.cli.commands.check import check
lazy from unspool.cli.commands.config import config, setup
lazy from unspool.cli.commands.corrections import corrections
lazy from unspool.cli.commands.diff import diff
lazy from unspool.cli.commands.export import export
lazy from unspool.cli.commands.facts import blame, recent
lazy from unspool.cli.commands.issues import issues
lazy from unspool.cli.commands.llm import insights, summarize, tree
lazy from unspool.cli.commands.memory import context, summary
lazy from unspool.cli.commands.prices import prices
lazy from unspool.cli.commands.reports import report
lazy from unspool.cli.commands.retention import forget, prune, restore
lazy from unspool.cli.commands.search import search
lazy from unspool.cli.commands.serve import mcp, serve
lazy from unspool.cli.commands.sessions import path, sessions
lazy from unspool.cli.commands.show import show
lazy from unspool.cli.commands.sql import schema, sql
lazy from unspool.cli.commands.sync import sync
lazy from unspool.cli.commands.tags import tag, tags
lazy from unspool.core.common.duckdb_errors import DuckDbErrorKind, classify_duckdb_error
lazy from unspool.tui.launch import launch_explorer
lazy from unspool.tui.state import ExplorerMode

# With the default threshold, garbage collection takes a tenth of a command's time and a quarter of
# the time to draw a frame.
_GC_THRESHOLD = 100_000
_MIN_TYPO_SIMILARITY = 0.75

# The commands in the order of `--help`. The lambdas defer each lazy import until it is needed.
COMMANDS: dict[str, Callable[[], click.Command]] = {
    "sessions": lambda: sessions,
    "show": lambda: show,
    "path": lambda: path,
    "search": lambda: search,
    "recent": lambda: recent,
    "blame": lambda: blame,
    "tag": lambda: tag,
    "tags": lambda: tags,
    "diff": lambda: diff,
    "corrections": lambda: corrections,
    "report": lambda: report,
    "prices": lambda: prices,
    "summary": lambda: summary,
    "context": lambda: context,
    "issues": lambda: issues,
    "summarize": lambda: summarize,
    "tree": lambda: tree,
    "insights": lambda: insights,
    "export": lambda: export,
    "sql": lambda: sql,
    "schema": lambda: schema,
    "sync": lambda: sync,
    "check": lambda: check,
    "config": lambda: config,
    "restore": lambda: restore,
    "forget": lambda: forget,
    "prune": lambda: prune,
    "setup": lambda: setup,
    "mcp": lambda: mcp,
    "serve": lambda: serve,
}

_HELP = f"""Explore the history that {format_display_names()} store on disk.

Without a command, open the explorer: on all sessions, on one SESSION (its id, a unique prefix of
the id, or "latest"), or on one transcript FILE.
"""


class _LazyGroup(click.Group):
    """The group of `COMMANDS`. Any other first argument is a session or a file to explore."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        load_command = COMMANDS.get(cmd_name)
        return load_command() if load_command else None

    @override
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in COMMANDS or args[0].startswith("-"):
            return super().resolve_command(ctx, args)
        return "explore", explore, args


@click.group(
    cls=_LazyGroup,
    help=_HELP,
    invoke_without_command=True,
    subcommand_metavar="[SESSION | FILE | COMMAND [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--demo", is_flag=True, help="Use a synthetic history in a temporary store.")
@click.option(
    "--db", metavar="NAME|PATH|md:NAME", help="Use a shared target instead of the local history."
)
@no_sync_option
@json_option
@raw_option
@click.version_option(package_name="unspool")
def cli(demo: bool, db: str | None) -> None:
    """Store the global options, and open the explorer if no command follows them."""
    invocation = get_invocation()
    invocation.demo = demo
    invocation.target_name = db
    root_context = click.get_current_context()
    # Flush inside Click, which exits silently if the reader has closed the pipe.
    root_context.call_on_close(sys.stdout.flush)
    if root_context.invoked_subcommand is None:
        root_context.invoke(explore, session_or_file=None)


@click.command(hidden=True)
@click.argument("session_or_file", metavar="SESSION|FILE")
@json_option
@raw_option
def explore(session_or_file: str | None) -> None:
    """Open the explorer. Without a terminal or with --json, print the session or list all."""
    invocation = get_invocation()
    file_thread_id = thread_id = None
    if session_or_file:
        file_thread_id = invocation.open_if_file(session_or_file)
        thread_id = file_thread_id or _resolve_session_argument(invocation, session_or_file)
    if sys.stdin.isatty() and sys.stdout.isatty() and not invocation.as_json:
        _open_explorer(invocation, thread_id, is_file=file_thread_id is not None)
    elif thread_id:
        click.get_current_context().invoke(show, session=thread_id)
    else:
        click.get_current_context().invoke(sessions)


def _open_explorer(invocation: Invocation, thread_id: str | None, is_file: bool) -> None:
    history = invocation.open_history()
    if is_file:
        mode = ExplorerMode.FILE
    elif invocation.demo:
        mode = ExplorerMode.DEMO
    elif invocation.target_name:
        mode = ExplorerMode.SHARED
    else:
        mode = ExplorerMode.LOCAL
    should_sync = not invocation.no_sync
    if mode is ExplorerMode.SHARED and should_sync and not history.stores.get_catalog().threads:
        invocation.refresh_history()  # make the first copy of the target with a progress bar
    install_exit_handlers()
    launch_explorer(history, initial_thread_id=thread_id, mode=mode, sync=should_sync)


def _resolve_session_argument(invocation: Invocation, argument: str) -> str:
    """Return the id of the thread that `argument` names, syncing only if it is not yet known."""
    root_context = click.get_current_context().find_root()
    if similar_names := get_close_matches(argument, COMMANDS, n=1, cutoff=_MIN_TYPO_SIMILARITY):
        message = f"unknown command {argument!r}; did you mean {similar_names[0]!r}?"
        raise click.UsageError(message, root_context)
    history = invocation.open_history()
    is_latest = is_latest_keyword(argument)
    if not is_latest:  # `latest` would resolve to a stale session before the sync
        with suppress(NoSuchSession):
            return resolve_id_argument(history, argument).id
    if not invocation.no_sync:
        invocation.refresh_history()
    try:
        return resolve_id_argument(history, argument).id
    except NoSuchSession:
        if is_latest:
            raise
        message = f"unknown argument {argument!r}; expected a command, a file or a session id"
        raise click.UsageError(message, root_context) from None


def main() -> None:
    """Run the command line and exit. Errors are printed as one line, without a traceback."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # skip the final collection of everything that was loaded
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        cli(prog_name="unspool")
    except UnspoolError as error:
        print_notice(str(error))
    except OSError as error:
        cause = error.strerror or str(error)
        print_notice(f"{cause}: {error.filename}" if error.filename else cause)
    except Exception as error:
        if os.environ.get("UNSPOOL_DEBUG"):
            raise
        if classify_duckdb_error(error) is DuckDbErrorKind.INTERRUPTED:
            click.echo("\nAborted!", err=True)  # as Click reports Ctrl-C
        else:
            print_notice(
                f"unexpected {type(error).__name__}: {error}; "
                "set UNSPOOL_DEBUG=1 to see the traceback"
            )
    sys.exit(1)
