-- Tool calls and failures
-- topic: Tools
-- asks: How often is each kind of tool called, for how long, and how does it fail?
-- caveat: Durations include waiting for approval. Most commands in Codex's scripts record no duration.
-- chart: bars action failure_share
SELECT
    action, count(*) AS calls, median(duration_ms) AS median_ms,
    quantile_cont(duration_ms, 0.95) AS p95_ms, max(duration_ms) AS max_ms,
    count(*) FILTER (status = 'failed') AS failed, count(*) FILTER (status = 'refused') AS declined,
    count(*) FILTER (exit_code <> 0) AS nonzero_exit,
    count(*) FILTER (status = 'failed' AND action = 'mcp') AS mcp_errors,
    (failed + declined) / calls AS failure_share
FROM items
WHERE kind = 'tool' AND NOT wrapper AND NOT by_user
GROUP BY action
ORDER BY calls DESC, action
