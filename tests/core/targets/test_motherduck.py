"""MotherDuck targets. No test contacts the service: a local file replaces it."""

import tomllib

import duckdb
import pytest

from tests.support.paths import REPOSITORY_ROOT
from tests.support.targets import add_turn
from unspool.core.targets.connection import MAX_MOTHERDUCK_CLIENT_VERSION

TOKEN = "open-sesame"
INSTALL_COMMAND = "pipx install --force '.[motherduck]'"


class FakeService:
    """Replaces `duckdb.connect`, and records each connection to a MotherDuck address."""

    def __init__(self, path):
        self.connections = []
        self.error_message = None
        self._path = path
        self._connect = duckdb.connect

    def connect(self, database=":memory:", **options):
        if not str(database).startswith("md:"):
            return self._connect(database, **options)
        self.connections.append((database, options["config"]))
        if self.error_message:
            raise duckdb.InvalidInputException(self.error_message)
        return self._connect(self._path)


@pytest.fixture(autouse=True)
def service(monkeypatch, tmp_path):
    service = FakeService(tmp_path / "team.duckdb")
    monkeypatch.setattr(duckdb, "connect", service.connect)
    monkeypatch.setattr(duckdb, "__version__", "1.5.6")
    return service


def test_publish_uses_token_without_storing_it(machine_a, service, monkeypatch):
    machine_a.configure('[[targets]]\nname = "md"\nmotherduck = "team"\ntoken_variable = "TEAM"')
    session = add_turn(machine_a.create_claude_session(), "alpha")
    monkeypatch.setenv("MOTHERDUCK_TOKEN", "somebody-else")
    assert "set $TEAM" in machine_a("sync").err
    assert service.connections == []

    monkeypatch.setenv("TEAM", TOKEN)
    assert machine_a("sync").status == 0
    assert service.connections == [("md:team?attach_mode=single", {"motherduck_token": TOKEN})]
    assert machine_a.query_totals("--db", "md:team") == machine_a.query_totals()
    assert "alpha" in machine_a("--db", "md", "show", session.id).out
    files = (path for path in machine_a.store.rglob("*") if path.is_file())
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)


def test_version_rejected_by_service_is_explained_without_token(machine_a, service, monkeypatch):
    monkeypatch.setenv("motherduck_token", TOKEN)
    service.error_message = f"Your DuckDB version (v1.5.6) is not yet supported. {TOKEN}"
    error = machine_a("--db", "md:team", "sessions").err
    assert INSTALL_COMMAND in error
    assert TOKEN not in error
    assert len(service.connections) == 1


def test_token_in_address_is_rejected(machine_a, service):
    error = machine_a("sync", "--target", f"md:team?motherduck_token={TOKEN}").err
    assert "token in a variable" in error
    assert TOKEN not in error
    assert service.connections == []


@pytest.mark.parametrize("version", ["1.5.7", "1.10.0", "2.0.1", "2.1.0.dev42"])
def test_newer_duckdb_is_rejected_before_connecting(machine_a, service, monkeypatch, version):
    monkeypatch.setenv("MOTHERDUCK_TOKEN", TOKEN)
    monkeypatch.setattr(duckdb, "__version__", version)
    add_turn(machine_a.create_claude_session(), "alpha")
    for command in (["sync", "--target", "md:team"], ["--db", "md:team", "sessions"]):
        result = machine_a(*command)
        assert result.status == 1
        assert f"up to 1.5.6, but {version} is installed" in result.err
        assert INSTALL_COMMAND in result.err
    assert service.connections == []


def test_motherduck_extra_installs_newest_accepted_version():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    version = ".".join(map(str, MAX_MOTHERDUCK_CLIENT_VERSION))
    assert project["optional-dependencies"]["motherduck"] == [f"duckdb=={version}"]
