"""A synthetic history for `unspool --demo`, and the transcript builders that tests also use."""

lazy from unspool.core.demo.writer import write_demo

__all__ = ["write_demo"]
