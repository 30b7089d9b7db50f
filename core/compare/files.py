"""Compare the file changes of two threads."""

from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from unspool.core.common.patches import split_diff_by_file
from unspool.core.compare.steps import FILE_CHANGE_ACTIONS, list_own_items, list_relative_paths
from unspool.core.model.thread import Body, Item, Status
from unspool.core.sessions.transcript import Transcript

type TranscriptBodyLoader = Callable[[Transcript, Item], Body]


class FileEdits(Struct):
    """The tool calls of one thread that changed one file, and their line counts."""

    items: list[Item] = []
    added: int = 0
    removed: int = 0


class FilePair(Struct):
    """The edits of both threads to the file at `path`."""

    path: str
    left: FileEdits
    right: FileEdits


def compare_changed_files(
    left: Transcript, right: Transcript, read_body: TranscriptBodyLoader
) -> list[FilePair]:
    """Return the files that `left` or `right` changed, sorted by path.

    `read_body` is called only for a patch to several files, to count the lines of each.
    """
    left_edits = _collect_file_edits(left, read_body)
    right_edits = _collect_file_edits(right, read_body)
    paths = sorted(left_edits.keys() | right_edits.keys())
    return [FilePair(path, left_edits[path], right_edits[path]) for path in paths]


def _collect_file_edits(
    transcript: Transcript, read_body: TranscriptBodyLoader
) -> defaultdict[str, FileEdits]:
    edits_by_path = defaultdict[str, FileEdits](FileEdits)
    for item in list_own_items(transcript):
        if item.action not in FILE_CHANGE_ACTIONS or item.status is not Status.COMPLETED:
            continue
        paths = list_relative_paths(item, transcript.thread.cwd)
        line_counts = [(item.added, item.removed)]
        if len(paths) > 1:
            line_counts = _count_lines_per_file(read_body(transcript, item).diff)
        for index, path in enumerate(paths):
            edits = edits_by_path[path]
            if not edits.items or edits.items[-1] != item:
                edits.items.append(item)
            if len(line_counts) == len(paths):
                added, removed = line_counts[index]
                edits.added += added
                edits.removed += removed
    return edits_by_path


def _count_lines_per_file(diff: str) -> list[tuple[int, int]]:
    """Return the numbers of added and removed lines for each file in `diff`."""
    hunks = [f"\n{change.hunks}" for change in split_diff_by_file(diff, None)]
    return [(text.count("\n+"), text.count("\n-")) for text in hunks]
