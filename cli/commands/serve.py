"""The `mcp` and `serve` commands. The servers are imported lazily: the MCP SDK takes a second."""

import os
import signal
lazy import secrets
lazy import socket

import click
lazy import uvicorn

from unspool.cli.invocation import get_invocation, json_option, no_sync_option, raw_option
from unspool.cli.output import Output
lazy from unspool.cli.servers.http import create_http_app
lazy from unspool.cli.servers.mcp import create_mcp_server

_LOOPBACK_ADDRESS = "127.0.0.1"


@click.command()
@no_sync_option
@raw_option
def mcp() -> None:
    """Run an MCP server on standard input and output."""
    # With Python's own handler, the exit after Ctrl-C would wait for a line of input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    create_mcp_server(get_invocation().create_client()).run("stdio")


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="The TCP port. 0 selects a free one.",
)
@no_sync_option
@json_option
@raw_option
def serve(port: int) -> None:
    """Run an HTTP server for programs on this machine.

    Each request needs a bearer token: $UNSPOOL_TOKEN if it is set, otherwise a random token that
    is printed at startup.
    """
    invocation = get_invocation()
    configured_token = os.environ.get("UNSPOOL_TOKEN", "").strip()
    token = configured_token or secrets.token_urlsafe(32)
    app = create_http_app(invocation.create_client(), token)
    with socket.create_server((_LOOPBACK_ADDRESS, port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://{_LOOPBACK_ADDRESS}:{listener.getsockname()[1]}"
        output = Output(raw=True)  # masking would hide the token
        if invocation.as_json:
            output.print_json({"url": url, "token": None if configured_token else token})
        else:
            displayed_token = "$UNSPOOL_TOKEN" if configured_token else token
            output.print_line(f"Serving {url}/api/sessions")
            output.print_line(f"Authorization: Bearer {displayed_token}")
        config = uvicorn.Config(app, log_level="warning", server_header=False, lifespan="off")
        uvicorn.Server(config).run([listener])
