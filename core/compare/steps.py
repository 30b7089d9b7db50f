"""Convert a transcript to steps, which do not depend on the agent or the working directory."""

import posixpath
from collections.abc import Hashable

from msgspec import Struct

from unspool.core.extractors.programs import parse_programs
from unspool.core.model.thread import Action, Item, Kind
from unspool.core.sessions.transcript import Transcript, TranscriptTurn

FILE_CHANGE_ACTIONS = frozenset({Action.EDIT, Action.WRITE})

_IGNORED_KINDS = frozenset({Kind.THINKING, Kind.CONTEXT, Kind.NOTICE})


class Step(Struct, gc=False):
    """A message or a tool call, with the keys that the alignment matches it by."""

    item: Item
    turn: TranscriptTurn
    starts_turn: bool
    inherited: bool
    category: str  # the kind of a message, or the action of a tool call
    subject: str  # the item's paths if it has any, otherwise its summary

    def get_content_key(self) -> tuple[str, str, int]:
        """Return a key that is equal for identical messages or identical calls."""
        return self.category, self.subject, self.item.digest

    def get_subject_key(self) -> Hashable:
        """Return a key that is equal for calls on one subject, such as two edits of one file."""
        if self.subject:
            return self.category, self.subject
        return self.get_content_key()

    def get_similarity_key(self) -> Hashable:
        """Return a key that is equal for steps similar enough to display side by side."""
        item = self.item
        if item.action is Action.SHELL:
            programs = parse_programs(item.summary)
            return self.category, programs[0] if programs else None
        if item.action in (Action.MCP, Action.OTHER):
            return self.category, item.tool
        if item.action in FILE_CHANGE_ACTIONS or item.action is Action.READ:
            return self.category, posixpath.basename(self.subject)
        if item.kind is Kind.SLASH:
            return self.category, self.subject.partition(" ")[0]
        return self.category, None


def build_steps(transcript: Transcript) -> list[Step]:
    """Return the messages and tool calls of `transcript` as steps, in order."""
    thread = transcript.thread
    # A fork can inherit its history by referring to its parent's log, instead of copying it.
    referenced_logs = {key for key, log in transcript.logs.items() if log.name not in thread.logs}
    steps = []
    for turn in transcript.turns:
        items = [
            item for item in turn.items if item.kind not in _IGNORED_KINDS and not item.wrapper
        ]
        for index, item in enumerate(items):
            step = Step(
                item=item,
                turn=turn,
                starts_turn=index == 0,
                inherited=item.copied or item.log in referenced_logs,
                category=_get_category(item),
                subject="\n".join(list_relative_paths(item, thread.cwd)) or item.summary,
            )
            steps.append(step)
    return steps


def list_own_items(transcript: Transcript) -> list[Item]:
    """Return the messages and tool calls of `transcript` that its thread did not inherit."""
    steps = build_steps(transcript)
    return [step.item for step in steps if not step.inherited and not step.turn.inherited]


def list_relative_paths(item: Item, cwd: str | None) -> list[str]:
    """Return the paths of the tool call `item`. Paths inside `cwd` are made relative to it."""
    if not item.path:
        return []
    prefix = (cwd or ".").replace("\\", "/").rstrip("/") + "/"
    paths = item.path.replace("\\", "/").split("\n")
    return [posixpath.normpath(path).removeprefix(prefix) for path in paths]


def normalize_action(item: Item) -> Action:
    """Return the action of `item`, with a write counted as an edit.

    Some agents create a file with a write tool, and others with a patch.
    """
    if item.action in FILE_CHANGE_ACTIONS:
        return Action.EDIT
    return item.action or Action.OTHER


def _get_category(item: Item) -> str:
    if item.kind is Kind.TOOL:
        return normalize_action(item)
    if item.kind is Kind.TASK:
        return Kind.PROMPT
    return item.kind
