"""Tests of the Claude Code reader, for each client version, on synthetic transcripts."""

import json
import os

import pytest

from tests.support.claude_sessions import copy_fork_records
from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    assert_exact_usage,
    assert_items_are_consistent,
    get_failed_checks,
    get_parent_link,
    load_item_bodies,
    query_prompts,
    query_usage,
)
from tests.support.turns import add_example_turn
from unspool.core.annotations.changes import AnnotationChange, build_subject
from unspool.core.demo.builder import encode_json_lines
from unspool.core.sync.jobs import SyncScope

VERSIONS = ["1.0.100", "2.0.30", "2.1.50", "2.1.199", "2.1.358", "branch"]
PROJECT_PATHS = ("/home/dev/shop", "/home/dev/blog")


def delete_metadata_files(subagent):
    """Delete the `.meta.json` files of `subagent`, which old clients and workflows do not write."""
    for file in subagent.root.rglob(f"agent-{subagent.id}.meta.json"):
        file.unlink()


@pytest.mark.parametrize("version", VERSIONS)
def test_fork_synced_before_its_parent_is_counted_once(version, claude, history):
    parent = add_example_turn(claude(), "alpha")
    child = add_example_turn(
        copy_fork_records(version, parent, claude()), "beta"
    ).save_transcripts()
    history.sync.run_sync()
    if version in ("2.1.50", "2.1.358", "branch"):  # The marks identify the copies.
        assert_exact_usage(history, child)
        assert get_parent_link(history, child) == (parent.id, "fork", parent.id)
        assert query_prompts(history, child) == ["Fix beta"]
        assert search_hits(history, "alpha") == []
    else:  # The copies count as the fork's own records.
        assert query_prompts(history, child)[-1] == "Fix beta"
        assert query_usage(history, child)[0] == 4

    add_example_turn(parent.advance_minutes(60 * 48), "gamma").save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, parent, child)
    edge = "continuation" if version == "1.0.100" else "fork"
    assert get_parent_link(history, child) == (parent.id, edge, parent.id)
    assert get_parent_link(history, parent) == (None, None, parent.id)
    assert query_prompts(history, child) == ["Fix beta"]
    assert {thread for thread, _ in search_hits(history, "alpha")} == {parent.id}
    assert len(search_hits(history, "beta")) == 3


@pytest.mark.parametrize("version", [version for version in VERSIONS if version != "2.0.30"])
def test_nested_fork_links_to_its_direct_parent(version, claude, history):
    first = add_example_turn(claude(), "alpha").save_transcripts()
    second = add_example_turn(
        copy_fork_records(version, first, claude()), "beta"
    ).save_transcripts()
    third = add_example_turn(
        copy_fork_records(version, second, claude()), "gamma"
    ).save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, first, second, third)
    assert get_parent_link(history, third)[::2] == (second.id, first.id)
    assert history.sessions.resolve_thread(third.id).depth == 2


def test_forks_of_missing_parent_share_lineage_and_count_copies_once(claude, history):
    parent = add_example_turn(claude(), "alpha")
    forks = [copy_fork_records("2.0.30", parent, claude()) for _ in range(2)]
    for fork, word in zip(forks, ("beta", "gamma"), strict=True):
        add_example_turn(fork, word).save_transcripts()
    history.sync.run_sync()
    for fork in forks:
        assert get_parent_link(history, fork) == (parent.id, "fork", parent.id)
    assert query_rows(history, "SELECT count(*) FROM usage_events") == [(6,)]
    assert len(history.search.list_sessions()) == 1


def test_stale_session_id_creates_no_parent(claude, history):
    previous = add_example_turn(claude(), "alpha").save_transcripts()
    cleared = add_example_turn(claude(), "beta")
    for record in cleared.records:
        record["session_id"] = previous.id
    cleared.save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, previous, cleared)
    assert get_parent_link(history, cleared) == (None, None, cleared.id)


def test_unmarked_copy_is_flagged_as_ambiguous(claude, history):
    parent = add_example_turn(claude(), "alpha")
    child = copy_fork_records("unmarked", parent, claude())
    add_example_turn(parent, "beta").save_transcripts()
    add_example_turn(child, "gamma").save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, parent, child)
    assert query_rows(history, "SELECT id, parent_id FROM threads WHERE ambiguous") == [
        (child.id, parent.id)
    ]


