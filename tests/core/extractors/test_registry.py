"""Behaviour that all extractors share."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.extraction import extract_rows


@pytest.mark.parametrize("is_repeated", [False, True])
def test_extractors_see_output_of_later_codex_polls(codex, is_repeated):
    def format_result(state, output):
        return (
            f"Command: sh -c 'a\nb'\nChunk ID: 1\nWall time: 1 seconds\n{state}\nOutput:\n{output}"
        )

    session = codex().add_prompt("Go")
    running = "Process running with session ID 7"
    for index, (name, arguments, output) in enumerate(
        [
            ("exec_command", {"cmd": "pytest; git commit -m A"}, format_result(running, "..\n")),
            ("write_stdin", {"session_id": 7}, format_result(running, "2 passed in 9.00s\n")),
            (
                "write_stdin",
                {"session_id": 7},
                format_result("Process exited with code 0", "[x abc1234] A"),
            ),
        ]
    ):
        if is_repeated and index == 2:
            item = {"type": "CommandExecution", "id": "c0", "exit_code": 0}
            item["aggregated_output"] = "..\n2 passed in 9.00s\n[x abc1234] A"
            event = {"type": "item_completed", "item": item}
            session.records.append({"type": "event_msg", "payload": event})
        call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        for payload in (call, {"type": "function_call_output", "output": output}):
            session.records.append(
                {"type": "response_item", "payload": payload | {"call_id": f"c{index}"}}
            )
    assert extract_rows(session, "test_runs", "item_id passed") == [("c0", 2)]
    assert extract_rows(session, "commits", "item_id sha") == [("c0", "abc1234")]


PULL_URL = "https://github.com/acme/shop/pull/"
TRACEBACK = """Traceback (most recent call last):
  File "/home/dev/shop/app.py", line {0}, in <module>
    load()
FileNotFoundError: no such file: '/home/dev/{1}/rates.csv'"""


FRAGMENTS = """git commit gh pr merge -C -q cd bash -c ' " \\ $( ) && | <<EOF EOF [main abc1234] ] =
    1 passed in 0.1s Tests: total ● ok FAIL --- Ran 1 tests / # ² --repo= test result:""".split()  # noqa: SIM905

TEXTS = st.lists(st.sampled_from([*FRAGMENTS, "\n", "\t", PULL_URL, TRACEBACK]), max_size=25).map(
    " ".join
)


@settings(max_examples=150)
@given(TEXTS, TEXTS, st.sampled_from([0, 1]))
def test_extractors_accept_arbitrary_command_and_output(claude, command, output, exit_code):
    session = claude().add_prompt("Go").add_shell_call(command, output, exit_code)
    assert len(msgspec.json.encode(extract_rows(session, "failures", "signature"))) < 2000
