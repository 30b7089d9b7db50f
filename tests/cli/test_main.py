"""The entry point: default commands, signals, pipes, import time and shell completion."""

import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

from tests.support.cli import UNSPOOL_COMMAND
from tests.support.waiting import wait_until
from unspool.cli.main import COMMANDS

HEAVY_MODULES = {
    "compression.zstd",
    "zstandard",
    "duckdb",
    "filelock",
    "genai_prices",
    "rich",
    "tantivy",
    "textual",
}


def test_command_table_matches_command_names():
    assert [load_command().name for load_command in COMMANDS.values()] == list(COMMANDS)


def test_bare_command_lists_sessions_without_terminal(cli, threads):
    assert cli().out == cli("sessions").out
    assert "Write a post" in cli().out


def test_bare_id_shows_session_without_terminal(cli, threads):
    assert cli(threads.parent.id[:8]).out == cli("show", threads.parent.id).out


def test_demo_writes_nothing_to_home(cli, home):
    assert len(cli.run_json("--demo", "sessions")) == 11
    assert list(home.iterdir()) == []


def test_pipe_closed_during_output_prints_no_error(threads):
    command = [*UNSPOOL_COMMAND, "sql", "FROM range(200000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_pipe_closed_before_final_flush_prints_no_error(threads):
    command = [*UNSPOOL_COMMAND, "diff", threads.parent.id, threads.fork.id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_aborts_long_query(threads):
    query = "SELECT count(*) FROM range(100000000000) t(i) WHERE hash(i) % 7 = 0"
    # A test runner that was started in the background ignores SIGINT, and so would its child.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*UNSPOOL_COMMAND, "sql", query]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint) as process:
        try:
            # Start-up takes far less than 3 s of CPU time, so the query is running by then.
            wait_until(lambda: sum(psutil.Process(process.pid).cpu_times()[:2]) >= 3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].strip() == b"Aborted!"
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "expected_modules"),
    [("sync", set()), ("sessions", set()), ("search cart", {"tantivy", "zstandard"})],
)
def test_fast_commands_import_no_heavy_modules(cli, threads, command, expected_modules):
    cli("sync")
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *UNSPOOL_COMMAND[1:], *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert modules & HEAVY_MODULES == expected_modules


def test_shell_completes_commands_ids_projects_and_reports(claude, cli, monkeypatch):
    session = claude().add_prompt("Hello").save_transcripts()
    claude("/work/$(reboot)").add_prompt("Hello").save_transcripts()
    cli("sync")

    def complete_line(line):
        monkeypatch.setenv("_UNSPOOL_COMPLETE", "bash_complete")
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        return [word.removeprefix("plain,") for word in cli().out.split()]

    assert complete_line("unspool summ") == ["summary", "summarize"]
    assert complete_line(f"unspool show {session.id[:4]}") == [session.id[:8]]
    assert complete_line("unspool show la") == ["latest"]
    assert complete_line("unspool sessions --project ") == ["shop"]
    assert complete_line("unspool report cost-by-m") == ["cost-by-model", "cost-by-month"]
