"""Facts after a sync: the views, the badges, a session's facts, `recent`, `blame` and `kind:`."""

import pytest

from tests.support.queries import query_rows
from unspool.core.facts.query import FactSnapshot
from unspool.core.history import History
from unspool.core.model.thread import LastTest

FAILED_RUN = "FAILED t.py::test_total - assert 1 == 2\n1 failed, 2 passed in 0.10s"
PULL_URL = "https://github.com/acme/shop/pull/"


@pytest.fixture
def lineage(claude, codex, history):
    """The ids of a thread, its sub-agent and its fork. An unrelated session prints its commit."""
    main = claude().add_prompt("Fix the total")
    main.add_plan_update([("Reproduce", "completed"), ("Fix", "in_progress"), ("Ship", "pending")])
    main.add_tool_call("Skill", {"skill": "debug"})
    main.add_shell_call("pytest", FAILED_RUN, 1)
    main.add_shell_call("pytest", FAILED_RUN, 1)
    main.add_read_call("cart.py", "a")
    main.add_edit_call("cart.py", "a", "b\nc")
    main.add_shell_call("make fixtures")
    main.add_shell_call("pytest", "3 passed in 0.20s")
    main.add_shell_call("git commit -am 'Round the total'", "[main abc1234] Round the total")
    main.add_shell_call("gh pr create -t Rounding", f"{PULL_URL}7")
    with main.launch_subagent("Document it", "Write the docs") as child:
        child.add_plan_update([("Draft", "pending")])
        child.add_write_call("docs.md", "1\n2\n")
        child.add_answer("Written")
    main.add_answer("Fixed")
    fork = main.create_fork().add_prompt("No, round half up").add_edit_call("cart.py", "c", "d")
    fork.add_plan_update([("Fix", "completed")])
    fork.add_shell_call("pytest -x", FAILED_RUN, 1)
    fork.add_shell_call("gh pr merge 7")
    fork.add_answer("Hm")
    other = codex("/home/dev/api").add_prompt("Look")
    other.add_shell_call("cat ci.log", "[main abc1234] Round")
    for session in (main, fork, other.add_answer("Seen")):
        session.save_transcripts()
    history.sync.run_sync()
    return main.id, child.id, fork.id


@pytest.fixture
def facts(lineage, history):
    """The facts of the session, requested through its sub-agent."""
    _, child, _ = lineage
    return history.facts.load_session_facts(history.sessions.resolve_thread(child))


def test_session_facts_list_each_event_once(lineage, facts):
    main, _, fork = lineage
    assert [(commit.thread.id, commit.sha) for commit in facts.commits] == [(main, "abc1234")]
    pull_requests = [
        (event.thread.id, event.action, event.repo, event.number) for event in facts.pull_requests
    ]
    assert pull_requests == [(main, "create", "acme/shop", 7), (fork, "merge", "acme/shop", 7)]
    assert [run.ok for run in facts.test_runs] == [False, False, True, False]
    skills = [(skill.name, skill.outcome) for skill in facts.skills]
    assert skills == [("debug", "completed"), ("branch", None)]
    assert (facts.uncommitted, facts.checked_at) == ([], None)


def test_session_facts_aggregate_files_programs_and_tools(lineage, facts):
    _, child, fork = lineage
    assert [
        (file.path, file.writes, file.added, file.removed, file.thread.id) for file in facts.files
    ] == [
        ("/home/dev/shop/cart.py", 2, 3, 2, fork),
        ("/home/dev/shop/docs.md", 1, 2, 0, child),
    ]
    assert [(use.program, use.runs, use.failed) for use in facts.programs] == [
        ("pytest", 4, 3),
        ("gh", 2, 0),
        ("git", 1, 0),
        ("make", 1, 0),
    ]
    write = next(use for use in facts.tools if use.tool == "Write")
    output = "File created successfully at: /home/dev/shop/docs.md"
    assert (write.calls, write.input_size, write.output_size) == (1, 4, len(output))


def test_fork_continues_inherited_task_list(lineage, facts, history):
    _, _, fork = lineage
    assert [(task.text, task.status) for task in facts.tasks] == [
        ("Reproduce", "completed"),
        ("Fix", "completed"),
        ("Ship", "pending"),
    ]
    assert query_rows(history, f"SELECT text FROM tasks WHERE thread_id = '{fork}'") == [("Fix",)]


