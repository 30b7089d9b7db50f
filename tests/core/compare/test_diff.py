"""The alignment, scorecard and file changes of two threads."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspool.core.compare.files import compare_changed_files
from unspool.core.compare.pairs import Relation, StepPair, TurnPair, compare_transcripts
from unspool.core.compare.scorecard import ToolCount, build_scorecard
from unspool.core.model.thread import Action, Body, Item, Kind, Status, Thread, Turn
from unspool.core.sessions.transcript import Transcript, TranscriptTurn

RELATION_SIGNS = dict(zip(Relation, "=~<>", strict=True))
ACTIONS = {"$": Action.SHELL, "@": Action.EDIT}
KINDS = {"?": Kind.PROMPT, ".": Kind.ANSWER, "*": Kind.THINKING}


def build_transcript(*turns):
    """Build a transcript from steps such as "?prompt", ".answer", "$command" and "@file edit"."""
    transcript_turns = []
    for number, steps in enumerate(turns):
        items = []
        for step in steps:
            sign, text = step[0], step[1:]
            item = Item(0, len(items), "", KINDS.get(sign, Kind.TOOL), 0, 0, 0)
            item.action = ACTIONS.get(sign)
            item.digest = zlib.crc32(text.encode())
            item.summary = "" if sign == "." else text
            item.path = text.split()[0] if sign == "@" else None
            items.append(item)
        transcript_turns.append(
            TranscriptTurn(Turn(0, 0, number, "", None, None, Status.COMPLETED), items)
        )
    return Transcript(Thread(id="sketch", agent="claude", logs=[]), {}, transcript_turns)


def format_pairs(pairs):
    """Format each pair as the sign of its relation, followed by "turn" or the step's summary."""
    items = (None if isinstance(pair, TurnPair) else pair.left or pair.right for pair in pairs)
    labels = (item.summary or item.kind if item else "turn" for item in items)
    return [
        f"{RELATION_SIGNS[pair.relation]}{label}" for pair, label in zip(pairs, labels, strict=True)
    ]


@pytest.fixture
def sync_and_load(history):
    """Return a function that saves and syncs sessions, and returns their transcripts."""

    def load_transcripts(*sessions):
        for session in sessions:
            session.save_transcripts()
        history.sync.run_sync()
        return [
            history.sessions.load_transcript(history.sessions.resolve_thread(session.id))
            for session in sessions
        ]

    return load_transcripts


def test_comparison_ignores_agent_and_working_directory(claude, codex, sync_and_load):
    sessions = claude("/home/dev/shop"), codex("/srv/checkout")
    for session in sessions:
        session.add_prompt("Fix the total").add_thinking(f"I am in {session.cwd}").add_shell_call(
            "pytest", "", 1
        )
        session.add_edit_call("cart.py", "a = 1", "a = 2").add_shell_call("pytest").add_answer(
            "Fixed"
        )
    result = compare_transcripts(*sync_and_load(*sessions))
    assert [pair.relation for pair in result.pairs] == [Relation.SAME] * 6
    assert (result.shared_row_count, result.difference_starts) == (6, [])


def test_comparison_reports_similar_steps_and_different_outcomes_as_changed(
    claude, codex, sync_and_load
):
    first = (
        claude()
        .add_prompt("Fix it")
        .add_shell_call("ls")
        .add_shell_call("pytest -q")
        .add_shell_call("make", "", 2)
    )
    first.add_shell_call("git status").add_write_call("notes.md", "one\n").add_answer("Done")
    second = (
        codex()
        .add_prompt("Fix it")
        .add_shell_call("uv run pytest -x")
        .add_shell_call("make")
        .add_shell_call("git status")
    )
    second.add_write_call("notes.md", "two\n").add_shell_call("ruff check").add_answer("All done")
    result = compare_transcripts(*sync_and_load(first, second))
    assert format_pairs(result.pairs) == [
        "=turn",
        "=Fix it",
        "<ls",
        "~pytest -q",
        "~make",
        "=git status",
        "~/home/dev/shop/notes.md",
        ">ruff check",
        "~answer",
    ]
    assert (result.shared_row_count, result.difference_starts) == (2, [2, 6])
    assert list(result.step_counts.values()) == [1, 4, 1, 1]