def add_continuation(session, successor):
    record = {"type": "continued-in", "continuedInSessionId": successor.id}
    session.records.append({**record, "timestamp": successor.clock.isoformat()})
    return session.save_transcripts()


def test_continuation_confirms_recorded_parent_and_does_not_extend_parent(claude, history):
    parent = add_example_turn(claude(), "alpha")
    child = add_example_turn(
        copy_fork_records("2.1.358", parent, claude()), "beta"
    ).save_transcripts()
    add_continuation(parent, child)
    for unrelated in (claude(), claude(), claude()):
        add_continuation(add_example_turn(unrelated, "gamma"), child)
    history.sync.run_sync()
    assert get_parent_link(history, child) == (parent.id, "continuation", parent.id)
    assert history.sessions.resolve_thread(parent.id).ended <= parent.clock.timestamp() * 1000


def test_parent_cycle_is_broken_and_reported(claude, history):
    first = add_example_turn(claude(), "alpha")
    second = add_example_turn(claude(), "beta")
    add_continuation(first, second)
    add_continuation(second, first)
    (warning,) = history.sync.run_sync().notes
    assert first.id in warning
    assert get_parent_link(history, second) == (first.id, "continuation", first.id)
    assert query_rows(history, "SELECT id, parent_id FROM threads WHERE cycle") == [
        (first.id, None)
    ]


@pytest.mark.parametrize(
    ("rewinds", "undone"), [(1, [False, True, False]), (2, [True, True, False])]
)
def test_rewind_undoes_turns_and_retains_their_usage(rewinds, undone, claude, history):
    session = add_example_turn(add_example_turn(claude(), "alpha"), "beta")
    for _ in range(rewinds):
        session.rewind_last_turn()
    add_example_turn(session, "gamma").save_transcripts()
    history.sync.run_sync()
    assert query_rows(history, "SELECT list(undone ORDER BY number) FROM turns") == [(undone,)]
    assert_exact_usage(history, session)


def test_prompts_exclude_commands_and_injected_text(claude, history):
    session = (
        claude()
        .add_slash_command("model", "opus", "Set model")
        .add_prompt("Fix alpha")
        .add_shell_call("make")
    )
    queued = {"type": "queued_command", "prompt": "and beta", "commandMode": "prompt"}
    session.add_linked_record("attachment", attachment=queued)
    session.records.append(
        {"type": "queue-operation", "operation": "enqueue", "content": "and beta"}
    )
    session.add_refused_call("rm -r build", "keep it").add_interrupt().add_compaction("So far")
    session.add_user_record("<bash-input>ls</bash-input>")
    session.add_user_record("<bash-stdout>a.txt</bash-stdout><bash-stderr></bash-stderr>")
    session.add_user_record("<task-notification><summary>Done</summary></task-notification>")
    session.add_user_record('<pasted_content id="1">\nTraceback\n</pasted_content id="1">')
    session.save_transcripts()
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "and beta", "Traceback"]
    assert history.sessions.resolve_thread(session.id).title == "Fix alpha"
    assert query_rows(history, "SELECT text FROM items WHERE by_user") == [("ls",)]
    assert_items_are_consistent(history)


def test_output_count_is_corrected_by_later_sync(claude, history):
    session = claude().add_prompt("Hello").add_thinking("Hm")
    first_block = session.records[-1]["message"]
    first_block["usage"] = {**first_block["usage"], "output_tokens": 3}
    session.save_transcripts()
    history.sync.run_sync()
    assert query_usage(history, session)[2] == 3
    session.add_answer("Hi").save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, session)


@pytest.mark.parametrize("missing_key", ["requestId", "id"])
def test_response_with_only_one_id_is_counted_once(missing_key, claude, history):
    session = (
        claude().add_prompt("Hello").add_thinking("Hm").add_commentary("Well").add_answer("Hi")
    )
    for record in session.records:
        record.pop(missing_key, None)
        record.get("message", {}).pop(missing_key, None)
    session.save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, session)


