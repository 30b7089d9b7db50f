"""Recovery from corrupt and truncated archive files."""

import pytest

from tests.support.store_comparison import assert_exact_usage, load_item_bodies, query_prompts
from unspool.core.archive import frames
from unspool.core.archive.directory import Archive
from unspool.core.archive.log import ArchivedLog, LogHeader, SourceObservation
from unspool.core.common.jsonl import encode_row
from unspool.core.readers.discovery import LogRole, UpdateMode
from unspool.core.sync.jobs import SyncScope


def corrupt_archive_file(history, frame_index, offset):
    """Overwrite three bytes at `offset` from a data frame of the only log. Return the file."""
    [path] = history.store.archive.glob("claude/*.zst")
    with path.open("r+b") as file:
        file.seek(frames.FrameFile(path).frames[frame_index].position + offset)
        file.write(b"bad")
    return path


def assert_sync_reports_corruption(history):
    assert "is damaged" in history.sync.run_sync(SyncScope(full=True)).notes[0]


@pytest.fixture
def session_with_corrupt_frame(claude, history, monkeypatch):
    monkeypatch.setattr(frames, "FRAME_BYTES", 4000)
    session = claude()
    for number in range(12):
        session.add_prompt(f"Fix {number}")
        session.add_shell_call(f"make {number}", "ok")
        session.add_answer(f"Fixed {number}")
    session.save_transcripts()
    history.sync.run_sync()
    corrupt_archive_file(history, frame_index=4, offset=30)
    return session


def test_corrupt_frame_is_recovered_from_source(session_with_corrupt_frame, history):
    assert_sync_reports_corruption(history)
    assert_exact_usage(history, session_with_corrupt_frame)


def test_corrupt_frame_without_source_loses_only_that_frame(session_with_corrupt_frame, history):
    session = session_with_corrupt_frame
    session.path.unlink()
    assert_sync_reports_corruption(history)
    assert 10 <= len(query_prompts(history, session)) < 12
    _, last_answer = load_item_bodies(history, session, "answer")[-1]
    assert last_answer.text == "Fixed 11"


def test_corrupt_frame_header_is_not_truncated_as_partial_frame(claude, history):
    session = claude().add_prompt("First").save_transcripts()
    history.sync.run_sync()
    session.add_prompt("Second").save_transcripts()
    history.sync.run_sync()
    session.path.unlink()
    path = corrupt_archive_file(history, frame_index=1, offset=-20)
    corrupt_content = path.read_bytes()

    assert_sync_reports_corruption(history)
    stem = f"claude/{path.name.split('.')[0]}"
    ArchivedLog(Archive(history.store), stem).add_enrichment("key", "value")

    assert path.read_bytes() == corrupt_content


@pytest.mark.parametrize("update_mode", [UpdateMode.MERGE, UpdateMode.APPEND])
def test_partial_row_does_not_lose_rows_deleted_from_source(history, update_mode):
    def archive_row(row_id):
        log = ArchivedLog(Archive(history.store), "project/x")
        log.archive_rows(
            LogHeader(name="project/x", role=LogRole.PROJECT, source_id="local", path="x"),
            SourceObservation(source_id="local", path="x", signature=(row_id,), mtime=1),
            update_mode,
            fetch_rows=lambda _: [encode_row("issue", row_id)],
        )
        return log.get_current_version()

    with archive_row(1).file.open_for_append() as appender:
        appender.append_data([b'{"table":"iss'])
    assert list(archive_row(2).iter_lines()) == [encode_row("issue", 1), encode_row("issue", 2)]
