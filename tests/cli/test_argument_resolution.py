"""Every command, the API, MCP and HTTP resolve `latest` and project names in the same way.

The tests discover the commands, methods and tools that have such a parameter, so that a new one
is covered too.
"""

import inspect
import shutil
from types import SimpleNamespace

import click
import pytest

import unspool
from tests.support.servers import start_http_server, start_mcp_server
from unspool.cli.main import COMMANDS

AMBIGUOUS_PROJECT = "sho"
# One command line for each parameter that accepts an ID. `{id}` stands for the ID.
ID_COMMAND_LINES = {
    ("sessions", "lineage"): "sessions --lineage {id}",
    ("show", "session"): "show {id}",
    ("path", "session"): "path {id}",
    ("recent", "session"): "recent prompt --session {id}",
    ("tag", "session"): "tag {id} reviewed",
    ("tags", "session"): "tags {id}",
    ("diff", "left"): "diff {id} {other_id}",
    ("diff", "right"): "diff {other_id} {id}",
    ("summary", "session"): "summary {id}",
    ("summarize", "session"): "summarize {id}",
    ("insights", "session"): "insights {id}",
}
# Commands that change what `latest` refers to, or their own result, have separate tests.
DESTRUCTIVE_ID_PARAMETERS = {("restore", "session"), ("forget", "session")}
# The other arguments that a command needs before it uses `--project`.
REQUIRED_COMMAND_ARGUMENTS = {
    "search": ["cart"],
    "recent": ["prompt"],
    "report": ["cost-by-day"],
    "summary": ["latest"],
    "issues show": ["BUG-1"],
    "issues topic": ["cart"],
}
# Valid values for the required parameters of API methods and MCP tools.
PARAMETER_VALUES = {
    "id": "latest",
    "query": "SELECT 1",
    "name": "cost-by-day",
    "kind": "commit",
    "sha_or_path": "cart.py",
    "tags": ["reviewed"],
}


@pytest.fixture
def sessions(claude, shop):
    """Write two sessions in the current project `shop`, and a newer one in `showroom`."""
    older = claude(str(shop)).add_prompt("Add a cart").add_answer("Added.")
    latest = claude(str(shop)).add_prompt("Fix the cart").add_answer("Fixed.")
    other_project = claude("/work/showroom").add_prompt("Fix the lights").add_answer("Fixed.")
    for session in (older, latest, other_project):
        session.save_transcripts()
    return SimpleNamespace(older=older, latest=latest, other_project=other_project)


def iter_commands():
    """Yield the name and the command of every command and subcommand."""
    for name, load_command in COMMANDS.items():
        command = load_command()
        yield name, command
        if isinstance(command, click.Group):
            for subcommand_name, subcommand in command.commands.items():
                yield f"{name} {subcommand_name}", subcommand


def list_api_methods(parameter_name):
    """Map each `Client` method with that parameter to values for its required parameters."""
    methods = {}
    for name, method in inspect.getmembers(unspool.Client, inspect.isfunction):
        parameters = dict(inspect.signature(method).parameters)
        if not name.startswith("_") and parameter_name in parameters:
            del parameters["self"]
            methods[name] = {
                key: PARAMETER_VALUES[key]
                for key, parameter in parameters.items()
                if parameter.default is inspect.Parameter.empty
            }
    return methods


async def list_mcp_tools(mcp, parameter_name):
    """Map each MCP tool with that parameter to values for its parameters."""
    tools = {}
    for tool in (await mcp.client.list_tools()).tools:
        properties = tool.input_schema["properties"]
        if parameter_name in properties:
            tools[tool.name] = {
                key: value for key, value in PARAMETER_VALUES.items() if key in properties
            }
    return tools


def is_ambiguity_error(message):
    """The error lists the path of each matching project."""
    return "/shop" in message and "/work/showroom" in message


def test_command_lines_cover_every_id_parameter(sessions, cli):
    cli("sync")
    id_parameters = set()
    for name, command in iter_commands():
        context = click.Context(command)
        for parameter in command.params:
            if "latest" in [item.value for item in parameter.shell_complete(context, "lat")]:
                id_parameters.add((name, parameter.name))
    assert id_parameters == ID_COMMAND_LINES.keys() | DESTRUCTIVE_ID_PARAMETERS


def test_commands_resolve_latest_in_current_project(sessions, cli, model, frozen_clock):
    for command_line in (*ID_COMMAND_LINES.values(), "{id}"):
        results = [
            cli.run_json(*command_line.format(id=thread_id, other_id=sessions.older.id).split())
            for thread_id in ("latest", sessions.latest.id)
        ]
        assert results[0], command_line
        assert results[0] == results[1], command_line


