"""The programs of a shell call are extracted, without launchers and builtins."""

from tests.support.extraction import extract_rows


def test_programs_are_filtered_by_capture_globs(claude):
    session = claude().add_prompt("Go")
    session.add_shell_call("cd a && uv run pytest | tail", "", exit_code=2, seconds=3)
    session.add_refused_call("rm -rf b", "No")
    session.add_shell_call("python3 x.py; pyright")
    assert extract_rows(session, "programs", "programs exit_code") == [
        (["pytest", "tail"], 2),
        (["python3", "pyright"], 0),
    ]
    filtered_rows = extract_rows(session, "programs", "programs", programs=("py*", "!pytest"))
    assert filtered_rows == [(["python3", "pyright"],)]
