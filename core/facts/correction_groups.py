"""Group texts that are equal or nearly equal, to detect a correction that the user repeats."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from unspool.core.common.similarity import RareWordIndex, compute_jaccard_similarity
from unspool.core.common.stop_words import CONVERSATION_STOP_WORDS

type _Stems = frozenset[str]

_MAX_TEXT_CHARS = 512
# Two texts are grouped if the Jaccard similarity of their stems exceeds this.
_SIMILARITY_THRESHOLD = 0.5
# The threshold if one text has all the stems of the other: a repeated rule can come with a reason,
# which lowers the similarity.
_SUBSET_SIMILARITY_THRESHOLD = 0.3
_MAX_SENTENCES = 24
_MAX_WORDS_PER_SENTENCE = 24
_MIN_STEMS = 3
_RARE_WORD_COUNT = 4
_MAX_CANDIDATES_PER_WORD = 6

_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_INFLECTION = re.compile(r"(?<=\w{3})(ing|ed|es|(?<!s)s|e)$")
_SYNONYMS = {
    **dict.fromkeys(("dont", "never", "stop", "doesnt", "didnt", "isnt", "shouldnt"), "not"),
    "config": "configuration",
    "db": "database",
    "deps": "dependency",
    "dependencies": "dependency",
    "dir": "directory",
    "folder": "directory",
    "docs": "documentation",
    "repo": "repository",
    "using": "use",
}


def compute_fingerprint(text: str) -> str:
    """Return a hash of `text` that ignores case, spacing and punctuation.

    Retired groups are stored by fingerprint, so the result must never change.
    """
    return hashlib.sha256(_normalize_text(text).encode(errors="replace")).hexdigest()[:16]


def group_similar_texts(texts: Sequence[str]) -> list[list[int]]:
    """Partition the indexes of `texts` into groups of near-duplicates, preserving their order.

    A text is compared only with the first text of a group, its representative, so a chain of small
    differences cannot join unrelated texts.
    """
    indexes_by_stems: dict[_Stems, list[int]] = defaultdict(list)
    for index, text in enumerate(texts):
        indexes_by_stems[_extract_stems(text)].append(index)
    representatives: RareWordIndex[_Stems] = RareWordIndex(indexes_by_stems)
    groups: dict[_Stems, list[int]] = {}
    for stems, indexes in indexes_by_stems.items():
        rare_words = representatives.select_rarest_words(stems, _RARE_WORD_COUNT, min_frequency=2)
        candidates = representatives.find_candidates(rare_words, _MAX_CANDIDATES_PER_WORD)
        if representative := _find_best_match(stems, candidates):
            groups[representative] += indexes
        else:
            groups[stems] = indexes
            representatives.add_value(stems, rare_words)
    return [sorted(indexes) for indexes in groups.values()]


def _find_best_match(stems: _Stems, candidates: list[_Stems]) -> _Stems | None:
    """Return the candidate that is most similar to `stems`, if any is above its threshold."""
    best_match = None
    best_similarity = 0.0
    for candidate in candidates:
        shared_count = len(stems & candidate)
        if shared_count < 2:
            continue
        similarity = compute_jaccard_similarity(stems, candidate)
        is_subset = shared_count > 2 and shared_count in (len(stems), len(candidate))
        threshold = _SUBSET_SIMILARITY_THRESHOLD if is_subset else _SIMILARITY_THRESHOLD
        if similarity > max(best_similarity, threshold):
            best_match = candidate
            best_similarity = similarity
    return best_match


def _normalize_text(text: str) -> str:
    """Return the words at the start of `text` in lower case, or the text itself if it has none."""
    folded = text[:_MAX_TEXT_CHARS].casefold()
    words = _WORD.findall(folded.replace("'", "").replace("’", ""))
    return " ".join(words) or folded.strip()


def _extract_stems(text: str) -> _Stems:
    """Return the stems of the first sentences of `text`, stopping once there are `_MIN_STEMS`.

    The rule usually comes first. Later sentences describe the occasion, which differs each time.
    """
    stems: _Stems = frozenset()
    for sentence in _SENTENCE_END.split(text[:_MAX_TEXT_CHARS], maxsplit=_MAX_SENTENCES):
        words = _normalize_text(sentence).split(maxsplit=_MAX_WORDS_PER_SENTENCE)
        stems |= frozenset(filter(None, map(_to_stem, words[:_MAX_WORDS_PER_SENTENCE])))
        if len(stems) >= _MIN_STEMS:
            break
    return stems or frozenset([_normalize_text(text)])


@lru_cache(maxsize=2**15)
def _to_stem(word: str) -> str:
    """Return the stem of `word` or of its synonym, or "" for a stop word."""
    if word in CONVERSATION_STOP_WORDS:
        return ""
    return _INFLECTION.sub("", _SYNONYMS.get(word, word))
