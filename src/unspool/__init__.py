"""The Python API for the history of coding agents. See docs/api.md."""

# Every command imports this package, so the API is loaded only when it is used.
lazy from unspool.core.api.client import Client
lazy from unspool.core.api.parse import parse_transcript
lazy from unspool.core.errors import UnspoolError

__all__ = ["Client", "UnspoolError", "parse_transcript"]
