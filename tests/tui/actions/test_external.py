"""The pager, the editor, the image viewer, and resuming or restoring a session."""

import base64
import shutil
from pathlib import Path

import pytest

from tests.support.explorer import run_explorer


@pytest.fixture
def terminal_calls(monkeypatch):
    """Collects each command and its options, instead of giving it the terminal."""
    calls = []
    monkeypatch.setattr(
        "unspool.tui.actions.external.run_in_terminal",
        lambda _app, _state, command, **options: calls.append((command, options)),
    )
    return calls


async def test_resume_restores_deleted_session(claude, history):
    session = claude().add_prompt("Hello").add_answer("Hi")
    session.save_transcripts()
    original = session.path.read_bytes()
    history.sync.run_sync()
    shutil.rmtree(session.path.parent)
    async with run_explorer(history) as ui:
        assert "gone" in ui.get_text(ui.session_list)
        await ui.press("r")
        await ui.wait_until(lambda: "gone" not in ui.get_text(ui.session_list))
        assert session.path.read_bytes() == original


async def test_resume_and_fork_run_in_session_directory(
    claude, history, tmp_path, monkeypatch, terminal_calls
):
    project_directory = tmp_path / "my project"
    bin_directory = tmp_path / "bin"
    session = claude(str(project_directory)).add_prompt("Hello").add_answer("Hi")
    session.save_transcripts()
    monkeypatch.setenv("PATH", str(bin_directory))
    async with run_explorer(history) as ui:
        await ui.press("r")
        assert "Claude Code is not installed" in ui.notifications
        bin_directory.mkdir()
        (bin_directory / "claude").touch(0o755)
        await ui.press("r")
        assert "directory is missing" in ui.notifications
        project_directory.mkdir()
        await ui.press("r", "enter", "r", "down", "enter")
    command = ["claude", "--resume", session.id]
    options = {"directory": str(project_directory), "environment": {}}
    assert terminal_calls == [(command, options), ([*command, "--fork-session"], options)]


async def test_pager_and_editor_receive_item_text(demo, monkeypatch, terminal_calls):
    monkeypatch.setenv("PAGER", "less -S")
    monkeypatch.setenv("EDITOR", "nano")
    async with run_explorer(demo) as ui:
        await ui.press("enter", "e", "o", "O")
        commands = [command for command, _ in terminal_calls]
        assert [command[:-1] for command in commands] == [["less", "-S"], ["nano"]]
        assert "AssertionError" in Path(commands[0][-1]).read_text()


async def test_image_has_placeholder_and_opens_as_file(claude, history, monkeypatch):
    session = claude().add_prompt("Look")
    source = {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(b"PNG").decode(),
    }
    prompt = next(r for r in session.records if r.get("promptSource"))
    prompt["message"]["content"] = [
        {"type": "text", "text": "Look"},
        {"type": "image", "source": source},
    ]
    session.add_answer("Seen").save_transcripts()
    monkeypatch.setenv("PATH", "")
    async with run_explorer(history) as ui:
        assert "▣ image/png, 3 B" in ui.get_text(ui.reader)
        await ui.press("enter", "o")
        assert [
            file.read_bytes() for file in Path(ui.state.get_temporary_directory()).glob("*.png")
        ] == [b"PNG"]