def test_failure_cluster_has_fix_of_last_fixed_failure(facts):
    (cluster,) = facts.failures
    assert [failure.skill for failure in cluster.failures] == ["debug", "debug", None]
    assert cluster.fix.failure == cluster.failures[1]
    assert [step.text for step in cluster.fix.steps] == ["/home/dev/shop/cart.py", "make fixtures"]
    assert cluster.fix.passed.text == "pytest"


def test_facts_refer_to_transcript_items(lineage, facts, history):
    items = {}
    for thread_id in lineage:
        transcript = history.sessions.load_transcript(history.sessions.resolve_thread(thread_id))
        for item in transcript.iter_items():
            items[thread_id, item.log, item.seq] = (item.id, item.ts)
    events = facts.commits + facts.pull_requests + facts.test_runs + facts.tasks + facts.skills
    aggregates = facts.files + facts.programs + facts.failures + facts.tools
    for fact in events + aggregates:
        assert items[fact.thread.id, fact.log, fact.seq] == (fact.item_id, fact.ts)


def test_totals_and_badges_exclude_copied_facts(lineage, facts, history):
    main, _, fork = map(history.sessions.resolve_thread, lineage)
    session = history.stores.get_catalog().get_session(main)
    assert (main.totals.commits, main.totals.test_runs, main.totals.corrections) == (1, 3, 0)
    assert (fork.totals.commits, fork.totals.test_runs, fork.totals.corrections) == (0, 1, 1)
    assert session.badges.pull_requests == [7]
    assert session.badges.last_test == LastTest(passed=2, failed=1, ts=facts.test_runs[-1].ts)
    assert (main.badges.tasks.done, main.badges.tasks.total) == (1, 3)
    assert (session.badges.tasks.done, session.badges.tasks.total) == (2, 3)


def test_kind_filter_finds_each_fact_once(lineage, history, cli):
    main, child, fork = lineage
    expected_hits = {
        "kind:commit": [(main, "commit")],
        "kind:commits abc1234": [(main, "commit")],
        "kind:pr": [(main, "pr"), (fork, "pr")],
        "kind:pr rounding": [(main, "pr")],
        "kind:pr acme": [(main, "pr")],
        "kind:file docs.md": [(child, "file")],
        "kind:skill debug": [(main, "skill")],
        "kind:failure test_total": [(main, "failure"), (main, "failure"), (fork, "failure")],
        "kind:test,commit,prompt total": [
            (main, "commit"),
            (main, "prompt"),
            (main, "test"),
            (main, "test"),
            (fork, "test"),
        ],
        "rounding": [(main, "command")],
    }
    for query, expected in expected_hits.items():
        hits = history.search.run_query(query).get_top_hits(99)
        assert sorted((hit.thread.id, hit.label) for hit in hits) == sorted(expected), query
    records = cli.run_json("search", "--kind", "commit", "round")
    assert [record["kind"] for record in records] == ["commit"]


def run_recent(cli, *arguments):
    """Return the thread id and snippet of each row of `unspool recent`."""
    return [(row["thread_id"], row["snippet"]) for row in cli.run_json("recent", *arguments)]


def test_recent_lists_latest_of_each_kind(lineage, cli):
    main, _, fork = lineage
    assert run_recent(cli, "tests", "--limit", 2) == [
        (fork, "1 failed, 2 passed · pytest -x"),
        (main, "3 passed · pytest"),
    ]
    assert run_recent(cli, "correction") == [(fork, "No, round half up")]
    for kind in ("pr", "file", "skill", "program", "failure", "plan"):
        assert {row["kind"] for row in cli.run_json("recent", kind)} == {kind}
    assert "abc1234 · Round the total" in cli("recent", "commit").out
    assert cli("recent", "nonsense").status == 2


def test_recent_applies_project_agent_and_date_filters(lineage, cli):
    assert [text for _, text in run_recent(cli, "command", "--project", "api")] == ["cat ci.log"]
    assert run_recent(cli, "commit", "--agent", "codex") == []
    assert run_recent(cli, "commit", "--since", "2026-03-03") == []


