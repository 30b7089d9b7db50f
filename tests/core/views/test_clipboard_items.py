"""The texts that the copy menu offers."""

import subprocess
from functools import partial

import pytest

from unspool.core.model.thread import Kind
from unspool.core.views.clipboard_items import (
    build_rules_clipboard_item,
    list_item_clipboard_items,
    list_thread_clipboard_items,
    list_transcript_clipboard_items,
)

HEREDOC = "cat <<'EOF' > \"a b.txt\"\n\tone $two\nEOF"


@pytest.fixture(params=["claude", "codex", "codex-code-mode", "codex-legacy"])
def agent(request, claude, codex):
    """The session factory for each transcript format in turn."""
    options = {"codex-code-mode": {"code_mode": True}, "codex-legacy": {"legacy": True}}
    return partial(claude if request.param == "claude" else codex, **options.get(request.param, {}))


def sync_transcript(history, session):
    """Save and sync `session`, and return its transcript."""
    session.save_transcripts()
    history.sync.run_sync()
    return history.sessions.load_transcript(history.sessions.resolve_thread(session.id))


def copy_item_texts(history, session):
    """Return the copyable texts, by name, of each tool call and answer in `session`."""
    transcript = sync_transcript(history, session)
    texts = []
    for item in transcript.iter_items():
        if item.kind in (Kind.TOOL, Kind.ANSWER) and not item.wrapper:
            body = history.sessions.read_body(transcript, item)
            entries = list_item_clipboard_items(item, body, transcript.thread.cwd)
            texts.append({entry.name: entry.get_text() for entry in entries})
    return texts


def copy_session_texts(history, session):
    """Return the copyable texts of `session` itself, by name."""
    transcript = sync_transcript(history, session)
    catalog = history.stores.get_catalog()
    load_body = partial(history.sessions.read_body, transcript)
    entries = list_transcript_clipboard_items(transcript, catalog, load_body)
    entries += list_thread_clipboard_items(transcript.thread, catalog)
    return {entry.name: entry.get_text() for entry in entries}


def test_command_is_copied_verbatim_without_control_characters(agent, history):
    session = agent().add_prompt("Go")
    session.add_shell_call(HEREDOC, "out\n")
    session.add_shell_call("echo \x1b[2Jhi\x07")
    session.add_answer("Ok")
    first, second, _ = copy_item_texts(history, session)
    assert list(first.items()) == [("command", HEREDOC), ("output", "out\n")]
    assert second["command"] == "echo [2Jhi"


def test_edit_is_copied_as_applicable_patch(agent, history, tmp_path):
    (tmp_path / "a.py").write_text("one\ntwo\nthree\nfour\nfive\n")
    session = agent(str(tmp_path)).add_prompt("Go")
    session.add_edit_call("a.py", "two\nthree\nfour", "two\n3\nfour", line=2).add_answer("Ok")
    patch = copy_item_texts(history, session)[0]["patch"]
    subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "a.py").read_text() == "one\ntwo\n3\nfour\nfive\n"


def test_script_runs_only_successful_commands(agent, history, tmp_path):
    directory = tmp_path / "it's here"
    directory.mkdir()
    session = agent(str(directory)).add_prompt("Go\ntouch from-the-prompt").add_shell_call(HEREDOC)
    session.add_shell_call("touch failed\ntouch failed-too", "no", 1).add_answer("Ok")
    script = copy_session_texts(history, session)["session's commands as a script"]
    subprocess.run(["bash"], input=script, text=True, check=True)
    assert {file.name: file.read_text() for file in directory.iterdir()} == {
        "a b.txt": "\tone $two\n"
    }
    assert "# (exit 1) touch failed\n# touch failed-too" in script


def test_code_blocks_are_copied_dedented(claude, history):
    session = claude().add_prompt("Go")
    session.add_answer("1. Run:\n   ```sh\n   make\n     test\n   ```\n\n````\n```\n````")
    (answer,) = copy_item_texts(history, session)
    assert (answer["code block 1 sh"], answer["code block 2"]) == ("make\n  test", "```")


def test_resume_command_quotes_directory(claude, history):
    session = claude("/home/dev/it's; here").add_prompt("Go")
    expected = f"cd '/home/dev/it'\"'\"'s; here' && claude --resume {session.id}"
    assert copy_session_texts(history, session)["resume command"] == expected


def test_corrections_are_copied_as_distinct_rules():
    texts = ["No, don't mock\nthe database", "!remember `uv` only", "no, don't mock the database"]
    rules = build_rules_clipboard_item(texts).get_text()
    assert rules == "- Don't mock the database\n- `uv` only\n"
