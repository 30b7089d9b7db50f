"""Installing, running and removing the Claude Code hook."""

import fcntl
import json
import os
import stat
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.retention import InteractiveStdin
from tests.support.waiting import wait_until
from unspool.core.history import History
from unspool.core.readers.claude import hook

OTHER_HOOK = {"type": "command", "command": "echo 'héllo ]}'"}
SETTINGS = [
    {},
    {"model": "opus", "env": {"B": "1", "A": "\\"}},
    {"hooks": {"Stop": [{"hooks": [OTHER_HOOK]}]}, "model": "opus"},
    {"zeta": 1, "hooks": {"SessionStart": [{"matcher": "startup", "hooks": [OTHER_HOOK]}]}},
]


@pytest.fixture
def settings_path(home):
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"


def read_hook_commands(settings_path):
    groups = json.loads(settings_path.read_text("utf-8-sig"))["hooks"]["SessionStart"]
    return [entry["command"] for group in groups for entry in group["hooks"]]


@pytest.mark.parametrize("before", SETTINGS[1:])
@pytest.mark.parametrize(
    ("indent", "newline", "bom"),
    [(2, "\n", ""), (4, "\r\n", "\ufeff"), ("\t", "\n", "")],
)
def test_hook_matches_formatting_of_settings_file(
    history, settings_path, before, indent, newline, bom
):
    def encode_settings(value):
        text = json.dumps(value, indent=indent, ensure_ascii=False) + "\n"
        return (bom + text.replace("\n", newline)).encode()

    settings_path.write_bytes(encode_settings(before))
    own_hook = {"hooks": [{"type": "command", "command": history.retention.install_hook().command}]}
    after = json.loads(json.dumps(before))
    after.setdefault("hooks", {}).setdefault("SessionStart", []).append(own_hook)
    assert settings_path.read_bytes() == encode_settings(after)

    assert history.retention.remove_hook().changed
    assert settings_path.read_bytes() == encode_settings(before)


@settings(max_examples=60)
@given(
    st.sampled_from(SETTINGS[1:]), st.lists(st.text(" \t\r\n", max_size=3), min_size=4, max_size=4)
)
def test_hook_round_trip_preserves_any_whitespace(value, spacing):
    separators = (f"{spacing[0]},{spacing[1]}", f"{spacing[2]}:{spacing[3]}")
    text = spacing[0] + json.dumps(value, separators=separators) + spacing[1]
    added = hook.add_hook_command(text, "ours")
    assert hook.list_hook_commands(added) == [*hook.list_hook_commands(text), "ours"]
    assert hook.remove_hook_command(added, "ours") == text


@pytest.mark.parametrize(
    ("digest", "suffix"),
    [
        (False, " -P -m unspool.cli sync </dev/null >/dev/null 2>&1 &"),
        (True, " -P -m unspool.cli context --hook </dev/null 2>/dev/null || true"),
    ],
)
def test_hook_installed_by_previous_release_is_recognized(history, settings_path, digest, suffix):
    command = history.retention.install_hook(digest=digest).command
    assert command.endswith(suffix)
    installed = {"type": "command", "command": f"/old/python{suffix}"}
    settings_path.write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [installed]}]}}))
    history.retention.install_hook()
    assert read_hook_commands(settings_path) == [command]


def test_install_preserves_symlink_and_mode(home, history, settings_path):
    linked_path = home / "dotfiles.json"
    linked_path.write_text('{"limit": 1.50, "name": "\\u00e9"}')
    linked_path.chmod(0o640)
    settings_path.symlink_to(linked_path)
    history.retention.install_hook()
    assert settings_path.is_symlink()
    assert stat.S_IMODE(linked_path.stat().st_mode) == 0o640
    assert linked_path.read_text().startswith('{"limit": 1.50, "name": "\\u00e9", "hooks": {')


def test_setup_command_requires_confirmation_and_is_idempotent(
    history, settings_path, cli, monkeypatch
):
    assert cli("setup").status == 2
    monkeypatch.setattr(sys, "stdin", InteractiveStdin("n\n"))
    declined = cli("setup")
    assert declined.status == 1
    assert str(settings_path) in declined.err
    assert not settings_path.exists()
    assert history.retention.is_hook_missing()

    monkeypatch.setattr(sys, "stdin", InteractiveStdin("y\n"))
    assert f"Added the hook to {settings_path}" in cli("setup").out
    assert not history.retention.is_hook_missing()
    repeated = cli.run_json("setup")
    assert repeated["installed"]
    assert repeated["changed"] is False
    assert read_hook_commands(settings_path) == [repeated["command"]]

    assert cli.run_json("setup", "--remove")["changed"]
    assert settings_path.read_text() == "{}\n"
    assert not cli.run_json("setup", "--remove")["changed"]


def test_install_replaces_hook_of_deleted_interpreter(history, settings_path):
    own_command = history.retention.install_hook().command
    stale = {"type": "command", "command": own_command.replace(sys.executable, "/old/python")}
    settings_path.write_text(
        json.dumps({"hooks": {"SessionStart": [{"hooks": [stale, OTHER_HOOK, stale]}]}})
    )
    assert history.retention.is_hook_missing()
    history.retention.install_hook()
    assert read_hook_commands(settings_path) == [OTHER_HOOK["command"], own_command]


@pytest.mark.parametrize(
    "content",
    [
        b'{"a": 1,}',
        b"// note\n{}",
        b"[]",
        b'{"hooks": []}',
        b'{"hooks": {"SessionStart": {}}}',
        b"\xff",
    ],
)
def test_setup_leaves_invalid_settings_unchanged(history, settings_path, cli, content):
    settings_path.write_bytes(content)
    for arguments in (["--yes"], ["--remove"]):
        result = cli("setup", *arguments)
        assert result.status == 1
        assert f"cannot edit {settings_path}: it" in result.err
    assert settings_path.read_bytes() == content
    assert not history.retention.is_hook_missing()


def test_hook_is_not_offered_without_claude_source(home, history, cli):
    assert not history.retention.is_hook_missing()
    (home / ".claude").mkdir()
    (home / "config.toml").write_text("default_sources = false")
    assert not History().retention.is_hook_missing()
    assert "not one of unspool's sources" in cli("setup", "--yes").err


def test_hook_syncs_in_background_without_output(home, claude, settings_path, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("UNSPOOL_HOME", "it's a $tore")
    monkeypatch.setenv("UNSPOOL_CONFIG", "my config.toml")
    (home / "my config.toml").write_text('[[sources]]\nagent = "claude"\npath = "work"')
    session = claude().add_prompt("Hello").add_answer("Hi.").save_transcripts()
    (home / "work").mkdir()
    (home / ".claude/projects").rename(home / "work/projects")
    history = History()
    history.retention.install_hook()
    history.store.create_home()
    project = home / "project"
    project.mkdir()
    (project / "click.py").write_text("raise SystemExit")
    python_variables = {
        name: value for name, value in os.environ.items() if name.startswith("PYTHON")
    }

    with history.store.lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the hook must return while its sync still waits
        result = subprocess.run(
            ["/bin/sh", "-c", read_hook_commands(settings_path)[0]],
            cwd=project,
            env={**python_variables, "HOME": str(home), "PATH": "/usr/bin:/bin"},
            input=b'{"hook_event_name": "SessionStart"}',
            capture_output=True,
            timeout=10,
        )
    assert result.returncode == 0
    assert result.stdout == b""
    assert result.stderr == b""

    wait_until(history.store.public_database.exists)
    assert list(history.stores.get_catalog().threads) == [session.id]
