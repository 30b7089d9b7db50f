"""Fixtures for the extractor tests."""

import pytest


@pytest.fixture(params=["claude", "codex"])
def session(request):
    """A session of each agent in turn, with one prompt."""
    return request.getfixturevalue(request.param)().add_prompt("Go on")
