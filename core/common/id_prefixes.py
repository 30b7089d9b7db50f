"""Lookup of a value by a prefix of its id."""

from collections.abc import Iterable

from unspool.core.errors import BadInput


def find_by_id_prefix[T](prefix: str, candidates: Iterable[tuple[str, T]]) -> list[T]:
    """Return the values of the `(id, value)` pairs whose id starts with `prefix`, ignoring case.

    An id that equals `prefix` takes precedence over longer ids, and an empty `prefix` matches
    nothing. A value that is listed under several ids is returned once.
    """
    prefix = prefix.strip().casefold()
    if not prefix:
        return []
    matches: dict[int, T] = {}
    exact_matches: dict[int, T] = {}
    for candidate_id, value in candidates:
        folded_id = candidate_id.casefold()
        if folded_id == prefix:
            exact_matches[id(value)] = value
        elif folded_id.startswith(prefix):
            matches[id(value)] = value
    return list((exact_matches or matches).values())


def resolve_id_prefix[T](prefix: str, candidates: Iterable[tuple[str, T]], noun: str) -> T:
    """Return the only value that `find_by_id_prefix` finds, or raise `BadInput`.

    `noun` names the kind of value in the error message, such as `correction group`.
    """
    matches = find_by_id_prefix(prefix, candidates)
    if not matches:
        raise BadInput(f"unknown {noun} {prefix!r}; expected an id or the start of one")
    if len(matches) > 1:
        raise BadInput(
            f"cannot select a {noun}: {len(matches)} ids begin with {prefix!r}; use a longer prefix"
        )
    return matches[0]