def test_alignment_does_not_pair_steps_across_turns():
    left = build_transcript(["?one", "$make", ".a"], ["?two", ".b"])
    right = build_transcript(["?one", ".a"], ["?extra", ".c"], ["?two", "$make", ".b"])
    assert format_pairs(compare_transcripts(left, right).pairs) == [
        "=turn",
        "=one",
        "<make",
        "=answer",
        ">turn",
        ">extra",
        ">answer",
        "=turn",
        "=two",
        ">make",
        "=answer",
    ]


def test_alignment_pairs_reworded_turns_in_order():
    left = build_transcript(["?add a flag", "@cli.py x"], ["?test it", "$pytest"])
    right = build_transcript(["?add an option", "@cli.py y"], ["?run the tests", "$pytest"])
    expected = ["~turn", "~add a flag", "~cli.py x", "~turn", "~test it", "=pytest"]
    assert format_pairs(compare_transcripts(left, right).pairs) == expected


def test_alignment_matches_one_long_turn_with_many_short_turns():
    calls = ["$ls", "@a.py x", "$make", "@b.py y", "$pytest"]
    long = build_transcript(["?do it all", *calls, ".done"], ["?go on", ".nothing left"])
    short = build_transcript(*(["?go on", call, ".ok"] for call in calls))
    rows = format_pairs(compare_transcripts(long, short).pairs)
    assert [row[1:] for row in rows if row[1:] in {c[1:] for c in calls}] == [c[1:] for c in calls]


def test_shared_rows_end_at_fork_point_even_if_fork_repeats_parent(claude, sync_and_load):
    parent = claude().add_prompt("Start").add_shell_call("make").add_answer("Done")
    early = parent.create_fork().add_prompt("Try a queue").add_shell_call("make").add_answer("Done")
    parent.add_prompt("Try a lock").add_shell_call("make").add_answer("Done")
    late = parent.create_fork().add_prompt("Ship it").add_answer("Done")
    parent, early, late = sync_and_load(parent, early, late)
    for other in (parent, late):
        result = compare_transcripts(other, early)
        assert format_pairs(result.pairs)[result.shared_row_count :][:3] == [
            ">/branch",
            "~turn",
            "~Try a lock",
        ]
    result = compare_transcripts(parent, late)
    assert format_pairs(result.pairs)[result.shared_row_count :] == [
        ">/branch",
        ">turn",
        ">Ship it",
        ">answer",
    ]


# The first step after the shared rows, in the parent and in the fork.
FORK_POINTS = {
    "claude": {
        "ed1acb8b": ("Summarise what", "Try the same fix"),
        "28990683": ("Summarise what", "What would a"),
        "8208cc63": (None, "You missed negative"),
        "dbf4db59": (None, "/branch"),
        "eaa47abf": (None, "/branch reservations"),  # after a rewind
        "7ecfbec5": ("/rename feed", "Would pagination"),  # begins at a compaction
        "4d10687d": ("Commit the balance", "What if rows"),
        "4bce4694": (None, "Run it to be sure"),  # without the sub-agent's records
        "06dea0fe": (None, "Make the threshold"),
    },
    "codex": {
        "01a2d521-84ea": ("Another language", "What happens to"),
        "01a2d521-ee17": ("Run the load test", "Try weight-based"),  # by reference
        "01a2d521-f390": ("", "Cap that at"),
        "01a2d522-00a7": (None, "Draft a two-line"),  # after a revert
        "01a2d522-4167": (None, "Then only tell me"),
    },
    "opencode": {"ses_d2add2f0d": ("Port it all", "Try it on a large")},
}


