"""Failures are extracted with a normalised signature."""

import pytest

from tests.support.extraction import extract_rows

TRACEBACK = """Traceback (most recent call last):
  File "/home/dev/shop/app.py", line {0}, in <module>
    load()
FileNotFoundError: no such file: '/home/dev/{1}/rates.csv'"""


def test_signature_omits_paths_line_numbers_and_frames(session):
    session.add_shell_call("python app.py", TRACEBACK.format(3, "a"), exit_code=1)
    session.add_shell_call("uv run python app.py | tail", "starting\n" + TRACEBACK.format(88, "b"))
    session.add_shell_call("cat crash.log", TRACEBACK.format(3, "a"))
    session.add_shell_call(
        "node a.js", "/srv/a.js:12:7   TypeError: x\n    at f (/srv/a.js:12:7)", exit_code=1
    )
    session.add_shell_call(
        "cd a && make", "compiling\n" * 500 + "b.c:4:1: error: no x\n" + "done\n" * 9, exit_code=2
    )
    session.add_shell_call("deploy", "denied " * 200, exit_code=1)
    assert extract_rows(session, "failures", "program signature") == [
        ("python", "FileNotFoundError: no such file: '<path>'"),
        ("python", "FileNotFoundError: no such file: '<path>'"),
        ("node", "<path>:N TypeError: x"),
        ("make", "b.c:N: error: no x"),
        ("deploy", ("denied " * 200)[:300]),
    ]


def test_signature_of_failed_test_ignores_other_tests(session):
    for dots in ("F", "..F...."):
        output = f"{dots} [100%]\nFAILED test_a.py::test_sum - assert 1 == 2\n1 failed in 0.1s"
        session.add_shell_call("pytest -q", output, 1)
    assert extract_rows(session, "failures", "signature") == [
        ("FAILED test_a.py::test_sum - assert 1 == 2",),
        ("FAILED test_a.py::test_sum - assert 1 == 2",),
    ]


def test_signature_ignores_source_code_that_mentions_errors(session):
    code = "func Close() error {\n\treturn fmt.Errorf(x)\n}\n" * 20
    session.add_shell_call("./show", f"{code}a\nb\nshow: c.go: no such file", exit_code=2)
    assert extract_rows(session, "failures", "signature") == [("a b show: c.go: no such file",)]


def test_transient_errors_and_negative_checks_are_not_failures(session):
    session.add_shell_call("./run", "", 1).add_shell_call("./run", "Out of memory", exit_code=137)
    session.add_shell_call("curl x", "curl: (6) Could not resolve host: x", exit_code=6)
    session.add_shell_call("gh api x", "API rate limit exceeded", exit_code=1)
    session.add_shell_call("cat a | grep x", "0", exit_code=1)
    session.add_shell_call("ruff check", "a.py:1:1: F401", exit_code=1)
    session.add_shell_call("git diff --exit-code", "+x", exit_code=1)
    session.add_refused_call("rm a", "No")
    session.add_interrupt("sleep 9")
    session.add_prompt("Again").add_shell_call("grep x nowhere", "grep: nowhere: No such file", 2)
    assert extract_rows(session, "failures", "signature") == [("grep: nowhere: No such file",)]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pip install --quiet nope", "ERROR: No matching distribution found for nope"),
        ("pytest --quiet", "FAILED tests/test_limits.py::test_x - rate limit exceeded"),
        ("./run", "rate_limit.py:N: error: no such name"),
        ("g++ a.cc", "error: call of overloaded 'f(int)' is ambiguous"),
    ],
)
def test_errors_that_resemble_transient_errors_are_failures(session, command, output):
    session.add_shell_call(command, output, exit_code=1)
    assert extract_rows(session, "failures", "signature") == [(output,)]