def test_api_errors_cache_tiers_and_snapshots_are_recorded(claude, history):
    session = claude().add_prompt("Hello").add_answer("Hi")
    counts = session.records[-2]["message"]["usage"]
    counts["cache_creation"]["ephemeral_1h_input_tokens"] = 40
    counts["iterations"] = [{"output_tokens": 70}, {"output_tokens": counts["output_tokens"]}]
    error = {"model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 529"}]}
    session.add_prompt("Again").add_linked_record(
        "assistant", message=error, isApiErrorMessage=True
    )
    session.records += [
        {"type": "cost-state", "totalCostUSD": 0.5, "modelUsage": {}},
        {"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": {"a.py": {}}}},
    ]
    session.save_transcripts()
    history.sync.run_sync()
    assert_exact_usage(history, session)
    assert query_rows(
        history, "SELECT cache_write_1h_tokens, wasted_output_tokens FROM responses"
    ) == [(40, 70)]
    assert query_rows(history, "SELECT status FROM turns ORDER BY number") == [
        ("completed",),
        ("failed",),
    ]
    kinds = ["api_error", "cost_snapshot", "file_snapshot"]
    assert query_rows(history, "SELECT list(kind ORDER BY kind) FROM events") == [(kinds,)]


@pytest.mark.parametrize("leaf", [-1, -2], ids=["bookkeeping", "answer"])
def test_summary_sets_title_of_thread_that_contains_its_leaf(leaf, claude, history):
    described = add_example_turn(claude(), "alpha").save_transcripts()
    container = add_example_turn(claude(), "beta")
    summary = {
        "type": "summary",
        "summary": "Zeppelin",
        "leafUuid": described.records[leaf]["uuid"],
    }
    history.sync.run_sync()
    container.records.insert(0, summary)
    container.save_transcripts()
    history.sync.run_sync()
    assert history.sessions.resolve_thread(described.id).title == "Zeppelin"
    assert history.sessions.resolve_thread(container.id).title == "Fix beta"
    assert search_hits(history, "zeppelin") == [(described.id, "title")]


def test_nested_and_workflow_agents_are_threads_and_journal_is_not(claude, history):
    session = claude().add_prompt("Go")
    with session.launch_subagent("Outer", "Look") as outer:
        with outer.launch_subagent("Inner", "Look closer") as inner:
            inner.add_answer("Seen")
        outer.add_answer("Seen too")
    with session.launch_subagent("Step", "Run the step") as step:
        step.add_answer("Ran")
        run_directory = step.path.parent / "workflows" / "wf_1"
        step.path = run_directory / step.path.name
    session.add_answer("Done").save_transcripts()
    (run_directory / "journal.jsonl").write_text(
        encode_json_lines([{"type": "started", "agentId": step.id}])
    )
    (run_directory.parents[1] / "agent-a0000000000000000.meta.json").write_text(
        '{"description": "Cleared"}'
    )
    fork = session.create_fork().save_transcripts()  # It copies the sub-agents' files.
    delete_metadata_files(step)
    assert history.sync.run_sync().notes == []
    assert set(query_rows(history, "SELECT id, parent_id, title FROM threads WHERE subagent")) == {
        (outer.id, session.id, "Outer"),
        (inner.id, outer.id, "Inner"),
        (step.id, session.id, "Step"),
    }
    assert_exact_usage(history, session, outer, inner, step, fork)


def build_session_with_short_subagent_id(session):
    """Add a sub-agent as an old client writes it: beside the session, with the id 1a2b3c4d."""
    with session.add_prompt("Go").launch_subagent("Look", "Look") as subagent:
        subagent.add_answer("Seen")
        subagent.path = session.path.with_name("agent-1a2b3c4d.jsonl")
    return session


def save_without_subagent_metadata(session):
    session.save_transcripts()
    delete_metadata_files(session.subagents[0])


def test_subagents_with_equal_short_ids_are_separate_threads(claude, history):
    sessions = [build_session_with_short_subagent_id(claude(cwd)) for cwd in PROJECT_PATHS]
    for session in sessions:
        save_without_subagent_metadata(session)
    history.sync.run_sync()
    assert query_rows(
        history, "SELECT id, parent_id FROM threads WHERE subagent ORDER BY started_at"
    ) == [
        ("1a2b3c4d", sessions[0].id),
        (f"1a2b3c4d@{sessions[1].id}", sessions[1].id),
    ]
    assert query_rows(history, "SELECT count(DISTINCT thread_id) FROM usage_events") == [(4,)]


