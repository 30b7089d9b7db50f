"""Select the parts of a transcript that a language model receives, and pack them into blocks."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from unspool.core.common.formatting import CHARACTERS_PER_TOKEN
from unspool.core.common.text import to_single_line
from unspool.core.model.labels import format_call_label, format_call_outcome, format_call_subject
from unspool.core.model.thread import MESSAGE_ROLES, Item, Kind
from unspool.core.sessions.transcript import Transcript, TranscriptTurn

# The fraction of `call_tokens` that transcript text may use. The rest is for the instructions
# and the previous outline.
INPUT_TOKEN_SHARE = 0.85

_MAX_MESSAGE_CHARACTERS = 2000
_MAX_CALL_SUBJECT_CHARACTERS = 100
_MAX_CALLS_PER_TURN = 12
_MAX_CHARACTERS_PER_WORD = 40


class PromptLine(NamedTuple):
    """One message or tool call, as a single line of model input."""

    turn: TranscriptTurn
    item: Item
    text: str


def build_prompt_lines(
    transcript: Transcript, mask: Callable[[str], str], *, include_calls: bool
) -> list[PromptLine]:
    """Return a line for each message of `transcript` that was not inherited from a parent.

    `transcript` must be loaded with its texts. `include_calls` adds the first tool calls of each
    turn. `mask` is applied before truncation, because it would not recognize a truncated secret.
    """
    lines = []
    for turn in transcript.turns:
        if turn.inherited:
            continue
        remaining_calls = _MAX_CALLS_PER_TURN if include_calls else 0
        for item in turn.items:
            if item.copied or item.nested:
                continue
            if item.kind in MESSAGE_ROLES:
                lines.append(PromptLine(turn, item, _format_message(item, mask)))
            elif item.kind is Kind.TOOL and not item.wrapper and remaining_calls:
                text = _format_tool_call(item, transcript.thread.cwd, mask)
                lines.append(PromptLine(turn, item, text))
                remaining_calls -= 1
    return lines


def _format_message(item: Item, mask: Callable[[str], str]) -> str:
    # Masking a prefix well beyond the limit covers a secret that crosses it, at a bounded cost.
    masked_text = mask((item.text or "")[: 4 * _MAX_MESSAGE_CHARACTERS])
    role = MESSAGE_ROLES[item.kind].capitalize()
    return f"{role}: {to_single_line(masked_text, _MAX_MESSAGE_CHARACTERS)}"


def _format_tool_call(item: Item, cwd: str | None, mask: Callable[[str], str]) -> str:
    subject = to_single_line(mask(format_call_subject(item, cwd)), _MAX_CALL_SUBJECT_CHARACTERS)
    return f"Tool: {format_call_label(item)} {subject} {format_call_outcome(item)}".rstrip()


def estimate_token_count(text: str) -> int:
    """Estimate the token count of `text` from its length, rounding up."""
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def pack_into_blocks[T](
    values: Iterable[T], get_text: Callable[[T], str], *, max_tokens: int, min_length: int = 1
) -> Iterator[list[T]]:
    """Split `values`, in order, into blocks whose texts total at most `max_tokens`.

    Every block but the last has at least `min_length` values, even if that exceeds `max_tokens`.
    Appending to `values` changes only the last block, so results for earlier blocks stay valid.
    """
    block: list[T] = []
    block_tokens = 0
    for value in values:
        value_tokens = estimate_token_count(get_text(value)) + 1
        if block_tokens + value_tokens > max_tokens and len(block) >= min_length:
            yield block
            block = []
            block_tokens = 0
        block.append(value)
        block_tokens += value_tokens
    if block:
        yield block


def truncate_to_words(text: str, max_words: int) -> str:
    """Return a model's `text` as one sanitized line of at most `max_words` words."""
    words = to_single_line(text, _MAX_CHARACTERS_PER_WORD * max_words).split()
    line = " ".join(words[:max_words])
    return f"{line}…" if len(words) > max_words else line
