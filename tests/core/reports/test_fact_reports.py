"""The reports on extracted facts. Those that need git are tested in tests/core/facts/."""

from types import SimpleNamespace

import pytest

from unspool.core.reports.definition import ReportFilters

FAILURE_OUTPUT = "FAILED t.py::test_a - boom\n1 failed in 0.10s"
SUCCESS_OUTPUT = "1 passed in 0.10s"
FRONT_MATTER_BY_PATH = {
    ".claude/skills/review/SKILL.md": "description: Review a change",
    ".claude/skills/other/SKILL.md": "name: ship\ndescription: >\n  Publish a release\n  tag",
    ".claude/skills/manual/SKILL.md": "disable-model-invocation: true",
    "shop/.claude/commands/migrate.md": "description: Migrate the database schema",
}


def select_columns(history, name, columns, **parameters):
    """Run the report `name`, and return the space-separated `columns` of each row."""
    table = history.reports.run_report(name, ReportFilters(parameters=parameters)).table
    return [tuple(row[column] for column in columns.split()) for row in table.to_dicts()]


def format_invocation(name):
    return f"<command-message>{name}</command-message>\n<command-name>/{name}</command-name>"


def invoke_skill(session, name):
    session.add_prompt(format_invocation(name))
    for record in session.records[-3:]:
        record.pop("promptSource", None)
    return session


@pytest.fixture
def skill_sessions(claude, history, home):
    """Install four skills, and sync sessions that invoke or bypass them."""
    for path, front_matter in FRONT_MATTER_BY_PATH.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(f"---\n{front_matter}\n---\nSteps")
    project_path = str(home / "shop")

    reviews = invoke_skill(claude(project_path), "review").add_commentary("Reading")
    queued_command = {"type": "queued_command", "prompt": format_invocation("review")}
    reviews.add_linked_record("attachment", attachment=queued_command)
    reviews.add_answer("Fine")
    invoke_skill(reviews, "review").add_answer("Fine")
    reviews.add_prompt("No, that is wrong").add_answer("Oh")
    invoke_skill(reviews, "review").add_commentary("Reading").add_interrupt()
    reviews.advance_minutes(30).add_prompt("No, that is wrong").add_slash_command("model", "opus")
    invoke_skill(reviews, "review").save_transcripts()  # never answered

    migration = claude(project_path).add_prompt("Publish the release, and migrate the schema")
    migration.add_tool_call("Skill", {"skill": "ll:migrate"}).advance_minutes(2)
    migration.add_answer("Done").save_transcripts()

    other_project = claude().add_prompt("Tag a release and migrate the database")
    other_project.add_answer("Done").save_transcripts()
    claude().add_prompt("Release notes, please").add_answer("Done").save_transcripts()
    history.sync.run_sync()
    return SimpleNamespace(migration=migration, other_project=other_project)


def test_skill_stats_counts_uses_and_outcomes(skill_sessions, history):
    columns = "skill uses sessions known_outcomes success_share"
    assert select_columns(history, "skill-stats", columns) == [
        ("review", 4, 1, 3, round(2 / 3, 9)),
        ("ll:migrate", 1, 1, 1, 1),
    ]
    assert 122_000 < select_columns(history, "skill-stats", "mean_ms")[1][0] < 128_000


def test_skills_by_corrections_counts_within_window(skill_sessions, history):
    columns = "skill corrections corrected_share"
    assert select_columns(history, "skills-by-corrections", columns) == [
        ("review", 1, 1 / 4),
        ("ll:migrate", 0, 0),
    ]
    rows = select_columns(history, "skills-by-corrections", columns, window=3600)
    assert rows[0] == ("review", 2, 2 / 4)


def test_unused_skills_lists_never_and_rarely_used(skill_sessions, history):
    assert select_columns(history, "unused-skills", "skill used uses") == [
        ("ship", "never", 0),
        ("migrate", "rarely", 1),
    ]


