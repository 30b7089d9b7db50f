"""Write the transcripts of every demo scenario."""

from datetime import datetime
from pathlib import Path

from unspool.core.demo.scenarios import dispatch, refresh_tokens, shop, storefront
from unspool.core.demo.scenarios.environment import DemoEnvironment


def write_demo(home: Path, now: datetime) -> None:
    """Write `home/.claude` and `home/.codex`: four weeks of sessions that end just before `now`."""
    environment = DemoEnvironment(home, now)
    for module in (shop, storefront, dispatch, refresh_tokens):
        for write_scenario in module.SCENARIOS:
            write_scenario(environment)
