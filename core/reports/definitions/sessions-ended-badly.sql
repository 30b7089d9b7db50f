-- Sessions that ended badly
-- topic: Health
-- asks: Which sessions ended in an error, an interruption, failing tests or an unfinished plan?
-- caveat: The work may have continued manually or in a new session. A running session appears interrupted.
-- parameter: limit = 50 | The maximum number of rows.
WITH primary_threads AS (
    SELECT id AS thread_id, lineage_id, project, title, ended_at FROM threads
    WHERE NOT subagent AND NOT helper
    QUALIFY row_number() OVER (PARTITION BY lineage_id ORDER BY ended_at DESC, depth, id DESC) = 1
), last_turns AS (
    SELECT thread_id, arg_max(status, ts) AS status FROM main.turns WHERE origin = 'own' GROUP BY ALL
), last_tests AS (
    SELECT lineage_id, arg_max(failed + errored, (ts, seq, position)) AS failing_count
    FROM raw.own('raw.test_runs') r JOIN main.threads t ON t.id = r.thread_id GROUP BY ALL
), plans AS (
    SELECT thread_id, count(*) FILTER (status <> 'completed') AS unfinished FROM main.tasks GROUP BY ALL
)
SELECT
    title, project, local(ended_at) AS ended,
    concat_ws(', ',
        if(status IN ('failed', 'interrupted', 'unanswered'), 'last turn ' || status, NULL),
        if(failing_count > 0, failing_count || ' failing in the last test run', NULL),
        if(unfinished > 0, unfinished || ' unfinished in the plan', NULL)
    ) AS why,
    thread_id
FROM primary_threads
LEFT JOIN last_turns USING (thread_id) LEFT JOIN plans USING (thread_id)
LEFT JOIN last_tests USING (lineage_id)
WHERE why <> ''
ORDER BY ended_at DESC, thread_id
LIMIT $limit
