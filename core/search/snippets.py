"""Locate a query's terms in a text, for snippets, highlighting and the line to scroll to."""

import re
from itertools import islice

from msgspec import Struct

from unspool.core.common.text import sanitise_text
from unspool.core.search.patterns import compile_pattern
from unspool.core.search.query import SearchQuery, Term
from unspool.core.search.tokens import FLAG_TOKEN, fold_character

type Span = tuple[int, int]  # start and end offsets in a text

_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_WORD_SEPARATOR = r"[\W_]{0,80}"
_LIGATURES = ("ss", "ae", "oe", "fi", "fl")  # the results of folding ß, æ, œ, ﬁ and ﬂ
_CONTEXT_CHARS = 24  # before the first match of a snippet
_SNIPPET_CHARS = 200
_MAX_SPANS = 20  # for each term or pattern
_MAX_CANDIDATE_SPANS = 50 * _MAX_SPANS


class Snippet(Struct):
    """A one-line excerpt of a hit's text."""

    text: str
    spans: list[Span] = []  # the matches in `text`
    line: int = 0  # the zero-based line number of the match in the full text


class QueryMatcher:
    """Matches a query's terms and patterns on plain text, without the index."""

    def __init__(self, query: SearchQuery) -> None:
        self._query = query
        self._terms = query.terms
        self._patterns = [pattern for pattern in map(compile_pattern, query.patterns) if pattern]
        self._term_regexes: dict[bool, list[re.Pattern[str]]] = {}  # by whether the text is ASCII

    def matches_query(self, text: str) -> bool:
        """Approximate whether the index would return `text`, for text that is not indexed."""
        span_lists = self._find_span_lists(text)
        term_count = len(self._terms)
        missing_terms = [
            term
            for term, spans in zip(self._terms, span_lists[:term_count], strict=True)
            if not spans
        ]
        for alternatives in self._query.required:
            if all(term in missing_terms for term in alternatives):
                return False
        return all(span_lists[term_count:])

    def matches_patterns(self, text: str) -> bool:
        """Return whether every `re:` pattern of the query matches `text`."""
        return all(pattern.search(text) for pattern in self._patterns)

    def find_spans(self, text: str) -> list[Span]:
        """Return the spans to highlight in `text`, in order."""
        return sorted(span for spans in self._find_span_lists(text) for span in spans)

    def find_best_position(self, text: str) -> int | None:
        """Return the offset of the first match on the line that matches the most terms, or None."""
        span_lists = [spans for spans in self._find_span_lists(text) if spans]
        if not span_lists:
            return None
        # The rarest term gives the fewest lines to rank. With one term, its first line is best.
        candidates = min(span_lists, key=len)
        if len(span_lists) == 1:
            candidates = candidates[:1]
        _, position = min(self._rank_line(text, start) for start, _ in candidates)
        return position

    def build_snippet(self, raw_text: str) -> Snippet:
        """Return the excerpt of `raw_text` around its best match, or its start if it has none."""
        text = sanitise_text(raw_text)
        position = self.find_best_position(text) or 0
        start = text.rfind("\n", 0, position) + 1
        ellipsis = ""
        if position - start >= 2 * _CONTEXT_CHARS:
            ellipsis = "…"
            start = position - _CONTEXT_CHARS
            start = text.find(" ", start, position) + 1 or start  # prefer a word boundary
        excerpt = ellipsis + " ".join(text[start : start + _SNIPPET_CHARS].split())
        return Snippet(excerpt, self.find_spans(excerpt), line=text.count("\n", 0, position))

    def _rank_line(self, text: str, position: int) -> tuple[int, int]:
        """Return the negated term count and the first match offset of the line at `position`."""
        window_start = position - _SNIPPET_CHARS
        line_start = max(window_start, text.rfind("\n", max(0, window_start), position) + 1)
        line = text[line_start : position + _SNIPPET_CHARS].partition("\n")[0]
        match_starts = [spans[0][0] for spans in self._find_span_lists(line) if spans]
        return -len(match_starts), line_start + min(match_starts, default=position - line_start)

    def _find_span_lists(self, text: str) -> list[list[Span]]:
        """Return the first spans of each term, followed by those of each pattern.

        If a term matches at the start of a word, its matches inside words are omitted.
        """
        folded_text = _fold_preserving_offsets(text)
        span_lists = []
        for regex in self._get_term_regexes(text.isascii()):
            all_spans = (match.span() for match in regex.finditer(folded_text))
            spans = list(islice(all_spans, _MAX_CANDIDATE_SPANS))
            word_spans = [span for span in spans if _is_word_start(text, span[0])]
            span_lists.append((word_spans or spans)[:_MAX_SPANS])
        for pattern in self._patterns:
            all_spans = (match.span() for match in pattern.finditer(text))
            span_lists.append([span for span in islice(all_spans, _MAX_SPANS) if span[0] < span[1]])
        return span_lists

    def _get_term_regexes(self, is_ascii: bool) -> list[re.Pattern[str]]:
        if is_ascii not in self._term_regexes:
            self._term_regexes[is_ascii] = [_compile_term(term, is_ascii) for term in self._terms]
        return self._term_regexes[is_ascii]


def _fold_preserving_offsets(text: str) -> str:
    """Fold `text` as the index does, but to one character for each, with NUL for a removed one."""
    if not text.isascii():
        text = _NON_ASCII.sub(lambda match: fold_character(match[0]).strip()[:1] or "\0", text)
    return text.lower()


def _compile_term(term: Term, is_ascii: bool) -> re.Pattern[str]:
    """Return the regex for `term` in folded text. Text that `is_ascii` allows a simpler one."""
    build_word_regex = re.escape if is_ascii else _build_unicode_word_regex
    words = term.parts or term.words
    phrase = _WORD_SEPARATOR.join(build_word_regex(word) for word in words if word != FLAG_TOKEN)
    return re.compile("|".join([phrase, *reversed(term.abbreviations)]))


def _build_unicode_word_regex(word: str) -> str:
    """Return a regex for `word` in the output of `_fold_preserving_offsets`.

    That output has only the first letter of a ligature, and NUL for each combining accent.
    """
    letters = []
    for index, letter in enumerate(word):
        is_optional = word[index - 1 : index + 1] in _LIGATURES
        letters.append(f"{re.escape(letter)}?" if is_optional else re.escape(letter))
    return "\0?".join(letters)


def _is_word_start(text: str, position: int) -> bool:
    """Return whether a word, or a part of a camelCase identifier, starts at `position`."""
    previous = text[position - 1] if position else " "
    follows_word_character = previous.isalnum() and previous.isascii()
    return not follows_word_character or text[position : position + 1].isupper()
