"""The word-level difference of two texts."""

import pytest

from unspool.core.compare.word_diff import find_changed_words


def get_changed_texts(left, right):
    """Return the changed substrings of `left` and of `right`."""
    sides = zip((left, right), find_changed_words(left, right), strict=True)
    return tuple([text[start:end] for start, end in spans] for text, spans in sides)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("same", "same", ([], [])),
        ("", "new words", ([], ["new words"])),
        ("pytest test_cart.py", "pytest test_card.py", (["test_cart"], ["test_card"])),
        ("use a red hot lock now", "use a cold blue lock", (["red hot", " now"], ["cold blue"])),
        ("日本語 café 🙂", "日本語 cafés 🙂", (["café"], ["cafés"])),
        ("if x:\n  y", "if x:\n    y", ([], ["  "])),
    ],
)
def test_word_diff_finds_changed_words(left, right, expected):
    assert get_changed_texts(left, right) == expected


def test_word_diff_falls_back_to_lines_and_then_one_span():
    def build_texts(line_count):
        middle = "some words here\n" * line_count
        return f"first a\n{middle}a last", f"first b\n{middle}b last"

    assert get_changed_texts(*build_texts(5000)) == (["a\n", "a"], ["b\n", "b"])
    assert find_changed_words(*build_texts(50_000)) == ([(6, 800_009)], [(6, 800_009)])
