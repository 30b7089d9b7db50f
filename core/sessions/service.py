"""Resolve ids and project names, read transcripts, and tag threads."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike

from unspool.core.annotations.changes import AnnotationChange, build_subject, parse_tag
from unspool.core.archive.directory import Archive
from unspool.core.errors import NoSuchSession
from unspool.core.model.thread import Action, Body, Item, Kind, Thread
from unspool.core.sessions.catalog import Session
from unspool.core.sessions.stores import Stores
lazy from unspool.core.sessions.bodies import BodyReader
lazy from unspool.core.sessions.project import (
    Project,
    find_project,
    list_latest_sessions,
    reject_parent_directory,
)
lazy from unspool.core.sessions.transcript import Transcript
lazy from unspool.core.sessions.transcript_loader import (
    load_item_texts,
    load_transcript,
    read_older_version,
)

LATEST = "latest"  # accepted wherever a session id is


class SessionService:
    """Read access to individual sessions. Every front end resolves its arguments here."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    @cached_property
    def bodies(self) -> BodyReader:
        """The reader of item content, which caches decompressed archive frames."""
        return BodyReader(Archive(self._stores.store))

    def resolve_thread(self, thread_id: str, project: str | None = None) -> Thread:
        """Return the thread that `thread_id` names: an id, a unique prefix of one, or `latest`.

        `latest` is the primary thread of the first of `list_latest_sessions(project)`.
        """
        if thread_id.strip().lower() != LATEST:
            return self._stores.get_catalog().resolve_thread(thread_id)
        sessions = self.list_latest_sessions(project)
        if not sessions:
            scope = f"project {project!r}" if project else "the history"
            raise NoSuchSession(f"cannot resolve {LATEST!r}: {scope} has no session yet")
        return sessions[0].primary_thread

    def resolve_project(self, name_or_directory: str | PathLike[str] | None = None) -> Project:
        """Return the one project that `name_or_directory` names; by default the current one.

        Raise `BadInput` if a name matches no project, or more than one.
        """
        return find_project(self._stores.get_catalog(), name_or_directory)

    def validate_project_argument(self, name_or_directory: str) -> None:
        """Raise `BadInput` unless a user's explicit `name_or_directory` selects one project."""
        catalog = self._stores.get_catalog()
        reject_parent_directory(catalog, find_project(catalog, name_or_directory))

    def list_latest_sessions(self, project: str | None = None) -> list[Session]:
        """Return the sessions of `project`, latest first.

        Without `project`, use the project of the current directory, or all sessions if it has none.
        """
        return list_latest_sessions(self._stores.get_catalog(), project)

    def load_transcript(
        self, thread: Thread, with_texts: bool = False, previous: Transcript | None = None
    ) -> Transcript:
        """Load the turns and items of `thread`, including those that it inherited.

        `with_texts` also loads the message texts. Unchanged turns of `previous`, an earlier result
        for the same thread, are reused.
        """
        with self._stores.open_snapshot() as (connection, catalog):
            transcript = load_transcript(
                connection, catalog, catalog.resolve_thread(thread.id), previous
            )
            if with_texts:
                load_item_texts(connection, transcript)
            return transcript

    def load_archived_version(self, thread: Thread, version: int) -> Transcript:
        """Load `thread` from archive `version` of its file, which the agent has since rewritten."""
        log = self._stores.get_catalog().get_logs(thread)[-1]
        return read_older_version(Archive(self._stores.store), thread, log, version)

    def read_body(self, transcript: Transcript, item: Item) -> Body:
        """Read the full content of `item` from the archive."""
        log = transcript.logs[item.log]
        return self.bodies.load_body(log, item.offset, item.block, item.result_offset)

    def read_brief_body(self, transcript: Transcript, item: Item) -> Body:
        """Read only a message's text or a shell command: no output, thinking or injected text."""
        feedback = item.feedback or ""
        if item.kind in (Kind.THINKING, Kind.CONTEXT) or item.action not in (None, Action.SHELL):
            return Body(feedback=feedback)
        return Body(item.text or self.read_body(transcript, item).text, feedback=feedback)

    def read_raw_records(self, transcript: Transcript, item: Item) -> list[bytes]:
        """Read the lines of the agent's file that `item` was parsed from."""
        log = transcript.logs[item.log]
        offsets = (item.offset, item.result_offset)
        return [self.bodies.read_record(log, offset) for offset in offsets if offset is not None]

    def tag_thread(self, thread: Thread, tags: Iterable[str], remove: bool = False) -> None:
        """Set or `remove` tags of the form `key` or `key=value`. They are on disk on return."""
        subject = build_subject(thread)
        changes = []
        for tag in tags:
            key, value = parse_tag(tag)
            changes.append(AnnotationChange(subject, key, value, remove=remove))
        self._stores.write_annotations(changes)