def test_tag_stays_on_subagent_when_older_one_with_equal_short_id_is_added(claude, history):
    older, newer = (build_session_with_short_subagent_id(claude(cwd)) for cwd in PROJECT_PATHS)
    save_without_subagent_metadata(newer)
    history.sync.run_sync()
    undo = history.stores.write_annotations(
        [AnnotationChange(build_subject(history.sessions.resolve_thread("1a2b3c4d")), "keep")]
    )
    assert [change.key for change in undo] == ["keep"]
    save_without_subagent_metadata(older)
    tags_query = "SELECT parent_id, key FROM tags JOIN threads ON id = subject_id"
    for scope in (SyncScope(), SyncScope(full=True)):
        history.sync.run_sync(scope)
        assert query_rows(history, tags_query) == [(newer.id, "keep")]
        assert history.sessions.resolve_thread(f"1a2b3c4d@{older.id}").parent_id == older.id


def test_response_shared_by_parallel_subagents_counts_for_first_started(claude, history):
    session = claude().add_prompt("Go")
    with session.launch_subagent("First", "Look") as first:
        first.add_shell_call("ls")
    with session.launch_subagent("Second", "Look") as second:
        second.add_shell_call("ls").add_answer("Seen")
    first.advance_minutes(5).add_linked_record("assistant", message=second.records[-1]["message"])
    session.save_transcripts()
    history.sync.run_sync()
    assert [query_usage(history, agent)[0] for agent in (first, second)] == [2, 1]
    assert get_failed_checks(history) == {}


def test_large_output_is_completed_when_its_file_appears_later(claude, history):
    output = "line\n" * 8000 + "zeppelin"
    session = claude().add_prompt("Go").add_shell_call("make", output).save_transcripts()
    (output_file,) = session.path.with_suffix("").glob("tool-results/*")
    output_file.unlink()
    history.sync.run_sync()
    assert search_hits(history, "zeppelin") == []
    session.save_transcripts()
    history.sync.run_sync()
    assert search_hits(history, "zeppelin") == [(session.id, "output")]
    ((item, body),) = load_item_bodies(history, session)
    assert (body.output, item.output_size) == (output, len(output))
    assert query_rows(history, "SELECT item_id, size FROM blobs") == [(item.id, len(output))]


@pytest.mark.parametrize(
    "path_template", ["{}", "../../../../../{name}", "x/../tool-results/../../{name}"]
)
def test_output_path_in_transcript_is_never_opened(path_template, claude, history, home):
    secret = home / "secret.txt"
    secret.write_text("zeppelin")
    session = claude().add_prompt("Go").add_shell_call("make", "ok")
    session.records[-1]["toolUseResult"]["persistedOutputPath"] = path_template.format(
        secret, name=secret.name
    )
    session.save_transcripts()
    history.sync.run_sync()
    assert search_hits(history, "zeppelin") == []
    assert load_item_bodies(history, session)[0][1].output == "ok"


def test_image_is_stored_and_not_indexed(claude, history):
    source = {"type": "base64", "media_type": "image/gif", "data": "R0lGODlh"}
    session = claude()
    session.add_user_record(
        [{"type": "text", "text": "See this"}, {"type": "image", "source": source}]
    )
    session.save_transcripts()
    history.sync.run_sync()
    ((item, body),) = load_item_bodies(history, session, "prompt")
    assert (item.images, body.text, body.images[0].base64) == (1, "See this", "R0lGODlh")
    assert search_hits(history, "R0lGODlh") == []


def test_hook_log_with_session_id_does_not_replace_transcript(claude, history):
    session = add_example_turn(claude(), "alpha").save_transcripts()
    log = session.path.with_name("hook-events.jsonl")
    log.write_text(json.dumps({"type": "hook", "sessionId": session.id}) + "\n")
    os.utime(log, (2e9, 2e9))
    assert history.sync.run_sync().notes == []
    assert_exact_usage(history, session)
