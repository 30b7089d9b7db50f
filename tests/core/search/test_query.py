"""Query parsing and text normalisation, without an index."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unspool.core.search.patterns import extract_required_literals
from unspool.core.search.query import SearchFilter, build_filters, parse_query
from unspool.core.search.tokens import build_index_text, tokenize_text


@pytest.mark.parametrize("text", ["kind:foo", "after:banana", "re:("])
def test_invalid_filter_becomes_text_with_warning(text):
    [warning] = parse_query(f"{text} pytest").warnings
    assert warning.startswith(f"{text} is searched for as text")
    assert parse_query("kind:command after:7d re:a+ pytest").warnings == []


def test_build_filters_normalises_and_merges_values():
    pairs = [("kind", "Commits"), ("tag", "a"), ("kind", "pr"), ("tag", "b"), ("agent", "other")]
    assert build_filters(pairs) == [
        SearchFilter("kind", ["commit", "pr"]),
        SearchFilter("tag", ["a"]),
        SearchFilter("tag", ["b"]),
        SearchFilter("agent", ["other"]),
    ]


@pytest.mark.parametrize(
    ("pattern", "literals"),
    [
        (r"error\d+ in_file", ["error", "file"]),
        ("colou?r", ["colo"]),
        ("(foo|bar)baz", ["baz"]),
        ("foo|bar", []),
        ("(a)foo|bar(b)", []),
        (r"[abc]+def\bghi", ["def", "ghi"]),
        ("(?x) a b c", []),
    ],
)
def test_required_literals_occur_in_every_match(pattern, literals):
    assert extract_required_literals(pattern) == literals


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_index_text_starts_with_query_tokens(text):
    words = tokenize_text(text)
    assert build_index_text(text).split()[: len(words)] == words
