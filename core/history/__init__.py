"""The entry point of the core: `History` builds the services that the front ends call."""

lazy from unspool.core.history.history import History

__all__ = ["History"]
