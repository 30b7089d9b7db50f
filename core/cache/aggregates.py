"""Computation of each log's totals, badges and cost from its own records.

The results are stored in the manifest, so that listing sessions does not need DuckDB.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.manifest import CachedLog, LogAggregates
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.model.thread import LastTest, TaskCount

# In each query, `{logs}` is the condition that selects the logs.
_ITEM_COUNTS_QUERY = """
    SELECT
        log, count(*), count_if(kind = 'prompt'),
        count_if(kind = 'tool' AND NOT wrapper AND NOT by_user),
        count_if(status IN ('failed', 'refused', 'interrupted')), count(signal),
        arg_min(ts, seq), max(ts)
    FROM raw.judged_items WHERE own AND {logs} GROUP BY log
"""
# A prompt is a better title than a slash command, even a preceding one. A slash command with
# arguments is better than one without.
_FIRST_PROMPT_QUERY = """
    SELECT log, arg_min(summary, (kind = 'slash', kind = 'slash' AND summary NOT LIKE '% %', seq))
    FROM raw.judged_items
    WHERE own AND kind IN ('prompt', 'task', 'slash') AND NOT nested AND summary <> '' AND {logs}
    GROUP BY log
"""
_TURNS_QUERY = """
    SELECT log, count(*), arg_max(effort, number)
    FROM raw.judged_turns WHERE own AND {logs} GROUP BY log
"""
_USAGE_QUERY = """
    SELECT
        log, model, count(*), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
        sum(cache_write_tokens), min(ts), max(ts)
    FROM raw.judged_responses WHERE own AND {logs} GROUP BY log, model ORDER BY max(line)
"""
_COMMITS_QUERY = """
    SELECT log, count(*) FROM raw.found_commits('raw.findings') WHERE {logs} GROUP BY log
"""
_PULL_REQUESTS_QUERY = """
    SELECT log, list_sort(list_distinct(list(number)))
    FROM raw.uncopied('raw.pulls') WHERE {logs} GROUP BY log
"""
_TEST_RUNS_QUERY = """
    SELECT log, count(*), arg_max((passed, failed + errored, ts), (seq, position))
    FROM raw.uncopied('raw.test_runs') WHERE {logs} GROUP BY log
"""
_TASKS_QUERY = """
    SELECT log, count_if(status = 'completed'), count(*), max(ts)
    FROM raw.task_lists WHERE {logs} GROUP BY log HAVING bool_or(own)
"""
# The sum is ordered, because floating-point addition would otherwise depend on the sync order.
_COST_QUERY = """
    SELECT
        log, sum(cost_usd ORDER BY line),
        sum(context_tokens + output_tokens) FILTER (cost_usd IS NULL)
    FROM raw.priced_responses WHERE own AND {logs} GROUP BY log
