"""Fixtures that all tests share."""

import os
import shutil
import stat
import time
from datetime import timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import CliRunner
from tests.support.clock import NOW, START
from tests.support.machines import Machine
from tests.support.scripted_model import ScriptedModel
from unspool.core.config.settings import Settings, SourceSetting
from unspool.core.demo import write_demo
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.history import History
from unspool.core.readers.registry import AGENTS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

DATA_DIRECTORY = os.environ.get("UNSPOOL_TEST_DATA")
PRESERVED_VARIABLE_PREFIXES = ("PATH", "PYTEST_", "PYTHON", "TEXTUAL_SNAPSHOT")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Set an empty `HOME` and a clean environment, so that no test reads the user's history."""
    for name in list(os.environ):
        if not name.startswith(PRESERVED_VARIABLE_PREFIXES):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("UNSPOOL_HOME", str(home / "store"))
    monkeypatch.setenv("UNSPOOL_CONFIG", str(home / "config.toml"))
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    return home


@pytest.fixture
def history(home):
    """Return the history of the empty home, not yet synced."""
    return History()


@pytest.fixture
def cli(home, capsys, monkeypatch):
    return CliRunner(capsys, monkeypatch)


@pytest.fixture
def start_times():
    """Yield the start time of each session that a test builds, one day apart."""
    return (START + timedelta(days=day) for day in count())


@pytest.fixture
def claude(home, start_times):
    """Return a factory of Claude Code session builders."""
    return lambda cwd="/home/dev/shop", **options: ClaudeSession(
        home / ".claude", cwd, next(start_times), **options
    )


@pytest.fixture
def codex(home, start_times):
    """Return a factory of Codex session builders."""
    return lambda cwd="/home/dev/shop", **options: CodexSession(
        home / ".codex", cwd, next(start_times), **options
    )


@pytest.fixture
def recordings_directory():
    """Return the directory of the real clients' recordings, or skip the test."""
    if not DATA_DIRECTORY:
        pytest.skip("UNSPOOL_TEST_DATA is not set")
    return Path(DATA_DIRECTORY)


@pytest.fixture
def install_history(home):
    """Return a function that copies a directory to an agent's default location, writable."""

    def copy_history(agent, directory):
        root = Path(shutil.copytree(directory, AGENTS[agent].get_default_root()))
        for path in (root, *root.rglob("*")):
            path.chmod(path.stat().st_mode | stat.S_IWUSR)
        return root

    return copy_history


@pytest.fixture
def frozen_clock(monkeypatch):
    """Fix the current time at `NOW`, for ages and day names."""
    monkeypatch.setattr("unspool.core.common.dates.time", SimpleNamespace(time=NOW.timestamp))


@pytest.fixture(scope="session")
def demo_template(tmp_path_factory):
    """Sync the demo once for all tests."""
    directory = tmp_path_factory.mktemp("demo")
    write_demo(directory, NOW)
    sources = [SourceSetting(agent, str(directory / f".{agent}")) for agent in ("claude", "codex")]
    history = History(directory / "store", Settings(sources, default_sources=False))
    history.sync.run_sync()
    return history


@pytest.fixture
def demo(demo_template, home, frozen_clock):
    """Return a private copy of the synced demo history."""
    shutil.copytree(demo_template.store.home, home / "store")
    return History(settings=msgspec.structs.replace(demo_template.settings))


@pytest.fixture
def ssh_terminal(monkeypatch):
    """Simulate an SSH terminal, where OSC 52 is the only clipboard."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("SSH_CONNECTION", "somewhere")


@pytest.fixture
def shop(home, monkeypatch):
    """Create a project directory, and make it the current directory."""
    (home / "shop").mkdir()
    monkeypatch.chdir(home / "shop")
    return home / "shop"


@pytest.fixture
def model(home):
    """Start a scripted model server, and configure it in the settings."""
    with ScriptedModel(home / "config.toml") as server:
        server.write_settings()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def machine(tmp_path, cli, monkeypatch, start_times):
    """Return a factory of simulated machines, each with its own home and host id."""
    return lambda name: Machine(name, tmp_path, cli, monkeypatch, start_times)


@pytest.fixture
def machine_a(machine):
    return machine("a")


@pytest.fixture
def machine_b(machine):
    return machine("b")


@pytest.fixture
def target(tmp_path):
    """Return the path of a target that does not exist yet."""
    return tmp_path / "shared.duckdb"
