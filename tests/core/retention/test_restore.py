"""Restoring writes archived sessions back to their agent's directory."""

import json
import os
import shutil
import stat
import time
from compression import zstd

import msgspec
import pytest

from tests.support.recordings import install_store
from tests.support.retention import archive_and_delete, dump_tables, read_files
from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import ArchiveDamaged, FrameFile
from unspool.core.archive.log import ArchivedLog, LogHeader, SourceObservation
from unspool.core.history import History
from unspool.core.readers.discovery import LogRole
from unspool.core.retention.restore import NotRestorable


def restore_thread(history, thread_id):
    return history.retention.restore_thread(history.sessions.resolve_thread(thread_id))


def write_session_with_side_files(claude):
    session = (
        claude().add_prompt("Why is the build slow?").add_shell_call("make", "cc main.c\n" * 4000)
    )
    with session.launch_subagent("Time the steps", "Time each step") as agent:
        agent.add_answer("Linking takes longest.")
    session.add_answer("It is the linker.").add_title("Slow build").save_transcripts()
    task = session.root / "tasks" / session.id / "1.json"
    task.parent.mkdir(parents=True)
    task.write_text('{"subject": "Profile"}')
    return session


def test_restore_writes_claude_session_byte_for_byte(home, history, claude, cli):
    session = write_session_with_side_files(claude)
    with session.path.open("ab") as file:
        file.write(b'not json \xff\r\n{"type":"user","half')
    before = archive_and_delete(history, home / ".claude")
    assert history.sessions.resolve_thread(session.id).gone
    rows = dump_tables(history)
    started = time.time() - 1

    restored = cli.run_json("restore", session.id[:8])

    assert read_files(home / ".claude") == before
    assert len(restored["written"]) == len(before) == 6
    assert restored["left_alone"] == []
    for path in (home / ".claude", *(home / ".claude").rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert path.stat().st_mtime > started
    assert not any(thread.gone for thread in history.stores.get_catalog().threads.values())
    assert dump_tables(history) == rows
    assert history.sql.execute_query("SELECT max(versions) FROM files").rows == [(1,)]


def test_restore_does_not_overwrite_existing_file(home, history, claude, cli):
    session = write_session_with_side_files(claude)
    history.sync.run_sync()
    title = session.path.with_suffix("") / "custom-title.json"
    title.write_text("mine")
    session.path.unlink()

    result = cli("restore", session.id, "--no-sync")

    assert title.read_text() == "mine"
    assert f"wrote      {session.path}\n" in result.out
    assert f"unchanged  {title}\n" in result.out
    assert result.out.endswith(f"cd /home/dev/shop && claude --resume {session.id}\n")
    assert cli.run_json("restore", session.id)["written"] == []


def test_restore_of_fork_writes_dependencies_and_restore_of_root_writes_all(home, history, claude):
    parent = write_session_with_side_files(claude)
    fork = (
        parent.create_fork().add_prompt("Try mold").add_answer("Twice as fast.").save_transcripts()
    )
    before = archive_and_delete(history, home / ".claude")

    restore_thread(history, fork.id)
    expected_files = {
        path: content
        for path, content in before.items()
        if fork.id in path or "/tool-results/" in path
    }
    assert read_files(home / ".claude") == expected_files

    shutil.rmtree(home / ".claude")
    restore_thread(history, parent.id)
    assert read_files(home / ".claude") == before


def test_restore_of_subagent_restores_launching_thread(home, history, claude):
    session = write_session_with_side_files(claude)
    before = archive_and_delete(history, home / ".claude")
    assert restore_thread(history, session.subagents[0].id).thread_id == session.id
    assert read_files(home / ".claude") == before


def test_restore_of_codex_fork_writes_base_logs(home, history, codex):
    parent = (
        codex()
        .add_prompt("Add a cache")
        .add_answer("Added.")
        .add_prompt("Use Redis")
        .add_answer("Done.")
    )
    parent.rewind_last_turn().add_prompt("Use a dict").add_answer("Done.").save_transcripts()
    fork = parent.create_fork().add_prompt("Add a limit")
    with fork.launch_subagent("Check", "Check the limit") as agent:
        agent.add_answer("It holds.")
    fork.add_answer("Limited.").rewind_last_turn()
    fork.add_prompt("Add expiry").add_answer("Expiring.").save_transcripts()
    sibling = (
        parent.advance_minutes(1)
        .create_fork()
        .add_prompt("Something else")
        .add_answer("Fine.")
        .save_transcripts()
    )
    before = archive_and_delete(history, home / ".codex")

    restored = restore_thread(history, fork.id)

    assert len(restored.written) == 5
    assert read_files(home / ".codex") == {
        path: content for path, content in before.items() if sibling.id not in path
    }
    assert history.sessions.resolve_thread(sibling.id).gone


def test_restore_writes_moved_compressed_rollout_once_uncompressed(home, history, codex):
    session = codex().add_prompt("Tidy up").add_answer("Tidied.").save_transcripts()
    content = session.path.read_bytes()
    history.sync.run_sync()
    session.path.unlink()
    compressed_path = home / ".codex/archived_sessions" / f"{session.path.name}.zst"
    compressed_path.parent.mkdir()
    compressed_path.write_bytes(zstd.compress(content))
    history.sync.run_sync()
    assert restore_thread(history, session.id).left_alone == [str(compressed_path)]

    compressed_path.unlink()
    restore_thread(history, session.id)
    assert read_files(home / ".codex") == {f"archived_sessions/{session.path.name}": content}


def test_restore_from_other_machine_uses_local_agent_directory(home, claude, monkeypatch):
    session = write_session_with_side_files(claude)
    monkeypatch.setenv("UNSPOOL_HOST_ID", "old-laptop")
    before = archive_and_delete(History(), home / ".claude")
    monkeypatch.setenv("UNSPOOL_HOST_ID", "new-laptop")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "elsewhere"))
    history = History()

    restore_thread(history, session.id)

    assert read_files(home / "elsewhere") == before
    assert not (home / ".claude").exists()
    assert not history.sessions.resolve_thread(session.id).gone


