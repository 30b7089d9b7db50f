"""Extract insights from a session: patterns, decisions, blockers, discoveries and solutions."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
lazy import yaml

from unspool.core.common.dates import format_iso_timestamp, get_now_ms
from unspool.core.common.files import write_atomically
from unspool.core.common.json_values import Record
from unspool.core.common.text import compute_digest, escape_markdown, sanitise_text
from unspool.core.llm.prompt_input import INPUT_TOKEN_SHARE, truncate_to_words
from unspool.core.model import llm
from unspool.core.model.llm import Insight, InsightType, ThreadInsights, get_thread_extent
from unspool.core.model.thread import Thread
lazy from unspool.core.llm.budgeted_client import BudgetedClient

_MAX_INPUT_TOKENS = 8000
_MIN_CONFIDENCE = 0.7
_MAX_TITLE_WORDS = 16
_MAX_BODY_CHARACTERS = 4000
_MAX_TAG_COUNT = 8
_MAX_TAG_WORDS = 4
_MAX_SLUG_CHARACTERS = 50

# The instructions, and the names and fields of the two structs, are sent to the model. A change
# to them requires a new version in `LLM_VERSIONS`.
_INSTRUCTIONS = """\
From this summary of a session between a person and a coding agent, give the insights that would \
help a later session: a pattern that recurs, a decision and its reason, a blocker, a discovery, or \
the solution to a problem. Each has a short title, a body of a few sentences, some tags, and your \
confidence from 0 to 1 that the record supports it. State only what the record shows. If there is \
nothing worth keeping, give an empty list."""


class _Insight(Struct):
    type: InsightType
    title: str
    body: str
    tags: Annotated[list[str], Meta(extra_json_schema={"maxItems": 5})]
    confidence: Annotated[float, Meta(ge=0, le=1)]


class _Reply(Struct):
    insights: Annotated[list[_Insight], Meta(extra_json_schema={"maxItems": 8})]


class SourcedInsight(Struct):
    """An insight, with its thread and the stored record that contains it."""

    thread: Thread
    insight: Insight
    source: ThreadInsights


def extract_insights(client: BudgetedClient, thread: Thread) -> None:
    """Request and store the insights of `thread`, unless the stored ones are current."""
    stored = client.annotations.load_llm_records(ThreadInsights, thread.id).get(thread.id)
    if stored and stored.is_current(thread):
        return
    max_tokens = min(_MAX_INPUT_TOKENS, int(INPUT_TOKEN_SHARE * client.model.call_tokens))
    is_raw = not client.model.setting.mask
    summary = client.reader.build_summary(thread, max_tokens, is_raw)
    reply = client.request_completion(_INSTRUCTIONS, summary, _Reply)
    if not all(insight.title.strip() and insight.body.strip() for insight in reply.insights):
        raise client.model.create_reply_error("it is invalid: a title or body is empty")
    insights = [
        _normalize_insight(insight)
        for insight in reply.insights
        if insight.confidence >= _MIN_CONFIDENCE
    ]
    record = ThreadInsights(
        id=thread.id,
        thread_id=thread.id,
        model=client.model.model_name,
        ts=get_now_ms(),
        versions=llm.LLM_VERSIONS,
        extent=get_thread_extent(thread),
        insights=insights,
    )
    client.store_record(record, [thread])


def _normalize_insight(insight: _Insight) -> Insight:
    """Truncate the model's `insight` and remove its control characters."""
    return Insight(
        type=insight.type,
        title=truncate_to_words(insight.title, _MAX_TITLE_WORDS),
        body=sanitise_text(insight.body[:_MAX_BODY_CHARACTERS]),
        tags=[truncate_to_words(tag, _MAX_TAG_WORDS) for tag in insight.tags[:_MAX_TAG_COUNT]],
        confidence=insight.confidence,
    )


def serialize_insight(sourced: SourcedInsight) -> Record:
    """Return the `--json` form of an insight."""
    return {
        "type": sourced.insight.type,
        "title": sourced.insight.title,
        "body": sourced.insight.body,
        "tags": sourced.insight.tags,
        "confidence": sourced.insight.confidence,
        "thread_id": sourced.thread.id,
        "project": sourced.thread.project,
        "session_title": sourced.thread.title,
        "model": sourced.source.model,
        "ts": format_iso_timestamp(sourced.source.ts),
    }


def write_insight_notes(records: Iterable[Record], output_directory: Path) -> list[Path]:
    """Write a Markdown note for each of the serialized `records`, and return the paths.

    An existing note is not overwritten, because the user may have edited it.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for record in records:
        slug = "-".join(re.findall(r"[^\W_]+", record["title"].lower()))[:_MAX_SLUG_CHARACTERS]
        suffix = compute_digest(record["thread_id"], record["title"], record["body"])[:6]
        path = output_directory / f"{record['type']}-{slug}-{suffix}.md"
        if not path.exists():
            write_atomically(path, _format_note(record).encode())
        paths.append(path)
    return paths


def _format_note(record: Record) -> str:
    fields = {name: value for name, value in record.items() if name != "body"}
    front_matter = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=200)
    paragraphs = [
        f"---\n{front_matter}---",
        f"# {escape_markdown(record['title'])}",
        escape_markdown(record["body"].strip()),
        f"*Written by the model {escape_markdown(record['model'])}.*",
    ]
    return "\n\n".join(paragraphs) + "\n"
