"""The MCP and HTTP servers, which expose `Client` to other programs."""