def test_search_filter_accepts_latest(sessions, cli):
    hits = cli.run_json("search", "cart", "session:latest")
    assert {hit["thread_id"] for hit in hits} == {sessions.latest.id}


def test_report_thread_parameter_accepts_latest(claude, cli):
    for command in ("make", "make test"):
        session = claude().add_prompt("Build").add_shell_call(command).save_transcripts()
    (row,) = cli.run_json("report", "item-by-id", "thread=latest")
    assert row["thread_id"] == session.id


def test_restore_and_forget_accept_latest(sessions, cli, home):
    cli("sync")
    shutil.rmtree(home / ".claude" / "projects")
    assert cli.run_json("restore", "latest")["thread_id"] == sessions.latest.id
    forgotten = cli.run_json("forget", "latest", "--yes")["threads"]
    assert [thread["id"] for thread in forgotten] == [sessions.latest.id]


def test_bare_latest_includes_session_written_since_last_sync(sessions, cli, claude, shop):
    cli("sync")
    claude(str(shop)).add_prompt("A newer prompt").save_transcripts()
    assert "A newer prompt" in cli("latest").out


def test_commands_reject_ambiguous_project(sessions, cli):
    command_lines = [
        [*name.split(), *REQUIRED_COMMAND_ARGUMENTS.get(name, [])]
        for name, command in iter_commands()
        if any(parameter.name == "project" for parameter in command.params)
    ]
    assert len(command_lines) >= 18
    # An explicit id does not need the project, which is rejected nevertheless.
    command_lines.append(["summary", sessions.latest.id])
    command_lines.append(["sessions", "--lineage", sessions.latest.id])
    for command_line in command_lines:
        result = cli(*command_line, "--project", AMBIGUOUS_PROJECT)
        assert (result.status, result.out) == (1, ""), command_line
        assert is_ambiguity_error(result.err), command_line


def test_exact_project_name_is_not_ambiguous(sessions, cli, claude):
    claude("/work/shop-admin").add_prompt("Hello").save_transcripts()
    rows = cli.run_json("sessions", "--project", "shop")
    assert [row["id"] for row in rows] == [sessions.latest.id, sessions.older.id]


def test_api_methods_resolve_latest_in_current_project(sessions, model):
    client = unspool.Client()
    client.summarize()
    methods = list_api_methods("id")
    assert len(methods) >= 6
    for name, arguments in methods.items():
        results = [
            getattr(client, name)(**arguments | {"id": thread_id})
            for thread_id in ("latest", sessions.latest.id)
        ]
        if name == "entries":
            results = [list(entries) for entries in results]
        assert results[0] == results[1], name
    (insight,) = client.insights(extract="latest")
    assert insight["thread_id"] == sessions.latest.id


def test_api_methods_reject_ambiguous_project(sessions):
    client = unspool.Client()
    methods = list_api_methods("project")
    assert len(methods) >= 11
    for name, arguments in methods.items():
        with pytest.raises(unspool.UnspoolError) as error:
            getattr(client, name)(**arguments, project=AMBIGUOUS_PROJECT)
        assert is_ambiguity_error(str(error.value)), name


async def test_mcp_tools_resolve_latest_and_reject_ambiguous_project(sessions):
    async with start_mcp_server() as mcp:
        id_tools = await list_mcp_tools(mcp, "id")
        assert len(id_tools) >= 4
        for name, arguments in id_tools.items():
            expected = await mcp.call_for_text(name, **arguments | {"id": sessions.latest.id})
            assert await mcp.call_for_text(name, **arguments) == expected, name
        project_tools = await list_mcp_tools(mcp, "project")
        assert len(project_tools) >= 11
        for name, arguments in project_tools.items():
            error = await mcp.call_for_text(
                name, is_error=True, project=AMBIGUOUS_PROJECT, **arguments
            )
            assert is_ambiguity_error(error), name


def test_http_routes_resolve_latest_and_reject_ambiguous_project(sessions):
    with start_http_server() as http:
        for route in ("/api/sessions/{}", "/api/sessions/{}/summary"):
            assert http.get(route.format("latest")).json() == (
                http.get(route.format(sessions.latest.id)).json()
            )
            in_other_project = http.get(route.format("latest"), params={"project_path": "showroom"})
            assert sessions.other_project.id in in_other_project.text
        for path in ("sessions", "sessions/latest", "sessions/latest/summary", "search"):
            parameters = {"project_path": AMBIGUOUS_PROJECT, "q": "cart"}
            response = http.get(f"/api/{path}", params=parameters)
            assert response.status_code == 400, path
            assert is_ambiguity_error(response.json()["error"]), path