@pytest.mark.parametrize("agent", FORK_POINTS)
def test_shared_rows_end_at_fork_point_in_recordings(
    agent, recordings_directory, install_history, history
):
    install_history(agent, recordings_directory / "recorded" / agent)
    history.sync.run_sync()
    threads = history.stores.get_catalog().threads.values()
    assert sum(bool(t.parent_id) and not t.subagent for t in threads) == len(FORK_POINTS[agent])
    for prefix, (in_parent, in_fork) in FORK_POINTS[agent].items():
        fork = history.sessions.load_transcript(history.sessions.resolve_thread(prefix))
        parent = history.sessions.load_transcript(
            history.sessions.resolve_thread(fork.thread.parent_id)
        )
        result = compare_transcripts(parent, fork)
        steps = [
            pair for pair in result.pairs[result.shared_row_count :] if isinstance(pair, StepPair)
        ]
        left = next((pair.left for pair in steps if pair.left), None)
        assert left is None if in_parent is None else left.summary.startswith(in_parent), prefix
        assert next(pair.right for pair in steps if pair.right).summary.startswith(in_fork), prefix
        assert compare_transcripts(fork, parent).shared_row_count == result.shared_row_count
        assert compare_transcripts(fork, fork).difference_starts == []


STEPS = ["?go", "?stop", ".ok", ".no", "*hm", "$ls", "$ls -l", "$make", "@a x", "@a y", "@b x"]
TURNS = st.lists(st.lists(st.sampled_from(STEPS), min_size=1, max_size=6), max_size=5)


@given(TURNS, TURNS)
def test_alignment_contains_each_step_once_and_is_symmetric(left_turns, right_turns):
    left_transcript = build_transcript(*left_turns)
    right_transcript = build_transcript(*right_turns)
    result = compare_transcripts(left_transcript, right_transcript)
    for side, transcript in (("left", left_transcript), ("right", right_transcript)):
        expected = []
        for turn in transcript.turns:
            steps = [item for item in turn.items if item.kind is not Kind.THINKING]
            expected += [turn, *steps] if steps else []
        actual = filter(None, (getattr(pair, side) for pair in result.pairs))
        assert list(map(id, actual)) == list(map(id, expected))
    same, changed, only_left, only_right = result.step_counts.values()
    assert list(compare_transcripts(right_transcript, left_transcript).step_counts.values()) == [
        same,
        changed,
        only_right,
        only_left,
    ]
    itself = compare_transcripts(left_transcript, build_transcript(*left_turns))
    assert (itself.shared_row_count, itself.difference_starts) == (len(itself.pairs), [])


def test_alignment_is_exact_for_long_threads():
    calls = [f"$tool{n % 700} run" for n in range(5000)]
    result = compare_transcripts(
        build_transcript(["?go", *calls]),
        build_transcript(["?go", *calls[:10], *calls[11:], "$new"]),
    )
    assert list(result.step_counts.values()) == [4989, 0, 1, 1]


def test_scorecard_excludes_inherited_turns(claude, sync_and_load):
    parent = claude().add_prompt("Start").add_shell_call("git log").add_answer("Ready")
    fork = parent.create_fork().add_prompt("Use Rust").add_tool_call("Skill", {"skill": "review"})
    fork.add_shell_call("cargo test", "", 1).add_refused_call("rm -r target")
    parent.add_prompt("Use Python").add_read_call("a.py", "x").add_shell_call("long").add_answer(
        "Done"
    )
    left_transcript, right_transcript = sync_and_load(parent, fork)
    long = next(item for item in left_transcript.turns[1].items if item.summary == "long")
    long.text = "cd api && uv run pytest | tail"
    scorecard = build_scorecard(left_transcript, right_transcript)
    assert (scorecard.left.turns, scorecard.left.tool_calls, scorecard.left.error_rate) == (2, 3, 0)
    assert (scorecard.right.turns, scorecard.right.tool_calls, scorecard.right.error_rate) == (
        1,
        3,
        2 / 3,
    )
    assert scorecard.right.tokens == sum(vars(fork.usage).values()) - fork.usage.responses
    assert (
        scorecard.right.duration_ms
        == right_transcript.thread.ended - right_transcript.thread.started
        > 0
    )
    assert (scorecard.left.only_programs, scorecard.left.only_skills) == (
        ["git", "pytest", "tail"],
        [],
    )
    assert (scorecard.right.only_programs, scorecard.right.only_skills) == (["cargo"], ["review"])
    assert scorecard.tools == [
        ToolCount("Bash", 2, 2, 0),
        ToolCount("Read", 1, 0, -1),
        ToolCount("Skill", 0, 1, 1),
    ]


