"""Extracting, listing and saving insights."""

from types import SimpleNamespace

import pytest
import yaml

from tests.support.scripted_model import make_completion, make_insight, write_conversation


@pytest.fixture
def extraction(model, claude, shop, cli):
    """Extract from the last two of three sessions. The model finds nothing in the older one."""
    _, older, newer = (write_conversation(claude(str(shop)), 1) for _ in range(3))
    insights = [
        make_insight("blocker", "../No <b>disk</b>"),
        make_insight("pattern", "Unsure", confidence=0.69),
    ]
    model.script = [make_completion({"insights": insights}), make_completion({"insights": []})]
    return SimpleNamespace(older=older, newer=newer, records=cli.run_json("insights", "--last", 2))


def test_low_confidence_insight_is_dropped(extraction):
    (record,) = extraction.records
    assert record["thread_id"] == extraction.newer.id
    assert (record["type"], record["model"]) == ("blocker", "tiny")


def test_empty_result_is_not_requested_again(extraction, model, cli):
    assert cli.run_json("insights", extraction.older.id) == []
    assert len(model.requests) == 2


def test_stored_insights_are_listed_and_filtered(extraction, cli):
    assert cli.run_json("insights") == extraction.records
    assert cli.run_json("insights", "--type", "pattern") == []


def test_save_writes_one_escaped_note(extraction, cli, home):
    for _ in range(2):
        cli("insights", "--save", home / "notes")
    (note,) = (home / "notes").iterdir()
    _, front_matter, body = note.read_text().split("---\n")
    assert note.name.startswith("blocker-no-b-disk-b-")
    assert yaml.safe_load(front_matter)["thread_id"] == extraction.newer.id
    assert r"# ../No \<b\>disk\</b\>" in body


def test_invalid_reply_preserves_stored_insights(extraction, model, cli):
    write_conversation(extraction.newer, 1, first_turn=2)
    model.script = [make_completion("{}")]
    assert cli("insights", extraction.newer.id).status == 1
    assert cli.run_json("insights") == extraction.records
