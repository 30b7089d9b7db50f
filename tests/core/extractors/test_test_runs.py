"""Test runs are extracted from each runner's summary."""

import pytest

from tests.support.extraction import extract_rows

RUNNER_OUTPUTS = {
    "pytest": (
        "platform linux -- Python 3.12.1, pytest-8\nFAILED t.py::test_a[1 - assert 0\n"
        "ERROR u.py - ImportError\n\x1b[31m== 1 failed, 7 passed, 2 skipped, 3 warnings, 1 error"
        " in 62.50s (0:01:02) ==\x1b[0m",
        (7, 1, 1, 2, 62_500, ["t.py::test_a[1", "u.py"]),
    ),
    "unittest": (
        "FAIL: test_a (t.T.test_a)\nERROR: test_b (t.T.test_b)\n---\nRan 6 tests in 0.120s\n\n"
        "FAILED (failures=1, errors=1, skipped=1, expected failures=1)",
        (2, 1, 1, 2, 120, ["test_a (t.T.test_a)", "test_b (t.T.test_b)"]),
    ),
    "jest": (
        "  ● cart > adds\n\n  ● cart > adds\nTest Suites: 1 failed, 2 passed, 3 total\n"
        "Tests:       1 failed, 1 skipped, 9 passed, 11 total\nSnapshots:   0 total\nTime:  1.5 s",
        (9, 1, 0, 1, 1500, ["cart > adds"]),
    ),
    "vitest": (
        " FAIL  a.test.ts > adds\n Test Files  1 failed (1)\n"
        "      Tests  1 failed | 4 passed | 2 skipped (7)\n   Start at  10:00\n   Duration  340ms",
        (4, 1, 0, 2, 340, ["a.test.ts > adds"]),
    ),
    "go": (
        "=== RUN   TestA\n--- PASS: TestA (0.00s)\n--- FAIL: TestB (0.00s)\n"
        "    --- FAIL: TestB/x (0.00s)\nFAIL\tshop/a\t0.25s\nFAIL\tshop/b [build failed]\n"
        "ok  \tshop/c\t(cached)",
        (1, 1, 1, 0, 250, ["TestB"]),
    ),
    "cargo": (
        "test a::b ... FAILED\ntest result: FAILED. 3 passed; 1 failed; 1 ignored; 0 measured; "
        "0 filtered out; finished in 0.50s\ntest result: ok. 2 passed; 0 failed; 0 ignored; "
        "0 measured; 0 filtered out; finished in 0.25s",
        (5, 1, 0, 1, 750, ["a::b"]),
    ),
}


@pytest.mark.parametrize("runner", RUNNER_OUTPUTS)
def test_runner_summary_is_parsed_unless_only_displayed(session, runner):
    output, counts = RUNNER_OUTPUTS[runner]
    session.add_shell_call("make test 2>&1 | tail -20", output)
    session.add_shell_call("tail ci.log", output)
    fields = "runner passed failed errored skipped duration_ms failing"
    assert extract_rows(session, "test_runs", fields) == [(runner, *counts)]


def test_unreported_run_values_are_null(session):
    session.add_shell_call("go test ./...", "ok  \tshop/a\t0.1s")
    session.add_shell_call("pytest", RUNNER_OUTPUTS["pytest"][0])
    session.add_shell_call("./build", "2 errors in 0.31s")
    session.add_shell_call("pytest", "no tests ran in 0.01s")
    session.add_shell_call("git switch -c fix", "Switched to a new branch 'fix'")
    session.branch = "fix"
    session.add_shell_call("tox", "1 passed in 0.1s\n2 passed in 0.2s")
    assert extract_rows(session, "test_runs", "passed environment branch") == [
        (None, None, "main"),
        (7, "linux, Python 3.12.1", "main"),
        (1, None, "fix"),
        (2, None, "fix"),
    ]
