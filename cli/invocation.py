"""The options that commands share, and the decorators that open the history for a command."""

import os
import signal
import sys
from collections.abc import Callable
from enum import Enum, auto
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from unspool.cli.completion import complete_project
from unspool.cli.output import Output, print_notice, show_progress
from unspool.core.common.dates import parse_timestamp_ms
from unspool.core.errors import BadInput, CacheDamaged
from unspool.core.history import History
from unspool.core.model.thread import Thread
lazy from unspool.core.api.client import Client
lazy from unspool.core.git.repository import find_main_repository
lazy from unspool.core.history.remote import MirrorHistory, TargetHistory
lazy from unspool.core.history.temporary import (
    describe_skipped_lines,
    open_demo_history,
    open_file_history,
)
lazy from unspool.core.sessions.service import LATEST

type CommandFunction = Callable[..., None]
type CommandDecorator = Callable[[CommandFunction], CommandFunction]

_EXIT_TIMEOUT_SECONDS = 3


class TargetAccess(Enum):
    """How a command uses the target that `--db` names."""

    DIRECT = auto()  # query the target database itself
    MIRROR = auto()  # use a local copy, which also has the transcripts and a search index
    UNSUPPORTED = auto()  # the command acts on this machine's stores or settings


class Invocation:
    """The global options of one run of `unspool`, and the history that they select."""

    def __init__(self) -> None:
        self.demo = False
        self.target_name: str | None = None
        self.no_sync = False
        self.as_json = False
        self.raw = False
        self.printed_warnings: set[str] = set()
        self._history: History | None = None

    def open_history(self, target_access: TargetAccess = TargetAccess.MIRROR) -> History:
        """Return the local history, the demo or the target. Only the first call opens it."""
        if self._history is None:
            if self.target_name is not None:
                self._history = self._open_target(self.target_name, target_access)
            elif self.demo:
                install_exit_handlers()
                root_context = click.get_current_context().find_root()
                self._history = root_context.with_resource(open_demo_history())
            else:
                self._history = History()
        return self._history

    def open_if_file(self, argument: str) -> str | None:
        """If `argument` is a file, use a temporary history of it and return its thread's id."""
        if not os.path.isfile(argument):
            return None
        install_exit_handlers()
        root_context = click.get_current_context().find_root()
        self._history, thread = root_context.with_resource(open_file_history(Path(argument)))
        if warning := describe_skipped_lines(self._history):
            print_notice(warning)
        return thread.id

    def create_client(self) -> Client:
        """Return an API client of the history, configured by `--raw` and `--no-sync`."""
        return Client(self.open_history(), raw=self.raw, sync=not self.no_sync)

    def refresh_history(self, project_path: str | None = None) -> None:
        """Sync with a progress bar, and print the warnings. `project_path` is also scanned."""
        history = self.open_history()
        with show_progress() as progress:
            warnings = history.refresh(progress, project_path)
        for warning in warnings:
            print_notice(warning)
        self.printed_warnings.update(warnings)

    def rebuild_cache(self, error: CacheDamaged) -> None:
        """Report `error`, and sync to rebuild the discarded cache."""
        print_notice(f"{error}; rebuilding the cache from the archive")
        self.refresh_history()

    def _open_target(self, name: str, target_access: TargetAccess) -> History:
        if self.demo:
            raise click.UsageError("--db cannot be used with --demo")
        if target_access is TargetAccess.UNSUPPORTED:
            command_name = click.get_current_context().find_root().invoked_subcommand
            raise click.UsageError(f"--db cannot be used with {command_name}")
        local_history = History()
        target = local_history.settings.resolve_target(name)
        if target_access is TargetAccess.DIRECT:
            return TargetHistory(local_history, target)
        return MirrorHistory(local_history, target)


def get_invocation() -> Invocation:
    """Return the `Invocation` of the running command."""
    return click.get_current_context().ensure_object(Invocation)


def _store_global_flag(context: click.Context, option: click.Parameter, is_set: bool) -> None:
    """Set the attribute of `Invocation` that has the name of `option`."""
    if is_set and option.name:
        setattr(context.ensure_object(Invocation), option.name, True)


# These flags are accepted both before and after a command's name.
_create_global_flag = partial(
    click.option, is_flag=True, expose_value=False, callback=_store_global_flag
)
json_option = _create_global_flag("--json", "as_json", help="Print JSON.")
raw_option = _create_global_flag("--raw", help="Do not mask secrets.")
no_sync_option = _create_global_flag("--no-sync", help="Do not sync first.")

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
project_option = click.option(
    "--project",
    metavar="NAME|PATH",
    callback=lambda _context, _option, value: value or None,
    shell_complete=complete_project,
    help="Use only this project.",
)


