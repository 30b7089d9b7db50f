"""Resolution of which log owns a record that occurs in several logs, as after a fork.

The result depends only on the logs' contents, and not on the order in which they were synced.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.manifest import CachedLog, Ownership
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.model.thread import Edge

_INFINITY = 2**62  # greater than any line number or timestamp


class _Candidate(NamedTuple):
    """A `RecordClaim` whose key occurs in several logs, with its response's output tokens."""

    key: int
    log: int
    line: int
    ts: int | None
    response: bool
    copied: bool
    producer: str | None
    weak: bool
    output_tokens: int | None


class _Rank(NamedTuple):
    """The sort key of a candidate. The lowest is the owner."""

    is_inherited: bool  # an ancestor, or the producer that the record names, has the record too
    is_marked_as_copy: bool
    log_created: int
    ts: int
    first_unique_ts: int  # of the log's first unshared record
    log_name: str

    def has_same_evidence(self, other: _Rank) -> bool:
        """Return whether only the last two fields, which are tie-breakers, can differ."""
        return self[:-2] == other[:-2]


def find_connected_logs(connection: Connection, log_keys: set[int]) -> set[int]:
    """Return `log_keys` and all logs that share records with them, directly or transitively."""
    connected_keys = set(log_keys)
    frontier = log_keys
    while frontier:
        query = f"""
            SELECT DISTINCT log FROM raw.claims
            WHERE key IN (SELECT key FROM raw.claims WHERE {build_log_condition(frontier)})
        """
        frontier = {key for (key,) in connection.execute(query).fetchall()} - connected_keys
        connected_keys |= frontier
    return connected_keys


def resolve_ownership(
    connection: Connection, logs: dict[int, CachedLog], affected_keys: set[int]
) -> None:
    """Set `ownership` on the `logs` whose key is in `affected_keys`."""
    candidates = _load_candidates(connection, affected_keys)
    candidate_log_keys = {candidate.log for candidate in candidates}
    resolver = _OwnershipResolver(logs, _load_first_unique_times(connection, candidate_log_keys))
    for _, record_candidates in groupby(candidates, key=lambda candidate: candidate.key):
        resolver.resolve_record(list(record_candidates))

    query = f"""
        SELECT log, list(line ORDER BY line, response),
            list(response ORDER BY line, response), list(copied ORDER BY line, response)
        FROM raw.claims WHERE {build_log_condition(affected_keys)} GROUP BY log
    """
    claim_columns = {key: columns for key, *columns in connection.execute(query).fetchall()}
    for key in affected_keys:
        claims = zip(*claim_columns.get(key, ()), strict=True)
        logs[key].ownership = resolver.results[key].build_ownership(claims, logs[key])


def _load_candidates(connection: Connection, log_keys: set[int]) -> list[_Candidate]:
    """Return all claims on the records that `log_keys` share with any log, sorted by record."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE shared_keys AS
        SELECT key FROM raw.claims
        WHERE key IN (SELECT key FROM raw.claims WHERE {build_log_condition(log_keys)})
        GROUP BY key HAVING min(log) < max(log)
    """)
    rows = connection.execute("""
        SELECT
            key, log, line, c.ts, response, c.copied, producer, weak,
            if(response, output_tokens, NULL)
        FROM raw.claims c SEMI JOIN shared_keys USING (key)
        LEFT JOIN raw.responses USING (log, line)
        ORDER BY key, log, line, response
    """).fetchall()
    return [_Candidate(*row) for row in rows]


def _load_first_unique_times(connection: Connection, log_keys: set[int]) -> dict[int, int]:
    """Return, by log key, the time of the log's first record that no other log has."""
    if not log_keys:
        return {}
    query = f"""
        SELECT log, min(ts) FROM (
            SELECT min(log) AS log, min(ts) AS ts FROM raw.claims
            WHERE key IN (SELECT key FROM raw.claims WHERE {build_log_condition(log_keys)})
            GROUP BY key HAVING min(log) = max(log)
        ) WHERE ts IS NOT NULL GROUP BY log
    """
    return dict(connection.execute(query).fetchall())


class _Copy(NamedTuple):
    """The origin of a record that another log owns."""

    owner_name: str
    has_new_timestamp: bool
    is_ambiguous: bool


