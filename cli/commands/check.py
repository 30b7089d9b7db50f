"""The `check` command, which runs the integrity checks."""

import click
import msgspec

from unspool.cli.invocation import TargetAccess, exit_with_failure, pass_history
from unspool.cli.output import DIM, PLAIN, Output
from unspool.core.common.formatting import format_count
from unspool.core.history import History
from unspool.core.reports.integrity import CheckResult


@click.command()
@pass_history(target_access=TargetAccess.DIRECT)
def check(history: History, output: Output) -> None:
    """Verify that the history is complete and consistent.

    The checks test that every record was read and was counted once. The exit status is 1 if any
    check fails.
    """
    results = history.reports.run_checks()
    failures = [result for result in results if not result.passed]
    if output.as_json:
        output.print_json(msgspec.to_builtins(results))
    else:
        rows = [
            (_format_status(result), result.name, result.value, result.description)
            for result in results
        ]
        output.print_table(("RESULT", "CHECK", "COUNT", "OF"), rows, (PLAIN, PLAIN, PLAIN, DIM))
        for failure in failures:
            _print_failure(output, failure)
        output.print_line(
            f"\n{format_count(len(results), 'check')}, {len(failures) or 'none'} failed."
        )
    if failures:
        exit_with_failure()


def _format_status(result: CheckResult) -> str:
    if not result.passed:
        return "FAILED"
    return "ok" if result.must_be_zero else "info"


def _print_failure(output: Output, result: CheckResult) -> None:
    output.print_line(f"\n{result.name}:")
    if result.value is None:
        output.print_line(f"  could not run: {result.error}")
        return
    for example in result.examples:
        output.print_line("  " + "  ".join(f"{name}={value}" for name, value in example.items()))
    omitted_count = result.value - len(result.examples)
    if omitted_count:
        output.print_line(f"  and {omitted_count:,} more")
