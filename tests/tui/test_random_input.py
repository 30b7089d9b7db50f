"""A fuzz test: random keys and terminal sizes must not crash the explorer."""

import asyncio
import random
import threading

import pytest

from tests.support.clock import NOW
from tests.support.explorer import run_explorer, wait_until_idle, wait_with_timeout
from unspool.core.demo import write_demo
from unspool.core.history import History
from unspool.tui import keys

BATCH_COUNT = 35
KEYS_PER_BATCH = 20
SYNC_INTERVAL_SECONDS = 0.7
EXCLUDED_KEYS = {"q", "ctrl+p"}  # the palette has a command that quits
BOUND_KEYS = [
    key
    for binding in keys.BINDINGS_BY_ID.values()
    for key in binding.key.split(",")
    if key not in EXCLUDED_KEYS
]
FREQUENT_KEYS = ["enter", "escape", "j", "tab"] * 6
TEXT_KEYS = ["space", "backspace", "quotation_mark", "colon", "a"]


def sync_repeatedly(session, stop_event):
    """Extend `session` and sync it until `stop_event` is set. Return the number of syncs."""
    history = History()
    sync_count = 0
    while not stop_event.is_set():
        session.add_prompt(f"No, token {sync_count}").add_shell_call("ls", "a\nb")
        session.add_answer("Ok").save_transcripts()
        history.sync.run_sync()
        sync_count += 1
        stop_event.wait(SYNC_INTERVAL_SECONDS)
    return sync_count


@pytest.mark.parametrize("seed", range(3))
async def test_explorer_survives_random_input_during_sync(
    seed, home, claude, ssh_terminal, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(home))
    monkeypatch.setattr("unspool.tui.actions.external.run_in_terminal", lambda *_, **__: None)
    monkeypatch.chdir(home)
    write_demo(home, NOW)
    rng = random.Random(seed)
    stop_event = threading.Event()
    sync_task = asyncio.create_task(asyncio.to_thread(sync_repeatedly, claude(), stop_event))
    try:
        async with run_explorer(History(), sync=False) as ui:
            await ui.wait_until(lambda: ui.state.catalog.sessions)
            for _ in range(BATCH_COUNT):
                ui.send_keys(*rng.choices(BOUND_KEYS + FREQUENT_KEYS + TEXT_KEYS, k=KEYS_PER_BATCH))
                resize = ui.pilot.resize_terminal(rng.randint(30, 200), rng.randint(8, 60))
                await wait_with_timeout(resize)
                await wait_until_idle(ui.pilot)
            assert ui.app.is_running
    finally:
        stop_event.set()
    assert await sync_task > 1
