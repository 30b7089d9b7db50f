"""The public Python API, on which the MCP and HTTP servers are built."""
