"""The `restore`, `forget` and `prune` commands."""

from collections.abc import Iterator

import click
import msgspec

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import TargetAccess, pass_history, resolve_id_argument, yes_option
from unspool.cli.output import Output, print_notice, require_confirmation, show_progress
from unspool.core.common.formatting import format_byte_size, format_count, format_timestamp
from unspool.core.history import History
from unspool.core.sessions.resume import build_resume_command
from unspool.core.views.records import serialize_thread
lazy from unspool.core.retention.forget import ForgetPlan
lazy from unspool.core.retention.prune import PruneReport

_MAX_LABEL_LENGTH = 60


@click.command()
@click.argument("session", metavar="ID", shell_complete=complete_session_id)
@pass_history(target_access=TargetAccess.UNSUPPORTED)
def restore(history: History, output: Output, session: str) -> None:
    """Write an archived session back to its agent's directory.

    The agent can then resume it. No existing file is overwritten.
    """
    thread = resolve_id_argument(history, session)
    result = history.retention.restore_thread(thread)
    for warning in result.warnings:
        print_notice(warning)
    if output.as_json:
        output.print_json(msgspec.structs.asdict(result))
        return
    for path in result.written:
        output.print_line(f"wrote      {path}")
    for path in result.left_alone:
        output.print_line(f"unchanged  {path}")
    restored_thread = history.sessions.resolve_thread(thread.id)
    resume_command = build_resume_command(restored_thread, history.stores.get_catalog())
    output.print_line(f"To resume it: {resume_command}")


@click.command()
@click.argument("session", metavar="ID", shell_complete=complete_session_id)
@yes_option
@pass_history(target_access=TargetAccess.UNSUPPORTED)
def forget(history: History, output: Output, session: str, yes: bool) -> None:
    """Permanently remove a session from every store.

    Its forks and sub-agents are removed too, because they contain the same text. The agent's own
    files are not modified, and later syncs ignore them.
    """
    thread = resolve_id_argument(history, session)
    if not yes:
        thread_lines = _describe_threads(output, history.retention.plan_forget(thread))
        require_confirmation(["This cannot be undone. It removes:", *thread_lines], "Forget them?")
    with show_progress() as progress:
        plan = history.retention.forget_lineage(thread, progress)
    target_results = history.targets.withdraw_forgotten()
    for result in target_results:
        if result.error:
            print_notice(f"{result.error}; each sync tries again to remove the session from it")
    if output.as_json:
        output.print_json(
            {
                "threads": [serialize_thread(member, []) for member in plan.threads],
                "files": len(plan.logs),
                "remaining": plan.agent_files,
                "shared": plan.shared_files,
                "targets": target_results,
            }
        )
        return
    thread_count = format_count(len(plan.threads), "thread")
    output.print_line(f"Forgot {thread_count} ({format_count(len(plan.logs), 'file')}).")
    if yes:  # otherwise the confirmation has listed them
        for line in _describe_threads(output, plan):
            output.print_line(line)
    for result in target_results:
        if result.logs:
            output.print_line(f"Removed this machine's copy from {result.target}.")
    _print_paths(output, "The agent still has these files, which you can delete:", plan.agent_files)
    _print_paths(
        output, "These files of the agent may also contain parts of it:", plan.shared_files
    )


def _describe_threads(output: Output, plan: ForgetPlan) -> Iterator[str]:
    for thread in plan.threads:
        kind = thread.edge or "session"
        label = output.truncate_line(thread.label, _MAX_LABEL_LENGTH)
        yield f"  {thread.id:36}  {kind:13} {format_timestamp(thread.started)}  {label}"


def _print_paths(output: Output, heading: str, paths: list[str]) -> None:
    if paths:
        output.print_line(heading)
    for path in paths:
        output.print_line(f"  {path}")


@click.command()
@click.option("--dry-run", is_flag=True, help="Report the effect without changing anything.")
@yes_option
@pass_history(target_access=TargetAccess.UNSUPPORTED)
def prune(history: History, output: Output, dry_run: bool, yes: bool) -> None:
    """Remove large payloads from old sessions.

    Only untagged sessions that the agent has deleted are pruned, and only if the history's age and
    the store's size exceed the retention settings. A pruned session can be read and searched, but
    not resumed.
    """
    needs_confirmation = not (dry_run or yes)
    report = _run_prune(history, dry_run=dry_run or needs_confirmation)
    if needs_confirmation and report.files:
        require_confirmation(_describe_prune_report(report), "Prune them?")
        report = _run_prune(history, dry_run=False)
    if output.as_json:
        output.print_json({"dry_run": dry_run, **msgspec.structs.asdict(report)})
    else:
        output.print_line("\n".join(_describe_prune_report(report)))


def _run_prune(history: History, dry_run: bool) -> PruneReport:
    with show_progress() as progress:
        return history.retention.prune_archive(dry_run, progress)


def _describe_prune_report(report: PruneReport) -> Iterator[str]:
    history_age = format_count(report.history_days, "day")
    yield f"{history_age} of history in {format_byte_size(report.store_bytes)}."
    row_counts = ", ".join(f"{count:,} {table}" for table, count in report.rows.items())
    yield f"All rows are retained: {row_counts}."
    for condition in report.unmet_gates:
        yield f"Nothing is pruned: {condition}."
    for path in report.skipped:
        yield f"Skipped, because it is damaged or would parse differently after pruning: {path}"
    if not report.files:
        if not report.unmet_gates:
            yield "There is nothing to prune."
        return
    file_count = format_count(report.files, "file")
    saved_size = format_byte_size(report.saved_bytes)
    session_count = format_count(len(report.sessions), "session")
    if report.ran:
        yield f"Pruned {file_count} and reclaimed {saved_size}."
        yield f"{session_count} can no longer be restored for resuming."
    else:
        yield f"Pruning {file_count} would reclaim {saved_size}."
        yield f"{session_count} could then no longer be restored for resuming."
