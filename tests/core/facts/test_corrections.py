"""Corrections after a sync: detection, user labels, groups and retirement."""

import shutil

import pytest

from tests.support.queries import query_rows, search_hits
from unspool.core.annotations.changes import (
    CORRECTION_LABEL_KEY,
    AnnotationChange,
    AnnotationSubject,
)
from unspool.core.history import History

SIGNALS_QUERY = "SELECT text, signal FROM corrections ORDER BY ts"


@pytest.fixture
def session(claude, history):
    session = claude().add_prompt("No, this is only the opening").add_answer("Tabs it is")
    session.add_prompt("No, use spaces")
    session.add_refused_call("rm -r build", "keep it, packaging needs it")
    with session.launch_subagent("Check", "No, don't trust the docs") as child:
        child.add_answer("Checked")
    session.add_answer("Kept").add_prompt("Bitte ohne Semikolon").add_answer("Gut")
    fork = session.create_fork().add_prompt("Carry on").add_answer("Ok")
    session.save_transcripts()
    fork.save_transcripts()
    history.sync.run_sync()
    return session


def test_corrections_exclude_first_prompts_tasks_and_copies(session, history):
    assert query_rows(history, SIGNALS_QUERY) == [
        ("No, use spaces", "no"),
        ("keep it, packaging needs it", "refusal reason"),
    ]
    assert [correction.preceded_by for correction in history.corrections.list_corrections()] == [
        "Shell rm -r build",
        "Tabs it is",
    ]
    assert search_hits(history, "kind:correction") == [(session.id, "prompt")] * 2


def test_remember_marker_counts_in_first_prompt(claude, history):
    claude().add_prompt("!remember deploys go through CI").add_answer("Ok").save_transcripts()
    history.sync.run_sync()
    assert query_rows(history, "SELECT signal FROM corrections") == [("remember",)]


def test_new_pattern_applies_to_old_prompts_and_invalid_pattern_is_skipped(session, home):
    (home / "config.toml").write_text('correction_patterns = ["^bitte", "(["]')
    history = History()
    assert "'(['" in history.sync.run_sync().notes[0]
    assert query_rows(history, SIGNALS_QUERY)[2:] == [("Bitte ohne Semikolon", "pattern")]


def test_labels_and_retirements_survive_rebuild(session, history):
    item_id_by_text = dict(query_rows(history, "SELECT text, item_id FROM prompts"))
    for text, label in (("No, use spaces", "no"), ("Bitte ohne Semikolon", "yes")):
        subject = AnnotationSubject("item", item_id_by_text[text], session.id)
        history.stores.write_annotations([AnnotationChange(subject, CORRECTION_LABEL_KEY, label)])
    history.corrections.retire_group(history.corrections.list_groups()[0].subject.id, "AGENTS.md")
    for _ in range(2):
        signals = [signal for _, signal in query_rows(history, SIGNALS_QUERY)]
        assert signals == ["refusal reason", "marked"]
        assert search_hits(history, "kind:correction spaces") == []
        assert [group.rule for group in history.corrections.list_groups()] == [None, "AGENTS.md"]
        assert query_rows(history, "FROM tags") == []
        shutil.rmtree(history.store.caches)
        history.sync.run_sync()


def test_groups_are_sorted_by_recurrence(demo):
    groups = demo.corrections.list_groups()
    summaries = [(len(group.corrections), group.is_recurring) for group in groups[:3]]
    assert summaries == [(3, True), (2, True), (1, False)]
    assert "mock the database" in groups[0].latest.text
