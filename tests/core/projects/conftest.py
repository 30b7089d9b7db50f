"""Fixtures for the tests of project memory."""

import pytest

from tests.support.clock import NOW
from tests.support.projects import DAY
from unspool.core.demo.claude import ClaudeSession


@pytest.fixture
def create_session(home, shop, frozen_clock):
    """Return a factory of sessions in the current project that started `days_ago`."""
    return lambda days_ago: ClaudeSession(home / ".claude", str(shop), NOW - days_ago * DAY)
