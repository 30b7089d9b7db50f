"""SVG snapshots of the main states. Review the output of `pytest --snapshot-update` by eye."""

import pytest

from tests.support.explorer import ExplorerDriver, wait_until_idle
from unspool.tui.app import Explorer
from unspool.tui.state import ExplorerMode

WIDE = (132, 38)
SMALL = (80, 24)

# The terminal size of each state, and the keys that lead to it.
STATES = {
    "opening": (WIDE, []),
    "small": (SMALL, []),
    "small_reader": (SMALL, ["enter", "e", "enter"]),
    "light": (WIDE, ["ctrl+t", "1", "enter", "e", "j", "j", "enter"]),
    "search": (WIDE, ["/", *"cookie", "down"]),
    "fork": (WIDE, ["tab", "G", "enter"]),
    "sub_agent": (WIDE, ["enter", "j", "j", "enter"]),
    "talk_only": (WIDE, ["enter", "v", "v"]),
    "tagging": (WIDE, ["t", *"owner=auth", "enter", "3", "t", "o"]),
    "help": (WIDE, ["?"]),
    "diff": (WIDE, ["tab", "G", "D"]),
    "diff_files": (WIDE, ["tab", "G", "D", "f"]),
    "diff_unified": (SMALL, ["tab", "G", "D"]),
    "corrections": (WIDE, [">", "space"]),
    "facts": (WIDE, ["i"]),
    "report": (WIDE, [">", ">", "j"]),
    "project": (WIDE, ["<", "<"]),
    "sql": (WIDE, ["<", "enter"]),
}


@pytest.fixture
def compare_snapshot(snap_compare):
    """Returns whether the explorer matches its stored SVG after `keys` are pressed."""

    def compare_explorer(history, size, keys):
        async def press_keys(pilot):
            await wait_until_idle(pilot)
            await ExplorerDriver(pilot).press(*keys)

        app = Explorer(history, mode=ExplorerMode.DEMO)
        return snap_compare(app, terminal_size=size, run_before=press_keys)

    return compare_explorer


@pytest.mark.parametrize("state", STATES)
def test_state(state, demo, compare_snapshot, monkeypatch):
    for module_name in ("core.reports.runner", "tui.screens.sql"):
        monkeypatch.setattr(f"unspool.{module_name}.perf_counter", lambda: 0)
    size, keys = STATES[state]
    assert compare_snapshot(demo, size, keys)


def test_copy_menu(claude, history, frozen_clock, compare_snapshot):
    session = claude().add_prompt("Go").add_shell_call("make test", "1 passed").add_answer("Ok")
    session.save_transcripts()
    history.sync.run_sync()
    thread = history.stores.get_catalog().threads[session.id]
    thread.path = "/home/dev/.claude/projects/shop/session.jsonl"
    keys = ["enter", "j", "Y"]
    assert compare_snapshot(history, WIDE, keys)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_each_kind_of_tool(agent, request, history, frozen_clock, compare_snapshot):
    session = request.getfixturevalue(agent)().add_prompt("Round once, at the end")
    session.add_plan_update(
        [("Find the rounding", "completed"), ("Fix it", "in_progress"), ("Test", "pending")]
    )
    session.add_read_call(
        "shop/cart.py", "def total(lines):\n    return sum(round(x) for x in lines)\n"
    )
    session.add_edit_call(
        "shop/cart.py", "    return sum(round(x) for x in lines)", "    return round(sum(lines))", 2
    )
    session.add_write_call(
        "tests/test_cart.py", 'def test_total():\n    assert total([0.4, 0.4]) == 1  # "once"\n'
    )
    session.add_shell_call("pytest -q tests/test_cart.py", "F\n1 failed in 0.02s", 1)
    search_tool = "WebSearch" if agent == "claude" else "web_search"
    session.add_tool_call(
        search_tool, {"query": "bankers rounding"}, "Ties go to the **even** digit."
    )
    session.add_tool_call(
        "mcp__tracker__get_issue", {"key": "SHOP-7", "fields": ["state"]}, '{"state": "open"}'
    )
    session.add_refused_call("git push --force", "never force")
    session.add_answer("Understood.").save_transcripts()
    history.sync.run_sync()
    keys = ["enter", "+", "g", "enter"]
    assert compare_snapshot(history, (100, 56), keys)
