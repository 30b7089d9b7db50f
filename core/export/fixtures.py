"""Export each invocation of a skill, with its outcome, as a test case for an evaluation."""

import re
from collections.abc import Iterable

import yaml

from unspool.core.common.dates import format_iso_timestamp
from unspool.core.common.json_values import Record
from unspool.core.facts.query import FactSnapshot
from unspool.core.model.thread import Thread
from unspool.core.secrets.masking import mask_text

# An invocation extends to the next prompt, which shows whether the user accepted the result.
_INVOCATIONS_QUERY = """
    WITH selected AS MATERIALIZED (
        SELECT log, seq, thread_id, name, arguments, ts, outcome
        FROM raw.invocations
        WHERE runs_model AND {thread_condition} AND coalesce(ts >= $since, $since IS NULL)
            AND ($skill = '' OR $skill IN (lower(name), lower(split_part(name, ':', -1))))
        ORDER BY ts DESC, log, seq LIMIT $limit
    ), spans AS MATERIALIZED (
        SELECT s.*, p.seq AS until
        FROM selected s ASOF LEFT JOIN (
            SELECT log, seq FROM raw.items SEMI JOIN selected USING (log)
            WHERE kind IN ('prompt', 'slash')
        ) p ON p.log = s.log AND p.seq > s.seq
    )
    SELECT
        s.thread_id, name, arguments, s.ts, outcome,
        coalesce(
            list((tool, summary, status) ORDER BY i.seq) FILTER (kind = 'tool' AND NOT wrapper), []
        ),
        arg_max(i.text, i.seq) FILTER (kind = 'answer'),
        (SELECT arg_min(text, c.seq) FROM corrections c WHERE c.log = s.log AND c.seq > s.seq
            AND c.seq <= coalesce(until, c.seq))
    FROM spans s
    LEFT JOIN raw.items i ON i.log = s.log AND i.seq > s.seq AND i.seq < coalesce(until, i.seq + 1)
    GROUP BY s.thread_id, name, arguments, s.ts, outcome, s.log, s.seq, until
    ORDER BY s.ts DESC, s.log, s.seq
"""
# Each key replaces the matches of its pattern.
_PERSONAL_DATA_PATTERNS = {
    "[email]": r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}\b",
    "[id number]": r"\b\d{3}-\d\d-\d{4}\b",
    "[phone]": r"(?<![\w.-])(?:\+\d{1,3}(?:[ .-]?\(?\d{2,4}\)?){3,5}|"
    r"\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4})(?![\w-])",
    "[path]": r"""(?<![\w.:/~>)-])(?:~?/[\w.@+-]+/|~/|[A-Za-z]:\\)[^\s"'`,;)]*""",
}
_TEXT_KEYS = frozenset({"input", "answer", "correction"})
_MAX_TOOL_CALLS = 50
_MAX_TEXT_LENGTH = 4000


def load_fixtures(
    snapshot: FactSnapshot,
    threads: Iterable[Thread],
    *,
    skill: str,
    since_ms: int | None,
    limit: int,
    raw: bool,
) -> list[Record]:
    """Return the latest `limit` invocations of `skill` in `threads`, latest first.

    An empty `skill` selects every skill. Secrets and personal data are masked unless `raw` is true.
    """
    catalog = snapshot.catalog
    query = _INVOCATIONS_QUERY.format(thread_condition=snapshot.build_thread_condition(threads))
    skill_name = skill.strip().removeprefix("/").lower()
    fixtures = []
    for row in snapshot.fetch_rows(query, skill=skill_name, since=since_ms, limit=limit):
        thread_id, name, arguments, ts, invocation_status, calls, answer, correction = row
        if invocation_status == "failed" or any(status == "failed" for _, _, status in calls):
            outcome = "failed"
        elif correction:
            outcome = "corrected"
        elif calls or answer:
            outcome = "accepted"
        else:
            outcome = "unknown"
        texts = {"input": arguments, "answer": answer, "correction": correction}
        tool_calls = [
            {"tool": tool, "input": summary, "status": status}
            for tool, summary, status in calls[:_MAX_TOOL_CALLS]
        ]
        fixture: Record = {
            "skill": name,
            "thread_id": thread_id,
            "ts": format_iso_timestamp(ts),
            "issues": catalog.list_issues(catalog.get_session(catalog.threads[thread_id])),
            "outcome": outcome,
            **{key: text for key, text in texts.items() if text},
            "tool_calls": tool_calls,
        }
        fixture["masked"] = _mask_and_truncate_texts([fixture, *tool_calls], raw)
        fixtures.append(fixture)
    return fixtures


def format_yaml(fixtures: list[Record]) -> str:
    """Return `fixtures` as a YAML document, with the keys in their original order."""
    return yaml.safe_dump(fixtures, sort_keys=False, allow_unicode=True, width=100)


def _mask_and_truncate_texts(records: list[Record], raw: bool) -> bool:
    """Mask (unless `raw`) and truncate the texts of `records`. Return whether any was masked."""
    was_masked = False
    for record in records:
        for key in record.keys() & _TEXT_KEYS:
            text = record[key]
            if not raw:
                text = _mask_personal_data(mask_text(text))
                was_masked |= text != record[key]
            if len(text) > _MAX_TEXT_LENGTH:
                text = text[:_MAX_TEXT_LENGTH] + "…"
            record[key] = text
    return was_masked


def _mask_personal_data(text: str) -> str:
    for placeholder, pattern in _PERSONAL_DATA_PATTERNS.items():
        text = re.sub(pattern, placeholder, text)
    return text
