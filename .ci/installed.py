"""Start the installed explorer headless, to check that the wheel includes its style sheets."""

import asyncio

from unspool.core.history.temporary import open_demo_history
from unspool.tui.app import Explorer


async def main() -> None:
    with open_demo_history() as history:
        app = Explorer(history)
        async with app.run_test() as pilot:
            await pilot.pause()
            assert app.sessions_tab.session_list.current_session is not None


asyncio.run(main())
