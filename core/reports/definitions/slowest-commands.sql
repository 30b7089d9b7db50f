-- Slowest commands
-- topic: Tools
-- asks: Which shell commands took the longest?
-- caveat: Durations include waiting for approval. A background command counts only until its call returns.
-- parameter: limit = 20 | The maximum number of rows.
WITH slowest AS MATERIALIZED (
    SELECT duration_ms, status, exit_code, ts, thread_id, log, seq
    FROM items
    WHERE action = 'shell' AND duration_ms IS NOT NULL AND status <> 'refused'
    ORDER BY duration_ms DESC, ts DESC
    LIMIT $limit
)
SELECT duration_ms, text AS command, status, exit_code, local(ts) AS started, thread_id, item_id
FROM raw.with_text('slowest')
ORDER BY duration_ms DESC, ts DESC
