"""Find duplicate issues, and completed issues that are relevant to a topic."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from unspool.core.common.similarity import RareWordIndex, compute_jaccard_similarity
from unspool.core.common.stop_words import ISSUE_STOP_WORDS
from unspool.core.projects.issues import Issue
from unspool.core.search.tokens import tokenize_text

ScoringMethod = Literal["words", "bm25", "both"]

_DUPLICATE_THRESHOLD = 0.7
_MIN_TOPIC_SCORE = 0.5
_BM25_K1 = 1.5  # term frequency saturation
_BM25_B = 0.75  # document length normalization


def find_duplicate_issues(
    issues: list[Issue], subject: Issue | None = None
) -> list[tuple[Issue, Issue, float]]:
    """Return the pairs of issue files with a Jaccard similarity above 0.7, most similar first.

    Each pair is followed by its similarity. With `subject`, return only the pairs it is first in.
    """
    issues = [issue for issue in issues if issue.path and issue.present]
    word_sets = [set(_extract_issue_words(issue)) for issue in issues]
    index_pairs: Iterable[tuple[int, int]]
    if subject is None:
        index_pairs = _iter_candidate_pairs(word_sets)
    else:
        index_pairs = [
            (subject_index, other_index)
            for subject_index, issue in enumerate(issues)
            if issue is subject
            for other_index in range(len(issues))
            if other_index != subject_index
        ]
    duplicates = []
    for first_index, second_index in index_pairs:
        similarity = compute_jaccard_similarity(word_sets[first_index], word_sets[second_index])
        if similarity > _DUPLICATE_THRESHOLD:
            duplicates.append((issues[first_index], issues[second_index], round(similarity, 2)))
    return sorted(duplicates, key=lambda pair: (-pair[2], pair[0].id, pair[1].id))


def _iter_candidate_pairs(word_sets: list[set[str]]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of those `word_sets` that could exceed the duplicate threshold.

    This is prefix filtering: two such sets must share one of the rarest words of each.
    """
    word_index = RareWordIndex[int](word_sets)
    for index, words in enumerate(word_sets):
        max_unshared_count = len(words) - int(_DUPLICATE_THRESHOLD * len(words))
        rarest_words = word_index.select_rarest_words(words, max_unshared_count + 1)
        for previous_index in set(word_index.find_candidates(rarest_words)):
            yield previous_index, index
        word_index.add_value(index, rarest_words)


def find_issues_by_topic(
    issues: list[Issue], topic: str, scoring: ScoringMethod
) -> list[tuple[Issue, float]]:
    """Return the completed `issues` that score at least 0.5 for `topic`, earliest first.

    Each comes with its score. `scoring` selects the share of the topic's words that the issue
    contains, its BM25 score scaled to the range 0 to 1, or the mean of both.
    """
    completed_issues = [issue for issue in issues if issue.status == "done"]
    documents = [Counter(_extract_issue_words(issue)) for issue in completed_issues]
    terms = set(_extract_words(topic))
    bm25_scores = _compute_bm25_scores(documents, terms)
    matches = []
    for issue, document, bm25_score in zip(completed_issues, documents, bm25_scores, strict=True):
        word_share = len(terms & document.keys()) / max(1, len(terms))
        scaled_bm25 = bm25_score / (bm25_score + 1)
        scores = {"words": word_share, "bm25": scaled_bm25, "both": (word_share + scaled_bm25) / 2}
        if scores[scoring] >= _MIN_TOPIC_SCORE:
            matches.append((issue, round(scores[scoring], 2)))
    return sorted(matches, key=lambda match: (match[0].completed or 0, match[0].id))


def _compute_bm25_scores(documents: list[Counter[str]], terms: set[str]) -> list[float]:
    """Return the BM25 score for `terms` of each of `documents`, which are word counts."""
    total_length = sum(document.total() for document in documents)
    mean_length = total_length / len(documents) if total_length else 1
    idf_by_term = {}
    for term in terms:
        frequency = sum(term in document for document in documents)
        idf_by_term[term] = math.log(1 + (len(documents) - frequency + 0.5) / (frequency + 0.5))

    scores = []
    for document in documents:
        length_norm = _BM25_K1 * (1 - _BM25_B + _BM25_B * document.total() / mean_length)
        term_scores = (
            idf * document[term] * (_BM25_K1 + 1) / (document[term] + length_norm)
            for term, idf in idf_by_term.items()
        )
        scores.append(sum(term_scores, start=0.0))
    return scores


def _extract_issue_words(issue: Issue) -> list[str]:
    """Return the words of `issue` without its headings, which a template makes identical."""
    body = re.sub(r"(?m)^#.*", "", issue.text)
    return _extract_words(f"{issue.title}\n{body}")


def _extract_words(text: str) -> list[str]:
    return [
        word
        for word in tokenize_text(text)
        if len(word) > 1 and word not in ISSUE_STOP_WORDS and not word.isdecimal()
    ]
