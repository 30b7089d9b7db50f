"""Commits are extracted from the lines that git prints."""

import json

import pytest

from tests.support.extraction import extract_rows

DIFFSTAT = "\n 1 file changed, 1 insertion(+)"


@pytest.mark.parametrize(
    ("command", "output", "commits"),
    [
        ("git commit -m A", f"[main abc1234] A{DIFFSTAT}", [("abc1234", "main", "commit", False)]),
        ("git commit -m A", "[x (root-commit) abc1234] A", [("abc1234", "x", "commit", True)]),
        ("git commit -m A", "[detached HEAD abc1234] A", [("abc1234", None, "commit", False)]),
        ("git commit --amend", "[a/b abc1234] A", [("abc1234", "a/b", "amend", False)]),
        ("git revert HEAD", '[main abc1234] Revert "A"', [("abc1234", "main", "revert", False)]),
        (
            "git cherry-pick a..b",
            "[main 1111111] A\n[main 2222222] B",
            [("1111111", "main", "cherry-pick", False), ("2222222", "main", "cherry-pick", False)],
        ),
        (
            "git commit -m A && git -c user.name=x commit --amend -m B",
            "[main 1111111] A\n[main 2222222] B",
            [("1111111", "main", "commit", False), ("2222222", "main", "amend", False)],
        ),
        (
            "for f in a b; do git commit -m $f $f; done",
            "[main 1111111] a\n[main 2222222] b",
            [("1111111", "main", "commit", False), ("2222222", "main", "commit", False)],
        ),
        ("bash -lc 'git commit -m A'", "[x abc1234] A", [("abc1234", "x", "commit", False)]),
        (
            "git commit -m New && cat old.log",
            "[main 2222222] New\n[main 1111111] Old",
            [("2222222", "main", "commit", False)],
        ),
        ("git commit -qm A; cat old.log", "[main 1111111] Old", [(None, "main", "commit", False)]),
        ("git commit -m A | tail -1", DIFFSTAT, [(None, "main", "commit", False)]),
        ("cat commit.log", "[main abc1234] A", []),
        ("git log --grep commit", "[main abc1234] A", []),
        ("echo 'git commit -m A'", "[main abc1234] A", []),
        ("cat <<EOF\ngit commit -m A\nEOF", "[main abc1234] A", []),
        ("git commit --dry-run", "", []),
        ("git commit -m A || true", "nothing to commit, working tree clean", []),
    ],
)
def test_commits_are_extracted_from_git_output(session, command, output, commits):
    session.add_shell_call(command, output)
    assert extract_rows(session, "commits", "sha branch action root") == commits


def test_commit_in_other_directory_counts_despite_later_failure(session):
    command = "cd ../api && git -C 'sub dir' commit -m Fix && git push"
    session.add_shell_call(command, "[main abc1234] Fix\nfatal: no remote", exit_code=128)
    assert extract_rows(session, "commits", "sha subject folder") == [
        ("abc1234", "Fix", "/home/dev/api/sub dir")
    ]


@pytest.mark.parametrize(
    "command",
    [
        "(cd docs && make html); git commit -m A",
        "echo $(cd docs; (cd ..); pwd) && git commit -m A",
        f"bash -c 'echo {'x' * 3000}; git commit -m A'",
    ],
    ids=["subshell", "substitution", "long script"],
)
def test_commit_directory_ignores_cd_in_subshell(session, command):
    session.add_shell_call(command, "[main abc1234] A")
    assert extract_rows(session, "commits", "folder") == [("/home/dev/shop",)]


def test_codex_commit_directory_comes_from_call_turn_or_event(codex):
    def build_commit_records(call_id, **arguments):
        arguments = json.dumps({"cmd": "git commit", **arguments})
        call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        output = {"type": "function_call_output", "output": "[main abc1234] A"}
        return [
            {"type": "response_item", "payload": payload | {"call_id": call_id}}
            for payload in (call, output)
        ]

    item = {"type": "CommandExecution", "id": "c", "command": "git commit"}
    item |= {"cwd": "file:///srv/caf%C3%A9", "aggregated_output": "[main abc1234] A"}
    session = codex().add_prompt("Go")
    session.records += [
        *build_commit_records("a", workdir="../api"),
        {"type": "turn_context", "payload": {"cwd": "/srv/moved"}},
        *build_commit_records("b"),
        {"type": "event_msg", "payload": {"type": "item_completed", "item": item}},
    ]
    directories = [directory for (directory,) in extract_rows(session, "commits", "folder")]
    assert directories == ["/home/dev/api", "/srv/moved", "/srv/café"]
