"""Another machine's archive directory as a source."""

import shutil

import pytest

from tests.support.explorer import run_explorer
from tests.support.retention import read_files
from tests.support.targets import add_turn


@pytest.fixture
def pair(machine):
    laptop = machine("laptop")
    desktop = machine("desk")
    desktop.configure(f'[[sources]]\narchive = "{laptop.store}/archive"')
    return laptop, desktop


def test_remote_archive_is_read_but_never_written(pair, tmp_path):
    laptop, desktop = pair
    remote_session = add_turn(laptop.create_claude_session(), "alpha")
    shared_session = add_turn(laptop.create_codex_session(), "both")
    local_session = add_turn(desktop.create_claude_session(), "own")
    desktop.copy_from(shared_session.path, laptop)
    laptop("sync")
    before = read_files(laptop.store / "archive")

    def search_thread_ids(query):
        return {hit["thread_id"] for hit in desktop.run_json("search", query)}

    assert search_thread_ids("alpha.py") == {remote_session.id}
    assert search_thread_ids("do host:laptop") == {remote_session.id, shared_session.id}
    assert search_thread_ids("do host:desk") == {local_session.id, shared_session.id}
    assert [
        row for row in desktop.query_totals() if row["id"] != local_session.id
    ] == laptop.query_totals()
    assert not any(session["gone"] for session in desktop.run_json("sessions"))
    assert desktop("check").status == 0
    assert read_files(laptop.store / "archive") == before
    assert desktop.publish(tmp_path / "shared.duckdb")["logs"] == 2
    add_turn(remote_session, "later")
    laptop("sync")
    assert search_thread_ids("later.py") == {remote_session.id}
    assert desktop.run_json("restore", remote_session.id)["written"][0].startswith(
        str(desktop.home)
    )


def test_partially_copied_archive_is_read_incrementally(machine, tmp_path):
    laptop = machine("laptop")
    desktop = machine("desk")
    copy = tmp_path / "copy"
    session = add_turn(laptop.create_claude_session(), "alpha")
    for word in ("beta", "gamma"):
        laptop("sync")
        add_turn(session, word)
    laptop("sync")
    desktop.configure(f'[[sources]]\narchive = "{copy}"')
    assert "is not a directory" in desktop("sync").err
    prompt_counts = []
    for fraction in (0, 0.02, 0.3, 0.5, 0.8, 0.99, 1):
        for name, content in read_files(laptop.store / "archive").items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            is_late = name.startswith("sources") and fraction < 0.3
            (copy / name).write_bytes(
                content[: int(len(content) * fraction)] if is_late or ".zst" in name else content
            )
        assert desktop("sync").status == desktop("check").status == 0
        prompt_counts.append(len(desktop.run_json("sql", "FROM prompts")))
    assert prompt_counts[0] == 0
    assert prompt_counts == sorted(prompt_counts)
    assert {1, 2} <= set(prompt_counts)
    assert desktop.query_totals() == laptop.query_totals()
    shutil.rmtree(copy)
    assert desktop.query_totals() == laptop.query_totals()


def test_machines_that_read_each_other_converge(pair):
    laptop, desktop = pair
    laptop.configure(f'[[sources]]\narchive = "{desktop.store}"')
    desktop.copy_from(add_turn(laptop.create_claude_session(), "both").path, laptop)
    add_turn(desktop.create_claude_session(), "own")
    for member in (laptop, desktop, laptop, desktop):
        member("sync")
    before = [read_files(member.store / "archive") for member in pair]
    laptop("sync")
    desktop("sync")
    assert [read_files(member.store / "archive") for member in pair] == before
    assert desktop.query_totals() == laptop.query_totals()


async def test_explorer_shows_and_filters_by_host(pair):
    laptop, desktop = pair
    add_turn(desktop.create_claude_session(), "own")
    add_turn(laptop.create_claude_session(), "alpha")
    laptop("sync")
    async with run_explorer(desktop.open_history()) as app:
        assert "shop@laptop" in app.get_text(app.session_list)
        assert "shop@desk" in app.get_text(app.session_list)
        await app.search("host:laptop")
        assert "shop@desk" not in app.get_text(app.session_list)
