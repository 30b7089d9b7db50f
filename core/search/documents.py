"""What is searchable about an item: a message is one document, a tool call is two."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from typing import Any

from msgspec import Struct

from unspool.core.model.thread import Action, Body, FactKind, Item, Kind
from unspool.core.search.tokens import build_index_text
from unspool.core.secrets.masking import format_secret_argument


class HitKind(StrEnum):
    PROMPT = "prompt"
    ANSWER = "answer"
    THINKING = "thinking"
    COMMAND = "command"
    OUTPUT = "output"
    EDIT = "edit"
    CALL = "call"
    TASK = "task"
    SUMMARY = "summary"
    TITLE = "title"
    NOTE = "note"
    GIST = "gist"  # this and the next are a model's words
    TOPIC = "topic"


HIT_KINDS = list(HitKind)
METADATA_SEQ = 2**40  # of a log's first caption

_OF_MESSAGE = {
    Kind.PROMPT: HitKind.PROMPT,
    Kind.SLASH: HitKind.CALL,
    Kind.TASK: HitKind.TASK,
    Kind.ANSWER: HitKind.ANSWER,
    Kind.THINKING: HitKind.THINKING,
    Kind.NOTICE: HitKind.OUTPUT,
    Kind.ERROR: HitKind.OUTPUT,
    Kind.COMPACTION: HitKind.SUMMARY,
}
_OF_CALL = {Action.SHELL: HitKind.COMMAND, Action.EDIT: HitKind.EDIT, Action.WRITE: HitKind.EDIT}
_SEEN_IN_OUTPUT = frozenset({FactKind.COMMIT, FactKind.TEST, FactKind.FAILURE})
_SEEN_IN_BOTH = frozenset({FactKind.PR, FactKind.TEST, FactKind.FAILURE})
_BOOSTS = {
    HitKind.TITLE: 5.0,
    HitKind.NOTE: 5.0,
    HitKind.GIST: 4.0,
    HitKind.TOPIC: 4.0,
    HitKind.PROMPT: 4.0,
    HitKind.ANSWER: 3.0,
    HitKind.COMMAND: 2.2,
    HitKind.TASK: 2.0,
    HitKind.THINKING: 1.6,
    HitKind.OUTPUT: 1.0,
}
_NUMBERS = {kind: number for number, kind in enumerate(HIT_KINDS)}
_BLOCK_BITS, _KIND_BITS = 24, 4
_EPOCH, _HOUR, _YEAR = 1_704_067_200_000, 3_600_000, 365 * 86_400_000

_indexable_path = lru_cache(maxsize=4096)(build_index_text)


class SearchDocument(Struct, omit_defaults=True, gc=False):
    """With the fields of the index, which takes it as JSON."""

    log: int
    seq: int
    line: int
    place: int  # see `unpacked`
    result_offset: int  # 0 when there is none
    ts: int
    weight: float
    text: str
    facets: str
    file: str = ""


def get_searchable_text(kind: HitKind, body: Body) -> str:
    match kind:
        case "output":
            return body.output or body.text
        case "prompt":
            return body.feedback or body.text
        case "edit":
            return body.diff or body.text
    if not (body.steps or body.arguments):
        return body.text or body.path or ""
    steps = (step.text for step in body.steps)
    return "\n".join(filter(None, (body.text, *steps, *_leaves(body.arguments))))


def _leaves(arguments: dict[str, Any]) -> Iterator[str]:
    pending: list[Any] = [arguments] if arguments else []
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += (
                format_secret_argument(name, value[name]) or value[name] for name in reversed(value)
            )
        elif isinstance(value, list):
            pending += reversed(value)
        elif value is not None:
            yield str(value)


def format_item_facet(log: int, seq: int) -> str:
    """Names one prompt, so that a query can ask for a set of them."""
    return f"item:{log:x}.{seq}"


def list_hit_kinds(item: Item, body: Body) -> list[HitKind]:
    if item.kind is Kind.CONTEXT and body.skill:
        return [HitKind.CALL]
    if item.kind is not Kind.TOOL:
        return [_OF_MESSAGE[item.kind]] if item.kind in _OF_MESSAGE else []
    call = [] if item.wrapper else [_OF_CALL.get(item.action or Action.OTHER, HitKind.CALL)]
    return call + [HitKind.OUTPUT] * bool(body.output) + [HitKind.PROMPT] * bool(body.feedback)


@lru_cache(maxsize=4096)
def _facets(
    kinds: tuple[HitKind, ...],
    tool: str | None,
    action: Action | None,
    failed: bool,
    facts: tuple[FactKind, ...],
) -> dict[HitKind, str]:
    """One document stands for a fact. Words may also find it in the other, under `also:`."""
    shared = f" tool:{'_'.join(tool.lower().split())} tool:{action}" if tool else ""
    facets = {kind: f"kind:{kind}{shared}{' is:error' * failed}" for kind in kinds}
    for fact in facts if kinds else ():
        main = HitKind.OUTPUT if fact in _SEEN_IN_OUTPUT and HitKind.OUTPUT in kinds else kinds[0]
        for kind in kinds:
            if kind is main or fact in _SEEN_IN_BOTH:
                facets[kind] += f" kind:{fact}" if kind is main else f" also:{fact}"
    return facets


def build_documents(
    item: Item, body: Body, facts: Iterable[FactKind] = ()
) -> Iterator[SearchDocument]:
    failed = item.status == "failed" or item.kind == "error"
    kinds = _facets(tuple(list_hit_kinds(item, body)), item.tool, item.action, failed, tuple(facts))
    file = _indexable_path(item.path) if item.path else ""
    place, result = (item.offset << _BLOCK_BITS | item.block) << _KIND_BITS, item.result_offset or 0
    ts = max(0, item.ts or 0)
    for kind, facets in kinds.items():
        text = build_index_text(get_searchable_text(kind, body))
        if file and kind != "output" and not (body.diff or body.path):
            text = f"{file} {text}"
        if kind == "prompt" or (item.by_user and kind == "command"):
            facets += f" {format_item_facet(item.log, item.seq)}"
        address = item.log, item.seq, item.line, place | _NUMBERS[kind], result
        yield SearchDocument(*address, ts, _weight(kind, ts // _HOUR), text, facets, file)


def unpack_address(place: int) -> tuple[int, int, HitKind]:
    """The offset, block and kind. They share a field, since each field slows the indexing."""
    rest, number = divmod(place, 1 << _KIND_BITS)
    return *divmod(rest, 1 << _BLOCK_BITS), HIT_KINDS[number]


def build_metadata_document(
    log: int, number: int, kind: HitKind, text: str, ts: int
) -> SearchDocument:
    address = (log, METADATA_SEQ + number, METADATA_SEQ, _NUMBERS[kind], 0)
    weight, words = _weight(kind, ts // _HOUR), build_index_text(text)
    return SearchDocument(*address, max(0, ts), weight, words, f"kind:{kind}")


@lru_cache(maxsize=256)
def _weight(kind: HitKind, hour: int) -> float:
    """Talk above output, and a nudge for recency. Tantivy scales a score by log2(2 + weight)."""
    years = min(max(0, hour * _HOUR - _EPOCH) / _YEAR, 15)
    return float(2 ** (_BOOSTS.get(kind, 1.3) * 1.15**years) - 2)
