"""Find the words in which two texts differ."""

import re
from itertools import accumulate

from rapidfuzz.distance import LCSseq, Postfix, Prefix

type Span = tuple[int, int]  # start and exclusive end

_TOKEN_PATTERN = re.compile(r"\w+|\s+|.", re.DOTALL)
_WORD_PATTERN = re.compile(r"\w+")
_MAX_WORD_LENGTH = 200
# The cost of matching is the product of the two token counts, so longer texts get coarser tokens.
_MAX_TOKEN_COUNT = 10_000


def find_changed_words(left: str, right: str) -> tuple[list[Span], list[Span]]:
    """Return the character spans of `left` that `right` lacks, and those of `right` likewise.

    A change with too many words is compared by line. With too many lines, it is a single span.
    """
    if left == right:
        return [], []
    # The common prefix and suffix are skipped, except for a word that a change starts or ends in.
    start = Prefix.similarity(left, right)
    start -= _measure_first_word(left[max(0, start - _MAX_WORD_LENGTH) : start][::-1])
    suffix_length = Postfix.similarity(left[start:], right[start:])
    suffix_length -= _measure_first_word(left[len(left) - suffix_length :])
    left_tokens, right_tokens = _tokenize_texts(
        left[start : len(left) - suffix_length], right[start : len(right) - suffix_length]
    )
    operations = LCSseq.opcodes(left_tokens, right_tokens)
    changes = [operation for operation in operations if operation.tag != "equal"]
    left_ranges = [(change.src_start, change.src_end) for change in changes]
    right_ranges = [(change.dest_start, change.dest_end) for change in changes]
    return (
        _to_character_spans(left_tokens, left_ranges, start),
        _to_character_spans(right_tokens, right_ranges, start),
    )


def _measure_first_word(text: str) -> int:
    """Return the length of the word at the very start of `text`, or 0 if there is none."""
    match = _WORD_PATTERN.match(text, 0, _MAX_WORD_LENGTH)
    return match.end() if match else 0


def _tokenize_texts(left: str, right: str) -> tuple[list[str], list[str]]:
    """Split both texts into words, lines or one token: the finest within `_MAX_TOKEN_COUNT`."""
    if max(len(left), len(right)) <= 10 * _MAX_TOKEN_COUNT:
        left_words = _TOKEN_PATTERN.findall(left)
        right_words = _TOKEN_PATTERN.findall(right)
        if max(len(left_words), len(right_words)) <= _MAX_TOKEN_COUNT:
            return left_words, right_words
    if max(left.count("\n"), right.count("\n")) <= _MAX_TOKEN_COUNT:
        left_lines = left.splitlines(keepends=True)
        right_lines = right.splitlines(keepends=True)
        if max(len(left_lines), len(right_lines)) <= _MAX_TOKEN_COUNT:
            return left_lines, right_lines
    return [left] if left else [], [right] if right else []


def _to_character_spans(
    tokens: list[str], token_ranges: list[Span], start_offset: int
) -> list[Span]:
    """Convert `token_ranges` to character spans, merging those that only a space separates."""
    offsets = list(accumulate(map(len, tokens), initial=start_offset))
    spans: list[Span] = []
    previous_end = 0
    for start, end in token_ranges:
        if start == end:
            continue
        if spans and start - previous_end <= 1 and tokens[previous_end:start] in ([], [" "]):
            spans[-1] = (spans[-1][0], offsets[end])
        else:
            spans.append((offsets[start], offsets[end]))
        previous_end = end
    return spans
