"""Syncs of source files that are truncated, corrupt, huge, rewritten or unusually named."""

import builtins
import json
import os
from copy import deepcopy
from random import Random

import pytest

from tests.support.queries import query_rows, search_hits
from tests.support.store_comparison import (
    assert_exact_usage,
    assert_items_are_consistent,
    dump_store_contents,
    get_failed_checks,
    load_item_bodies,
    query_prompts,
    query_usage,
    read_archived_bytes,
    sync_new_store,
)
from unspool.core.common import jsonl
from unspool.core.common.json_values import TOO_DEEP_PLACEHOLDER
from unspool.core.demo.builder import encode_json_lines
from unspool.core.readers import base
from unspool.core.readers.claude.reader import ClaudeTranscriptReader
from unspool.core.sync import checkpoints
from unspool.core.sync.source_files import SourceFile

PROBLEMS_QUERY = "SELECT line, reason FROM problems ORDER BY line"


@pytest.fixture(params=["claude", "codex"])
def create_session(request):
    """Return the session builder factory of each agent in turn."""
    return request.getfixturevalue(request.param)


def add_turn(session, subject):
    """Add a turn with two responses to `session`, and return it."""
    session.add_prompt(f"Fix {subject}")
    session.add_shell_call(f"make {subject}", "ok")
    return session.add_answer(f"Fixed {subject}")


def save_transformed(session, transform):
    """Save `session`, replace its file's bytes with `transform(bytes)`, and return those."""
    content = transform(session.save_transcripts().path.read_bytes())
    session.path.write_bytes(content)
    return content


def test_invalid_characters_become_replacement_characters(create_session, history):
    expected_by_bytes = {
        rb"\ud83d": "\ufffd",
        rb"\udc00\ud83d\ude00": "\ufffd😀",
        b"\xff": "\ufffd",
        b"\xe2\x82": "\ufffd",
        b"\0": "\ufffd",
        "\u2028\u0085".encode(): "\u2028\u0085",
        b"\x1b": "\x1b",
    }
    session = create_session()
    for index in range(len(expected_by_bytes)):
        add_turn(session, f"<{index}> zeppelin")

    def insert_invalid_bytes(content):
        for index, invalid_bytes in enumerate(expected_by_bytes):
            content = content.replace(b"<%d>" % index, invalid_bytes)
        return content

    content = save_transformed(session, insert_invalid_bytes)
    history.sync.run_sync()
    expected_prompts = [f"Fix {text} zeppelin" for text in expected_by_bytes.values()]
    assert query_prompts(history, session) == expected_prompts
    assert len(search_hits(history, "kind:command zeppelin")) == len(expected_prompts)
    assert read_archived_bytes(history, session) == content
    assert_exact_usage(history, session)
    assert_items_are_consistent(history)


SEPARATOR_TRANSFORMS = {
    "BOM": lambda content: b"\xef\xbb\xbf" + content,
    "CRLF": lambda content: content.replace(b"\n", b"\r\n"),
    "blank lines": lambda content: b"\n" + content.replace(b"\n", b"\n\n \t\r\n"),
    "NUL padding": lambda content: content.replace(b"\n", b"\n\0\0") + b"\0" * 4096 + b"\n",
    "no last newline": lambda content: content.rstrip(),
}


def test_bytes_between_records_are_ignored(create_session, history):
    sessions = {name: add_turn(create_session(), "alpha") for name in SEPARATOR_TRANSFORMS}
    contents = {
        name: save_transformed(sessions[name], transform)
        for name, transform in SEPARATOR_TRANSFORMS.items()
    }
    history.sync.run_sync()
    for name, session in sessions.items():
        assert query_prompts(history, session) == ["Fix alpha"], name
        assert read_archived_bytes(history, session) == contents[name], name
    assert_exact_usage(history, *sessions.values())
    assert_items_are_consistent(history)


