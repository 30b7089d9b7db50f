"""Jaccard similarity of word sets, and an index that finds the pairs to compare."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set


def compute_jaccard_similarity(first: Set[str], second: Set[str]) -> float:
    """Return the size of the intersection divided by the size of the union, or 0 if it is empty."""
    shared_count = len(first & second)
    if not shared_count:
        return 0.0
    return shared_count / (len(first) + len(second) - shared_count)


class RareWordIndex[T]:
    """An inverted index of values by their rarest words.

    Two similar word sets share some of their rarest words, so a set needs to be compared only with
    the values that are indexed under those, and not with every other set.
    """

    def __init__(self, word_sets: Iterable[Set[str]]) -> None:
        """Count the words of `word_sets`, which are all the sets that will be looked up."""
        self._frequencies = Counter(word for words in word_sets for word in words)
        by_rarity = sorted(self._frequencies, key=lambda word: (self._frequencies[word], word))
        self._ranks = {word: rank for rank, word in enumerate(by_rarity)}
        self._values_by_word: dict[str, list[T]] = defaultdict(list)

    def select_rarest_words(self, words: Set[str], count: int, min_frequency: int = 1) -> list[str]:
        """Return the `count` rarest of the `words` that occur in at least `min_frequency` sets."""
        eligible_words = [word for word in words if self._frequencies[word] >= min_frequency]
        return sorted(eligible_words, key=self._ranks.__getitem__)[:count]

    def add_value(self, value: T, words: Iterable[str]) -> None:
        """Index `value` under each of `words`."""
        for word in words:
            self._values_by_word[word].append(value)

    def find_candidates(self, words: Iterable[str], max_per_word: int | None = None) -> list[T]:
        """Return the values indexed under `words`, once for each word that they are under.

        With `max_per_word`, only that many of the most recently added values count for each word.
        """
        start = -max_per_word if max_per_word else 0
        return [value for word in words for value in self._values_by_word[word][start:]]
