"""Each patch of Textual, beside the stock behaviour that makes it necessary where that is testable.

If a stock case fails after an upgrade of Textual, its patch can probably be deleted.
"""

import pytest
from textual.app import App
from textual.css.stylesheet import Stylesheet
from textual.geometry import Size
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from tests.support.explorer import run_explorer
from unspool.tui.textual_patches import (
    BatchAwareScreen,
    DeferredTaskApp,
    NoLayoutInput,
    NoLayoutScrollView,
    SingleParseApp,
)


def track_calls(monkeypatch, owner, method_name):
    """Return a list that receives the keyword arguments of each call of the method."""
    calls = []
    method = getattr(owner, method_name)

    def call_method(*args, **kwargs):
        calls.append(kwargs)
        return method(*args, **kwargs)

    monkeypatch.setattr(owner, method_name, call_method)
    return calls


async def test_typed_ahead_keys_reach_search_box_and_hit(demo, ssh_terminal):
    async with run_explorer(demo) as ui:
        ui.send_keys("/", *"dropdb kind:command", "enter", "y")
        await ui.wait_until(lambda: ui.app.clipboard)
        assert ui.app.clipboard.startswith("dropdb shop_dev")


@pytest.mark.parametrize(("app_class", "is_stock"), [(App, True), (DeferredTaskApp, False)])
async def test_only_stock_app_mounts_widgets_before_stacking_their_screen(app_class, is_stock):
    stack_sizes = []

    class TrackingWidget(Widget):
        def on_mount(self):
            stack_sizes.append(len(self.app.screen_stack))

    class TrackingScreen(Screen):
        def compose(self):
            yield TrackingWidget()

    class ModeApp(app_class):
        MODES = {"main": TrackingScreen}
        DEFAULT_MODE = "main"

    async def exit_app(pilot):
        pilot.app.exit()

    await ModeApp().run_async(headless=True, auto_pilot=exit_app)
    assert stack_sizes == [0 if is_stock else 1]


async def test_stock_app_parses_styles_again_for_initial_theme(monkeypatch):
    reparse_calls = track_calls(monkeypatch, Stylesheet, "reparse")
    app = App()
    app.theme = "textual-light"
    async with app.run_test() as pilot:
        await pilot.pause()
        assert reparse_calls


async def test_single_parse_app_parses_styles_again_only_for_new_theme(monkeypatch):
    reparse_calls = track_calls(monkeypatch, Stylesheet, "reparse")
    app = SingleParseApp()
    app.set_initial_theme("textual-light")
    async with app.run_test() as pilot:
        await pilot.pause()
        assert not reparse_calls
        app.theme = "textual-dark"
        await pilot.pause()
        assert len(reparse_calls) == 1


@pytest.mark.parametrize(("screen_class", "is_stock"), [(Screen, True), (BatchAwareScreen, False)])
async def test_only_stock_screen_renders_during_batch_update(screen_class, is_stock, monkeypatch):
    app = App()
    async with app.run_test() as pilot:
        await app.push_screen(screen_class())
        await pilot.pause()
        render_calls = track_calls(monkeypatch, app.screen._compositor, "render_update")
        with app.batch_update():
            app.screen._compositor_refresh()
            assert bool(render_calls) == is_stock


@pytest.mark.parametrize(("input_class", "is_stock"), [(Input, True), (NoLayoutInput, False)])
async def test_only_stock_input_requests_layout_on_edit(input_class, is_stock, monkeypatch):
    app = App()
    async with app.run_test() as pilot:
        text_box = input_class()
        await app.mount(text_box)
        await pilot.pause()
        refresh_calls = track_calls(monkeypatch, text_box, "refresh")
        text_box.value = "some text"
        assert any(call.get("layout") for call in refresh_calls) == is_stock


async def test_scroll_geometry_moves_scroll_bar_without_layout(monkeypatch):
    app = App()
    async with app.run_test(size=(40, 10)) as pilot:
        view = NoLayoutScrollView()
        await app.mount(view)
        view.set_scroll_geometry(Size(20, 50), scroll_y=0)
        await pilot.pause()
        refresh_calls = track_calls(monkeypatch, view, "refresh")
        view.set_scroll_geometry(Size(20, 100), scroll_y=70)
        assert view.vertical_scrollbar.window_virtual_size == 100
        assert view.vertical_scrollbar.position == 70
        assert not any(call.get("layout") for call in refresh_calls)


async def test_scroll_view_handles_layout_before_resize_event():
    calls = []

    class TrackingView(NoLayoutScrollView):
        def handle_layout(self, *, is_resized):
            if is_resized:
                calls.append("layout")

        def on_resize(self):
            calls.append("resize event")

    app = App()
    async with app.run_test(size=(40, 10)) as pilot:
        await app.mount(TrackingView())
        await pilot.pause()
        calls.clear()
        await pilot.resize_terminal(60, 20)
        await pilot.pause()
        assert calls[:2] == ["layout", "resize event"]
