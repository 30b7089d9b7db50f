"""The context block of an issue or a file."""

import pytest

from tests.support.projects import write_issue

HEADING = "## Historical Context\n\n"
FILE_CORRECTION = "- The user corrected: No, keep the cookie instead.\n"
OTHER_CORRECTION = "- The user corrected: No, that's wrong: other matter.\n"
EDIT_AND_ISSUE = "- Touched auth/tokens.py (1 edit)\n- Completed BUG-6 on 2026-11-01: rotation\n"


@pytest.fixture(autouse=True)
def project_history(create_session, shop):
    """Write a recent and an old session on BUG-7, a related completed issue, and a new issue."""
    session = create_session(days_ago=3).add_prompt("Do BUG-7")
    session.add_edit_call("auth/tokens.py", "a", "b").add_answer("Done.")
    session.add_prompt("No, keep the cookie instead.").add_answer("Kept.")
    session.add_prompt("Fine").add_answer("Good.")
    session.add_prompt("No, that's wrong: other matter.").save_transcripts()
    old_session = create_session(days_ago=40).add_prompt("Do BUG-7")
    old_session.add_edit_call("old.py", "a", "b").save_transcripts()
    fields = {"status": "done", "completed_at": "2026-11-01"}
    write_issue(shop, "P1-BUG-6-rotation.md", "See auth/tokens.py", **fields)
    write_issue(shop, "P1-BUG-8-new.md", "# New\n\nNobody has begun.")


def test_file_context_has_only_corrections_after_its_edits(cli):
    assert cli("context", "auth/tokens.py").out == HEADING + FILE_CORRECTION + EDIT_AND_ISSUE


def test_issue_context_interleaves_sections(cli):
    expected = HEADING + OTHER_CORRECTION + EDIT_AND_ISSUE + FILE_CORRECTION
    assert cli("context", "bug-007").out == expected


def test_effort_includes_old_sessions(cli):
    assert cli("context", "7", "--effort").out.endswith("- Effort so far: sessions 2, days 37.0\n")


def test_issue_without_history_has_its_own_text(cli):
    assert cli("context", "BUG-8").out == f"{HEADING}- BUG-8 (open): New\n- Nobody has begun.\n"


def test_for_skill_prints_only_for_planning_skills(cli):
    assert cli("context", "BUG-7", "--for-skill", "/ll:refine-issue").out.startswith(HEADING)
    assert cli("context", "BUG-7", "--for-skill", "commit") == (0, "", "")


def test_unknown_issue_or_file_prints_nothing(cli):
    assert cli("context", "BUG-99") == (0, "", "")
    assert cli("context", "nothing.py") == (0, "", "")
