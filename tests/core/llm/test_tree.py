"""Building, expanding and searching a project's summary tree."""

import pytest

from tests.support.scripted_model import make_completion, write_conversation
from unspool.core.annotations.store import AnnotationStore
from unspool.core.history import History

LONG_TEXT = "word " * 300


@pytest.fixture
def add_session(claude, shop):
    """Return a function that saves a session in the current project."""

    def save_session(turn_count, padding=LONG_TEXT):
        return write_conversation(claude(str(shop)), turn_count, padding=padding)

    return save_session


def test_tree_covers_every_message_once(model, add_session, cli):
    short = add_session(1)
    long = add_session(25)
    tiny = add_session(1, padding="")
    root = cli.run_json("tree", "--build")
    children = [(child["thread_id"], child["level"], child["method"]) for child in root["children"]]
    assert children == [(short.id, 0, "prose"), (long.id, 1, "prose"), (tiny.id, 0, "verbatim")]
    assert max(map(len, model.prompt_inputs)) < 4 * 4096 + 100
    assert len(cli.run_json("tree", "--expand", "--limit", 99)) == root["messages"] == 54


def test_search_is_limited_to_messages_below_node(model, add_session, cli):
    add_session(1)
    add_session(25)
    session_node = cli.run_json("tree", "--build")["children"][1]
    leaves = cli.run_json("tree", session_node["id"][:8])["children"]
    hits_by_leaf = [cli.run_json("tree", leaf["id"], "--search", '"Answer 25"') for leaf in leaves]
    assert [[hit["text"] for hit in hits] for hits in hits_by_leaf] == [[], [], ["Answer 25."]]


def test_rebuild_requests_only_changed_nodes(model, add_session, cli):
    add_session(1)
    session = add_session(25)
    root = cli.run_json("tree", "--build")
    request_count = len(model.requests)
    assert cli.run_json("tree", "--build") == root
    assert len(model.requests) == request_count

    write_conversation(session, 1, first_turn=26)
    assert cli.run_json("tree", "--build")["messages"] == root["messages"] + 2
    assert len(model.requests) == request_count + 3  # the last leaf, its session and the root
    assert cli("tree", root["id"]).status == 1


def test_nodes_outside_window_are_retained(model, add_session, claude, shop, cli):
    add_session(1)
    write_conversation(claude(str(shop)).advance_minutes(60 * 24 * 30), 1, padding=LONG_TEXT)
    full_tree = cli.run_json("tree", "--build")
    request_count = len(model.requests)
    cli("sync", "--since", "2026-03-20")
    assert cli.run_json("tree", "--build")["messages"] == 2
    cli("sync")
    assert cli.run_json("tree", "--build") == full_tree
    assert len(model.requests) == request_count


def test_build_does_not_reload_annotations_per_session(model, add_session, monkeypatch):
    for _ in range(5):
        add_session(1)
    history = History()
    history.sync.run_sync()
    project = history.sessions.resolve_project("shop")
    calls = []
    list_annotations = AnnotationStore.list_annotations

    def track_call(store):
        calls.append(store)
        return list_annotations(store)

    monkeypatch.setattr(AnnotationStore, "list_annotations", track_call)
    assert history.llm.build_tree(project).nodes == 6
    assert len(calls) <= 1


def test_each_level_has_fewer_nodes_despite_long_summaries(model, add_session, cli):
    model.write_settings(call_tokens=1000)
    for _ in range(5):
        add_session(2)
    model.script = [make_completion({"summary": "long " * 500})] * 9
    assert cli.run_json("tree", "--build")["level"] == 3


@pytest.mark.parametrize(
    ("script", "expected_method", "expected_forced_method"),
    [
        (
            [make_completion({"summary": LONG_TEXT * 9}), make_completion({"summary": "- short"})],
            "bullets",
            "bullets",
        ),
        (["hang", make_completion({"summary": "- short"})], "bullets", "bullets"),
        (
            [make_completion({"summary": " "}), make_completion('{"summ', "length")],
            "truncated",
            "prose",
        ),
    ],
)
def test_node_falls_back_to_bullets_and_then_truncation(
    model, add_session, cli, script, expected_method, expected_forced_method
):
    model.write_settings(timeout_seconds=0.5)
    add_session(2)
    model.script = script
    root = cli.run_json("tree", "--build")
    assert root["method"] == expected_method
    assert len(model.requests) == 2
    assert 0 < len(root["text"]) <= 1600
    assert cli.run_json("tree", "--build", "--force")["method"] == expected_forced_method


@pytest.mark.parametrize("script", [[(429, "wait")], [make_completion("no")] * 6])
def test_failed_build_preserves_previous_tree(model, add_session, cli, script):
    add_session(2)
    root = cli.run_json("tree", "--build")
    for _ in range(3):
        add_session(2)
    model.script = script
    assert cli("tree", "--build").status == 1
    assert cli.run_json("tree") == root
    assert {child["method"] for child in cli.run_json("tree", "--build")["children"]} == {"prose"}
