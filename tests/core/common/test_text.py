"""Sanitising and escaping of untrusted text."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from unspool.core.common.text import (
    escape_markdown,
    sanitise_for_clipboard,
    sanitise_text,
    to_single_line,
)

BIDI_CONTROLS = set("\u202a\u202b\u202d\u202e\u2066\u2067\u2068")


@given(st.text(st.characters() | st.sampled_from("\x1b[]m0\r\n\x9b\u202e\u2066\ud83d")))
def test_sanitised_text_has_no_control_characters(text):
    for sanitised in (sanitise_text(text), sanitise_for_clipboard(text), to_single_line(text)):
        controls = {char for char in sanitised if unicodedata.category(char) in ("Cc", "Cs")}
        assert controls <= {"\n", "\t"}
        assert BIDI_CONTROLS.isdisjoint(sanitised)


def test_sanitise_text_removes_colours_and_displays_other_escapes():
    assert sanitise_text("\x1b[1;31mred\x1b[0m\r\n\x1b[2Jx") == "red\n␛[2Jx"


def test_to_single_line_collapses_whitespace_and_truncates():
    assert to_single_line("\n\n  two\n\tlines " + "x" * 5_000_000, max_length=12) == "two lines x…"


@pytest.mark.parametrize("template", ["{}", "# {}"])
@given(st.text("a1_*`#[]<>&;\\|~ ").map(str.strip).filter(bool))
def test_escaped_markdown_renders_literally(template, text):
    parser = MarkdownIt().enable("strikethrough")
    _, inline, _ = parser.parse(template.format(escape_markdown(text)))
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_escape_markdown_preserves_identifiers_and_issue_numbers():
    assert escape_markdown("fix snake_case in #12") == "fix snake_case in #12"
