"""Pruning removes large payloads from old sessions, and nothing else."""

import json
import sys
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from tests.support.queries import search_hits
from tests.support.recordings import install_store
from tests.support.retention import (
    InteractiveStdin,
    archive_and_delete,
    decompress_frames,
    dump_tables,
    find_files_containing,
    read_files,
    rebuild_cache,
)
from unspool.core.archive.log import LogVersion
from unspool.core.history import History
from unspool.core.readers.claude.pruning import ClaudePruner
from unspool.core.retention import prune
from unspool.core.sync.jobs import SyncScope

NOISE = Random(3).randbytes(3000).hex()
PAYLOADS = ("filecontent", "imagedata", "requestlog", "secondcopy")


@pytest.fixture
def start_times():
    return (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=n) for n in range(99))


@pytest.fixture
def history(home):
    (home / "config.toml").write_text("[retention]\nmin_store_mb = 0\n")
    return History()


def write_large_claude_session(claude):
    session = claude().add_prompt("Look at this")
    image = {"type": "base64", "media_type": "image/png", "data": f"imagedata{NOISE}"}
    session.records[0]["message"]["content"] = [
        {"type": "image", "source": image},
        {"type": "text", "text": "Look at this"},
    ]
    session.records.append({"type": "api-request-blob", "message": {"content": "requestlog"}})
    session.add_thinking("A thought").add_read_call("notes.txt", f"filecontent {NOISE[::-1]}")
    session.add_edit_call("app.py", "old line", "new line", line=41)
    session.records[-1]["toolUseResult"]["originalFile"] = "secondcopy"
    return (
        session.add_shell_call("pytest", "2 failed")
        .add_commit_call("Fix it")
        .add_answer("All fixed.")
        .save_transcripts()
    )


def write_large_codex_session(codex):
    session = codex().add_prompt("Look at this")
    session.records[0]["payload"]["base_instructions"] = {"text": "requestlog"}
    image = {"type": "image", "image_url": f"data:image/png;base64,imagedata{NOISE}"}
    session.records[-1]["payload"]["item"]["content"].append(image)
    session.add_thinking("A thought").add_shell_call("pytest", "2 failed")
    session.add_edit_call("app.py", "old line", "new line")
    return session.add_answer("All fixed.").save_transcripts()


def find_payloads(history):
    return [word for word in PAYLOADS if find_files_containing(history.store.archive, word)]


def load_bodies(history, thread_id):
    transcript = history.sessions.load_transcript(history.sessions.resolve_thread(thread_id))
    items = [item for turn in transcript.turns for item in turn.items]
    return [history.sessions.read_body(transcript, item) for item in items]


def test_prune_removes_payloads_and_preserves_rows(home, history, claude, codex, cli):
    first = write_large_claude_session(claude)
    second = write_large_codex_session(codex)
    fork = first.create_fork().add_prompt("Again").add_answer("Done.").save_transcripts()
    archive_and_delete(history, home / ".claude", home / ".codex")
    before = dump_tables(history)
    store = read_files(history.store.home)
    assert load_bodies(history, first.id)[0].images[0].base64.startswith("imagedata")

    dry_run_report = cli.run_json("prune", "--dry-run")
    assert read_files(history.store.home) == store
    report = cli.run_json("prune", "--yes")

    assert report == dry_run_report | {"dry_run": False, "ran": True, "reclaimed": True}
    assert report["files"] == 3
    assert report["sessions"] == sorted([first.id, second.id])
    assert report["rows"]["prompts"] == 3
    archived = sum(len(content) for name, content in store.items() if name.startswith("archive"))
    assert (
        sum(map(len, read_files(history.store.archive).values()))
        == archived - report["saved_bytes"]
    )
    assert find_payloads(history) == []
    assert dump_tables(history) == before
    assert search_hits(history, "filecontent") == []
    assert search_hits(history, '"2 failed"') == sorted(
        [(first.id, "output"), (second.id, "output")]
    )
    texts = [body.text or body.diff or body.output for body in load_bodies(history, fork.id)]
    assert {"Look at this", "A thought", "[pruned]", "pytest", "All fixed."} <= set(texts)
    assert any("@@ -41,1 +41,1 @@\n-old line\n+new line" in text for text in texts)
    assert dump_tables(rebuild_cache(history)) == before
    assert cli.run_json("prune", "--yes")["files"] == 0

    restore_result = cli("restore", second.id)
    assert restore_result.status == 1
    assert "was pruned" in restore_result.err
    assert not (home / ".codex").exists()


@pytest.mark.parametrize(
    ("rules", "gates"),
    [
        ("", ["min_store_mb is 800"]),
        ("min_history_days = 99999", ["min_history_days is 99999", "min_store_mb is 800"]),
        ("min_store_mb = 0\nprune_after_days = 'never'", ['prune_after_days is "never"']),
    ],
)
def test_prune_reports_unmet_gates_and_changes_nothing(home, history, claude, cli, rules, gates):
    write_large_claude_session(claude)
    archive_and_delete(history, home / ".claude")
    (home / "config.toml").write_text(f"[retention]\n{rules}")
    before = read_files(history.store.archive)

    report = cli.run_json("prune", "--yes")

    assert [gate.rpartition(", and ")[2] for gate in report["unmet_gates"]] == gates
    assert report["ran"] is False
    assert report["reclaimed"] is False
    assert read_files(history.store.archive) == before