def test_deeply_nested_arguments_are_truncated(create_session, cli):
    session = create_session().add_prompt("Go")
    session.add_tool_call("mcp__a__b", {"v": 123456789}, "out").add_answer("Done")
    nested_arrays = b"[" * 600 + b"]" * 600
    save_transformed(session, lambda content: content.replace(b"123456789", nested_arrays))
    assert TOO_DEEP_PLACEHOLDER in cli("show", session.id, "--blobs").out


def test_invalid_lines_are_skipped_and_reported(create_session, history, monkeypatch):
    for module in (jsonl, base):
        monkeypatch.setattr(module, "MAX_LINE_BYTES", 1_000_000)
    reasons_by_line = {
        b'{"type": "user", "mess': "not JSON",
        b"[1, 2]": "not a record",
        b'{"type": "telemetry"}': "type 'telemetry'",
        b'{"x":' + b"[" * 450_000 + b"]" * 450_000 + b"}": "nested too deeply",
        b'{"x": "' + b"x" * 2_000_000 + b'"}': "longer than the limit of 1 MB",
    }
    session = add_turn(create_session(), "alpha")
    invalid_lines = b"".join(line + b"\n" for line in reasons_by_line)
    save_transformed(session, lambda content: content.replace(b"\n", b"\n" + invalid_lines, 1))
    history.sync.run_sync()
    problems = query_rows(history, PROBLEMS_QUERY)
    assert [line for line, _ in problems] == [2, 3, 4, 5, 6]
    for (_, reason), expected_reason in zip(problems, reasons_by_line.values(), strict=True):
        assert reason.endswith(expected_reason)
    response_count, *_ = query_usage(history, session)
    assert response_count == 2
    assert get_failed_checks(history) == {"unknown-lines": 5}


def test_line_limit_exceeds_real_line_sizes():
    assert jsonl.MAX_LINE_BYTES > 200_000_000


def test_twenty_megabyte_line_is_read_completely(claude, history):
    text = "x" * 20_000_000 + " zeppelin"
    session = claude().add_prompt("Go")
    session.add_user_record(text)
    session.add_answer("Done").save_transcripts()
    history.sync.run_sync()
    assert search_hits(history, "zeppelin") == [(session.id, "prompt")]
    _, body = load_item_bodies(history, session, "prompt")[1]
    assert body.text == text
    assert query_rows(history, "SELECT max(length(text)) FROM prompts") == [(len(text),)]


def test_reader_exception_skips_only_its_line(claude, history, monkeypatch):
    session = add_turn(claude(), "alpha").save_transcripts()
    parse_record = ClaudeTranscriptReader.parse_record

    def parse_record_or_fail(reader, line):
        if json.loads(line)["type"] == "system":
            raise KeyError("unexpected")
        parse_record(reader, line)

    monkeypatch.setattr(ClaudeTranscriptReader, "parse_record", parse_record_or_fail)
    history.sync.run_sync()
    assert query_rows(history, PROBLEMS_QUERY) == [(len(session.records), "KeyError('unexpected')")]
    response_count, *_ = query_usage(history, session)
    assert response_count == 2


UNEXPECTED_VALUES = [None, True, -1, 2**47, 10**30, 1.5, "", "text"]
UNEXPECTED_VALUES += [[], [None], [[1]], {}, {"a": {}}]
UNEXPECTED_VALUES += ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59Z"]


def iter_json_slots(container):
    """Yield `(container, key)` for each value in the dict or list `container`, at any depth."""
    keys = container.keys() if isinstance(container, dict) else range(len(container))
    for key in keys:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from iter_json_slots(container[key])


