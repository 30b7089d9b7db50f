"""The explorer as a process in a real terminal, driven through tmux."""

import shlex
import shutil
import signal
import subprocess
import tempfile

import psutil
import pytest

from tests.support.cli import UNSPOOL_COMMAND
from tests.support.waiting import wait_until
from unspool.core.history import History

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")

WAITING_PAGER = "sh -c 'echo paging; exec sleep 600'"
COMMAND = 'for f in *.log; do\n\tgrep -c \'naïve "x"\' "$f"\ndone'


class TmuxServer:
    """A tmux server on the test's own socket, with default settings."""

    def __init__(self, socket_path):
        self._command = ["tmux", "-u", "-S", socket_path, "-f", "/dev/null"]

    def run_command(self, *arguments, check=True):
        """Run a tmux command, and return its output."""
        command = [*self._command, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=check).stdout

    def start_explorer(self, name, *arguments):
        """Run unspool in the new tmux session `name`. It then prints "status" and its exit code."""
        command = f"{shlex.join([*UNSPOOL_COMMAND, *arguments])}; echo status $?; sleep 600"
        self.run_command("new-session", "-d", "-s", name, "-x", "150", "-y", "40", command)

    def send_keys(self, name, *keys):
        self.run_command("send-keys", "-t", name, *keys)

    def send_signal(self, name, signal_number):
        """Send a signal to the explorer in the session `name`."""
        shell_pid = int(self.run_command("display", "-p", "-t", name, "#{pane_pid}"))
        [explorer] = psutil.Process(shell_pid).children()
        explorer.send_signal(signal_number)

    def capture_screen(self, name):
        return self.run_command("capture-pane", "-p", "-t", name)

    def wait_for_text(self, name, text):
        """Return the screen of the session `name` once it contains `text`."""

        def find_text():
            screen = self.capture_screen(name)
            assert "Traceback" not in screen, screen
            return screen if text in screen else None

        return wait_until(find_text, describe_state=lambda: self.capture_screen(name))


@pytest.fixture
def tmux(monkeypatch):
    monkeypatch.setenv("LANG", "C.UTF-8")
    with tempfile.TemporaryDirectory() as directory:  # `tmp_path` is too long for a socket
        server = TmuxServer(f"{directory}/socket")
        yield server
        server.run_command("kill-server", check=False)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("is_pager_open", [False, True], ids=["explorer", "pager"])
def test_signal_restores_terminal_and_removes_temporary_files(
    tmux, claude, tmp_path, monkeypatch, signal_number, is_pager_open
):
    session = claude().add_prompt("Count them").add_answer("Three").save_transcripts()
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    monkeypatch.setenv("PAGER", WAITING_PAGER)
    tmux.start_explorer("app", str(session.path))
    tmux.wait_for_text("app", "Three")
    if is_pager_open:
        tmux.send_keys("app", "o")
        tmux.wait_for_text("app", "paging")
    assert list(temporary_directory.iterdir())
    tmux.send_signal("app", signal_number)
    tmux.wait_for_text("app", f"status {128 + signal_number}")
    assert list(temporary_directory.iterdir()) == []
    assert tmux.run_command("display", "-p", "-t", "app", "#{alternate_on}") == "0\n"


def test_tmux_buffer_receives_exact_command(tmux, claude):
    session = claude().add_prompt("Count them").add_shell_call(COMMAND, "3")
    session.add_answer("Three").save_transcripts()
    tmux.start_explorer("app")
    tmux.wait_for_text("app", "Three")
    tmux.send_keys("app", "/", "naive", "Enter", "y")
    tmux.wait_for_text("app", "Copied the command to tmux's buffer")
    assert tmux.run_command("show-buffer") == COMMAND


def test_empty_history_lists_sources_and_opens_demo(tmux):
    tmux.start_explorer("app")
    screen = tmux.wait_for_text("app", "Fix refresh token expiry")
    assert "No history found in ~/.claude, ~/.codex" in screen
    assert "DEMO" in screen
    tmux.send_keys("app", "q")
    tmux.wait_for_text("app", "status 0")


def test_standalone_file_opens_without_creating_store(tmux, claude, home, tmp_path):
    session = claude().add_prompt("Sent by mail").add_answer("Received")
    session.save_transcripts()
    standalone_path = session.path.rename(tmp_path / "sent.jsonl")
    tmux.start_explorer("app", str(standalone_path))
    assert "FILE" in tmux.wait_for_text("app", "Received")
    assert not (home / "store").exists()


def test_explorers_sync_and_search_run_concurrently(tmux, claude, codex):
    sessions = [
        create_session().add_prompt(f"Opening {n}").add_answer("Ok")
        for n in range(20)
        for create_session in (claude, codex)
    ]
    for session in sessions:
        session.save_transcripts()
    tmux.start_explorer("one")
    tmux.start_explorer("two")
    for number in range(3):
        sessions[-1].add_prompt(f"Live{number}").add_answer("Ok").save_transcripts()
        commands = [
            subprocess.Popen(
                [*UNSPOOL_COMMAND, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for arguments in (["sync"], ["search", "opening", "--json"])
        ]
        for command in commands:
            _, errors = command.communicate()
            assert command.returncode == 0, errors
    sessions[-1].add_prompt("Seen by the workers alone").add_answer("Ok").save_transcripts()
    for name in ("one", "two"):
        assert "40 sessions" in tmux.wait_for_text(name, "Seen by the workers alone")
    tmux.send_keys("one", "2")
    tmux.wait_for_text("two", "#reviewed")
    for name in ("one", "two"):
        tmux.send_keys(name, "q")
        tmux.wait_for_text(name, "status 0")
    assert History().search.run_query("opening").total == 40


def test_ctrl_c_in_pager_ends_only_pager(tmux, claude, monkeypatch):
    monkeypatch.setenv("PAGER", WAITING_PAGER)
    claude().add_prompt("Count them").add_answer("Three").save_transcripts()
    tmux.start_explorer("app")
    tmux.wait_for_text("app", "Three")
    tmux.send_keys("app", "Enter", "o")
    tmux.wait_for_text("app", "paging")
    tmux.send_keys("app", "C-c")
    tmux.wait_for_text("app", "Three")
    tmux.send_keys("app", "?")
    tmux.wait_for_text("app", "Moving")
