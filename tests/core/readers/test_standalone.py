"""Tests of opening a transcript that is outside any agent's directory."""

from compression import zstd

import pytest

from tests.support.clock import START
from tests.support.store_comparison import load_item_bodies, query_prompts
from tests.support.turns import save_example_turn
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.errors import BadInput
from unspool.core.history.temporary import open_file_history
from unspool.core.readers.standalone import NotATranscript, read_chunks


def test_standalone_file_opens_without_entering_store_or_following_links(home, tmp_path):
    session = ClaudeSession(tmp_path / "sent", "/p", START).add_prompt("Go")
    session.add_shell_call("make", "x\n" * 20_000 + "whole")
    session.add_shell_call("make", "y\n" * 20_000).save_transcripts()
    (home / "secret").write_text("hunter2")
    output_files = session.path.with_suffix("").glob("tool-results/*")
    link = next(file for file in output_files if file.read_text().startswith("y"))
    link.unlink()
    link.symlink_to(home / "secret")
    with open_file_history(session.path) as (history, thread):
        first, second = (body.output for _, body in load_item_bodies(history, thread))
        assert first.endswith("whole") and second.startswith("<persisted-output>")
    assert not history.store.home.exists() and not (home / "store").exists()


@pytest.mark.parametrize(
    ("agent", "name"),
    [(ClaudeSession, "from Ada (1).txt"), (CodexSession, "x.jsonl"), (CodexSession, "x.jsonl.zst")],
)
def test_standalone_file_can_have_any_name(agent, name, tmp_path):
    session = save_example_turn(agent(tmp_path / "sent", "/p", START))
    content = session.path.read_bytes()
    (tmp_path / name).write_bytes(zstd.compress(content) if name.endswith("zst") else content)
    with open_file_history(tmp_path / name) as (history, thread):
        assert (thread.id, query_prompts(history, thread)) == (session.id, ["Fix alpha"])


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe", b'{"type": "event"}\n', b'{"payload": {"id": "../../../escaped"}}\n'],
)
def test_standalone_file_that_is_not_a_transcript_is_rejected(content, tmp_path):
    (tmp_path / "x.jsonl").write_bytes(content)
    with pytest.raises(BadInput, match="not a transcript"), open_file_history(tmp_path / "x.jsonl"):
        pass


def test_truncated_compressed_file_is_read_up_to_truncation(tmp_path):
    file = tmp_path / "x.jsonl.zst"
    file.write_bytes(zstd.compress(b"first\n") + zstd.compress(b"second\n")[:-3])
    assert b"".join(read_chunks(file)).startswith(b"first\n")


def test_corrupt_compressed_file_is_rejected(tmp_path):
    file = tmp_path / "x.jsonl.zst"
    file.write_bytes(b"not compressed")
    with pytest.raises(NotATranscript):
        list(read_chunks(file))


def test_standalone_file_reports_skipped_lines(claude, cli):
    session = claude().add_prompt("Go").add_answer("Done")
    session.save_transcripts()
    assert cli(session.path).err == ""
    lines = session.path.read_text().splitlines(keepends=True)
    session.path.write_text("".join([lines[0], "{torn\n", *lines[1:]]))
    assert "1 line could not be read, the first being line 2: not JSON" in cli(session.path).err