def test_bypassed_skills_matches_prompts_to_descriptions(skill_sessions, history):
    # "migrate" was invoked in its own project, and is not installed in the other.
    rows = select_columns(history, "bypassed-skills", "skill sessions thread_id", sessions=1)
    assert rows == [("ship", 1, skill_sessions.migration.id)]

    skill_sessions.other_project.add_prompt("Now publish that release").save_transcripts()
    history.sync.run_sync()
    rows = select_columns(history, "bypassed-skills", "skill sessions shared_words")
    assert rows == [("ship", 2, ["publish", "release"])]


@pytest.fixture
def failure_sessions(claude, codex, history):
    """Sync sessions whose failures were fixed, abandoned, interrupted or ignored."""
    error_template = "error: cannot open /home/dev/shop/{}.db"
    fixed = claude().add_prompt("Fixed").add_shell_call("pytest", SUCCESS_OUTPUT)
    fixed.add_commit_call("Break it")
    fixed.add_shell_call("pytest", FAILURE_OUTPUT, 1).add_shell_call("pytest", FAILURE_OUTPUT, 1)
    fixed.add_edit_call("cart.py", "a", "b").add_shell_call("make seed")
    fixed.add_shell_call("pytest", SUCCESS_OUTPUT).add_answer("Done").save_transcripts()
    fixed.create_fork().add_prompt("Forked").add_answer("Nothing").save_transcripts()

    abandoned = claude(branch="fix").add_prompt("Red").add_shell_call("pytest", FAILURE_OUTPUT, 1)
    abandoned.add_answer("Gave up").save_transcripts()

    interrupted = claude().add_prompt("Stopped")
    interrupted.add_plan_update([("A", "completed"), ("B", "pending")])
    interrupted.add_tool_call("Skill", {"skill": "load"})
    interrupted.add_shell_call("./load", error_template.format("a"), 1)
    interrupted.add_shell_call("./load b", error_template.format("b"), 1)
    interrupted.add_interrupt().save_transcripts()

    exploration = codex("/home/dev/api").add_prompt("Explore")
    exploration.add_shell_call("./load", error_template.format("c"), 1)
    for _ in range(9):
        exploration.add_shell_call("ls")
    exploration.add_answer("Seen").save_transcripts()
    history.sync.run_sync()
    return SimpleNamespace(fixed=fixed, abandoned=abandoned)


def test_failure_clusters_groups_by_signature(failure_sessions, history):
    columns = "project program signature failures sessions passed_after"
    assert select_columns(history, "failure-clusters", columns) == [
        ("shop", "pytest", "FAILED t.py::test_a - boom", 3, 2, "edit cart.py, run make"),
        ("shop", "load", "error: cannot open <path>", 2, 1, None),
        ("api", "load", "error: cannot open <path>", 1, 1, None),
    ]
    assert select_columns(history, "failure-clusters", "sample", skill="/load") == [("./load b",)]


def test_tests_went_red_finds_failing_intervals(failure_sessions, history):
    runs = history.sql.execute_query("SELECT ts, head_sha FROM test_runs ORDER BY ts").rows
    times, head_shas = zip(*runs, strict=True)
    failing = ["t.py::test_a"]
    columns = "branch went_red red_runs last_green green_again head_sha failing thread_id"
    assert select_columns(history, "tests-went-red", columns) == [
        ("fix", times[4], 1, None, None, None, failing, failure_sessions.abandoned.id),
        ("main", times[1], 2, times[0], times[3], head_shas[1], failing, failure_sessions.fixed.id),
    ]
    assert select_columns(history, "tests-went-red", "branch", branch="main") == [("main",)]


def test_sessions_ended_badly_lists_reasons(failure_sessions, history):
    assert select_columns(history, "sessions-ended-badly", "title why") == [
        ("Stopped", "last turn interrupted, 1 unfinished in the plan"),
        ("Red", "1 failing in the last test run"),
    ]


def test_project_activity_classifies_sessions(failure_sessions, history):
    assert select_columns(history, "project-activity", "project activity commits") == [
        ("api", "exploration", 0),
        ("shop", "committed", 1),
    ]
