"""Splitting of unified diffs by file, and their conversion to patches for `git apply`."""

import re

from msgspec import Struct

# The look-behind anchors `diff` at the start of a line, and is faster than `^`.
_FILE_HEADER = re.compile(r"diff (?<![^\n]diff ).*\n--- (.*)\n\+\+\+ (.*)\n")
_HUNK_HEADER = re.compile(r"^@@.*\n?", re.MULTILINE)
_HUNK_HEADER_WITH_RANGES = re.compile(r"@@ -\d+(,\d+)? \+\d+(,\d+)? @@")
_NO_FILE = "/dev/null"


class FileDiff(Struct):
    """The part of a diff that changes one file."""

    old_path: str | None  # None if the file is added
    new_path: str | None  # None if the file is deleted
    hunks: str

    @property
    def path(self) -> str:
        """The new path, or the old path of a deleted file."""
        return self.new_path or self.old_path or ""


def to_relative_path(path: str, cwd: str | None) -> str:
    """Return `path` relative to `cwd`, or unchanged if it is outside `cwd` or `cwd` is the root."""
    if cwd and len(cwd) > 1 and path.startswith((f"{cwd}/", f"{cwd}\\")):
        return path[len(cwd) + 1 :]
    return path


def split_diff_by_file(diff: str, cwd: str | None) -> list[FileDiff]:
    """Split `diff` by file, with paths relative to `cwd`. Without file headers, paths are empty."""
    if not diff:
        return []
    parts = _FILE_HEADER.split(diff)
    if len(parts) == 1:
        return [FileDiff(old_path="", new_path="", hunks=diff)]
    return [
        FileDiff(_parse_header_path(old_path, cwd), _parse_header_path(new_path, cwd), hunks)
        for old_path, new_path, hunks in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    ]


def _parse_header_path(path: str, cwd: str | None) -> str | None:
    return None if path == _NO_FILE else to_relative_path(path, cwd)


def format_patch(diff: str, cwd: str | None) -> str:
    """Convert `diff` to a patch that `git apply` accepts in the directory `cwd`."""
    parts = []
    for file_diff in split_diff_by_file(diff, cwd):
        old_path = f"a/{file_diff.old_path.lstrip('/')}" if file_diff.old_path else _NO_FILE
        new_path = f"b/{file_diff.new_path.lstrip('/')}" if file_diff.new_path else _NO_FILE
        parts.append(f"--- {old_path}\n+++ {new_path}\n")
        headers = ["", *_HUNK_HEADER.findall(file_diff.hunks)]
        for header, hunk in zip(headers, _HUNK_HEADER.split(file_diff.hunks), strict=True):
            if not hunk:
                continue
            if _HUNK_HEADER_WITH_RANGES.match(header):
                parts += [header, hunk]
            else:
                parts += [_build_hunk_header(hunk, file_diff), hunk]
    return "".join(parts)


def _build_hunk_header(hunk: str, file_diff: FileDiff) -> str:
    """Build the `@@` line for a `hunk` whose position the agent did not record.

    An edit is declared at line 2: `git apply` searches the file for such a hunk, but anchors a
    hunk at line 1 to the start of the file.
    """
    markers = [line[:1] for line in hunk.removesuffix("\n").split("\n")]
    line_count = len(markers) - markers.count("\\")  # "\ No newline at end of file"
    old_count = line_count - markers.count("+")
    new_count = line_count - markers.count("-")
    start = 2 if file_diff.old_path and file_diff.new_path else 1
    old_start = start if old_count else 0
    new_start = start if new_count else 0
    return f"@@ -{old_start},{old_count} +{new_start},{new_count} @@\n"
