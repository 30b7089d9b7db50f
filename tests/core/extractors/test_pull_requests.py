"""Pull request events are extracted from `gh pr` commands."""

import pytest

from tests.support.extraction import extract_rows

PULL_URL = "https://github.com/acme/shop/pull/"


@pytest.mark.parametrize(
    ("command", "output", "events"),
    [
        (
            f"git push && gh pr create -b 'After {PULL_URL}3'",
            f"{PULL_URL}7",
            [("create", 7, "acme/shop")],
        ),
        ("gh pr merge 7 --squash", "", [("merge", 7, None)]),
        ("gh pr merge --repo acme/api 7", "", [("merge", 7, "acme/api")]),
        ("gh pr -R acme/api close -c 5 '#7'", "", [("close", 7, "acme/api")]),
        (f"gh pr review -c -b 12 {PULL_URL}7", "", [("review", 7, "acme/shop")]),
        ("gh pr merge", "✓ Merged pull request acme/shop#7 (A)", [("merge", 7, "acme/shop")]),
        (
            "gh pr create --fill && gh pr merge --auto",
            f"{PULL_URL}7",
            [("create", 7, "acme/shop"), ("merge", 7, "acme/shop")],
        ),
        ("gh pr create 2>&1 | tail", f'a pull request for "x" already exists:\n{PULL_URL}7', []),
        ("gh pr view 7; gh pr list", f"{PULL_URL}7", []),
        (
            "gh pr view 3 --json url && gh pr create",
            f'{{"url":"{PULL_URL}3"}}\n{PULL_URL}9',
            [("create", 9, "acme/shop")],
        ),
        ("gh pr merge 2>&1 | tail", "X Pull request a/b#7 is not mergeable: policy.", []),
        ("gh pr close 7 || true", "GraphQL: Not allowed (closePullRequest)", []),
        (
            "gh pr merge 7 || gh pr merge 7 --admin; gh pr merge 8",
            "X Pull request #7 is not mergeable: policy.",
            [("merge", 7, None), ("merge", 8, None)],
        ),
        ("gh pr merge --help", "", []),
        ("git commit -m 'Closes #7; gh pr merge 7'", "", []),
    ],
)
def test_pull_request_events_require_successful_command(session, command, output, events):
    session.add_shell_call(command, output)
    session.add_shell_call("gh pr merge 99", "no such pull request", exit_code=1)
    assert extract_rows(session, "pulls", "action number repo") == events
