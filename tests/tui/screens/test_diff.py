"""The diff screen."""

import re

from tests.support.explorer import run_explorer


async def test_fork_is_compared_with_parent(demo, ssh_terminal):
    async with run_explorer(demo, size=(150, 44)) as ui:
        await ui.press("tab", "G", "D")
        diff = ui.app.screen
        assert "steps in common" in ui.get_text()
        assert "People get logged out" not in ui.get_text()
        await ui.press("n", "y")
        assert ui.app.clipboard.startswith("What if we drop the token table")
        await ui.press("h", "y")
        assert ui.app.clipboard.startswith("Write a failing test")
        await ui.press("s")
        assert re.search(r"What if we drop.*≠.*Write a failing test", ui.get_text())
        await ui.press("f")
        assert re.search(r"shop/auth/tokens.py.*≠.*shop/auth/tokens.py", ui.get_text())
        await ui.press("j", "o")
        assert ui.app.screen is not diff
        assert ui.item.path.endswith("tokens.py")


async def test_marked_threads_are_aligned_across_agents(claude, codex, history):
    for create_session, flag, output in ((claude, "-x", "left out"), (codex, "-q", "right out")):
        session = (
            create_session()
            .add_prompt("Fix it")
            .add_shell_call("make lint", "ok")
            .add_shell_call(f"pytest {flag}", output)
        )
        session.add_answer("Done").save_transcripts()
    async with run_explorer(history, size=(150, 40)) as ui:
        await ui.press("j", "d", "k", "d")
        assert re.search(r"pytest -x.*≠.*pytest -q", ui.get_text())
        assert "2 steps in common" in ui.get_text()
        await ui.press("enter")
        assert re.search(r"│ left out.*│ right out", ui.get_text())
        await ui.pilot.resize_terminal(80, 30)
        await ui.press("k")
        assert re.search(r"◀ ✓ Shell pytest -x[\s\S]*▶ ✓ Shell pytest -q", ui.get_text())
        await ui.press("escape")
        assert ui.app.screen is ui.tab
