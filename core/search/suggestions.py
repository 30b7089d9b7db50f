"""Suggestions for the search box: filter completion and typo correction."""

import re
from collections import Counter
from collections.abc import Iterable

lazy from rapidfuzz import process
lazy from rapidfuzz.distance import OSA
lazy from tantivy import Searcher

from unspool.core.search.query import DATE_FILTERS, FILTERS, FIXED_VALUES, parse_query
from unspool.core.sessions.catalog import Catalog

_LAST_TOKEN = re.compile(r'(?:^|(?<=\s))-?(?:(?P<name>\w+):)?(?P<prefix>"[^"]*|[^\s"]*)$')
_MAX_TOKEN_CHARS = 200
_MAX_CHECKED_TERMS = 8
_MAX_CHECKED_WORDS_PER_TERM = 8
_MIN_CHECKED_WORD_CHARS = 4
_MIN_CHARS_FOR_TWO_EDITS = 7
_MAX_CANDIDATES_PER_LETTER = 30_000


def complete_query(text: str, catalog: Catalog, searcher: Searcher | None) -> list[str]:
    """Return `text` with each possible completion of its last filter name or value.

    `searcher` supplies the values of `tool:`. All other values come from `catalog`.
    """
    token = _LAST_TOKEN.search(text[-_MAX_TOKEN_CHARS:])
    if not token or not token[0]:
        return []
    prefix = token["prefix"]
    if token["name"]:
        values = _list_filter_values(token["name"].lower(), catalog, searcher)
        candidates = [f'"{value}"' if " " in value else value for value in values]
    elif len(prefix) > 1:
        candidates = [f"{name}:" for name in FILTERS]
    else:
        return []
    folded_prefix = prefix.lstrip('"').casefold()
    return [
        text.removesuffix(prefix) + candidate
        for candidate in candidates
        if candidate != prefix and candidate.lstrip('"').casefold().startswith(folded_prefix)
    ]


def _list_filter_values(name: str, catalog: Catalog, searcher: Searcher | None) -> list[str]:
    """Return the existing values of the filter `name`, most frequent first."""
    threads = catalog.threads.values()
    values: Iterable[str | None]
    match name:
        case "project":
            values = (thread.project for thread in threads)
        case "branch":
            values = (thread.branch for thread in threads)
        case "model":
            values = (thread.model for thread in threads)
        case "host":
            values = map(catalog.get_host, threads)
        case "issue":
            values = (issue for issues in catalog.manifest.issues.values() for issue in issues)
        case "tag":
            values = (value for tag in catalog.tags for value in (tag.key, str(tag)))
        case "session":
            values = (catalog.short_ids[session.primary_thread.id] for session in catalog.sessions)
        case "tool" if searcher:
            facets = searcher.terms_with_prefix("facets", "tool:")
            values = (facet.removeprefix("tool:") for facet, _ in facets)
        case _ if name in DATE_FILTERS:
            values = ("today", "yesterday", "7d", "30d")
        case _:
            values = FIXED_VALUES.get(name, ())
    return [value for value, _ in Counter(values).most_common() if value]


def replace_query_typos(text: str, searcher: Searcher) -> str | None:
    """Replace each word of `text` that is not indexed with the most similar indexed word.

    Return None if nothing was replaced.
    """
    terms = parse_query(text).terms[:_MAX_CHECKED_TERMS]
    words = {word for term in terms for word in term.words[:_MAX_CHECKED_WORDS_PER_TERM]}
    corrected_text = text
    for word in words:
        if len(word) < _MIN_CHECKED_WORD_CHARS or searcher.doc_freq("text", word):
            continue
        if replacement := _find_similar_word(word, searcher):
            corrected_text = re.sub(
                re.escape(word), replacement, corrected_text, flags=re.IGNORECASE
            )
    return corrected_text if corrected_text != text else None


def _find_similar_word(word: str, searcher: Searcher) -> str | None:
    """Return the indexed word with the smallest edit distance to `word`, if it is small enough."""
    candidates = []
    for letter in word[:2]:  # a typo may have transposed the first two letters
        # The terms are ordered by frequency, so the most frequent one wins a tie.
        terms = searcher.terms_with_prefix("text", letter, limit=_MAX_CANDIDATES_PER_LETTER)
        candidates += [term for term, _ in terms]
    max_distance = 2 if len(word) >= _MIN_CHARS_FOR_TWO_EDITS else 1
    match = process.extractOne(word, candidates, scorer=OSA.distance, score_cutoff=max_distance)
    return match[0] if match else None
