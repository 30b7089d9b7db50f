"""Load the user's corrections of an agent, and group those that recur."""

from msgspec import Struct

from unspool.core.annotations.changes import (
    RETIRED_KEY,
    AnnotationChange,
    AnnotationSubject,
    build_text_change,
    get_tag_subject,
)
from unspool.core.common.dates import DAY_MS, format_iso_timestamp, get_now_ms
from unspool.core.common.id_prefixes import resolve_id_prefix
from unspool.core.common.json_values import Record
from unspool.core.facts.correction_groups import compute_fingerprint, group_similar_texts
from unspool.core.model.thread import Tag, Thread
from unspool.core.sessions.catalog import Catalog
lazy from unspool.core.facts.query import FactSnapshot

_RECURRENCE_DAYS = 90


class Correction(Struct):
    """A prompt that corrects the agent, or the reason that the user gave for refusing a tool."""

    thread: Thread
    log: int
    seq: int
    item_id: str
    ts: int | None
    text: str
    signal: str  # the name of the rule that detected it
    preceded_by: str  # the agent's last action before it


class CorrectionGroup(Struct):
    """Corrections with nearly the same text."""

    corrections: list[Correction]  # latest first
    retirements: list[Tag] = []  # annotations that name a rule which now covers the group

    @property
    def latest(self) -> Correction:
        """The most recent correction."""
        return self.corrections[0]

    @property
    def rule(self) -> str | None:
        """The rule that retired the group, or None if it is active."""
        return self.retirements[-1].value if self.retirements else None

    @property
    def recent_count(self) -> int:
        """The number of corrections in the last 90 days."""
        start_ms = get_now_ms() - _RECURRENCE_DAYS * DAY_MS
        return sum((correction.ts or 0) >= start_ms for correction in self.corrections)

    @property
    def is_recurring(self) -> bool:
        """Whether the group is active and has at least two recent corrections."""
        return self.recent_count >= 2 and not self.retirements

    @property
    def subject(self) -> AnnotationSubject:
        """The group's identity: its oldest text's fingerprint, which is stable as it grows."""
        oldest = self.corrections[-1]
        return AnnotationSubject("correction", compute_fingerprint(oldest.text), oldest.thread.id)

    def build_retire_changes(self, rule: str) -> list[AnnotationChange]:
        """Return the changes that retire the group with `rule`, or reactivate it if that is ""."""
        subjects = [get_tag_subject(tag) for tag in self.retirements] or [self.subject]
        return [build_text_change(subject, RETIRED_KEY, rule) for subject in subjects]


def load_corrections(
    snapshot: FactSnapshot, condition: str = "true", **parameters: object
) -> list[Correction]:
    """Return the corrections that match the SQL `condition`, latest first.

    In `condition`, `ts` is in milliseconds and `$name` refers to one of `parameters`.
    """
    query = f"""
        FROM (
            SELECT log, seq, item_id, epoch_ms(ts) AS ts, text, signal, preceded_by FROM corrections
        )
        WHERE {condition} ORDER BY ts DESC, log, seq DESC
    """
    rows = snapshot.fetch_rows(query, **parameters)
    return [Correction(snapshot.get_thread(row[0]), *row) for row in rows]


def group_corrections(corrections: list[Correction], catalog: Catalog) -> list[CorrectionGroup]:
    """Group `corrections`, which are latest first. Recurring groups come first and retired last."""
    oldest_first = corrections[::-1]
    retirement_by_fingerprint = {
        annotation.subject_id: annotation
        for annotation in catalog.annotations
        if annotation.key == RETIRED_KEY
    }
    groups = []
    for indexes in group_similar_texts([correction.text for correction in oldest_first]):
        group = CorrectionGroup([oldest_first[index] for index in reversed(indexes)])
        if retirement_by_fingerprint:
            fingerprints = {compute_fingerprint(member.text) for member in group.corrections}
            for fingerprint in sorted(fingerprints & retirement_by_fingerprint.keys()):
                group.retirements.append(retirement_by_fingerprint[fingerprint])
        groups.append(group)
    return sorted(groups, key=_get_sort_key)


def _get_sort_key(group: CorrectionGroup) -> tuple[bool, int, int, int]:
    recurrence_count = group.recent_count if group.is_recurring else 0
    is_retired = bool(group.retirements)
    return is_retired, -recurrence_count, -len(group.corrections), -(group.latest.ts or 0)


def find_correction_group(groups: list[CorrectionGroup], prefix: str) -> CorrectionGroup:
    """Return the only group with a member whose fingerprint starts with `prefix`.

    Any member counts, because a listing for one project can lack a group's oldest member, and so
    show another id. Raise `BadInput` unless exactly one group matches.
    """
    candidates = (
        (compute_fingerprint(correction.text), group)
        for group in groups
        for correction in group.corrections
    )
    return resolve_id_prefix(prefix, candidates, noun="correction group")


def serialize_corrections(groups: list[CorrectionGroup]) -> list[Record]:
    """Return one `--json` record for each correction in `groups`. The keys are public."""
    records = []
    for group in groups:
        group_fields = {
            "group": group.subject.id,
            "count": len(group.corrections),
            "recurring": group.is_recurring,
            "retired": group.rule,
        }
        for correction in group.corrections:
            record: Record = {
                "thread_id": correction.thread.id,
                "item_id": correction.item_id,
                "ts": format_iso_timestamp(correction.ts),
                "text": correction.text,
                "signal": correction.signal,
                "preceded_by": correction.preceded_by,
                "project": correction.thread.project,
            }
            records.append(record | group_fields)
    return records
