"""Start the real MCP and HTTP servers, each in its own process."""

import json
import os
import subprocess
from contextlib import asynccontextmanager, contextmanager

import httpx2
from mcp import Client, StdioServerParameters

from tests.support.cli import UNSPOOL_COMMAND


class McpClient:
    """Calls tools through the SDK's `client`. Calling the instance returns the decoded JSON."""

    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        return json.loads(await self.call_for_text(tool, **arguments))

    async def call_for_text(self, tool, is_error=False, **arguments):
        """Return the response of `tool`, and assert that it is an error exactly if `is_error`."""
        result = await self.client.call_tool(tool, arguments)
        (content,) = result.content
        assert result.is_error == is_error, content.text
        return content.text

    async def fetch_column(self, column, tool, /, **arguments):
        """Return the value of `column` in each item of the page that `tool` returns."""
        page = await self(tool, **arguments)
        return [item[column] for item in page["items"]]


@asynccontextmanager
async def start_mcp_server(*options, command_prefix=()):
    """Run `unspool mcp` with `options`, through `command_prefix`, and yield an `McpClient`."""
    command, *arguments = [*command_prefix, *UNSPOOL_COMMAND, "mcp", *options]
    server = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
    async with Client(server) as client:
        yield McpClient(client)


@contextmanager
def start_http_server(*options):
    """Run `unspool serve` with `options` on a free port, and yield a client with its token."""
    command = [*UNSPOOL_COMMAND, "serve", "--port", "0", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            startup = json.loads(server.stdout.readline())
            token = startup["token"] or os.environ["UNSPOOL_TOKEN"]
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(base_url=startup["url"], headers=headers, timeout=60) as client:
                yield client
        finally:
            server.terminate()
