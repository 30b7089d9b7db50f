"""Summarise a thread within a token limit, by truncation and without a language model."""

from collections.abc import Callable, Iterable, Sequence

from unspool.core.common.formatting import CHARACTERS_PER_TOKEN, format_count, format_timestamp
from unspool.core.common.text import to_single_line
from unspool.core.errors import BadInput
from unspool.core.model.labels import format_call_label, format_call_outcome, format_call_subject
from unspool.core.model.thread import MESSAGE_ROLES, BodyLoader, Item, Kind, Thread
from unspool.core.sessions.transcript import Transcript

MIN_SUMMARY_TOKENS = 100
SPEAKER_BY_KIND = {kind: role.capitalize() for kind, role in MESSAGE_ROLES.items()}

_MAX_MESSAGE_CHARS = 1000
# More is masked than is shown, so that truncation does not make a secret unrecognisable.
_MAX_MASKED_CHARS = 8 * _MAX_MESSAGE_CHARS
_MAX_CALLS = 20
_MAX_FILES = 10
_MIN_SECTION_CHARS = 60
_MIN_LINE_CHARS = 24


def render_plain_summary(
    transcript: Transcript,
    load_body: BodyLoader,
    files: Sequence[str],
    max_tokens: int,
    mask: Callable[[str], str],
) -> str:
    """Return the conversation, the last tool calls and the changed `files` in `max_tokens`.

    A long conversation is reduced to its first prompt and latest messages. `mask` is applied to
    each text before it is truncated.
    """
    if max_tokens < MIN_SUMMARY_TOKENS:
        raise BadInput(
            f"cannot write a summary in {max_tokens} tokens; expected at least {MIN_SUMMARY_TOKENS}"
        )
    thread = transcript.thread
    turns = [turn for turn in transcript.turns if not turn.undone]
    # Inherited messages are included, because they state the task that a fork continues.
    messages = [
        item
        for turn in turns
        for item in turn.items
        if item.kind in SPEAKER_BY_KIND and not item.nested
    ]
    own_items = (item for turn in turns if not turn.inherited for item in turn.items)
    calls = [
        item
        for item in own_items
        if item.kind is Kind.TOOL and not (item.copied or item.nested or item.wrapper)
    ]

    def format_message(item: Item) -> str:
        text = mask(load_body(item).text[:_MAX_MASKED_CHARS])
        return f"{SPEAKER_BY_KIND[item.kind]}: {to_single_line(text, _MAX_MESSAGE_CHARS)}"

    def format_call(item: Item) -> str:
        subject = to_single_line(mask(format_call_subject(item, thread.cwd)), 120)
        line = f"- {format_call_label(item)} {subject}"
        outcome = format_call_outcome(item)
        return f"{line} ({outcome})" if outcome else line

    header = _format_header(thread, sum(turn.inherited for turn in turns), mask)
    available_chars = max_tokens * CHARACTERS_PER_TOKEN - len(header)
    files_section = _format_section(
        title="Changed files",
        lines=(f"- {to_single_line(mask(file))}" for file in files[:_MAX_FILES]),
        total=len(files),
        noun="file",
        max_chars=max(_MIN_SECTION_CHARS, available_chars // 6),
    )
    calls_section = _format_section(
        title="Tool calls",
        lines=map(format_call, reversed(calls[-_MAX_CALLS:])),
        total=len(calls),
        noun="call",
        max_chars=max(_MIN_SECTION_CHARS, available_chars // 4),
        head_count=0,
    )
    conversation_section = _format_section(
        title="Conversation",
        lines=map(format_message, [*messages[:1], *reversed(messages[1:])]),
        total=len(messages),
        noun="message",
        max_chars=available_chars - len(calls_section) - len(files_section),
        head_count=1,
    )
    return header + conversation_section + calls_section + files_section


def _format_header(thread: Thread, inherited_count: int, mask: Callable[[str], str]) -> str:
    details = [to_single_line(mask(name), 30) for name in (thread.project, thread.branch) if name]
    details.append(f"{format_timestamp(thread.started)} to {format_timestamp(thread.ended)}")
    header = f"Session {thread.id}\n{' · '.join(details)}\n"
    if inherited_count:
        parent = thread.parent_id or "another session"
        header += f"After {format_count(inherited_count, 'turn')} of {parent}\n"
    return header


def _format_section(
    *,
    title: str,
    lines: Iterable[str],
    total: int,
    noun: str,
    max_chars: int,
    head_count: int | None = None,
) -> str:
    """Return a heading and as many of the `total` lines as fit in `max_chars`.

    `lines` is in order of priority: the first `head_count` lines of the section, by default all,
    and then the others from the end backwards. A marker counts the omitted lines as `noun`.
    """
    if not total:
        return ""
    heading = f"\n{title}:\n"
    remaining_chars = max_chars - len(heading) - len(_format_omission(total, noun)) - 1
    max_line_chars = max(remaining_chars // min(total, 4), 2 * _MIN_LINE_CHARS)
    selected_lines = []
    for line in lines:
        if remaining_chars < min(len(line) + 1, _MIN_LINE_CHARS):
            break
        limit = min(remaining_chars - 1, max_line_chars)
        selected_lines.append(line if len(line) <= limit else line[: limit - 1] + "…")
        remaining_chars -= len(selected_lines[-1]) + 1
    if head_count is None:
        head_count = len(selected_lines)
    output_lines = selected_lines[:head_count]
    if len(selected_lines) < total:
        output_lines.append(_format_omission(total - len(selected_lines), noun))
    output_lines += reversed(selected_lines[head_count:])
    return heading + "\n".join(output_lines) + "\n"


def _format_omission(count: int, noun: str) -> str:
    return f"[{format_count(count, noun)} cut]"
