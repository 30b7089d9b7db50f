"""Parse the query language. There are no syntax errors: anything but an operator is search text."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from unspool.core.common.dates import parse_timestamp_ms
from unspool.core.errors import BadInput
from unspool.core.model.thread import FactKind
from unspool.core.readers.registry import AGENTS
from unspool.core.search.documents import HitKind
from unspool.core.search.tokens import FLAG_TOKEN, split_identifier, tokenize_text
lazy from unspool.core.search.patterns import compile_pattern

# Filter names and values as in the query language, such as [("kind", "command")].
type FilterPairs = Sequence[tuple[str, str]]

CORRECTION = "correction"
# The filters that accept only certain values, with those values.
FIXED_VALUES: dict[str, tuple[str, ...]] = {
    "kind": (*HitKind, CORRECTION, *FactKind),
    "agent": tuple(AGENTS),
    "is": ("error", "gone", "archived", "live"),
}
# The filters that accept any value.
OPEN_FILTERS = ("project", "branch", "model", "tool", "file", "tag", "session", "issue", "host")
DATE_FILTERS = ("after", "before")
FILTERS = (*FIXED_VALUES, *OPEN_FILTERS, *DATE_FILTERS)
# A filter on the exact project path. Only code can set it: the query syntax does not have it.
EXACT_PROJECT = "project_path"

MAX_QUERY_WORDS = 200  # the rest of a longer query is ignored

# Repeating one of these filters means AND. Repeating any other filter means OR.
_CONJUNCTIVE_FILTERS = ("tag", "is", *DATE_FILTERS)
_TOKEN = re.compile(
    rf"""(?P<minus>-(?=[^\W\d_]|["“]))?
        (?:(?P<name>{"|".join(FILTERS)}|re):(?!//|:))?
        (?:["“](?P<quoted>[^"”]*)(?P<closed>["”]|$)(?=\s|$) | (?P<bare>\S+))""",
    re.VERBOSE | re.IGNORECASE,
)
_FILTER_PREFIXES = frozenset(f"{name}:" for name in (*FILTERS, "re"))
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{6,}")
_IDENTIFIER = re.compile(r"[A-Za-z0-9]+")


class Term(Struct):
    """A sequence of consecutive words to search for."""

    words: list[str]
    prefix: bool = False  # whether the last word also matches as a prefix
    parts: list[str] = []  # the parts of a camelCase identifier, which match as an alternative

    @property
    def abbreviations(self) -> list[str]:
        """The short forms of a full commit sha, shortest first. Git rarely prints the full sha."""
        if len(self.words) != 1 or not re.fullmatch(r"[0-9a-f]{40}", self.words[0]):
            return []
        return [self.words[0][:length] for length in range(7, 13)]


class SearchFilter(Struct):
    """A `name:value` condition, which matches if any of `values` does."""

    name: str
    values: list[str]
    negated: bool = False
    timestamp_ms: int = 0  # the parsed value of `after:` or `before:`


class SearchQuery(Struct):
    """A parsed query."""

    text: str
    required: list[list[Term]] = []  # the outer list means AND, and each inner list means OR
    excluded: list[Term] = []
    patterns: list[str] = []  # the values of `re:`
    filters: list[SearchFilter] = []
    has_operators: bool = False
    warnings: list[str] = []  # one for each invalid filter, which is searched for as text
    # The log key and sequence number of each item that `kind:correction` matches. The index does
    # not have this, because the user's labels override the detected signals.
    corrections: list[tuple[int, int]] = []

    @property
    def has_correction_filter(self) -> bool:
        """Whether a `kind:` filter has the value `correction`."""
        return any(
            search_filter.name == "kind" and CORRECTION in search_filter.values
            for search_filter in self.filters
        )

    @property
    def has_words(self) -> bool:
        """Whether the query has any term or pattern, and not only filters."""
        return bool(self.required or self.excluded or self.patterns)

    @property
    def is_empty(self) -> bool:
        """Whether the query has no terms, patterns or filters."""
        return not (self.has_words or self.filters)

    @property
    def terms(self) -> list[Term]:
        """Every term in `required`."""
        return [term for alternatives in self.required for term in alternatives]


def build_filters(pairs: Iterable[tuple[str, str]]) -> list[SearchFilter]:
    """Return the filters for (name, value) `pairs`, as if each were typed as `name:value`.

    A value that its filter does not accept is left as it is, and is not treated as search text.
    """
    filters: list[SearchFilter] = []
    for name, value in pairs:
        search_filter = _parse_filter(name, value, negated=False) or SearchFilter(name, [value])
        _add_filter(filters, search_filter)
    return filters


def parse_query(text: str, filters: Iterable[tuple[str, str]] = ()) -> SearchQuery:
    """Parse `text`, with additional `filters` as (name, value) pairs. Any `text` is valid."""
    text = text.encode(errors="replace").decode()  # replaces lone surrogates
    query = SearchQuery(text, filters=build_filters(filters))
    follows_or = False
    for token in list(_TOKEN.finditer(text))[:MAX_QUERY_WORDS]:
        name = (token["name"] or "").lower()
        value = token["bare"] or token["quoted"] or ""
        negated = bool(token["minus"])
        is_incomplete = token.end() == len(text) and not token["closed"]  # the user is typing it
        query.has_operators |= bool(name or negated)
        if token[0] == "OR" and query.required and not follows_or:
            follows_or = True
            continue
        if name == "re" and not negated and _is_valid_pattern(value):
            query.patterns.append(value)
        elif is_incomplete and token[0].lower().removeprefix("-") in _FILTER_PREFIXES:
            continue
        elif search_filter := _parse_filter(name, value, negated):
            _add_filter(query.filters, search_filter)
        elif term := _parse_term(
            f"{name}:{value}" if name else value, prefix=is_incomplete and not negated
        ):
            if name:
                expected = _describe_expected_value(name)
                query.warnings.append(f"{token[0]} is searched for as text; expected {expected}")
            if negated:
                query.excluded.append(term)
            elif follows_or:
                query.required[-1].append(term)
            else:
                query.required.append([term])
        follows_or = False
    return query


def parse_literal_query(text: str, filters: Iterable[tuple[str, str]] = ()) -> SearchQuery:
    """Parse `text` as one phrase. This suits pasted text that resembles operators."""
    query = SearchQuery(text, filters=build_filters(filters))
    if term := _parse_term(text.strip(), prefix=True):
        query.required.append([term])
    return query


def resolve_kind(word: str) -> str | None:
    """Return the value of `kind:` that `word` is the singular or plural of, or None."""
    for kind in FIXED_VALUES["kind"]:
        if word.lower() in (kind, f"{kind}s"):
            return kind
    return None


def _describe_expected_value(filter_name: str) -> str:
    if filter_name in FIXED_VALUES:
        return f"one of: {', '.join(FIXED_VALUES[filter_name])}"
    if filter_name in DATE_FILTERS:
        return "a date such as 2027-01-31, 7d or yesterday"
    if filter_name == "re":
        return "a valid pattern without look-around, and no leading minus"
    return "a value"


def _parse_term(text: str, prefix: bool) -> Term | None:
    """Return the term for `text`, or None if `text` has no words. A hash is always a prefix."""
    words = tokenize_text(text)[:MAX_QUERY_WORDS]
    if all(word == FLAG_TOKEN for word in words):
        return None
    is_hash = len(words) == 1 and bool(_HASH.fullmatch(words[0]))
    term = Term(words, prefix=prefix or is_hash)
    if _IDENTIFIER.fullmatch(text) and not text.islower():
        parts = split_identifier(text)
        if len(parts) > 1:
            term.parts = parts[:MAX_QUERY_WORDS]
    return term


def _parse_filter(name: str, value: str, negated: bool) -> SearchFilter | None:
    """Return the filter `name:value`, or None if `name` is unknown or does not accept `value`."""
    value = value.strip().casefold()
    if not value:
        return None
    if name in FIXED_VALUES:
        values = []
        for word in filter(None, value.split(",")):
            values += _expand_value(word, FIXED_VALUES[name])
        return SearchFilter(name, values, negated) if values else None
    if name in DATE_FILTERS:
        try:
            return SearchFilter(name, [value], negated, timestamp_ms=parse_timestamp_ms(value))
        except BadInput:
            return None
    if name in OPEN_FILTERS or name == EXACT_PROJECT:
        return SearchFilter(name, [value], negated)
    return None


def _expand_value(word: str, valid_values: tuple[str, ...]) -> list[str]:
    """Return the `valid_values` that equal `word`, or else those that start with it.

    Exact matches have priority so that `pr` does not also select `prompt`.
    """
    exact_matches = [value for value in valid_values if word in (value, f"{value}s")]
    return exact_matches or [value for value in valid_values if value.startswith(word)]


def _add_filter(filters: list[SearchFilter], new_filter: SearchFilter) -> None:
    """Append `new_filter` to `filters`, or merge it into an existing one if repetition means OR."""
    if new_filter.name not in _CONJUNCTIVE_FILTERS:
        for existing in filters:
            if existing.name == new_filter.name and existing.negated == new_filter.negated:
                existing.values += new_filter.values
                return
    filters.append(new_filter)


def _is_valid_pattern(text: str) -> bool:
    return bool(text) and compile_pattern(text) is not None
