"""Write a thread's gist and topics incrementally, sending each part of it to the model once."""

from itertools import groupby, pairwise
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from unspool.core.common.dates import get_now_ms
from unspool.core.common.progress import ProgressCallback
from unspool.core.errors import BadInput
from unspool.core.llm.budgeted_client import BudgetedClient
from unspool.core.llm.prompt_input import (
    INPUT_TOKEN_SHARE,
    PromptLine,
    build_prompt_lines,
    pack_into_blocks,
    truncate_to_words,
)
from unspool.core.model import llm
from unspool.core.model.llm import Activity, ThreadSummary, Topic, get_thread_extent
from unspool.core.model.thread import Thread

_FREEZE_AFTER_TURNS = 10  # the model cannot revise a topic that ended this many turns ago
_MAX_FROZEN_TOPICS_IN_PROMPT = 12
_MAX_GIST_WORDS = 25
_MAX_TITLE_WORDS = 8
_MAX_SUMMARY_WORDS = 60
_MAX_KEYWORD_WORDS = 4
_MAX_KEYWORD_COUNT = 5

# The instructions, and the names and fields of the two structs, are sent to the model. A change
# to them requires a new version in `LLM_VERSIONS`.
_INSTRUCTIONS = """\
You keep an outline of a session between a person and a coding agent. You are given the outline so \
far, if there is one, and the turns that came since. Give:
- gist: the whole session in one sentence of at most 25 words.
- activity: what kind of work it mostly is.
- topics: the open topics, revised if need be, and then those of the new turns, in order. Leave \
out the finished ones. A topic covers about 20 to 40 turns, so a short session has one. Each has \
the number of its first turn, a title of at most 8 words, one sentence, and 2 to 5 keywords.
State only what the record shows."""


class _Topic(Struct):
    first_turn: int
    title: str
    summary: str
    keywords: Annotated[list[str], Meta(extra_json_schema={"minItems": 2, "maxItems": 5})]


class _Outline(Struct):
    gist: str
    activity: Activity
    topics: Annotated[list[_Topic], Meta(min_length=1, extra_json_schema={"maxItems": 8})]


def summarize_thread(
    client: BudgetedClient, thread: Thread, progress: ProgressCallback | None = None
) -> ThreadSummary:
    """Bring the stored summary of `thread` up to date, and return it.

    The summary is stored after each block of input, so an error or the budget loses no paid work.
    `progress` is called before each block.
    """
    summary = client.annotations.load_llm_records(ThreadSummary, thread.id).get(thread.id)
    if summary and summary.is_current(thread):
        return summary
    transcript = client.reader.sessions.load_transcript(thread, with_texts=True)
    thread = transcript.thread
    lines = build_prompt_lines(transcript, client.model.mask, include_calls=True)
    if not lines:
        raise BadInput(f"cannot summarize thread {thread.id}: it has no messages")

    item_ids = [line.item.id for line in lines]
    if summary and summary.versions == llm.LLM_VERSIONS and summary.last_item in item_ids:
        lines = lines[item_ids.index(summary.last_item) + 1 :]
    else:
        summary = None  # Start again. The stale summary stays visible until it is replaced.

    turn_ids = {turn.number: turn.turn.id for turn in transcript.turns}
    max_tokens = int(INPUT_TOKEN_SHARE * client.model.call_tokens)
    blocks = list(pack_into_blocks(lines, lambda line: line.text, max_tokens=max_tokens))
    for index, block in enumerate(blocks):
        if progress:
            progress(index, len(blocks))
        summary = _extend_summary(client, thread, previous=summary, block=block, turn_ids=turn_ids)
        client.store_record(summary, [thread])
    assert summary
    summary = replace(summary, extent=get_thread_extent(thread))
    client.store_record(summary, [thread])
    return summary


