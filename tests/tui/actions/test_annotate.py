"""Tags, notes, names and correction labels."""

import time

from tests.support.explorer import run_explorer, wait_until_idle
from unspool.core.history import History


def list_stored_tags(history):
    """Return the subject kind and the text of each tag, as another process would read them."""
    catalog = History(settings=history.settings).stores.get_catalog()
    return sorted((tag.subject_kind, str(tag)) for tag in catalog.tags)


async def test_tags_are_added_completed_removed_and_undone(demo):
    async with run_explorer(demo) as ui:
        await ui.press("t", *"bug owner=web team", "enter")
        assert list_stored_tags(demo) == [("thread", "bug"), ("thread", "owner=web team")]
        assert all(
            "#bug" in text
            for text in (
                ui.get_text(ui.session_list),
                ui.get_text(ui.lineage_tree),
                ui.get_text().splitlines()[3],
            )
        )
        await ui.press("t", *"-ow", "tab", "enter")
        assert list_stored_tags(demo) == [("thread", "bug")]
        await ui.press("u")
        assert len(list_stored_tags(demo)) == 2
        await ui.press("u")
        assert list_stored_tags(demo) == []


async def test_invalid_tag_stays_in_dialog_for_editing(demo):
    async with run_explorer(demo) as ui:
        await ui.press("t", *"bug =x", "enter")
        assert "is not a tag" in ui.get_text() and list_stored_tags(demo) == []
        await ui.press("left", "left", "k", "enter")
        assert list_stored_tags(demo) == [("thread", "bug"), ("thread", "k=x")]


async def test_note_stays_in_dialog_when_saving_fails(demo):
    async with run_explorer(demo) as ui:
        await ui.press("1", "m", *"Long thought")
        original_bytes = demo.store.annotations.read_bytes()
        demo.store.annotations.write_bytes(b"not a database" * 100)
        await ui.press("enter")
        assert "cannot use" in ui.get_text()
        demo.store.annotations.write_bytes(original_bytes)
        await ui.press("enter")
        assert ui.state.catalog.get_note("thread", ui.pane.thread.id) == "Long thought"


async def test_tag_value_ends_at_next_tag(demo):
    async with run_explorer(demo) as ui:
        await ui.press("1", "t", *"a=web team b=2 -star", "enter")
        assert list_stored_tags(demo) == [("thread", "a=web team"), ("thread", "b=2")]


async def test_tag_can_be_typed_while_preview_loads(demo, monkeypatch):
    load_transcript = demo.sessions.load_transcript

    def load_slowly(thread, **options):
        time.sleep(0.3)
        return load_transcript(thread, **options)

    async with run_explorer(demo) as ui:
        monkeypatch.setattr(demo.sessions, "load_transcript", load_slowly)
        ui.send_keys("j", "t", *"idea", "enter")
        await wait_until_idle(ui.pilot)
        assert list_stored_tags(demo) == [("thread", "idea")]


async def test_tagged_items_and_turns_are_bookmarks(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter", "e", "T", *"flaky", "enter")
        failed_item_id = ui.item.id
        await ui.press("]", "k", "T", *"key", "enter")
        assert list_stored_tags(demo) == [("item", "flaky"), ("turn", "key")]
        await ui.press("g", "b")
        assert ui.item.id == failed_item_id
        await ui.press("b")
        assert ui.reader.current_row.key[0] == "turn"


async def test_note_appears_in_transcript_and_in_sql(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter", "e", "m", *"Seen twice", "enter")
        assert "✎ Seen twice" in ui.get_text(ui.reader)
        await ui.sync()
    assert demo.sql.execute_query("SELECT text FROM notes").rows == [("Seen twice",)]


async def test_new_name_appears_in_list_sql_and_search(demo):
    async with run_explorer(demo) as ui:
        await ui.press("enter", "R", *"Zebra", "enter")
        assert "Zebra" in ui.get_text(ui.session_list)
        await ui.sync()
    result = demo.sql.execute_query("SELECT count(*) FROM threads WHERE title = 'Zebra'")
    assert result.rows == [(1,)]
    assert [hit.kind for hit in demo.search.run_query("zebra").get_top_hits(5)] == ["title"]


async def test_quick_tags_toggle_on_all_selected_sessions(demo):
    async with run_explorer(demo) as ui:
        await ui.press("1")
        assert "★" in ui.get_text(ui.session_list)
        await ui.press("space", "space", "space", "1", "3", "9")
        assert list_stored_tags(demo) == [("thread", "star")] * 3 + [("thread", "todo")] * 3
        await ui.press("1", "escape")
        assert list_stored_tags(demo) == [("thread", "todo")] * 3
        await ui.search("tag:todo")
        assert sum(row.selectable for row in ui.session_list.rows) == 3


async def test_tag_from_another_process_appears(demo):
    async with run_explorer(demo) as ui:
        other = History(settings=demo.settings)
        other.sessions.tag_thread(other.search.list_sessions()[0].primary_thread, ["elsewhere"])
        await ui.wait_until(lambda: "#elsewhere" in ui.get_text(ui.session_list))


async def test_correction_label_toggles(demo):
    async with run_explorer(demo) as ui:
        before = len(demo.corrections.list_corrections())
        await ui.press("enter", "x")
        assert len(demo.corrections.list_corrections()) == before + 1
        await ui.press("x", "c", "x")
        assert len(demo.corrections.list_corrections()) == before - 1
        assert "correction" not in ui.get_text(ui.reader)