class _OwnershipResult:
    """The outcomes of all shared records of one log."""

    def __init__(self) -> None:
        self.copies: dict[tuple[int, bool], _Copy] = {}  # by the claim's `line` and `response`
        self.output_token_overrides: dict[int, int] = {}  # by line
        self.copied_until = 0  # a line that is certainly in the copied prefix

    def build_ownership(
        self, claims: Iterable[tuple[int, bool, bool]], log: CachedLog
    ) -> Ownership:
        """Find the end of the log's copied prefix from its `(line, response, copied)` `claims`.

        The prefix ends with the last copy that precedes the log's first own response. After that
        response, only individual responses can be copies.
        """
        ownership = Ownership(raised=self.output_token_overrides)
        last_copy = None
        has_own_response = False
        for line, is_response, is_marked_as_copy in claims:
            copy = self.copies.get((line, is_response))
            if has_own_response:
                if copy and is_response:
                    ownership.lost.append(line)
            elif is_marked_as_copy or copy or line <= self.copied_until:
                ownership.own_from = _INFINITY
                last_copy = copy or last_copy
            else:
                ownership.own_from = min(ownership.own_from, line)
                has_own_response = is_response
        ownership.own_from = min(ownership.own_from, log.next_line)
        if last_copy:
            ownership.copied_from = last_copy.owner_name
            ownership.rewritten = last_copy.has_new_timestamp
            ownership.ambiguous = last_copy.is_ambiguous
        return ownership


class _OwnershipResolver:
    """Selects the owner of each shared record, and collects the outcomes in `results`."""

    def __init__(self, logs: dict[int, CachedLog], first_unique_times: dict[int, int]) -> None:
        self.results: dict[int, _OwnershipResult] = defaultdict(_OwnershipResult)  # by log key
        self._logs = logs
        self._first_unique_times = first_unique_times
        self._parent_ids = {log.metadata.thread_id: log.metadata.parent_id for log in logs.values()}
        self._ancestor_ids: dict[int, set[str]] = {}

    def resolve_record(self, candidates: list[_Candidate]) -> None:
        """Select the owner among the `candidates` for one record, and mark the others as copies."""
        thread_ids = {self._logs[candidate.log].metadata.thread_id for candidate in candidates}
        ranks = {candidate: self._rank_candidate(candidate, thread_ids) for candidate in candidates}
        ranked_candidates = sorted(candidates, key=ranks.__getitem__)
        best = ranked_candidates[0]
        # A copy can have the final token count of a response whose original has a partial one.
        max_output_tokens = max(candidate.output_tokens or 0 for candidate in candidates)
        if best.response and max_output_tokens > (best.output_tokens or 0):
            self.results[best.log].output_token_overrides[best.line] = max_output_tokens
        for candidate in ranked_candidates[1:]:
            owner = self._find_weak_owner(candidate, ranked_candidates) if candidate.weak else best
            if candidate.log == owner.log:
                continue
            result = self.results[candidate.log]
            result.copies[candidate.line, candidate.response] = _Copy(
                owner_name=self._logs[owner.log].name,
                has_new_timestamp=candidate.ts != owner.ts,
                is_ambiguous=ranks[candidate].has_same_evidence(ranks[owner]),
            )
            if candidate.weak:  # earlier lines are copies too, even if the parent lacks them now
                result.copied_until = max(result.copied_until, candidate.line)

    def _find_weak_owner(
        self, candidate: _Candidate, ranked_candidates: list[_Candidate]
    ) -> _Candidate:
        """Return the owner of a record with a weak key, which can be `candidate` itself.

        Weak keys can collide, so a match proves a copy only if the record is marked as one, or if
        the log is a fork and the other log is in its lineage.
        """
        if candidate.copied:
            return ranked_candidates[0]
        if self._logs[candidate.log].metadata.edge not in (Edge.FORK, Edge.SUBAGENT_FORK):
            return candidate
        lineage_ids = self._get_lineage_ids(candidate.log)
        return next(
            other
            for other in ranked_candidates
            if not lineage_ids.isdisjoint(self._get_lineage_ids(other.log))
        )

    def _rank_candidate(self, candidate: _Candidate, thread_ids: set[str | None]) -> _Rank:
        """Rank `candidate`. `thread_ids` are the threads that have the same record."""
        log = self._logs[candidate.log]
        ancestor_has_record = not thread_ids.isdisjoint(self._get_ancestor_ids(candidate.log))
        producer_has_record = candidate.producer is not None and candidate.producer in thread_ids
        # Other logs can start with a copied record, whose time is not the log's creation time.
        has_creation_time = log.metadata.subagent or candidate.weak
        return _Rank(
            is_inherited=ancestor_has_record or producer_has_record,
            is_marked_as_copy=candidate.copied,
            log_created=(log.metadata.created or _INFINITY) if has_creation_time else 0,
            ts=candidate.ts or _INFINITY,
            first_unique_ts=self._first_unique_times.get(candidate.log, 0),
            log_name=log.name,
        )

    def _get_lineage_ids(self, log_key: int) -> set[str]:
        """Return the thread ids of a log and its ancestors."""
        return self._get_ancestor_ids(log_key) | {self._logs[log_key].metadata.thread_id or ""}

    def _get_ancestor_ids(self, log_key: int) -> set[str]:
        if log_key not in self._ancestor_ids:
            ancestor_ids = set()
            parent_id = self._logs[log_key].metadata.parent_id
            while parent_id and parent_id not in ancestor_ids:
                ancestor_ids.add(parent_id)
                parent_id = self._parent_ids.get(parent_id)
            self._ancestor_ids[log_key] = ancestor_ids
        return self._ancestor_ids[log_key]
