"""Annotations on threads, turns and items, and the parsing of edits to them.

Tags, names, notes and correction labels are all `Tag` rows, so they share their storage, removal
and undo. The keys of those that are not tags start with `RESERVED_KEY_PREFIX`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from unspool.core.common.text import to_single_line
from unspool.core.errors import BadInput
from unspool.core.model.thread import Item, Tag, Thread, Turn
from unspool.core.readers.registry import get_thread_id

# These keys are stored, and must not change.
RESERVED_KEY_PREFIX = "unspool:"
NAME_KEY = f"{RESERVED_KEY_PREFIX}name"
NOTE_KEY = f"{RESERVED_KEY_PREFIX}note"
# The user's decision whether a prompt is a correction. The value is "yes" or "no".
CORRECTION_LABEL_KEY = f"{RESERVED_KEY_PREFIX}correction"
# Set on a shortened thread id. The value is the full id of the thread that it refers to.
ID_OWNER_KEY = f"{RESERVED_KEY_PREFIX}holder"
# Set on the fingerprint of a correction. The value is the rule that covers the correction.
RETIRED_KEY = f"{RESERVED_KEY_PREFIX}retired"

_KEY_DESCRIPTIONS = {NAME_KEY: "name", NOTE_KEY: "note", RETIRED_KEY: "covering rule"}
_REMOVAL_WORD = re.compile(r"-[^\W\d]")  # `-todo`, but not the value `-1`
_VALID_KEY = re.compile(r"[^\s=\x00-\x1f\x7f-\x9f]{1,80}")


class AnnotationSubject(NamedTuple):
    """The thread, turn or item that an annotation is attached to."""

    kind: str
    id: str
    thread_id: str


class AnnotationChange(NamedTuple):
    """A request to set or remove the annotation `key` on `subject`."""

    subject: AnnotationSubject
    key: str
    value: str | None = None
    remove: bool = False


class AnnotationRow(Tag, frozen=True):
    """An annotation as it is stored and shared.

    A removal is stored as a row with `removed`, so that it overrides older copies on other hosts.
    """

    removed: bool = False
    host: str = ""

    @property
    def primary_key(self) -> tuple[str, str, str]:
        """The fields that identify the annotation across all of its revisions."""
        return self.subject_kind, self.subject_id, self.key

    def to_tag(self) -> Tag:
        """Return the annotation without `removed` and `host`."""
        return Tag(
            subject_kind=self.subject_kind,
            subject_id=self.subject_id,
            key=self.key,
            value=self.value,
            thread_id=self.thread_id,
            author=self.author,
            ts=self.ts,
        )


def resolve_annotations(rows: Iterable[AnnotationRow]) -> list[Tag]:
    """Merge the `rows` of several hosts. The latest row wins, and then the lowest host id."""
    by_host = sorted(rows, key=lambda row: row.host, reverse=True)
    latest_rows = {row.primary_key: row for row in sorted(by_host, key=lambda row: row.ts)}
    annotations = [row.to_tag() for row in latest_rows.values() if not row.removed]
    return sorted(annotations, key=lambda annotation: (annotation.ts, annotation.key))


def get_forgotten_thread_ids(log_names: Iterable[str], rows: Iterable[AnnotationRow]) -> set[str]:
    """Return the thread ids of the forgotten `log_names`, with their shortened ids in `rows`."""
    full_ids = set(map(get_thread_id, log_names))
    short_ids = {
        row.subject_id for row in rows if row.key == ID_OWNER_KEY and row.value in full_ids
    }
    return full_ids | short_ids


def build_subject(thread: Thread, part: Turn | Item | None = None) -> AnnotationSubject:
    """Return the subject for `part` of `thread`, or for `thread` itself if `part` is None."""
    if part is None:
        return AnnotationSubject(kind="thread", id=thread.id, thread_id=thread.id)
    kind = "turn" if isinstance(part, Turn) else "item"
    return AnnotationSubject(kind=kind, id=part.id, thread_id=thread.id)


def get_tag_subject(tag: Tag) -> AnnotationSubject:
    """Return the subject that `tag` is attached to."""
    return AnnotationSubject(tag.subject_kind, tag.subject_id, tag.thread_id or "")


def apply_thread_names(threads: list[Thread], annotations: list[Tag]) -> list[Thread]:
    """Return `threads` with the title and label of each renamed thread set to the user's name."""
    names = {
        annotation.subject_id: to_single_line(annotation.value or "")
        for annotation in annotations
        if annotation.key == NAME_KEY
    }
    return [
        replace(thread, title=names[thread.id], label=names[thread.id], named=True)
        if thread.id in names
        else thread
        for thread in threads
    ]