def test_field_with_wrong_type_does_not_discard_record(create_session, history, cli, monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_BYTES", 0)
    rng = Random(1)
    for _ in range(25):
        session = add_turn(create_session(), "alpha")
        session.add_edit_call("a.py", "a", "b")
        session.add_plan_update([("Step", "pending")])
        session.add_tool_call("mcp__db__query", {"limit": 10**30})
        session.add_compaction("So far")
        session.add_interrupt("make")
        records = json.loads(json.dumps(session.save_transcripts().records))
        for record in records:
            container, key = rng.choice(list(iter_json_slots(record)))
            if key not in ("type", "payload", "item"):
                container[key] = deepcopy(rng.choice(UNEXPECTED_VALUES))
        session.path.write_text(encode_json_lines(records))
    history.sync.run_sync()
    assert query_rows(history, PROBLEMS_QUERY) == []
    assert_items_are_consistent(history)
    assert cli("sessions").status == 0


def test_out_of_range_times_and_counts_are_dropped(claude, history, cli):
    session = claude().add_prompt("Go").add_shell_call("make").add_answer("Done")
    session.records[0]["timestamp"] = "0001-01-01T00:00:00Z"
    session.records[-2]["timestamp"] = "9999-12-31T23:59:59Z"
    session.records[-2]["message"]["usage"] |= {
        "input_tokens": -5,
        "cache_read_input_tokens": 2**63,
    }
    non_finite_fields = b'"x":NaN,"startTime":1e999'
    save_transformed(
        session, lambda content: content.replace(b'"userType":"external"', non_finite_fields)
    )
    os.utime(session.path, (0, -1e9))
    history.sync.run_sync()
    assert query_rows(history, "SELECT year(min(ts)), year(max(ts)) FROM items") == [(2026, 2026)]
    query = "SELECT input_tokens, cache_read_tokens FROM usage_events WHERE input_tokens = 0"
    assert query_rows(history, query) == [(0, 0)]
    assert get_failed_checks(history) == {}
    assert cli("sessions").status == 0


def test_partial_line_is_parsed_when_completed(create_session, history):
    session = create_session().add_prompt("Go").add_commentary("Größe zeppelin").save_transcripts()
    content = session.path.read_bytes()
    session.path.write_bytes(content[: content.index("ö".encode()) + 1])
    history.sync.run_sync()
    assert search_hits(history, "zeppelin") == []
    assert get_failed_checks(history) == {}

    session.path.write_bytes(content)
    history.sync.run_sync()
    assert search_hits(history, "größe zeppelin") == [(session.id, "answer")]
    assert get_failed_checks(history) == {}


def test_records_without_newline_between_them_sync_incrementally(claude, history, monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_BYTES", 0)
    session = claude().add_prompt("Go").add_commentary("Well")
    prefix = save_transformed(session, bytes.rstrip)
    history.sync.run_sync()
    session.add_answer("Done")
    save_transformed(session, lambda content: prefix + content[len(prefix) + 1 :])
    history.sync.run_sync()
    assert dump_store_contents(history) == dump_store_contents(sync_new_store(history))


def test_file_that_grows_during_read_is_archived_completely(claude, history, monkeypatch):
    session = add_turn(claude(), "alpha").save_transcripts()
    read = SourceFile.read

    def read_and_append_turn(source, size):
        data = read(source, size)
        if session.usage.responses < 6:
            add_turn(session, "beta").save_transcripts()
        return data

    monkeypatch.setattr(SourceFile, "read", read_and_append_turn)
    history.sync.run_sync()
    history.sync.run_sync()
    assert read_archived_bytes(history, session) == session.path.read_bytes()
    assert_exact_usage(history, session)


def test_truncation_preserves_archive_and_rewrite_adds_version(create_session, history):
    session = add_turn(add_turn(create_session(), "alpha"), "beta").save_transcripts()
    original_content = session.path.read_bytes()
    history.sync.run_sync()
    for size in (len(original_content) // 2, 0):
        session.path.write_bytes(original_content[:size])
        history.sync.run_sync()
        assert read_archived_bytes(history, session) == original_content
        assert_exact_usage(history, session)

    # The rewritten file has the original size and timestamps.
    save_transformed(session, lambda content: content.replace(b"beta", b"zeta"))
    history.sync.run_sync()
    assert query_prompts(history, session) == ["Fix alpha", "Fix zeta"]
    assert search_hits(history, "beta") == []
    assert query_rows(history, "SELECT versions FROM files") == [(2,)]
    assert_exact_usage(history, session)


def test_unreadable_and_unrelated_files_do_not_affect_session(claude, history, monkeypatch):
    session, denied, empty, binary, dangling = (
        add_turn(claude(), "alpha").save_transcripts() for _ in range(5)
    )
    empty.path.write_bytes(b"")
    binary.path.write_bytes(bytes(range(256)) * 9)
    dangling.path.unlink()
    dangling.path.symlink_to("missing")
    directory = session.path.parent
    (directory / "notes.jsonl").write_text('{"type": "user", "name": "Ada"}\n')
    (directory / "loop").symlink_to("loop")
    (directory / "parent").symlink_to("..")
    os.mkfifo(directory / "pipe.jsonl")
    builtin_open = builtins.open

    def open_or_deny(path, *arguments, **options):  # permission bits do not apply to root
        if str(path).endswith(denied.path.name):
            raise PermissionError(13, "Permission denied")
        return builtin_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", open_or_deny)
        warnings = "\n".join(history.sync.run_sync().notes)
    assert f"{denied.path}: Permission denied" in warnings
    assert "found no session in" in warnings
    assert binary.id in warnings
    assert query_rows(history, "SELECT id FROM threads") == [(session.id,)]

    (directory / "parent").unlink()
    session.path.unlink()
    history.sync.run_sync()
    assert_exact_usage(history, session, denied)
    assert query_rows(history, "SELECT id FROM threads WHERE gone") == [(session.id,)]


def test_non_utf8_file_names_are_escaped(claude, history, cli, monkeypatch, home):
    session = add_turn(claude(), "alpha").save_transcripts()
    try:
        directory = session.path.parent.rename(session.path.parent.with_name("caf\udce9"))
    except OSError:
        pytest.skip("this file system accepts only UTF-8 names")
    (directory / session.id).mkdir()
    (directory / session.id / "\udcff.txt").write_text("side")
    (home / "\udcfe" / "sessions").mkdir(parents=True)
    monkeypatch.setenv("CODEX_HOME", str(home / "\udcfe"))
    [warning] = cli.run_json("sync")["notes"]
    assert "\\xfe" in warning
    assert_exact_usage(history, session)
    assert "caf\\xe9" in history.sessions.resolve_thread(session.id).path
    assert history.sync.run_sync().files == 0


def test_store_and_project_paths_can_contain_special_characters(claude, cli, home, monkeypatch):
    monkeypatch.setenv("UNSPOOL_HOME", str(home / "it's [a] st*re #1 站点" / "x=1"))
    session = add_turn(claude("/home/dev/my notes_v2.0/站点"), "alpha").save_transcripts()
    [row] = cli.run_json("sessions")
    assert (row["cwd"], row["project"]) == (session.cwd, "站点")
    assert cli.run_json("sql", "SELECT count(*) AS n FROM usage_events") == [{"n": 2}]


def test_store_path_unsupported_by_duckdb_is_rejected(cli, home, monkeypatch):
    monkeypatch.setenv("UNSPOOL_HOME", str(home / "why?"))
    assert "set UNSPOOL_HOME" in cli("sync").err


def test_unreadable_source_leaves_no_pending_snapshot(claude, history, home):
    session = claude().add_prompt("First").save_transcripts()
    history.sync.run_sync()
    session.add_prompt("Second").save_transcripts()
    history.sync.run_sync()
    directory = home / ".codex" / "sessions"
    directory.mkdir(parents=True)
    (directory / f"rollout-2026-{session.id}.jsonl.zst").write_bytes(b"not zstd")
    for _ in range(3):
        assert "cannot read" in history.sync.run_sync().notes[0]
        assert not list(history.store.snapshots.glob("draft*"))
