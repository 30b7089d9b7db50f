"""Masking, sanitizing, table layout and progress bars."""

import io
import sys

import pytest

from unspool.cli.output import Output, show_progress

API_KEY = "sk-ant-api03-" + "Ab3" * 12


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def test_piped_output_is_masked_unless_raw(cli, claude):
    session = claude().add_prompt(f"No, deploy with {API_KEY}")
    session.add_shell_call(f"{'x' * 140} {API_KEY}", f"hush {API_KEY}")
    session.add_answer(f"Used {API_KEY}")
    fork = session.create_fork().add_prompt(f"No, the key is {API_KEY}").add_answer("Ok")
    session.save_transcripts()
    fork.save_transcripts()
    commands = [
        ["sessions"],
        ["show", session.id, "--blobs"],
        ["show", fork.id],
        ["show", session.id, "--format", "markdown", "--blobs"],
        ["search", "hush"],
        ["sql", "SELECT text, summary FROM items"],
        ["diff", session.id, fork.id, "--blobs"],
        ["corrections"],
    ]
    for command in commands:
        assert "api03-A" not in cli(*command).out, command
        assert "api03-A" not in cli(*command, "--json").out, command
        assert API_KEY in cli(*command, "--raw").out, command


def test_forget_masks_title_before_truncating_it(cli, claude):
    session = claude().add_prompt("Hello").add_title(f"{'x' * 40} {API_KEY}").save_transcripts()
    assert "api03" not in cli("forget", session.id).err
    assert "api03" not in cli("forget", session.id, "--yes").out


def test_escape_sequences_are_never_printed(cli, claude):
    text = "hello \x1b]52;c;aGk=\x07 \x9b2J \u202eworld"
    session = claude(f"/home/dev/{text}").add_prompt(text).add_shell_call(text, text)
    session.add_answer(text).add_title(text).save_transcripts()
    cli("tag", session.id, f"k={text}")
    commands = [
        ["sessions"],
        ["show", session.id, "--blobs"],
        ["show", session.id, "--format", "markdown"],
        ["search", "hello"],
        ["tags"],
        ["sql", "FROM items"],
    ]
    for command in commands:
        for options in ([], ["--json"]):
            assert set("\x1b\x07\x9b\u202e").isdisjoint(cli(*command, *options).out), command
    assert cli.run_json("sql", "SELECT text FROM prompts") == [{"text": text}]


@pytest.mark.parametrize(
    ("title", "expected_row"),
    [
        ("short", "short   7"),
        ("abcdefghijklmnopqrstuvwxyz", "abcdefghijklmno…   7"),
        ("日本語のとても長いタイトルです", "日本語のとても …   7"),
    ],
)
def test_table_truncates_column_to_terminal_width(title, expected_row, capsys):
    output = Output()
    output.width = 20
    output.print_table(("TITLE", "NO"), [(title, 7)])
    assert capsys.readouterr().out.splitlines()[1] == expected_row


def test_progress_bar_shows_each_phase_and_is_erased(monkeypatch):
    terminal = FakeTerminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    with show_progress("Reading") as progress:
        for done, total in ((1, 4), (4, 4), (1, 2)):
            progress(done, total)
    text = terminal.getvalue()
    assert "4 of 4" in text
    assert "1 of 2" in text
    assert text.endswith("\n\x1b[A\x1b[2K")


def test_progress_bar_is_hidden_for_small_byte_total(monkeypatch):
    terminal = FakeTerminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    with show_progress() as progress:
        progress(500, 1000)
    assert terminal.getvalue() == ""