def pass_history(
    *, sync: bool = True, target_access: TargetAccess = TargetAccess.MIRROR
) -> CommandDecorator:
    """Pass a `History` and an `Output` as a command's first arguments, and add the global flags.

    With `sync`, the history is refreshed first, and the command is run again if the cache turns
    out to be damaged. `target_access` determines the effect of `--db`.
    """

    def decorate(command: CommandFunction) -> CommandFunction:
        @json_option
        @raw_option
        @wraps(command)
        def wrapper(**options: Any) -> None:
            invocation = get_invocation()
            history = invocation.open_history(target_access)
            output = Output(as_json=invocation.as_json, raw=invocation.raw)

            def run_command() -> None:
                if project := options.get("project"):
                    history.sessions.validate_project_argument(project)
                command(history, output, **options)

            if sync:
                _run_after_sync(invocation, history, run_command)
            else:
                run_command()

        return no_sync_option(wrapper) if sync else wrapper

    return decorate


def _run_after_sync(
    invocation: Invocation, history: History, run_command: Callable[[], None]
) -> None:
    if not invocation.no_sync:
        invocation.refresh_history()
    try:
        history.run_with_cache_recovery(run_command, rebuild=invocation.rebuild_cache)
    except BadInput as error:
        if str(error) not in invocation.printed_warnings:
            raise
        exit_with_failure()  # the sync has already printed this message


def pass_project(*, target_access: TargetAccess = TargetAccess.MIRROR) -> CommandDecorator:
    """Like `pass_history`, and also pass the `Project` of `--project` or the current directory."""

    def decorate(command: CommandFunction) -> CommandFunction:
        @project_option
        @pass_history(target_access=target_access)
        @wraps(command)
        def wrapper(history: History, output: Output, project: str | None, **options: Any) -> None:
            invocation = get_invocation()
            if invocation.demo and not project:
                # The demo's directories do not exist, so the current directory is in none of them.
                project = history.sessions.list_latest_sessions()[0].primary_thread.project_path
            resolved_project = history.sessions.resolve_project(project)
            if not (resolved_project.sessions or invocation.no_sync):
                # A sync finds issue files through sessions, and this project has none.
                invocation.refresh_history(resolved_project.path)
            command(history, output, resolved_project, **options)

        return wrapper

    return decorate


def find_default_project() -> str | None:
    """Return "." inside a git repository, which is a project even before its first session."""
    if get_invocation().demo or not find_main_repository(os.getcwd()):
        return None
    return "."


def is_latest_keyword(argument: str) -> bool:
    """Return whether the ID `argument` is `latest`."""
    return argument.strip().lower() == LATEST


def resolve_id_argument(history: History, thread_id: str, project: str | None = None) -> Thread:
    """Return the thread for an ID argument. `latest` refers to `project` or the default project."""
    if not project and is_latest_keyword(thread_id):
        project = find_default_project()
    return history.sessions.resolve_thread(thread_id, project)


def build_search_filters(
    history: History,
    *,
    project: str | None,
    agent: str | None,
    issue: str | None,
    since: str | None,
) -> list[tuple[str, str]]:
    """Convert the options `--project`, `--agent`, `--issue` and `--since` to search filters."""
    if since:
        parse_timestamp_ms(since)  # raises; an invalid `after:` filter would match everything
    filters = history.search.build_project_filters(project)
    for name, value in (("agent", agent), ("issue", issue), ("after", since)):
        if value:
            filters.append((name, value))
    return filters


def parse_date_option(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> int | None:
    """Convert a date or an age such as `7d` to a timestamp in milliseconds. A Click callback."""
    if text is None:
        return None
    try:
        return parse_timestamp_ms(text)
    except BadInput as error:
        raise click.BadParameter(str(error)) from None


def exit_with_failure() -> None:
    """End the command with exit status 1. The caller has already printed the reason."""
    click.get_current_context().exit(1)


def install_exit_handlers() -> None:
    """Make SIGTERM and SIGHUP raise `SystemExit`, so that temporary transcripts are removed.

    A signal that is ignored, as under `nohup`, stays ignored.
    """
    if os.name != "posix":
        return
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, _exit_on_signal)


def _exit_on_signal(signal_number: int, _frame: object) -> None:
    signal.alarm(_EXIT_TIMEOUT_SECONDS)  # SIGALRM kills the process if a thread blocks the exit
    sys.exit(128 + signal_number)
