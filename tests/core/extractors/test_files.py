"""File events are extracted from read, write and edit tools."""

from tests.support.extraction import extract_rows


def test_file_events_count_added_and_removed_lines(session):
    session.add_write_call("a.py", "1\n2\n").add_edit_call("../lib/b.py", "x\ny", "x\nz\n-- w")
    assert extract_rows(session, "file_events", "path operation added removed") == [
        ("/home/dev/shop/a.py", "write", 2, 0),
        ("/home/dev/lib/b.py", "edit", 2, 1),
    ]
    assert extract_rows(session, "file_events", "path", file_events=False) == []


def test_file_events_include_reads_and_exclude_failed_and_shell_writes(claude):
    session = claude().add_prompt("Go").add_read_call("a.py", "1").add_shell_call("echo 1 > b.py")
    session.add_tool_call(
        "Write", {"file_path": "/c.py", "content": "1"}, "Read it first", error=True
    )
    session.add_tool_call("NotebookEdit", {"notebook_path": "/n.ipynb", "new_source": "1\n2"})
    edits = [{"old_string": "a", "new_string": "b"}, {"old_string": "c\nd", "new_string": ""}]
    session.add_tool_call("MultiEdit", {"file_path": "m.py", "edits": edits})
    assert extract_rows(session, "file_events", "path operation added removed") == [
        ("/home/dev/shop/a.py", "read", 0, 0),
        ("/n.ipynb", "edit", 2, 0),
        ("/home/dev/shop/m.py", "edit", 1, 3),
    ]
