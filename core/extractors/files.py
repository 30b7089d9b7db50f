"""Extract the files that a tool read or changed. File access by shell commands is not visible."""

from unspool.core.common.files import resolve_agent_path
from unspool.core.common.patches import FileDiff, split_diff_by_file
from unspool.core.extractors.base import ExtractionContext, FactRow
from unspool.core.model.thread import Action, Status


class FileEventRow(FactRow):
    """One operation on one file."""

    path: str
    operation: str  # read, write, edit or delete
    tool: str | None
    added: int = 0  # lines
    removed: int = 0
    moved_to: str | None = None


def extract_file_events(context: ExtractionContext) -> list[FileEventRow]:
    """Return a row for each file that a successful read, write or edit accessed."""
    item = context.item
    if not (context.capture.file_events and item.path and item.status is Status.COMPLETED):
        return []
    if item.action is Action.EDIT:
        file_diffs = split_diff_by_file(context.body.diff, None)
        return [_build_diff_row(context, file_diff) for file_diff in file_diffs]
    row = FileEventRow(
        *context.get_row_prefix(),
        path=resolve_agent_path(item.path, context.cwd),
        operation=str(item.action),
        tool=item.tool,
        added=item.added,
        removed=item.removed,
    )
    return [row]


def _build_diff_row(context: ExtractionContext, file_diff: FileDiff) -> FileEventRow:
    if file_diff.old_path is None:
        operation = "write"
    elif file_diff.new_path:
        operation = "edit"
    else:
        operation = "delete"
    hunks = f"\n{file_diff.hunks}"
    row = FileEventRow(
        *context.get_row_prefix(),
        path=resolve_agent_path(file_diff.old_path or file_diff.path, context.cwd),
        operation=operation,
        tool=context.item.tool,
        added=hunks.count("\n+"),
        removed=hunks.count("\n-"),
    )
    if file_diff.old_path and file_diff.new_path and file_diff.old_path != file_diff.new_path:
        row.moved_to = resolve_agent_path(file_diff.new_path, context.cwd)
    return row