def test_restore_ignores_edited_source_root(home, history, claude):
    session = claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    before = archive_and_delete(history, home / ".claude")
    (home / "documents").mkdir()
    (record,) = (history.store.archive / "sources").iterdir()
    record.write_text(json.dumps(json.loads(record.read_text()) | {"root": f"{home}/documents"}))
    shutil.rmtree(history.store.caches)
    history.sync.run_sync()

    restore_thread(history, session.id)

    assert read_files(home / "documents") == {}
    assert read_files(home / ".claude") == before


@pytest.mark.parametrize("path", ["projects/../../out", "{home}/out", "settings.json", "projects"])
def test_restore_rejects_path_outside_transcript_directories(home, history, claude, path):
    session = claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    archive_and_delete(history, home / ".claude")
    archive = Archive(history.store)
    source = history.sessions.resolve_thread(session.id).source_id
    name = f"claude/{session.id}/note"
    path = path.format(home=home)
    version_path = archive.get_version_path(archive.build_stem(name), 1)
    with FrameFile(version_path).open_for_append() as appender:
        appender.append_metadata(msgspec.json.encode(LogHeader(name, LogRole.SIDE, source, path)))
        appender.append_data([b"injected"])
        appender.append_metadata(msgspec.json.encode(SourceObservation(source, path, (), 0)))
    history.sync.run_sync()

    with pytest.raises(NotRestorable, match="expected a path inside one of: projects"):
        restore_thread(history, session.id)
    assert [entry.name for entry in home.iterdir()] == ["store"]


def test_restore_rejects_symlink_out_of_agent_directory(home, history, claude, cli):
    session = write_session_with_side_files(claude)
    archive_and_delete(history, home / ".claude")
    (home / "outside").mkdir()
    session.path.parent.mkdir(parents=True)
    session.path.with_suffix("").symlink_to(home / "outside")

    result = cli("restore", session.id)

    assert result.status == 1
    assert "a symbolic link leads outside" in result.err
    assert read_files(home / "outside") == read_files(home / ".claude") == {}


def test_restore_preserves_dangling_symlink(home, history, claude):
    session = claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    archive_and_delete(history, home / ".claude")
    session.path.parent.mkdir(parents=True)
    session.path.symlink_to(home / "target")
    assert restore_thread(history, session.id).left_alone == [str(session.path)]
    assert not (home / "target").exists()


def test_restore_does_not_replace_concurrently_created_file(home, history, claude, monkeypatch):
    session = claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    archive_and_delete(history, home / ".claude")
    link = os.link

    def link_after_agent_writes(temporary_path, path):
        if path == session.path:
            path.write_text("the agent's")
        link(temporary_path, path)

    monkeypatch.setattr(os, "link", link_after_agent_writes)
    assert restore_thread(history, session.id).written == []
    assert list(read_files(home / ".claude").values()) == [b"the agent's"]


def test_restore_from_damaged_archive_leaves_no_partial_file(home, history, claude):
    session = claude().add_prompt("Hello").add_answer("word " * 120_000).save_transcripts()
    archive_and_delete(history, home / ".claude")
    archive = Archive(history.store)
    file = ArchivedLog(archive, archive.build_stem(f"claude/{session.id}")).versions[0].file
    with file.path.open("r+b") as stream:
        stream.seek(file.frames[-1].position + 20)
        stream.write(b"\0" * 8)

    with pytest.raises(ArchiveDamaged):
        restore_thread(history, session.id)
    assert read_files(home / ".claude") == {}


def test_restore_rejects_opencode_session(history, install_history, recordings_directory, cli):
    install_store(install_history, recordings_directory, "recorded/opencode")
    history.sync.run_sync()
    result = cli("restore", history.search.list_sessions()[0].id)
    assert result.status == 1
    assert "OpenCode stores its sessions in a database" in result.err


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_restore_writes_every_recorded_transcript(
    history, install_history, recordings_directory, agent
):
    root = install_store(install_history, recordings_directory, f"recorded/{agent}")
    before = archive_and_delete(history, root)
    for session in history.search.list_sessions():
        restore_thread(history, session.id)
    expected_files = {
        path.removesuffix(".zst"): zstd.decompress(content) if path.endswith(".zst") else content
        for path, content in before.items()
        if "/" in path
    }
    after = read_files(root)
    assert after.items() <= expected_files.items()
    assert expected_files.keys() - after.keys() == set()