def test_blame_matches_sha_file_suffix_and_directory(lineage, cli):
    main, child, fork = lineage
    expected_threads = {
        "ABC1": [main],
        "abc1234" + "0" * 33: [main],
        "/home/dev/shop/cart.py": [fork, main],
        "shop/cart.py": [fork, main],
        "/home/dev/shop": [fork, child, main],
        "art.py": [],
        "fff1234": [],
        "": [],
    }
    for sha_or_path, expected in expected_threads.items():
        rows = cli.run_json("blame", sha_or_path)
        assert [row["thread_id"] for row in rows] == expected, sha_or_path


def test_facts_are_extracted_when_call_result_arrives(claude, history):
    session = claude().add_prompt("Go")
    session.add_commentary("x" * 300_000)
    session.add_commit_call("Late")
    session.save_transcripts()
    content = session.path.read_bytes()
    session.path.write_bytes(content[: content.rindex(b"\n", 0, -1) + 1])
    history.sync.run_sync()
    assert query_rows(history, "FROM commits") == query_rows(history, "FROM programs") == []
    session.path.write_bytes(content)
    history.sync.run_sync()
    assert query_rows(history, "SELECT subject FROM commits") == [("Late",)]
    assert history.sessions.resolve_thread(session.id).totals.commits == 1
    assert history.search.run_query("kind:commit").total == 1


def test_views_infer_values_from_other_facts_of_thread(codex, claude, history):
    session = codex().add_prompt("Go")
    session.add_plan_update([("A", "pending"), ("B", "pending"), ("C", "pending")])
    session.add_shell_call("pytest", FAILED_RUN, 1).add_shell_call(
        "git commit -m A", "[main abc1234] A"
    )
    session.add_shell_call("pytest", FAILED_RUN, 1)
    session.add_shell_call("gh pr create", f"{PULL_URL}7")
    session.add_shell_call("gh pr merge")
    session.add_plan_update([("A", "completed"), ("D", "in_progress")])
    session.add_answer("Done")
    session.save_transcripts()
    tasks = claude().add_prompt("Go")
    tasks.add_plan_update([("Keep", "in_progress"), ("Drop", "deleted")])
    tasks.add_tool_call("TaskUpdate", {"taskId": "1", "owner": "me"}).save_transcripts()
    history.sync.run_sync()
    assert query_rows(history, "SELECT head_sha FROM test_runs ORDER BY ts") == [
        (None,),
        ("abc1234",),
    ]
    assert query_rows(history, "SELECT number, repo FROM pull_requests") == [(7, "acme/shop")] * 2
    assert query_rows(history, "SELECT text, status FROM tasks ORDER BY text") == [
        ("A", "completed"),
        ("D", "in_progress"),
        ("Keep", "in_progress"),
    ]


def test_changed_capture_settings_rebuild_facts(claude, home, history):
    session = claude().add_prompt("Go")
    session.add_write_call("a.py", "1")
    session.add_shell_call("ls; make")
    session.add_answer("Done")
    session.add_prompt("No, that is wrong").save_transcripts()
    counts_query = "SELECT (SELECT count(*) FROM file_events), (SELECT count(*) FROM corrections)"
    history.sync.run_sync()
    assert query_rows(history, counts_query) == [(1, 1)]
    (home / "config.toml").write_text(
        '[capture]\nfile_events = false\ncorrections = false\nprograms = ["*", "!ls"]'
    )
    changed = History()
    assert (changed.sync.run_sync().files, changed.sync.run_sync().files) == (1, 0)
    assert query_rows(changed, counts_query) == [(0, 0)]
    assert query_rows(changed, "SELECT program FROM programs") == [("make",)]


def test_fact_query_can_exceed_initial_memory_limit(history):
    with history.stores.open_snapshot() as (connection, catalog):
        query = "SELECT len(list(range)) FROM range(20_000_000)"
        assert FactSnapshot(connection, catalog).fetch_rows(query) == [(20_000_000,)]


def test_failure_fix_omits_read_only_commands(claude, history):
    session = claude().add_prompt("Go").add_shell_call("make", "a.c:1: error: no x", 2)
    session.add_shell_call("rg x | head", "a.c").add_shell_call("sed -i s/y/x/ a.c", "")
    session.add_shell_call("make", "ok").save_transcripts()
    history.sync.run_sync()
    thread = history.sessions.resolve_thread(session.id)
    [cluster] = history.facts.load_session_facts(thread).failures
    assert [step.text for step in cluster.fix.steps] == ["sed -i s/y/x/ a.c"]
