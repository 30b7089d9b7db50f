"""The app: tabs, themes, key maps, the palette and the hook offer."""

import pytest
from textual.actions import parse as parse_action

from tests.support.explorer import run_explorer
from unspool.core.errors import BadInput
from unspool.core.history import History
from unspool.tui import keys
from unspool.tui.app import Explorer
from unspool.tui.disabled_keys import iter_declared_bindings
from unspool.tui.navigation import Tab
from unspool.tui.widgets.top_bar import TopBar


async def test_hook_is_offered_until_installed(claude, history, home):
    claude().add_prompt("Hello").add_answer("Hi").save_transcripts()
    async with run_explorer(history) as ui:
        assert "H adds a hook" in ui.get_text()
        await ui.press("H", "enter")
        assert "H adds a hook" not in ui.get_text()
    assert "SessionStart" in (home / ".claude" / "settings.json").read_text()


async def test_key_presses_do_not_check_hook_on_disk(demo, monkeypatch):
    async with run_explorer(demo) as ui:
        calls = []
        monkeypatch.setattr(demo.retention, "is_hook_missing", lambda: calls.append(1))
        await ui.press("j", "enter", ">")
        assert calls == []


async def test_click_on_top_bar_switches_tab(demo):
    async with run_explorer(demo) as ui:
        x = ui.get_text().splitlines()[0].index("Reports")
        await ui.pilot.click(TopBar, (x, 0))
        await ui.wait_until(lambda: ui.app.current_mode == Tab.REPORTS)


async def test_theme_persists_across_launches(demo):
    async with run_explorer(demo) as ui:
        await ui.press("ctrl+t")
    async with run_explorer(demo) as ui:
        assert not ui.app.current_theme.dark


async def test_remapped_key_works_and_appears_in_footer_and_help(claude, home):
    claude().add_prompt("Hello").add_answer("Hi").save_transcripts()
    (home / "config.toml").write_text('[keys]\nsort = "z"')
    async with run_explorer(History()) as ui:
        await ui.press("s", "z")
        assert ui.session_list.order == "size"
        assert "z sort" in ui.get_text()
        await ui.press("?")
        assert "z          Sort by recency" in ui.get_text()


def test_unknown_binding_id_is_rejected(home):
    (home / "config.toml").write_text('[keys]\nsrot = "z"')
    with pytest.raises(BadInput, match="srot"):
        Explorer(History())


async def test_every_binding_names_existing_action(demo):
    checked_ids = set()
    async with run_explorer(demo) as ui:
        for navigation_keys in ([], [">"], [">"], [">"], [">"], [">", "tab", "G", "D"]):
            await ui.press(*navigation_keys)
            screen = ui.app.screen
            for node in (screen, *screen.query("*")):
                for binding in iter_declared_bindings([node]):
                    namespace, name, _ = parse_action(binding.action)
                    receiver = {"app": ui.app, "screen": screen, "": node}[namespace]
                    assert hasattr(receiver, f"action_{name}"), binding
                    checked_ids.add(binding.id)
    assert checked_ids == set(keys.BINDINGS_BY_ID)


async def test_footer_lists_only_enabled_keys(demo):
    async with run_explorer(demo) as ui:
        assert "next hit" not in ui.get_text().splitlines()[-1]
        await ui.search("cookie")
        await ui.press("enter")
        assert "n next hit" in ui.get_text().splitlines()[-1]


async def test_palette_runs_key_action(demo):
    async with run_explorer(demo) as ui:
        await ui.press("ctrl+p")
        await ui.type_text("dark and light")
        await ui.wait_until(lambda: keys.BINDINGS_BY_ID["theme"].tooltip in ui.get_text())
        await ui.press("enter")
        await ui.wait_until(lambda: not ui.app.current_theme.dark)


async def test_disabled_key_shows_reason(demo):
    async with run_explorer(demo) as ui:
        for key, reason in [("e", "works in the reader"), ("u", "nothing to undo")]:
            await ui.press(key)
            assert reason in ui.notifications
        await ui.press("enter", "P")
        assert "No model has written" in ui.notifications


@pytest.mark.parametrize(
    "navigation_keys", [["i", "j", "j"], [">", "j"]], ids=["facts", "corrections"]
)
async def test_escape_returns_from_transcript_to_originating_row(demo, navigation_keys):
    async with run_explorer(demo) as ui:
        await ui.press(*navigation_keys)
        kind, row = type(ui.app.screen), ui.app.screen.reference_list.current_row.key
        await ui.press("enter")
        assert ui.app.focused is ui.reader
        await ui.press("escape")
        assert (type(ui.app.screen), ui.app.screen.reference_list.current_row.key) == (kind, row)
