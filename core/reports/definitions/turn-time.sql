-- Where a turn's time goes
-- topic: Time
-- asks: How long does a completed turn take, and how much of that is spent in tools?
-- caveat: Concurrent calls are summed, up to the turn's duration. Only Codex records the time to the first token.
WITH response_counts AS (
    SELECT log, turn, count(*) AS responses FROM responses GROUP BY log, turn
), tool_time AS (
    SELECT log, turn, sum(wait_ms) AS tool_ms
    FROM items WHERE duration_ms > 0 AND NOT nested GROUP BY log, turn
)
SELECT
    agent, count(*) AS turns, sum(duration_ms) AS total_ms, median(duration_ms) AS median_ms,
    quantile_cont(duration_ms, 0.95) AS p95_ms, median(first_token_ms) AS first_token_ms,
    sum(least(coalesce(tool_ms, 0), duration_ms)) / nullif(total_ms, 0) AS tool_share,
    avg(coalesce(responses, 0)) AS responses_per_turn
FROM turns n
LEFT JOIN response_counts USING (log, turn)
LEFT JOIN tool_time USING (log, turn)
JOIN threads t ON t.id = n.thread_id
WHERE status = 'completed' AND duration_ms IS NOT NULL
GROUP BY agent
ORDER BY agent
