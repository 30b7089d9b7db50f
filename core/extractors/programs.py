"""Extract the programs that a shell call ran, with the call's status."""

from unspool.core.extractors.base import ExtractionContext, FactRow, filter_names
from unspool.core.extractors.shell_parser import ShellCommand, parse_commands
from unspool.core.model.thread import Status


class ProgramsRow(FactRow):
    """The programs of one shell call. The other fields describe the call, not each program."""

    programs: list[str]
    status: Status | None
    exit_code: int | None
    duration_ms: int | None


def list_programs(commands: list[ShellCommand]) -> list[str]:
    """Return the distinct programs of `commands`, in order of first use."""
    return [*{command.program: None for command in commands}]


def parse_programs(command_line: str) -> list[str]:
    """Return the distinct programs that `command_line` runs, without their directories."""
    return list_programs(parse_commands(command_line))


def extract_programs(context: ExtractionContext) -> list[ProgramsRow]:
    """Return one row with the programs that `capture.programs` includes, if there are any."""
    item = context.item
    programs = filter_names(context.programs, context.capture.programs)
    if not programs or item.status == "refused":
        return []
    row = ProgramsRow(
        *context.get_row_prefix(),
        programs=programs,
        status=item.status,
        exit_code=item.exit_code,
        duration_ms=item.duration_ms,
    )
    return [row]
