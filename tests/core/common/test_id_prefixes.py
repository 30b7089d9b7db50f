"""Lookup by id prefix."""

import pytest

from unspool.core.common.id_prefixes import find_by_id_prefix, resolve_id_prefix
from unspool.core.errors import BadInput

CANDIDATES = [("ab", "short"), ("abc1", "long"), ("Cd1", "two ids"), ("cd2", "two ids")]


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [("a", ["short", "long"]), (" AB ", ["short"]), ("cd", ["two ids"]), ("x", []), (" ", [])],
)
def test_find_by_id_prefix(prefix, expected):
    assert find_by_id_prefix(prefix, CANDIDATES) == expected


@pytest.mark.parametrize(("prefix", "message"), [("x", "unknown node 'x'"), ("a", "2 ids begin")])
def test_resolve_id_prefix_requires_one_match(prefix, message):
    with pytest.raises(BadInput, match=message):
        resolve_id_prefix(prefix, CANDIDATES, noun="node")
