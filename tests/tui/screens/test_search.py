"""Searching from the Sessions tab."""

import threading

from textual import events

from tests.support.explorer import run_explorer

LATEST_TITLE = "Fix refresh token expiry"  # of the first session in the demo's list


async def test_search_updates_on_each_key_and_expands_opened_hit(demo):
    async with run_explorer(demo) as ui:
        await ui.search("timedelta")
        initial_hit_count = ui.session_list.results.total
        await ui.type_text(" seconds=900")
        assert 0 < ui.session_list.results.total < initial_hit_count
        await ui.press("enter")
        assert ui.app.focused is ui.reader
        assert ui.reader.transcript_state.is_expanded(ui.item)
        assert "assert timedelta(seconds=900)" in ui.get_text(ui.reader)
        await ui.press("escape", "escape")
        assert (ui.tab.search_box.value, ui.session_list.current_session.primary_thread.title) == (
            "",
            LATEST_TITLE,
        )


async def test_arrow_keys_move_through_hits_while_typing(demo):
    async with run_explorer(demo) as ui:
        await ui.search('"mock the database"')
        first = ui.pane.thread
        await ui.press("down")
        assert ui.app.focused is ui.tab.search_box
        assert ui.pane.thread is not first
        assert "mock the database" in ui.item.summary


async def test_slow_results_never_replace_newer_ones(demo, monkeypatch):
    release_search = threading.Event()
    run_query = demo.search.run_query
    listed_queries = []

    def run_slow_query(text, filters=()):
        if text == "t":
            release_search.wait(10)
        return run_query(text, filters)

    monkeypatch.setattr(demo.search, "run_query", run_slow_query)
    async with run_explorer(demo) as ui:
        show_results = ui.session_list.show_results

        def track_results(results, **options):
            listed_queries.append(results.query.text)
            show_results(results, **options)

        monkeypatch.setattr(ui.session_list, "show_results", track_results)
        await ui.press("/")
        await ui.pilot.press("t", "o", "k")
        await ui.pilot.pause()
        release_search.set()
        await ui.wait_until(lambda: "tok" in listed_queries)
        assert "t" not in listed_queries


async def test_tab_completes_filter_names_and_values(demo):
    async with run_explorer(demo) as ui:
        await ui.search("proj")
        await ui.press("tab", "d", "tab")
        assert ui.tab.search_box.value == "project:dispatch"
        sessions = [row.session for row in ui.session_list.rows if row.selectable]
        assert {session.primary_thread.project for session in sessions} == {"dispatch"}


async def test_accepted_suggestion_becomes_recent_search(demo):
    async with run_explorer(demo) as ui:
        await ui.search("idempotnet")
        assert "Did you mean idempotent?" in ui.get_text(ui.session_list)
        await ui.press("enter", "enter", "escape", "escape", "/", "ctrl+r", "enter")
        assert ui.tab.search_box.value == "idempotent"
        assert ui.session_list.results.total


async def test_paste_joins_lines_and_removes_escapes(demo):
    async with run_explorer(demo) as ui:
        await ui.press("/")
        ui.app.post_message(events.Paste("refresh\ntoken\x1b"))
        await ui.wait_until(lambda: ui.tab.search_box.value)
        assert ui.tab.search_box.value.startswith("refresh token")
        assert "\x1b" not in ui.tab.search_box.value


async def test_damaged_index_is_discarded_and_rebuilt(demo):
    async with run_explorer(demo) as ui:
        (demo.store.index / "meta.json").write_text("{")
        await ui.search("tool:x")
        assert "The cache was damaged" in ui.notifications
        await ui.sync()
        await ui.press("ctrl+u", *"refresh")
        assert LATEST_TITLE in ui.get_text(ui.session_list)


async def test_regular_expression_scan_completes(demo):
    async with run_explorer(demo) as ui:
        await ui.search(r"re:\d+\sfailed,")
        assert ui.session_list.results.is_complete
        assert "failed," in ui.get_text(ui.session_list)


async def test_snippets_are_loaded_only_for_visible_hits(claude, history):
    session = claude().add_prompt("Go")
    for number in range(1500):
        session.add_shell_call(f"echo needle {number}", f"needle {number}")
    session.add_answer("Done").save_transcripts()
    async with run_explorer(history) as ui:
        await ui.search("needle")
        (group,) = ui.session_list.results.groups
        assert (group.count, len(ui.session_list.rows)) == (3000, 3001)
        await ui.press("enter", "escape", "G")
        assert "needle" in ui.get_text(ui.session_list).splitlines()[-1]
        assert sum(hit.snippet is not None for hit in group.hits) < 120