def _extend_summary(
    client: BudgetedClient,
    thread: Thread,
    *,
    previous: ThreadSummary | None,
    block: list[PromptLine],
    turn_ids: dict[int, str],
) -> ThreadSummary:
    """Request a summary that covers `previous` and `block`. Its `extent` is left empty."""
    topics = previous.topics if previous else []
    previous_last_turn = topics[-1].last_turn if topics else 0
    frozen_topics = [
        topic for topic in topics if topic.last_turn <= previous_last_turn - _FREEZE_AFTER_TURNS
    ]
    open_topics = topics[len(frozen_topics) :]

    prompt_input = _format_prompt_input(previous, frozen_topics, open_topics, block)
    outline = client.request_completion(_INSTRUCTIONS, prompt_input, _Outline)
    if not outline.gist.strip() or not all(topic.title.strip() for topic in outline.topics):
        raise client.model.create_reply_error("it is invalid: the gist or a title is empty")

    revised_topics = _merge_topics(
        open_topics,
        outline.topics,
        first_turn=open_topics[0].first_turn if open_topics else block[0].turn.number,
        last_turn=block[-1].turn.number,
        turn_ids=turn_ids,
    )
    return ThreadSummary(
        id=thread.id,
        thread_id=thread.id,
        model=client.model.model_name,
        ts=get_now_ms(),
        versions=llm.LLM_VERSIONS,
        extent="",
        gist=truncate_to_words(outline.gist, _MAX_GIST_WORDS),
        activity=outline.activity,
        topics=frozen_topics + revised_topics,
        last_item=block[-1].item.id,
    )


def _format_prompt_input(
    previous: ThreadSummary | None,
    frozen_topics: list[Topic],
    open_topics: list[Topic],
    block: list[PromptLine],
) -> str:
    parts = []
    if previous:
        parts.append(f"Gist so far: {previous.gist}")
    for topic in frozen_topics[-_MAX_FROZEN_TOPICS_IN_PROMPT:]:
        parts.append(f"Finished topic: {topic.title}")
    for topic in open_topics:
        parts.append(f"Open topic, from turn {topic.first_turn}: {topic.title}. {topic.summary}")
    for turn_number, lines in groupby(block, key=lambda line: line.turn.number):
        parts.append(f"\nTurn {turn_number}")
        parts.extend(line.text for line in lines)
    return "\n".join(parts).strip()


def _merge_topics(
    open_topics: list[Topic],
    reply_topics: list[_Topic],
    *,
    first_turn: int,
    last_turn: int,
    turn_ids: dict[int, str],
) -> list[Topic]:
    """Return topics that cover `first_turn` to `last_turn` in order, without gaps or overlaps.

    The model's turn numbers are clamped to that range. Those of `open_topics` that start before
    all of `reply_topics` are retained, and the others are replaced.
    """
    topic_by_start: dict[int, Topic] = {}
    for reply_topic in reply_topics:
        start = min(max(reply_topic.first_turn, first_turn), last_turn)
        topic_by_start[start] = _normalize_topic(reply_topic)
    first_reply_start = min(topic_by_start)
    for topic in open_topics:
        if topic.first_turn < first_reply_start:
            topic_by_start[topic.first_turn] = topic

    starts = sorted(topic_by_start)
    boundaries = [first_turn, *starts[1:], last_turn + 1]
    return [
        replace(
            topic_by_start[key],
            first_turn=start,
            last_turn=end - 1,
            turn_id=turn_ids.get(start, ""),
        )
        for key, (start, end) in zip(starts, pairwise(boundaries), strict=True)
    ]


def _normalize_topic(topic: _Topic) -> Topic:
    """Truncate the texts of the model's `topic`. The caller sets the turn range."""
    keywords = [
        truncate_to_words(keyword, _MAX_KEYWORD_WORDS)
        for keyword in dict.fromkeys(topic.keywords)
        if keyword.strip()
    ]
    return Topic(
        title=truncate_to_words(topic.title, _MAX_TITLE_WORDS),
        summary=truncate_to_words(topic.summary, _MAX_SUMMARY_WORDS),
        keywords=keywords[:_MAX_KEYWORD_COUNT],
        first_turn=0,
        last_turn=0,
        turn_id="",
    )
