"""The in-memory view of one committed manifest: sessions, threads and their annotations."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise, starmap
from pathlib import Path

from msgspec.structs import replace

from unspool.core.annotations.changes import (
    CORRECTION_LABEL_KEY,
    ID_OWNER_KEY,
    NOTE_KEY,
    RESERVED_KEY_PREFIX,
    AnnotationChange,
    AnnotationSubject,
    apply_thread_names,
    build_subject,
    parse_tag,
)
from unspool.core.cache.manifest import CachedLog, Manifest
from unspool.core.common.dates import get_now_ms
from unspool.core.common.text import to_single_line
from unspool.core.errors import AmbiguousId, NoSuchSession
from unspool.core.model.llm import ThreadSummary
from unspool.core.model.thread import Badges, Item, Tag, Thread, Totals
lazy from unspool.core.common.id_prefixes import find_by_id_prefix
lazy from unspool.core.readers.registry import strip_id_prefix
lazy from unspool.core.secrets.masking import mask_value

_MAX_LIVE_IDLE_MS = 120_000
_MIN_SHORT_ID_CHARS = 8
_MAX_LISTED_MATCHES = 8


class Session:
    """A lineage: a root thread, its forks and continuations, and their sub-agents."""

    def __init__(self, threads: list[Thread], tags: list[Tag]) -> None:
        self.threads = sorted(threads, key=lambda thread: (thread.started or 0, thread.id))
        self.tags = tags
        self.id = threads[0].lineage_id
        # The thread that represents the session when it is sorted, opened or resumed: the most
        # recently active one, and a sub-agent or helper only if there is no other.
        self.primary_thread = max(threads, key=_get_primary_thread_rank)

    @property
    def main_threads(self) -> list[Thread]:
        """The threads that the user took part in: `primary_thread` and all but the sub-agents."""
        return [
            thread
            for thread in self.threads
            if not thread.subagent or thread is self.primary_thread
        ]

    @cached_property
    def totals(self) -> Totals:
        """The sum of the totals of all threads."""
        return sum((thread.totals for thread in self.threads), Totals())

    @cached_property
    def badges(self) -> Badges:
        """The combined badges of all threads, except for the task lists of sub-agents."""
        badges = Badges()
        for thread in self.threads:
            if thread.subagent and thread is not self.primary_thread:
                badges += replace(thread.badges, tasks=None)
            else:
                badges += thread.badges
        return badges

    @property
    def turn_count(self) -> int:
        """The number of turns in `main_threads`."""
        return sum(thread.totals.turns for thread in self.main_threads)

    @property
    def fork_count(self) -> int:
        """The number of forks and continuations."""
        return max(0, sum(not thread.subagent for thread in self.threads) - 1)

    @property
    def subagent_count(self) -> int:
        """The number of sub-agents, excluding helper threads."""
        return sum(thread.subagent and not thread.helper for thread in self.threads)

    @property
    def size(self) -> int:
        """The size of all transcripts, in bytes."""
        return sum(thread.size for thread in self.threads)

    @property
    def is_live(self) -> bool:
        """Whether any thread was active in the last two minutes."""
        return any(map(is_live, self.threads))

    def walk_tree(self, with_helpers: bool = True) -> Iterator[tuple[Thread, list[bool]]]:
        """Yield the threads depth first, each with the flags needed to draw its tree guides.

        There is one flag for each level below the root, and it is true if the thread or its
        ancestor at that level is a last child. Helper threads follow their siblings.
        """
        thread_ids = {thread.id for thread in self.threads}
        children_by_parent: dict[str | None, list[Thread]] = defaultdict(list)
        for thread in sorted(self.threads, key=lambda thread: thread.helper):
            if with_helpers or not thread.helper:
                parent_id = thread.parent_id if thread.parent_id in thread_ids else None
                children_by_parent[parent_id].append(thread)
        stack: list[tuple[Thread, list[bool]]] = [
            (root, []) for root in reversed(children_by_parent[None])
        ]
        while stack:
            thread, last_child_flags = stack.pop()
            yield thread, last_child_flags
            children = children_by_parent[thread.id]
            for child in reversed(children):
                stack.append((child, [*last_child_flags, child is children[-1]]))


def _get_primary_thread_rank(thread: Thread) -> tuple[bool, bool, int, int, str]:
    return not thread.helper, not thread.subagent, thread.ended or 0, -thread.depth, thread.id


def is_live(thread: Thread) -> bool:
    """Return whether `thread` still has its file and was active in the last two minutes."""
    return not thread.gone and get_now_ms() - (thread.ended or 0) < _MAX_LIVE_IDLE_MS


class Catalog:
    """An immutable index of the threads in a manifest that are within `window_days`."""

    def __init__(
        self, manifest: Manifest, annotations: list[Tag], summaries: dict[str, ThreadSummary]
    ) -> None:
        """`annotations` are tags, names, notes and labels. `summaries` are keyed by thread id."""
        self.manifest = manifest
        self.annotations = annotations
        self.summaries = summaries
        self.tags = [tag for tag in annotations if not tag.key.startswith(RESERVED_KEY_PREFIX)]
        self.threads = {
            thread.id: thread
            for thread in apply_thread_names(manifest.threads, annotations)
            if thread.in_window
        }
        self._annotation_values = {
            (annotation.subject_kind, annotation.subject_id, annotation.key): annotation.value
            for annotation in annotations
        }
        self._tags_by_thread_id: dict[str | None, list[Tag]] = defaultdict(list)
        self._tags_by_subject: dict[tuple[str, str], list[Tag]] = defaultdict(list)
        for tag in self.tags:
            self._tags_by_thread_id[tag.thread_id].append(tag)
            self._tags_by_subject[tag.subject_kind, tag.subject_id].append(tag)

    # Sessions and threads

    @cached_property
    def _session_by_id(self) -> dict[str, Session]:
        threads_by_lineage: dict[str, list[Thread]] = defaultdict(list)
        for thread in self.threads.values():
            threads_by_lineage[thread.lineage_id].append(thread)
        sessions = {}
        for lineage_id, threads in threads_by_lineage.items():
            tags = [tag for thread in threads for tag in self.get_thread_tags(thread)]
            sessions[lineage_id] = Session(threads, tags)
        return sessions

    @cached_property
    def sessions(self) -> list[Session]:
        """All sessions, most recently active first, except those with only helper threads."""
        return sorted(
            (
                session
                for session in self._session_by_id.values()
                if not session.primary_thread.helper
            ),
            key=lambda session: (-(session.primary_thread.ended or 0), session.id),
        )

    @cached_property
    def by_log(self) -> dict[int, tuple[Thread, CachedLog]]:
        """Each parsed log with its thread, by log key."""
        return {
            log.key: (thread, log)
            for thread in self.threads.values()
            for log in self.get_logs(thread)
            if log.version
        }

    @property
    def projects(self) -> list[str]:
        """The names of all projects, sorted."""
        return sorted({thread.project for thread in self.threads.values()} - {""})

    @cached_property
    def short_ids(self) -> dict[str, str]:
        """The shortest unique prefix of each thread id, with at least eight characters."""
        thread_ids = sorted(self.threads, key=str.casefold)
        # In sorted order, an id shares its longest prefix with one of its two neighbours.
        common_lengths = [0, *starmap(_count_common_prefix, pairwise(thread_ids)), 0]
        short_ids = {}
        for index, thread_id in enumerate(thread_ids):
            unique_length = max(common_lengths[index], common_lengths[index + 1]) + 1
            short_ids[thread_id] = thread_id[: max(_MIN_SHORT_ID_CHARS, unique_length)]
        return short_ids

    def get_logs(self, thread: Thread) -> list[CachedLog]:
        """Return the logs of `thread`, oldest first."""
        return [self.manifest.logs[name] for name in thread.logs]

    def get_session(self, thread: Thread) -> Session:
        """Return the session that contains `thread`."""
        return self._session_by_id[thread.lineage_id]

    def list_with_subagents(self, thread: Thread) -> list[Thread]:
        """Return `thread` and its direct and indirect sub-agents."""
        thread_by_id = {thread.id: thread}
        for member, _ in self.get_session(thread).walk_tree():
            if member.subagent and member.parent_id in thread_by_id:
                thread_by_id[member.id] = member
        return list(thread_by_id.values())

    def get_gist(self, thread: Thread) -> str | None:
        """Return the one-line summary that a language model wrote for `thread`, if there is one."""
        summary = self.summaries.get(thread.id)
        return summary.gist if summary else None

    def list_issues(self, session: Session) -> list[str]:
        """Return the distinct ids of the issues that are linked to `session`."""
        issue_lists = (self.manifest.issues.get(thread.id, ()) for thread in session.threads)
        return list(dict.fromkeys(issue for issues in issue_lists for issue in issues))

    def copy_masked(self, *threads: Thread) -> Catalog:
        """Return a catalog of only the sessions of `threads`, with all secrets masked."""
        members = {
            member.id: member for thread in threads for member in self.get_session(thread).threads
        }
        manifest = replace(self.manifest, threads=mask_value(list(members.values())))
        summaries = {key: self.summaries[key] for key in members.keys() & self.summaries.keys()}
        return Catalog(manifest, mask_value(self.annotations), mask_value(summaries))

    # Lookup

    def resolve_thread(self, prefix: str) -> Thread:
        """Return the thread whose id is `prefix`, or the only one whose id starts with it.

        Raise `NoSuchSession` if there is none, and `AmbiguousId` if there are several.
        """
        if thread := self.threads.get(prefix):
            return thread
        bare_prefix = strip_id_prefix(prefix.strip())
        matches = find_by_id_prefix(bare_prefix, self.threads.items())
        if not matches:  # it can be the id of a session whose root thread was never archived
            candidates = ((session.id, session.primary_thread) for session in self.sessions)
            matches = find_by_id_prefix(bare_prefix, candidates)
        if not matches:
            raise NoSuchSession(
                f"cannot find the session: no session has an id that begins with {prefix!r}; "
                "`unspool sessions` lists the ids"
            )
        if len(matches) > 1:
            listing = "".join(
                f"\n  {thread.id}  {to_single_line(thread.title, 60)}"
                for thread in matches[:_MAX_LISTED_MATCHES]
            )
            raise AmbiguousId(
                f"cannot select a session: {len(matches)} sessions begin with {prefix!r}; "
                f"use a longer prefix:{listing}"
            )
        return matches[0]

    def resolve_thread_by_path(self, file: Path) -> Thread:
        """Return the thread whose transcript is `file`, or raise `NoSuchSession`."""
        path = file.resolve()
        sources = self.manifest.sources
        for thread, log in self.by_log.values():
            for location in log.locations:
                if Path(sources[location.source_id].root, location.path) == path:
                    return thread
        raise NoSuchSession(f"cannot find the session: {file} is not a transcript in any source")

    def find_thread_in_row(self, row: Mapping[str, object]) -> Thread | None:
        """Return the thread whose id is in the `thread_id` column of `row`, or in any other."""
        for value in (row.get("thread_id"), *row.values()):
            if isinstance(value, str) and value in self.threads:
                return self.threads[value]
        return None

    # Hosts

    @cached_property
    def hosts(self) -> dict[str, str]:
        """The display name of each host, by id: its hostname if that is unique, else its id."""
        hostnames = {source.host_id: source.hostname for source in self.manifest.sources.values()}
        name_counts = Counter(hostnames.values())
        return {
            host_id: hostname if hostname and name_counts[hostname] == 1 else host_id
            for host_id, hostname in hostnames.items()
        }

    def get_host(self, thread: Thread) -> str:
        """Return the display name of the host that `thread` was read from."""
        return self.hosts[self.manifest.sources[thread.source_id].host_id]

    def format_host(self, thread: Thread) -> str:
        """Return the host label for `thread`, or "" if the history has only the local host."""
        if not thread.elsewhere and len(self.hosts) <= 1:
            return ""
        return to_single_line(self.get_host(thread), 24)

    # Annotations

    def get_thread_tags(self, thread: Thread) -> list[Tag]:
        """Return the tags on `thread` and on its turns and items."""
        return self._tags_by_thread_id.get(thread.id, [])

    def get_subject_tags(self, kind: str, subject_id: str) -> list[Tag]:
        """Return the tags on one thread, turn or item."""
        return self._tags_by_subject.get((kind, subject_id), [])

    def get_note(self, kind: str, subject_id: str) -> str | None:
        """Return the user's note on one thread, turn or item."""
        return self._annotation_values.get((kind, subject_id, NOTE_KEY))

    def is_correction(self, item: Item) -> bool:
        """Return whether `item` is a correction. The user's label overrides a detected signal."""
        if user_label := self._annotation_values.get(("item", item.id, CORRECTION_LABEL_KEY)):
            return user_label == "yes"
        return item.signal is not None

    def build_toggle_changes(
        self, text: str, groups: list[list[AnnotationSubject]]
    ) -> list[AnnotationChange]:
        """Return the changes that toggle the tag `text`, which is `key` or `key=value`.

        If each of `groups` has the tag on some subject, it is removed from all subjects. Otherwise
        it is added to the first subject of each group that lacks it.
        """
        key, value = parse_tag(text)

        def has_tag(subject: AnnotationSubject) -> bool:
            # The default is not None, because None is the value of a tag without `=value`.
            return self._annotation_values.get((subject.kind, subject.id, key), False) == value

        untagged_groups = [group for group in groups if not any(map(has_tag, group))]
        if untagged_groups:
            return [AnnotationChange(group[0], key, value) for group in untagged_groups]
        subjects = (subject for group in groups for subject in group)
        return [AnnotationChange(subject, key, remove=True) for subject in subjects]

    def build_id_pin_changes(self, changes: list[AnnotationChange]) -> list[AnnotationChange]:
        """Return the changes that bind the shortened id of each thread in `changes` to that thread.

        Without them, an older thread with the same shortened id could be synced later and take over
        both the id and its annotations.
        """
        full_id_by_subject = {}
        for change in changes:
            if thread := self.threads.get(change.subject.thread_id):
                full_id = self.get_logs(thread)[0].metadata.thread_id
                full_id_by_subject[build_subject(thread)] = full_id
        return [
            AnnotationChange(subject, ID_OWNER_KEY, full_id)
            for subject, full_id in full_id_by_subject.items()
            if full_id != subject.id
        ]


def _count_common_prefix(first: str, second: str) -> int:
    """Return the length of the common prefix of `first` and `second`, ignoring case."""
    for index, (left, right) in enumerate(zip(first.casefold(), second.casefold(), strict=False)):
        if left != right:
            return index
    return min(len(first), len(second))
