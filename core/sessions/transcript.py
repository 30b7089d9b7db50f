"""A thread's turns and items in reading order, including inherited ones, without their bodies."""

from collections.abc import Iterator
from itertools import chain, groupby

from msgspec import Struct
from msgspec.structs import replace

from unspool.core.cache.manifest import CachedLog
from unspool.core.model.thread import Item, Kind, Thread, Turn
from unspool.core.sessions.catalog import Catalog
lazy from unspool.core.secrets.masking import mask_text, mask_value

type ItemKey = tuple[int, int]  # an item's `log` and `seq`


class TranscriptTurn(Struct):
    """A turn with its items and token usage. The first turn also has any items before it."""

    turn: Turn
    items: list[Item]
    number: int = 0  # the position in the transcript, from 1
    inherited: bool = False  # whether it comes from the thread that this one was forked from
    undone: bool = False
    tokens: int = 0
    output_tokens: int = 0
    context_tokens: int = 0  # the input size of its last request

    @property
    def first_prompt(self) -> str:
        """The summary of the first prompt or task, or else of the first non-context item."""
        prompts = (item for item in self.items if item.kind in (Kind.PROMPT, Kind.TASK))
        if summary := next((item.summary for item in prompts), ""):
            return summary
        return next((item.summary for item in self.items if item.kind is not Kind.CONTEXT), "")


class Transcript(Struct):
    """The turns of one thread, and the threads that branch from them."""

    thread: Thread
    logs: dict[int, CachedLog]  # by key, including those that turns are inherited from
    turns: list[TranscriptTurn] = []
    context_sizes: list[int] = []  # the input tokens of each response that is not inherited
    subagents: dict[str, Thread] = {}  # by the id of the tool call that launched them
    forks: dict[int, list[Thread]] = {}  # by the number of the last turn that they inherited
    version: object = None  # from `get_transcript_version`
    price_table: str = ""  # the name of the table that the cost was computed with
    older_version: int | None = None  # the archive version, if the agent has since rewritten it

    def iter_items(self) -> Iterator[Item]:
        """Return an iterator over the items of all turns."""
        return chain.from_iterable(turn.items for turn in self.turns)

    def locate_item(self, key: ItemKey) -> tuple[TranscriptTurn, Item] | None:
        """Return the item with `key` and the turn that contains it, or None."""
        log_key, seq = key
        for turn in self.turns:
            if turn.turn.log == log_key:
                for item in turn.items:
                    if item.seq == seq:
                        return turn, item
        return None

    def mask_secrets(self) -> None:
        """Mask the secrets in the threads and item summaries, in place. Bodies are not included."""
        self.thread = mask_value(self.thread)
        self.subagents = mask_value(self.subagents)
        self.forks = mask_value(self.forks)
        for item in self.iter_items():
            item.summary = mask_text(item.summary)
            item.gist = mask_text(item.gist)
            if item.path:
                item.path = mask_text(item.path)
            if item.feedback:
                item.feedback = mask_text(item.feedback)

    def copy(self) -> Transcript:
        """Return a copy with its own turns and items, so that masking it leaves this unchanged."""
        turns = [replace(turn, items=list(map(replace, turn.items))) for turn in self.turns]
        return replace(self, turns=turns)

    def list_rewinds(self) -> list[list[TranscriptTurn]]:
        """Return each sequence of consecutive undone turns, excluding inherited turns."""
        runs = groupby(self.turns, key=lambda turn: turn.undone and not turn.inherited)
        return [list(turns) for is_undone, turns in runs if is_undone]


def get_transcript_version(thread: Thread, catalog: Catalog) -> object:
    """Return a value that changes whenever the transcript of `thread` must be reloaded."""
    log_states = [
        (log.key, log.offset, log.ownership, log.external_output_sizes)
        for log in catalog.get_logs(thread)
    ]
    thread_states = [
        (member.id, member.pending, member.label, member.totals)
        for member in catalog.get_session(thread).threads
    ]
    return catalog.manifest.epoch, log_states, thread_states
