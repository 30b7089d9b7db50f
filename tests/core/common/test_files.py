"""Atomic file writes."""

import pytest

from unspool.core.common.files import write_atomically, write_output_file


def iter_failing_chunks():
    yield b"partial"
    raise OSError("disk full")


def test_failed_write_preserves_previous_content(home):
    path = home / "new-directory" / "file"
    write_atomically(path, b"previous")
    with pytest.raises(OSError, match="disk full"):
        write_atomically(path, iter_failing_chunks())
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"previous"


def test_output_file_is_private_and_follows_symlink(home):
    (home / "link").symlink_to("file")
    write_output_file(home / "link", [b"a", b"b"])
    assert (home / "link").is_symlink()
    assert (home / "file").read_bytes() == b"ab"
    assert (home / "file").stat().st_mode & 0o077 == 0


def test_output_file_without_overwrite_preserves_existing_file(home):
    write_output_file(home / "file", [b"first"], overwrite=False)
    with pytest.raises(FileExistsError):
        write_output_file(home / "file", [b"second"], overwrite=False)
    assert (home / "file").read_bytes() == b"first"


def test_failed_output_file_is_removed(home):
    with pytest.raises(OSError, match="disk full"):
        write_output_file(home / "file", iter_failing_chunks(), overwrite=False)
    assert list(home.iterdir()) == []
