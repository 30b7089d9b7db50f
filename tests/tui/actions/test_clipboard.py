"""Copying what is under the cursor."""

from pathlib import Path

import pyperclip
import pytest

from tests.support.explorer import run_explorer


async def test_copy_uses_cursor_item_and_reports_route(demo, ssh_terminal):
    async with run_explorer(demo) as ui:
        await ui.press("y")
        assert ui.app.clipboard == ui.session_list.current_session.primary_thread.id
        await ui.press("enter", "e", "y")
        assert ui.app.clipboard == "uv run pytest tests/auth/test_rotation.py -q"
        assert ui.notifications.startswith("Sent the command by OSC 52")
        await ui.press("Y", "down", "enter")
        assert "AssertionError" in ui.app.clipboard
        await ui.press("c", "y")
        assert ui.app.clipboard.startswith("No, keep the cookie")


@pytest.mark.parametrize("is_copy_confirmed", [True, False])
async def test_copy_is_reported_only_if_confirmed(demo, monkeypatch, tmp_path, is_copy_confirmed):
    clipboard_values = [""]
    monkeypatch.setenv("TERM", "linux")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(pyperclip, "copy", clipboard_values.append)
    monkeypatch.setattr(
        pyperclip, "paste", lambda: clipboard_values[-1 if is_copy_confirmed else 0]
    )
    async with run_explorer(demo) as ui:
        await ui.press("y")
        if is_copy_confirmed:
            assert ui.notifications.startswith("Copied the session id to the clipboard")
        else:
            assert "No clipboard can take" in ui.get_text()
            await ui.press("enter")
            assert (
                Path(ui.notifications.partition(": ")[2]).read_text()
                == ui.session_list.current_session.primary_thread.id
            )


async def test_copy_includes_ids_of_all_selected_sessions(demo, ssh_terminal):
    async with run_explorer(demo) as ui:
        await ui.press("space", "space", "y")
        assert ui.app.clipboard.split() == [
            s.primary_thread.id for s in demo.stores.get_catalog().sessions[:2]
        ]


async def test_refused_command_and_reason_are_copied_separately(claude, history, ssh_terminal):
    session = claude().add_prompt("Go").add_refused_call("rm -r build", "keep it")
    session.add_answer("Kept").save_transcripts()
    async with run_explorer(history) as ui:
        await ui.press("enter", "c", "y")
        assert ui.app.clipboard == "keep it"
        await ui.press("k", "y")
        assert ui.app.clipboard == "rm -r build"
