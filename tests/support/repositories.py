"""Real git repositories and stub programs for tests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

GIT = shutil.which("git")
needs_git = pytest.mark.skipif(not GIT or os.name != "posix", reason="needs git and a shell")


class Checkout:
    """A new git repository in `root`, on the branch `main`."""

    def __init__(self, root: Path):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.run_git("init", "-q", "-b", "main")

    def run_git(self, *arguments, at=None, stdin_text=None):
        """Run git and return its stripped output. `at` is the datetime of any commit it makes."""
        environment = dict(os.environ)
        for role in ("AUTHOR", "COMMITTER"):
            environment[f"GIT_{role}_NAME"] = "Dev"
            environment[f"GIT_{role}_EMAIL"] = "dev@example.com"
            if at:
                environment[f"GIT_{role}_DATE"] = at.isoformat()
        output = subprocess.check_output(
            [GIT, *arguments], cwd=self.root, env=environment, input=stdin_text, text=True
        )
        return output.strip()

    def write_file(self, name, text="1\n"):
        """Write `text` to the relative path `name`, creating its directories."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    def commit_all(self, subject, *options, at=None):
        """Commit every change, and return the commit's sha."""
        self.run_git("add", "-A")
        self.run_git("commit", "-q", "--allow-empty", "-m", subject, *options, at=at)
        return self.run_git("rev-parse", "HEAD")


def write_script(path: Path, body: str) -> Path:
    """Write an executable shell script with `body` to `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def create_stub_directory(home: Path, monkeypatch) -> Path:
    """Return a new first directory of PATH. It has a `gh` that fails, as it does when offline."""
    directory = home / "bin"
    write_script(directory / "gh", "exit 1")
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    return directory
