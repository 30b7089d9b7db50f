"""Generate the screenshots in this directory from the demo history. Run by `make docs`."""

import asyncio
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.support.explorer import run_explorer
from unspool.core.history.temporary import open_demo_history
from unspool.tui.state import ExplorerMode

NOW = datetime(2026, 11, 12, 15, 30, tzinfo=UTC)
TERMINAL_SIZE = 140, 40
KEYS_BY_SCREENSHOT = {
    "sessions": ["1", "enter", "]", "j", "j", "j", "j", "enter"],
    "search": ["/", *"refresh token", "down", "down"],
    "diff": ["tab", "G", "D"],
    "corrections": [">"],
    "facts": ["j", "j", "j", "i"],
    "reports": [">", ">", "j"],
    "project": ["<", "<", "j", "space", "j"],
    "light": ["ctrl+t", "j", "j", "j", "enter"],
}


async def main() -> None:
    """For each screenshot, start the explorer at the time `NOW`, press its keys and save it."""
    for name, keys in KEYS_BY_SCREENSHOT.items():
        with (
            patch("unspool.core.common.dates.time", time=NOW.timestamp),
            open_demo_history() as history,
        ):
            async with run_explorer(history, TERMINAL_SIZE, mode=ExplorerMode.DEMO) as explorer:
                await explorer.press(*keys)
                Path(__file__).with_name(f"{name}.svg").write_text(
                    explorer.app.export_screenshot(), "utf-8"
                )


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    os.environ.pop("NO_COLOR", None)
    time.tzset()
    asyncio.run(main())
