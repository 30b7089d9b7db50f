"""Enrich facts from git: confirm the commits of threads, and link file writes to commits."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.common.dates import DAY_MS, get_now_ms
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.types import Commit, FileEvent
from unspool.core.git.repository import GitCommit, Repository, RepositoryFinder

_CLOCK_TOLERANCE_MS = 2000
_DEFAULT_CALL_DURATION_MS = 60_000
_MAX_COMMIT_DELAY_MS = 30 * DAY_MS  # between a write and the commit that contains it
_STASH_SUBJECT_PREFIXES = ("WIP on ", "index on ", "untracked files on ")
# A `-m` option whose value is literal, so that the commit's subject must occur in the command.
_LITERAL_MESSAGE_OPTION = re.compile(
    r""" (?:-[a-z]{0,5}m|--message)[ =]?(?:"[^"$`\\]{1,500}"|'[^']{1,500}'(?!\S)|\w)"""
)
_UNCONFIRMED_COMMITS_QUERY = """
    SELECT
        c.log, raw.commit_key(c.item_id, c.position) AS enrichment_key, c.folder, c.sha,
        c.subject, c.command, coalesce(c.ts, 0), c.duration_ms
    FROM (FROM raw.own('raw.commits') WHERE {condition}) c
    WHERE (c.log, enrichment_key) NOT IN (SELECT (log, key) FROM raw.findings)
    ORDER BY c.ts, c.seq, c.position
"""

_get_commit_time = attrgetter("committed_ms")


class _RecordedCommit(Struct):
    """A commit as the transcript records it: one row of `_UNCONFIRMED_COMMITS_QUERY`."""

    log: int
    enrichment_key: str
    directory: str | None
    sha: str | None  # None if the command printed none
    subject: str | None
    command: str | None
    ts: int
    duration_ms: int | None

    @property
    def start_ms(self) -> int:
        """The earliest commit time that the shell call can have produced."""
        return self.ts - _CLOCK_TOLERANCE_MS

    @property
    def end_ms(self) -> int:
        """The latest commit time that the shell call can have produced."""
        duration_ms = _DEFAULT_CALL_DURATION_MS if self.duration_ms is None else self.duration_ms
        return self.ts + duration_ms + _CLOCK_TOLERANCE_MS


class _TimedCommit(NamedTuple):
    timestamp_ms: int
    sha: str
    files: list[str]


def fetch_commit_details(snapshot: FactSnapshot, condition: str) -> None:
    """Add git's details to `snapshot` for the unconfirmed commits that match the SQL `condition`.

    This runs git at most three times for each repository.
    """
    finder = RepositoryFinder()
    records_by_repository: dict[Repository, list[_RecordedCommit]] = defaultdict(list)
    for row in snapshot.fetch_rows(_UNCONFIRMED_COMMITS_QUERY.format(condition=condition)):
        record = _RecordedCommit(*row)
        directory = record.directory
        if not directory or not os.path.isdir(os.path.expanduser(directory)):
            # The commits of a deleted worktree are still in its main checkout.
            directory = snapshot.get_thread(record.log).project_path
        if repository := finder.find_repository(directory):
            records_by_repository[repository].append(record)
    enrichments = []
    for repository, records in records_by_repository.items():
        matches = list(_match_printed_commits(repository, records))
        matches += _match_silent_commits(repository, records, snapshot)
        for record, commit in matches:
            details = {
                "sha": commit.sha,
                "subject": commit.subject,
                "author": commit.author,
                "files": commit.files,
                "parent": commit.parents[0] if commit.parents else None,
            }
            enrichments.append(
                EnrichmentRow(record.log, record.enrichment_key, details, get_now_ms())
            )
    snapshot.add_enrichments(enrichments)


def _match_printed_commits(
    repository: Repository, records: list[_RecordedCommit]
) -> Iterator[tuple[_RecordedCommit, GitCommit]]:
    """Yield each of `records` that has a sha, with its commit in `repository`.

    An unrelated commit can have the same short sha, so the subject or the time must also match.
    """
    commits_by_short_sha: dict[str, list[GitCommit]] = defaultdict(list)
    for commit in repository.fetch_commits(record.sha for record in records if record.sha):
        commits_by_short_sha[commit.sha[:7]].append(commit)
    for record in records:
        if not record.sha:
            continue
        for commit in commits_by_short_sha[record.sha[:7]]:
            is_during_call = record.start_ms <= commit.committed_ms <= record.end_ms
            has_same_subject = commit.subject == record.subject
            if commit.sha.startswith(record.sha) and (has_same_subject or is_during_call):
                yield record, commit


def _match_silent_commits(
    repository: Repository, records: list[_RecordedCommit], snapshot: FactSnapshot
) -> Iterator[tuple[_RecordedCommit, GitCommit]]:
    """Yield each of `records` that has no sha, with the commit that it must have made.

    That commit was made during the call, belongs to no other call, and has its subject in the
    command. If the command has no literal message, it must be the only commit during the call.
    """
    silent_records = [record for record in records if not record.sha]
    if not silent_records:
        return
    attributed_shas = {sha for (sha,) in snapshot.fetch_rows("SELECT sha[:7] FROM commits")}
    commits = repository.fetch_commits_between(
        start_ms=min(record.start_ms for record in silent_records),
        end_ms=max(record.end_ms for record in silent_records),
        include_rewritten=True,
    )
    unattributed = [
        commit
        for commit in reversed(commits)
        if commit.sha[:7] not in attributed_shas
        and not commit.subject.startswith(_STASH_SUBJECT_PREFIXES)
    ]
    unattributed.sort(key=_get_commit_time)
    for record in silent_records:
        command = record.command or ""
        start = bisect_left(unattributed, record.start_ms, key=_get_commit_time)
        end = bisect_right(unattributed, record.end_ms, key=_get_commit_time)
        for index in range(start, end):
            subject = unattributed[index].subject
            if subject and subject in command:
                yield record, unattributed.pop(index)
                break
        else:
            if end - start == 1 and not _LITERAL_MESSAGE_OPTION.search(command):
                yield record, unattributed.pop(start)


def link_writes_to_commits(snapshot: FactSnapshot, writes: list[FileEvent]) -> None:
    """Record in `snapshot` the commit of each of `writes`: the next one that changes its file."""
    finder = RepositoryFinder()
    writes_by_repository: dict[Repository, list[FileEvent]] = defaultdict(list)
    for write in writes:
        if not write.ts or write.commit_sha:
            continue
        if repository := finder.find_repository(os.path.dirname(write.final_path)):
            writes_by_repository[repository].append(write)
    enrichments = []
    for repository, unlinked_writes in writes_by_repository.items():
        commits_by_file = _fetch_commits_by_file(snapshot, finder, repository, unlinked_writes)
        for write in unlinked_writes:
            write_ms = write.ts or 0
            commits = commits_by_file[repository.get_relative_path(write.final_path)]
            index = bisect_left(commits, write_ms, key=attrgetter("timestamp_ms"))
            if index == len(commits):
                continue
            commit = commits[index]
            if commit.timestamp_ms - write_ms <= _MAX_COMMIT_DELAY_MS:
                key = f"file {write.item_id} {write.path}"
                link = {"item_id": write.item_id, "path": write.path, "sha": commit.sha}
                enrichments.append(EnrichmentRow(write.log, key, link, get_now_ms()))
    snapshot.add_enrichments(enrichments)


def _fetch_commits_by_file(
    snapshot: FactSnapshot,
    finder: RepositoryFinder,
    repository: Repository,
    writes: list[FileEvent],
) -> dict[str, list[_TimedCommit]]:
    """Map each relative path to the commits that can contain one of `writes`, oldest first.

    These are the commits on local branches, and those of the writes' sessions, which an amend or a
    squash may have removed from their branch.
    """
    timestamps = [write.ts or 0 for write in writes]
    branch_commits = repository.fetch_commits_between(
        start_ms=min(timestamps),
        end_ms=max(timestamps) + _MAX_COMMIT_DELAY_MS,
        include_rewritten=False,
    )
    # Git truncates to seconds, so a commit is placed at the end of its second.
    commit_by_sha = {
        commit.sha: _TimedCommit(commit.committed_ms + 999, commit.sha, commit.files)
        for commit in branch_commits
    }
    sessions = {snapshot.catalog.get_session(write.thread) for write in writes}
    condition = snapshot.build_thread_condition(
        thread for session in sessions for thread in session.threads
    )
    for fact in snapshot.load_facts(Commit, f"files IS NOT NULL AND {condition}"):
        if finder.find_repository(fact.folder) == repository:
            commit_by_sha[fact.sha] = _TimedCommit(fact.ts or 0, fact.sha, fact.files or [])
    commits_by_file: dict[str, list[_TimedCommit]] = defaultdict(list)
    for commit in sorted(commit_by_sha.values(), key=attrgetter("timestamp_ms")):
        for file in commit.files:
            commits_by_file[file].append(commit)
    return commits_by_file
