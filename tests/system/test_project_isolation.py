"""No command or tool returns another project's data unless that project is requested."""

from pathlib import Path

import pytest

import unspool
from tests.support.projects import write_issue
from tests.support.servers import start_mcp_server

pytestmark = pytest.mark.usefixtures("new_repository")


@pytest.fixture
def new_repository(home, claude, monkeypatch):
    """Enter a repository with no session, below one project and beside one with a longer name."""
    repository = home / "code/ban"
    (repository / ".git").mkdir(parents=True)
    (repository / "README.md").touch()
    sibling = home / "code/bank"
    write_issue(sibling, "P1-BUG-1-merger.md", "Walrus.")
    for directory in (sibling.parent, sibling):
        session = claude(str(directory)).advance_minutes(10**6)
        session.add_prompt("Do BUG-1").add_write_call("README.md", "walrus").add_answer("Ok.")
        session.add_prompt("No, the walrus pays.").add_commit_call("Walrus").save_transcripts()
    monkeypatch.chdir(repository)
    return repository


async def test_mcp_tools_return_nothing_from_other_projects():
    list_calls = {
        "search": {"query": "walrus"},
        "list_sessions": {},
        "corrections": {},
        "commits": {},
        "blame": {"sha_or_path": "README.md"},
        "report": {"name": "project-totals"},
        "sql": {"query": "SELECT text FROM issues"},
    }
    session_calls = {"get_session": {}, "topics": {}, "tag": {"tags": ["x"]}}
    async with start_mcp_server() as client:
        for tool, arguments in list_calls.items():
            assert (await client(tool, **arguments))["items"] == [], tool
            assert (await client(tool, project="all", **arguments))["items"] or tool == "blame"
        for tool, arguments in session_calls.items():
            message = await client.call_for_text(tool, is_error=True, id="latest", **arguments)
            assert "no session yet" in message


def test_commands_return_nothing_from_other_projects(cli):
    assert cli.run_json("blame", "README.md") == []
    assert len(cli.run_json("blame", "bank/README.md")) == 1
    assert cli.run_json("search", "walrus", "--project", ".") == []
    assert "no session yet" in cli("summary", "latest").err


def test_insights_use_nothing_from_other_projects(new_repository, cli, model):
    assert cli.run_json("insights", "--last", 2) == []
    assert model.requests == []
    assert cli.run_json("insights", "--last", 1, "--project", "bank")
    cli("insights", "--save", "notes")
    assert list((new_repository / "notes").iterdir()) == []


def test_repository_without_sessions_is_its_own_project(new_repository, history):
    history.sync.run_sync()
    assert unspool.Client().history.sessions.resolve_project().path == str(new_repository)


def test_parent_directory_does_not_select_projects_below_it(home):
    client = unspool.Client()
    assert client.search("walrus", str(home)).items == []
    assert client.report("project-totals", str(home))["rows"] == []
    assert len(client.sessions(Path("../bank")).items) == 1


@pytest.mark.parametrize("command", ["sessions", "corrections", "report cost-by-model"])
def test_project_option_rejects_directory_above_projects(cli, home, command):
    result = cli(*command.split(), "--project", home)
    assert result.status == 1
    assert f"expected one of: {home / 'code'}, {home / 'code/bank'}" in result.err


def test_session_list_excludes_project_that_differs_only_in_case(cli, home, claude):
    other = claude(str(home / "code/Bank")).add_prompt("Other").save_transcripts()
    bank = str(home / "code/bank")
    api_ids = [session.id for session in unspool.Client().sessions(bank).items]
    assert len(api_ids) == 1
    assert other.id not in api_ids
    assert [session["id"] for session in cli.run_json("sessions", "--project", bank)] == api_ids


def test_session_list_excludes_lineage_that_continued_in_another_project(home, codex):
    shop = str(home / "work/shop")
    parent = codex(shop).add_prompt("Start").add_answer("Ok.").save_transcripts()
    parent.cwd = str(home / "work/vault")  # the fork starts in this directory
    fork = parent.create_fork()
    fork.add_prompt("Secret plan").add_answer("Ok.").save_transcripts()
    client = unspool.Client()
    assert [session.id for session in client.sessions(fork.cwd).items] == [fork.id]
    assert client.sessions(shop).items == []


def test_search_accepts_project_agent_and_since_options(cli):
    def search_projects(*options):
        return {hit["project"] for hit in cli.run_json("search", "walrus", *options)}

    options = ("--project", "bank", "--agent", "Claude", "--since", "2020-01-01")
    assert search_projects(*options) == {"bank"}
    assert search_projects("--agent", "codex") == set()