def test_prune_skips_existing_recent_and_tagged_sessions(home, history, claude, codex):
    live, tagged, recent = (write_large_claude_session(claude) for _ in range(3))
    base = write_large_codex_session(codex)
    tagged_fork = tagged.create_fork().add_prompt("Again").add_answer("Done.").save_transcripts()
    with recent.add_prompt("Look again").launch_subagent("Read", "Read it") as old_agent:
        old_agent.add_read_call("notes.txt", NOISE).add_answer("Read.")
    referring_fork = base.create_fork()
    for session in (recent, referring_fork):
        session.clock = datetime.now(UTC) - timedelta(days=89)
        session.add_prompt("Lately").add_answer("Yes.").save_transcripts()
    archive_and_delete(history, home / ".claude", home / ".codex")
    live.save_transcripts()
    history.sessions.tag_thread(history.sessions.resolve_thread(tagged_fork.id), ["keep"])
    history.sync.run_sync()
    before = read_files(history.store.archive)

    report = history.retention.prune_archive()

    assert report.unmet_gates == []
    assert report.files == 0
    assert read_files(history.store.archive) == before


def test_reappearing_source_does_not_restore_payloads(home, history, claude):
    session = write_large_claude_session(claude)
    archive_and_delete(history, home / ".claude")
    for prompts in (2, 3):
        assert history.retention.prune_archive().files == 1
        session.save_transcripts()
        history.sync.run_sync(SyncScope(full=True))
        assert not history.sessions.resolve_thread(session.id).gone
        assert find_payloads(history) == []

        session.add_prompt("More").add_read_call("more.txt", f"filecontent {NOISE}")
        session.add_answer("Read.").save_transcripts()
        archive_and_delete(history, home / ".claude")
        assert history.sessions.resolve_thread(session.id).totals.prompts == prompts
        assert history.sql.execute_query("SELECT versions FROM files").rows == [(1,)]

    session.save_transcripts()
    session.path.write_bytes(session.path.read_bytes().replace(b"All fixed", b"Rewritten"))
    history.sync.run_sync()
    assert history.sql.execute_query("SELECT versions FROM files").rows == [(2,)]
    assert search_hits(history, "Rewritten") == [(session.id, "answer")]


def test_interrupted_prune_leaves_store_consistent(home, history, claude):
    sessions = [write_large_claude_session(claude), write_large_claude_session(claude)]
    archive_and_delete(history, home / ".claude")
    before = dump_tables(history)
    commit_replacement = LogVersion.commit_replacement

    def commit_and_interrupt(version, pruned_file):
        commit_replacement(version, pruned_file)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LogVersion, "commit_replacement", commit_and_interrupt)
        history.retention.prune_archive()

    history.sync.run_sync()
    assert dump_tables(history) == before
    assert [load_bodies(history, session.id)[-1].text for session in sessions] == ["All fixed."] * 2
    assert history.retention.prune_archive().files == 1


def test_prune_skips_file_that_would_parse_differently(home, history, claude, monkeypatch):
    session = write_large_claude_session(claude)
    archive_and_delete(history, home / ".claude")
    before = read_files(history.store.archive)
    prune_record = ClaudePruner.prune_record

    def prune_record_and_patch(pruner, record):
        prune_record(pruner, record)
        if isinstance(record.get("toolUseResult"), dict):
            record["toolUseResult"].pop("structuredPatch", None)

    monkeypatch.setattr(ClaudePruner, "prune_record", prune_record_and_patch)
    assert history.retention.prune_archive().skipped == [str(session.path)]
    assert read_files(history.store.archive) == before


def test_prune_preserves_invalid_lines(home, history, claude):
    session = write_large_claude_session(claude)
    unexpected_record = {"type": ["user"], "uuid": "u", "message": {"content": [7, {"type": {}}]}}
    tail = (
        b'not json \xff\n[1]\n{"type": "\\ud800"}\r\n%s\n{"half'
        % json.dumps(unexpected_record).encode()
    )
    session.path.write_bytes(session.path.read_bytes() + tail)
    archive_and_delete(history, home / ".claude")
    assert history.retention.prune_archive().files == 1
    (file,) = (history.store.archive / "claude").iterdir()
    assert decompress_frames(file.read_bytes()).endswith(tail)


def test_prune_command_warns_and_requires_confirmation(home, history, claude, cli, monkeypatch):
    write_large_claude_session(claude)
    archive_and_delete(history, home / ".claude")
    warning = "1 session could then no longer be restored for resuming."
    assert warning in cli("prune", "--dry-run").out
    without_terminal = cli("prune")
    assert without_terminal.status == 2
    assert warning in without_terminal.err
    assert find_payloads(history) == list(PAYLOADS)

    monkeypatch.setattr(sys, "stdin", InteractiveStdin("y\n"))
    assert "Pruned 1 file and reclaimed" in cli("prune").out
    assert find_payloads(history) == []


@pytest.mark.parametrize("name", ["recorded/claude", "recorded/codex"])
def test_prune_preserves_rows_of_recorded_sessions(
    history, install_history, recordings_directory, name, monkeypatch
):
    archive_and_delete(history, install_store(install_history, recordings_directory, name))
    before = dump_tables(history)
    monkeypatch.setattr(prune, "get_now_ms", lambda: 4 * 10**12)
    report = history.retention.prune_archive()
    assert report.files > 10
    assert report.skipped == []
    assert dump_tables(history) == before