def parse_tag(text: str) -> tuple[str, str | None]:
    """Parse `key` or `key=value`. The key is case-folded and loses a leading `#`."""
    valid_text = text.encode(errors="replace").decode()  # SQLite rejects lone surrogates
    key, _, value = valid_text.partition("=")
    key = key.strip().casefold().removeprefix("#")
    if not _VALID_KEY.fullmatch(key) or key.startswith((RESERVED_KEY_PREFIX, "-")):
        raise BadInput(
            f"{text!r} is not a tag; expected key or key=value, with no space in the key"
        )
    return key, value.strip() or None


def parse_tag_changes(
    text: str, subject_groups: Iterable[list[AnnotationSubject]]
) -> list[AnnotationChange]:
    """Parse a line such as `bug -todo owner=the api team` into changes for `subject_groups`.

    A tag is added to the first subject of each group, and removed from all of its subjects.
    """
    edits = [
        (term.startswith("-"), parse_tag(term.removeprefix("-"))) for term in _split_tag_terms(text)
    ]
    changes = []
    for subjects in subject_groups:
        for is_removal, (key, value) in edits:
            affected_subjects = subjects if is_removal else subjects[:1]
            for subject in affected_subjects:
                changes.append(AnnotationChange(subject, key, value, remove=is_removal))
    return changes


def _split_tag_terms(text: str) -> list[str]:
    """Split `text` at spaces, but extend a value up to the next `key=value` or `-key`."""
    terms: list[str] = []
    for word in text.split():
        if terms and "=" in terms[-1] and "=" not in word and not _REMOVAL_WORD.match(word):
            terms[-1] += f" {word}"
        else:
            terms.append(word)
    return terms


def build_text_change(subject: AnnotationSubject, key: str, text: str) -> AnnotationChange:
    """Return the change that sets a name, note or rule to `text`, or removes it if it is blank."""
    text = text.strip()
    return AnnotationChange(subject, key, text or None, remove=not text)


def complete_tag_input(text: str, all_tags: list[Tag], subject_tags: list[Tag]) -> list[str]:
    """Return `text` with each completion of its last word, the most frequent tag first.

    A word that starts with `-` is completed from `subject_tags`, and any other from `all_tags`.
    """
    word = text.rpartition(" ")[2]
    if not word:
        return []
    if word.startswith("-"):
        candidates = [f"-{tag.key}" for tag in subject_tags]
    elif "=" in word:
        candidates = [str(tag) for tag in all_tags]
    else:
        candidates = [tag.key for tag in all_tags]
    return [
        text.removesuffix(word) + candidate
        for candidate, _ in Counter(candidates).most_common()
        if candidate.startswith(word) and candidate != word
    ]


def describe_undo(changes: list[AnnotationChange]) -> str:
    """Describe in one sentence the `changes` that an undo has applied."""
    sentence = ", ".join(dict.fromkeys(map(_describe_undo_change, changes)))
    return f"{sentence[:1].upper()}{sentence[1:]}."


def _describe_undo_change(change: AnnotationChange) -> str:
    if change.key == CORRECTION_LABEL_KEY:
        return "restored the previous correction label"
    description = _KEY_DESCRIPTIONS.get(change.key, f"tag {change.key}")
    return f"removed the {description}" if change.remove else f"restored the {description}"