def test_scorecard_counts_by_action_for_different_agents(claude, codex, sync_and_load):
    first = (
        claude()
        .add_prompt("Go")
        .add_shell_call("ls")
        .add_write_call("a.py", "x\n")
        .add_answer("Done")
    )
    second = (
        codex()
        .add_prompt("Go")
        .add_shell_call("ls")
        .add_shell_call("pwd")
        .add_write_call("a.py", "x\n")
        .add_answer("Done")
    )
    scorecard = build_scorecard(*sync_and_load(first, second))
    assert scorecard.tools == [ToolCount("shell", 1, 2, 1), ToolCount("edit", 1, 1, 0)]
    assert (scorecard.left.only_programs, scorecard.right.only_programs) == ([], ["pwd"])


def test_file_comparison_matches_paths_across_checkouts(claude, codex, sync_and_load, history):
    origin = claude().add_prompt("Start").add_write_call("inherited.py", "x\n").add_answer("Ready")
    first = (
        origin.create_fork()
        .add_prompt("Go")
        .add_edit_call("a.py", "x", "y\nz")
        .add_edit_call("a.py", "z", "w")
        .add_answer("Ok")
    )
    second = (
        codex("/srv/other")
        .add_prompt("Go")
        .add_edit_call("a.py", "x", "v")
        .add_write_call("b.py", "1\n2\n")
    )
    files = compare_changed_files(
        *sync_and_load(origin, first, second.add_answer("Ok"))[1:], history.sessions.read_body
    )
    assert [
        (file.path, *((len(s.items), s.added, s.removed) for s in (file.left, file.right)))
        for file in files
    ] == [("a.py", (2, 3, 2), (1, 1, 1)), ("b.py", (0, 0, 0), (1, 2, 0))]


def test_file_comparison_counts_lines_per_file_of_patch():
    transcript = build_transcript(["@both", "@failed.py"])
    patch, failed = transcript.turns[0].items
    patch.path = "a.py\n./b.py"
    patch.status = Status.COMPLETED
    failed.status = Status.FAILED
    diff = "diff a.py\n--- a.py\n+++ a.py\n@@\n+1\n+2\ndiff b.py\n--- b.py\n+++ b.py\n@@\n-3\n"
    files = compare_changed_files(transcript, build_transcript(), lambda *_: Body(diff=diff))
    assert [(f.path, f.left.added, f.left.removed) for f in files] == [
        ("a.py", 2, 0),
        ("b.py", 0, 1),
    ]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_scorecard_of_parent_and_fork_starts_at_fork_point(agent, request, history):
    parent = request.getfixturevalue(agent)().add_prompt("Start").add_write_call("shared.py", "x\n")
    parent.add_shell_call("git commit -m Start", "[main 1a2b3c4] Start").add_answer("Ok")
    fork = parent.create_fork().add_prompt("One way").add_shell_call("ls", "a").add_answer("Done")
    parent.save_transcripts()
    history.sync.run_sync()
    totals_at_fork = history.sessions.resolve_thread(parent.id).totals
    parent.add_prompt("Another way").add_write_call("own.py", "y\n").add_answer(
        "Done"
    ).save_transcripts()
    fork.save_transcripts()
    history.sync.run_sync()
    threads = history.sessions.resolve_thread(parent.id), history.sessions.resolve_thread(fork.id)
    diff = history.compare.diff_threads(*threads)
    final_totals = threads[0].totals
    assert diff.is_scored_from_fork_point
    assert (diff.scorecard.left.turns, diff.scorecard.right.turns) == (1, 1)
    assert diff.scorecard.left.tokens == final_totals.total_tokens - totals_at_fork.total_tokens
    assert diff.scored_threads[0].totals.cost_usd == pytest.approx(
        final_totals.cost_usd - totals_at_fork.cost_usd
    )
    assert (final_totals.commits, diff.scored_threads[0].totals.commits) == (1, 0)
    assert diff.scorecard.left.only_programs == []
    assert [file.path for file in diff.files] == ["own.py"]
    assert not history.compare.diff_threads(threads[1], threads[1]).is_scored_from_fork_point
