"""A thread's gist and topics, written by a scripted model."""

import shutil

import pytest

from tests.support.queries import query_rows, search_hits
from tests.support.retention import read_files
from tests.support.scripted_model import make_outline_completion, make_topic, write_conversation
from unspool.core.history import History


def list_topics(summary):
    return [
        (topic["first_turn"], topic["last_turn"], topic["title"]) for topic in summary["topics"]
    ]


def test_unchanged_thread_is_not_sent_again(model, claude, cli):
    session = write_conversation(claude(), 2)
    summary = cli.run_json("summarize", session.id)
    assert cli.run_json("summarize", session.id) == summary
    assert cli.run_json("summarize")["calls"] == 0
    assert len(model.requests) == 1


def test_extended_thread_sends_only_new_turns(model, claude, cli):
    session = write_conversation(claude(), 50)
    topics = [make_topic(1, "Early"), make_topic(21, "Middle"), make_topic(45, "Late")]
    model.script = [make_outline_completion(*topics)]
    summary = cli.run_json("summarize", session.id)
    assert list_topics(summary) == [(1, 20, "Early"), (21, 44, "Middle"), (45, 50, "Late")]

    write_conversation(session, 5, first_turn=51)
    model.script = [make_outline_completion(make_topic(45, "Late, longer"), make_topic(54, "New"))]
    assert list_topics(cli.run_json("summarize", session.id)) == [
        (1, 20, "Early"),
        (21, 44, "Middle"),
        (45, 53, "Late, longer"),
        (54, 55, "New"),
    ]
    prompt_input = model.prompt_inputs[1]
    sent_turns = [number for number in (1, 50, 51, 55) if f"Question {number}." in prompt_input]
    assert sent_turns == [51, 55]
    assert "Finished topic: Early\n" in prompt_input
    assert "Open topic, from turn 21: Middle. It went." in prompt_input


def test_reply_is_sorted_clamped_and_truncated(model, claude, cli):
    session = write_conversation(claude(), 6)
    topics = [
        make_topic(99, "Last"),
        make_topic(3, "\x1b[2J" + "word " * 20),
        make_topic(-5, "First"),
    ]
    model.script = [make_outline_completion(*topics, gist="many " * 40)]
    summary = cli.run_json("summarize", session.id)
    assert [topic[:2] for topic in list_topics(summary)] == [(1, 2), (3, 5), (6, 6)]
    assert summary["topics"][1]["title"] == "␛[2J" + " ".join(["word"] * 8) + "…"
    assert len(summary["gist"].split()) == 25


def test_long_thread_is_sent_in_blocks_and_resumes_after_error(model, claude, cli):
    model.write_settings(call_tokens=1000)
    session = write_conversation(claude(), 9, padding="word " * 200)
    model.script = [make_outline_completion(make_topic(1)), (500, "oops")]
    assert cli("summarize", session.id).status == 1
    assert cli.run_json("summarize", session.id)["topics"][-1]["last_turn"] == 9
    assert max(map(len, model.prompt_inputs)) < 4000
    successful_inputs = "".join([model.prompt_inputs[0], *model.prompt_inputs[2:]])
    assert [successful_inputs.count(f"Question {number}.") for number in range(1, 10)] == [1] * 9


@pytest.fixture
def summarized_session(model, claude, cli, home):
    """Store a summary, insights and a tree for a session, and then rebuild the cache."""
    session = write_conversation(claude(), 10).add_commit_call("Done").save_transcripts()
    model.script = [make_outline_completion(make_topic(1, "Narwhal hunting"))]
    cli("summarize")
    cli("insights", session.id)
    cli("tree", "--build", "--project", "shop")
    shutil.rmtree(home / "store/cache")
    History().sync.run_sync()
    return session


def test_summary_is_searchable_after_cache_rebuild(summarized_session, cli):
    history = History()
    assert search_hits(history, "walrus") == [(summarized_session.id, "gist")]
    assert search_hits(history, "narwhal kind:topic") == [(summarized_session.id, "topic")]
    assert "✦ gist" in cli("search", "walrus").out


def test_topics_are_in_sql_and_reports_after_cache_rebuild(summarized_session, cli):
    rows = query_rows(History(), "SELECT title, last_turn FROM topics")
    assert rows == [("Narwhal hunting", 10)]
    for parameter, expected_topics in (("topics=0", None), ("topics=1", ["Narwhal hunting"])):
        rows = cli.run_json("report", "project-activity", parameter)
        assert rows[0]["model_topics"] == expected_topics


def test_forget_erases_model_output(summarized_session, cli, home):
    assert cli("forget", summarized_session.id, "--yes").status == 0
    content = b"".join(read_files(home / "store").values())
    assert not any(word in content for word in (b"Walrus", b"Narwhal", b"cookie", b"Words."))
