-- Warning signs
-- topic: Health
-- asks: How many open turns and calls, repeated commands, full contexts and errors are there?
-- caveat: A session that is still running also has open turns and calls. Only Codex writes a log.
WITH signs(position, sign) AS (
    VALUES
        (1, 'open turns'), (2, 'open tool calls'), (3, 'commands run 5 times or more in a turn'),
        (4, 'threads with context above 90%'), (5, 'errored turns'), (6, 'log warnings in 7 days')
), counted AS MATERIALIZED (
    SELECT log, model, max(ts) AS ts, max(context_tokens) AS context_tokens FROM responses GROUP BY ALL
), repeated AS (
    SELECT log, max(ts) AS ts FROM items WHERE action = 'shell'
    GROUP BY log, turn, digest HAVING count(*) >= 5
), occurrences(position, thread_id, ts) AS (
    SELECT if(status = 'open', 1, 5), thread_id, ts FROM turns WHERE status IN ('open', 'failed')
    UNION ALL
    SELECT 2, thread_id, ts FROM items WHERE status = 'open'
    UNION ALL
    SELECT 3, thread_id, ts FROM repeated JOIN raw.logs USING (log)
    UNION ALL
    SELECT 4, thread_id, ts FROM raw.context_peaks('counted') WHERE fullness > 0.9
    UNION ALL
    SELECT 6, thread_id, ts FROM events
    WHERE kind = 'log' AND (data ->> 'level') IN ('WARN', 'ERROR')
        AND epoch_ms(ts) > epoch_ms(now()) - 7 * 86400000
)
SELECT
    sign, count(f.position) AS count, count(DISTINCT thread_id) AS threads,
    local(max(ts)) AS latest, arg_max(thread_id, ts) AS thread_id
FROM signs s LEFT JOIN occurrences f ON f.position = s.position
GROUP BY s.position, sign
ORDER BY s.position
