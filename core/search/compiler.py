"""Compile a parsed `SearchQuery` to a Tantivy query."""

import re

from tantivy import Occur, Query, Searcher

from unspool.core.search.documents import format_item_facet
from unspool.core.search.filters import filter_threads, is_item_filter
from unspool.core.search.index import (
    SCHEMA,
    build_and_query,
    build_logs_query,
    build_or_query,
    build_range_query,
)
from unspool.core.search.patterns import extract_required_literals
from unspool.core.search.query import CORRECTION, SearchFilter, SearchQuery, Term
from unspool.core.search.tokens import FLAG_TOKEN, tokenize_text
from unspool.core.sessions.catalog import Catalog

_MIN_PREFIX_CHARS = 2
_MAX_RANKED_COMPLETIONS = 8
_MAX_PHRASE_COMPLETIONS = 4000
# Score multipliers, relative to an exact match.
_PREFIX_BOOST = 0.7
_VARIANT_BOOST = 0.5  # the parts of an identifier, or an abbreviated sha


def compile_query(query: SearchQuery, catalog: Catalog, searcher: Searcher) -> Query:
    """Return the Tantivy query for `query`.

    Thread filters are resolved against `catalog`, and prefixes against the terms in `searcher`.
    A `re:` pattern only narrows the candidates, so the caller must still match it on their text.
    """
    clauses = []
    for alternatives in query.required:
        term_queries = [_build_term_query(term, searcher) for term in alternatives]
        clauses.append((Occur.Must, build_or_query(*term_queries)))
    if not clauses:
        clauses.append((Occur.Must, Query.all_query()))

    for term in query.excluded:
        # In a pasted command, `-name` is a flag and not an exclusion. Text that contains the word
        # as a flag is therefore not excluded, and ranks higher.
        flag_query = _build_phrase_query("text", [FLAG_TOKEN, *term.words])
        excluded_query = Query.boolean_query(
            [(Occur.Must, _build_term_query(term, searcher)), (Occur.MustNot, flag_query)]
        )
        clauses += [(Occur.MustNot, excluded_query), (Occur.Should, flag_query)]

    for pattern in query.patterns:
        for literal in extract_required_literals(pattern):
            clauses.append((Occur.Must, Query.regex_query(SCHEMA, "text", f".*{literal}.*")))

    for item_filter in filter(is_item_filter, query.filters):
        occurrence = Occur.MustNot if item_filter.negated else Occur.Must
        clauses.append((occurrence, _disable_scoring(_build_filter_query(item_filter, query))))

    threads = filter_threads(catalog, query.filters)
    if not query.has_words:  # filters alone do not list helper threads, such as warm-ups
        threads = [thread for thread in threads if not thread.helper]
    if len(threads) < len(catalog.manifest.threads):
        log_keys = (log.key for thread in threads for log in catalog.get_logs(thread))
        clauses.append((Occur.Must, _disable_scoring(build_logs_query(log_keys))))
    return Query.boolean_query(clauses)


def filter_by_kind(index_query: Query, query: SearchQuery, kind: str) -> Query:
    """Restrict `index_query`, the compiled form of `query`, to documents of `kind`."""
    kind_query = _build_filter_query(SearchFilter("kind", [kind]), query)
    return build_and_query(index_query, _disable_scoring(kind_query))


def filter_by_logs(index_query: Query, log_keys: list[int]) -> Query:
    """Restrict `index_query` to the documents of the logs with `log_keys`."""
    return build_and_query(index_query, _disable_scoring(build_logs_query(log_keys)))


def _disable_scoring(index_query: Query) -> Query:
    return Query.const_score_query(index_query, 0)


def _build_phrase_query(field: str, words: list[str]) -> Query:
    if len(words) > 1:
        return Query.phrase_query(SCHEMA, field, [*words])
    if words:
        return Query.term_query(SCHEMA, field, words[0])
    return Query.empty_query()


def _build_term_query(term: Term, searcher: Searcher) -> Query:
    """Return a query for `term` and its variants, scored by the best variant that matches."""
    phrases = [term.words]
    if term.words[0].isdigit() and len(term.words) > 1:  # 2.1.199 also matches v2.1.199
        phrases.append([f"v{term.words[0]}", *term.words[1:]])
    variants = [_build_phrase_query("text", words) for words in phrases]
    if term.prefix:
        for words in phrases:
            variants.append(Query.boost_query(_build_prefix_query(words, searcher), _PREFIX_BOOST))
    if term.parts:
        variants.append(Query.boost_query(_build_phrase_query("text", term.parts), _VARIANT_BOOST))
    for short_sha in term.abbreviations:
        variants.append(Query.boost_query(_build_phrase_query("text", [short_sha]), _VARIANT_BOOST))
    return Query.disjunction_max_query(variants)


def _build_prefix_query(words: list[str], searcher: Searcher) -> Query:
    """Return a query for the phrase `words` in which the last word is a prefix."""
    *leading_words, prefix = words
    is_short = len(prefix) < _MIN_PREFIX_CHARS and prefix.isascii()
    prefix_regex = f"{re.escape(prefix)}.*"
    if leading_words:
        if is_short or _has_too_many_completions(prefix, searcher):
            return Query.phrase_prefix_query(SCHEMA, "text", [*words])
        return Query.regex_phrase_query(
            SCHEMA, "text", [*map(re.escape, leading_words), prefix_regex]
        )
    if is_short:
        return Query.empty_query()
    # A regex query finds every completion but gives all the same score. Term queries for the most
    # frequent completions provide the ranking.
    completions = searcher.terms_with_prefix("text", prefix, limit=_MAX_RANKED_COMPLETIONS + 1)
    variants = [
        _build_phrase_query("text", [word]) for word, _ in completions[:_MAX_RANKED_COMPLETIONS]
    ]
    if len(completions) > _MAX_RANKED_COMPLETIONS:
        variants.append(Query.regex_query(SCHEMA, "text", prefix_regex))
    return Query.disjunction_max_query(variants) if variants else Query.empty_query()


def _has_too_many_completions(prefix: str, searcher: Searcher) -> bool:
    completions = searcher.terms_with_prefix("text", prefix, limit=_MAX_PHRASE_COMPLETIONS)
    return len(completions) == _MAX_PHRASE_COMPLETIONS


def _build_filter_query(item_filter: SearchFilter, query: SearchQuery) -> Query:
    """Return the query for one `item_filter` of `query`, without applying its negation."""
    name = item_filter.name
    values = item_filter.values
    if name == "after":
        return build_range_query("ts", max(0, item_filter.timestamp_ms), None)
    if name == "before":
        return build_range_query("ts", None, max(0, item_filter.timestamp_ms - 1))
    if name == "file":
        path_queries = [_build_phrase_query("file", tokenize_text(value)) for value in values]
        return build_or_query(*path_queries)

    facets = [f"{name}:{'_'.join(value.split())}" for value in values]
    if name == "kind" and (query.required or query.patterns or item_filter.negated):
        # The search text can be in the other document of the fact's tool call.
        facets += [f"also:{value}" for value in values]
    facet_queries = [Query.term_query(SCHEMA, "facets", facet, "basic") for facet in facets]
    if name == "kind" and CORRECTION in values:
        item_facets = [format_item_facet(log_key, seq) for log_key, seq in query.corrections]
        facet_queries.append(Query.term_set_query(SCHEMA, "facets", [*item_facets]))
    return build_or_query(*facet_queries)
