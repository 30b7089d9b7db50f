"""The `sync` command."""

import click
import msgspec
from msgspec.structs import replace

from unspool.cli.invocation import TargetAccess, exit_with_failure, parse_date_option, pass_history
from unspool.cli.output import Output, print_notice, show_progress
from unspool.core.common.formatting import format_byte_size, format_count
from unspool.core.config.settings import Settings, TargetSetting
from unspool.core.history import History
from unspool.core.readers.registry import AGENTS
from unspool.core.sync.jobs import SyncReport, SyncScope
lazy from unspool.core.targets.publish import PublishResult


@click.command()
@click.option(
    "--full", is_flag=True, help="Compare every file with the archive, and rebuild the cache."
)
@click.option(
    "--since",
    "since_ms",
    metavar="DATE|7d",
    callback=parse_date_option,
    help="Until the next sync, show only threads that started since then. All are still archived.",
)
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(AGENTS), case_sensitive=False),
    help="Scan only this agent's sources.",
)
@click.option(
    "--source", "sources", multiple=True, metavar="ID|PATH", help="Scan only this source."
)
@click.option(
    "--target",
    "target_names",
    multiple=True,
    metavar="NAME|PATH",
    help="Publish only to this target, unmasked with --raw. Default: all targets in the settings.",
)
@click.option("--watch", is_flag=True, help="Keep running, and sync whenever a source changes.")
@pass_history(sync=False, target_access=TargetAccess.UNSUPPORTED)
def sync(
    history: History,
    output: Output,
    full: bool,
    since_ms: int | None,
    agents: tuple[str, ...],
    sources: tuple[str, ...],
    target_names: tuple[str, ...],
    watch: bool,
) -> None:
    """Archive and index new history, and update shared targets.

    The command exits when everything is searchable.
    """
    scope = SyncScope(full=full, since=since_ms, agents=agents, sources=sources)
    targets = _select_targets(history.settings, target_names, raw=output.raw)
    with show_progress() as progress:
        report = history.sync.run_sync(scope, progress)
    succeeded = _update_targets_and_print(history, output, report, targets)
    if watch:
        for report in history.sync.watch_sources(replace(scope, full=False)):
            if report.files:
                _update_targets_and_print(history, output, report, targets)
    elif not succeeded:
        exit_with_failure()


def _select_targets(settings: Settings, names: tuple[str, ...], raw: bool) -> list[TargetSetting]:
    """Return the targets in `names`, or all configured ones. `raw` unmasks only named targets."""
    if not names:
        return settings.targets
    targets = [settings.resolve_target(name) for name in names]
    if raw:
        return [replace(target, mask=False) for target in targets]
    return targets


def _update_targets_and_print(
    history: History, output: Output, report: SyncReport, targets: list[TargetSetting]
) -> bool:
    """Publish to `targets`, pull remote sources, and print `report`. Return whether all worked."""
    with show_progress() as progress:
        publish_results = history.targets.publish_to(targets, progress)
        errors = history.targets.pull_sources(progress)
    errors += [result.error for result in publish_results if result.error]
    if any(source.target for source in history.settings.sources):
        report.add_totals(history.stores.get_catalog().manifest)  # the pull may have added threads
    for message in (*report.notes, *errors):
        print_notice(message)
    if not report.threads and not report.files:
        roots = ", ".join(source.root for source in history.sync.list_sources())
        print_notice(f"no history in {roots}")
    if output.as_json:
        output.print_json(msgspec.structs.asdict(report) | {"targets": publish_results})
    else:
        _print_report(output, report, publish_results)
    return not errors


def _print_report(output: Output, report: SyncReport, publish_results: list[PublishResult]) -> None:
    status = "Up to date."
    if report.files:
        status = f"Read {format_count(report.files, 'file')} ({format_byte_size(report.bytes)})."
    session_count = format_count(report.sessions, "session")
    output.print_line(f"{status} {session_count}, {format_count(report.threads, 'thread')}.")
    for result in publish_results:
        if result.error:
            continue
        if result.wrote:
            counts = f"{format_count(result.logs, 'file')} and {format_count(result.marks, 'tag')}"
            output.print_line(f"Published {counts} to {result.target}.")
        else:
            output.print_line(f"{result.target} is up to date.")
