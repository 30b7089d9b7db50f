"""Tests of the settings file and of `unspool config`."""

import re

import pytest

from tests.support.turns import save_example_turn
from unspool.core.config.example import EXAMPLE_SETTINGS
from unspool.core.config.settings import load_settings
from unspool.core.readers.registry import AGENTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("windows_days = 3", "unknown field `windows_days`"),
        ('window_days = "3"', "window_days"),
        ("window_days = 0", "window_days"),
        ("window_days = ", "line 1|end of document"),
        ('[[sources]]\nagent = "nonesuch"\npath = "x"', f"one of {', '.join(AGENTS)}"),
        ('[[sources]]\nagent = "codex"', "either `path`, `profiles`"),
        ('[[sources]]\nagent = "codex"\npath = "D:\\new"', "single quotes"),
        ("# \udcff", "not UTF-8"),
    ],
)
def test_invalid_setting_error_names_file_and_cause(text, cause, home, cli):
    (home / "config.toml").write_bytes(text.encode(errors="surrogateescape"))
    result = cli("sync")
    assert result.status == 1
    assert str(home / "config.toml") in result.err and re.search(cause, result.err)


def test_config_lists_paths_and_sources(claude, home, cli):
    save_example_turn(claude())
    config = cli.run_json("config")
    assert (config["settings"], config["home"]) == (str(home / "config.toml"), str(home / "store"))
    assert [(source["agent"], source["exists"]) for source in config["sources"]] == [
        (name, name == "claude") for name in AGENTS
    ]
    assert f"{home}/.codex (missing)" in cli("config").out


def test_example_settings_are_valid(home, cli):
    assert cli("config", "--example").out == EXAMPLE_SETTINGS
    (home / "config.toml").write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", EXAMPLE_SETTINGS))
    assert load_settings().window_days == 90