"""

type _AggregatesByLog = dict[int, LogAggregates]


def compute_aggregates(
    connection: Connection, logs: dict[int, CachedLog], affected_keys: set[int]
) -> None:
    """Set `aggregates` on the `logs` whose key is in `affected_keys`, without cost and summary."""
    aggregates_by_log: _AggregatesByLog = defaultdict(LogAggregates)
    condition = build_log_condition(affected_keys)
    _add_item_aggregates(connection, aggregates_by_log, condition)
    _add_usage(connection, aggregates_by_log, condition)
    add_badges(connection, aggregates_by_log, condition)
    for key in affected_keys:
        logs[key].aggregates = aggregates_by_log[key]


def _fetch_rows(connection: Connection, query: str, condition: str) -> list[tuple[Any, ...]]:
    return connection.execute(query.format(logs=condition)).fetchall()


def _add_item_aggregates(
    connection: Connection, aggregates_by_log: _AggregatesByLog, condition: str
) -> None:
    for row in _fetch_rows(connection, _ITEM_COUNTS_QUERY, condition):
        key, item_count, prompt_count, call_count, error_count, correction_count, start, end = row
        aggregates = aggregates_by_log[key]
        aggregates.totals.items = item_count
        aggregates.totals.prompts = prompt_count or 0
        aggregates.totals.tool_calls = call_count or 0
        aggregates.totals.tool_errors = error_count or 0
        aggregates.totals.corrections = correction_count
        aggregates.started = start
        aggregates.ended = end
    for key, first_prompt in _fetch_rows(connection, _FIRST_PROMPT_QUERY, condition):
        aggregates_by_log[key].first_prompt = first_prompt
    for key, turn_count, effort in _fetch_rows(connection, _TURNS_QUERY, condition):
        aggregates_by_log[key].totals.turns = turn_count
        aggregates_by_log[key].effort = effort


def _add_usage(connection: Connection, aggregates_by_log: _AggregatesByLog, condition: str) -> None:
    for row in _fetch_rows(connection, _USAGE_QUERY, condition):
        key, model, response_count, uncached, output, cache_read, cache_write, start, end = row
        aggregates = aggregates_by_log[key]
        if model:
            aggregates.models.append(model)
        aggregates.totals.responses += response_count
        aggregates.totals.input_tokens += uncached
        aggregates.totals.output_tokens += output
        aggregates.totals.cache_read_tokens += cache_read
        aggregates.totals.cache_write_tokens += cache_write
        aggregates.started = aggregates.started or start
        aggregates.ended = max(aggregates.ended or 0, end or 0) or None


def add_badges(connection: Connection, aggregates_by_log: _AggregatesByLog, condition: str) -> None:
    """Set the badges and the commit and test counts of the logs that match the SQL `condition`."""
    for key, commit_count in _fetch_rows(connection, _COMMITS_QUERY, condition):
        aggregates_by_log[key].totals.commits = commit_count
    for key, numbers in _fetch_rows(connection, _PULL_REQUESTS_QUERY, condition):
        aggregates_by_log[key].badges.pull_requests = numbers
    for key, run_count, last_run in _fetch_rows(connection, _TEST_RUNS_QUERY, condition):
        aggregates_by_log[key].totals.test_runs = run_count
        aggregates_by_log[key].badges.last_test = LastTest(*last_run)
    for key, done, total, ts in _fetch_rows(connection, _TASKS_QUERY, condition):
        aggregates_by_log[key].badges.tasks = TaskCount(done=done, total=total, ts=ts)


def compute_costs(
    connection: Connection, logs: dict[int, CachedLog], affected_keys: Iterable[int]
) -> None:
    """Set the cost of the `logs` whose key is in `affected_keys`.

    This is separate from `compute_aggregates`, because new rates also affect unchanged logs.
    """
    condition = build_log_condition(affected_keys)
    for key, cost_usd, unpriced_tokens in _fetch_rows(connection, _COST_QUERY, condition):
        totals = logs[key].aggregates.totals
        totals.cost_usd = cost_usd or 0.0
        totals.unpriced_tokens = unpriced_tokens or 0


def assign_summaries(connection: Connection, logs: dict[int, CachedLog]) -> None:
    """Assign each summary that an agent wrote to the log that owns the summarised record.

    That is often not the log that contains the summary.
    """
    summaries_by_record_id: dict[str, str] = {}
    for log in sorted(logs.values(), key=lambda log: log.name):
        summaries_by_record_id |= log.metadata.summaries
    for log in logs.values():
        log.aggregates.summary = summaries_by_record_id.get(log.metadata.last_record or "")
    if not summaries_by_record_id:
        return
    query = """
        SELECT log, arg_max(id, (NOT nested, seq)) FROM raw.judged_items
        WHERE own AND id IN (SELECT unnest(string_split($ids, chr(10)))) GROUP BY log
    """
    rows = connection.execute(query, {"ids": "\n".join(summaries_by_record_id)}).fetchall()
    for key, item_id in rows:
        aggregates = logs[key].aggregates
        aggregates.summary = aggregates.summary or summaries_by_record_id.get(item_id)


def load_linked_issues(connection: Connection) -> dict[str, list[str]]:
    """Return the ids of the issues that are linked to each thread, by thread id."""
    # Most histories have no issues, and this check is much faster than the `issue_links` view.
    check = "SELECT 1 FROM raw.mentions UNION ALL SELECT 1 FROM raw.issue_states LIMIT 1"
    if not connection.execute(check).fetchall():
        return {}
    query = "SELECT thread_id, list(DISTINCT issue ORDER BY issue) FROM issue_links GROUP BY ALL"
    return dict(connection.execute(query).fetchall())
