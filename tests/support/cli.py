"""Run unspool's commands from a test."""

import json
import sys
from typing import NamedTuple

import pytest

from unspool.cli.main import main

UNSPOOL_COMMAND = [sys.executable, "-m", "unspool.cli"]


class CommandResult(NamedTuple):
    """The exit status, standard output and standard error of a command."""

    status: int
    out: str
    err: str


class CliRunner:
    """Run a command in this process, through the real entry point."""

    def __init__(self, capsys, monkeypatch):
        self._capsys = capsys
        self._monkeypatch = monkeypatch

    def __call__(self, *arguments):
        self._monkeypatch.setenv("UNSPOOL_DEBUG", "1")
        self._monkeypatch.setattr(sys, "argv", ["unspool", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        captured = self._capsys.readouterr()
        return CommandResult(exit_info.value.code, captured.out, captured.err)

    def run_json(self, *arguments):
        """Run a command with `--json`, assert that it succeeds, and return its parsed output."""
        result = self(*arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)
