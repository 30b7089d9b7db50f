-- Duty cycle
-- topic: Time
-- asks: How much of each day, from first to last activity, was active?
-- caveat: Prompts and responses at most 30 minutes apart count as active, even if the agent ran unattended.
-- chart: bars day active_ms
-- A gap inside a quarter of an hour cannot end a block, so only gaps between quarters are measured.
WITH quarters AS (
    SELECT min(ts) AS first_ts, max(ts) AS last_ts
    FROM (SELECT ts FROM prompts UNION ALL SELECT ts FROM responses)
    WHERE ts IS NOT NULL
    GROUP BY epoch_ms(ts) // 900000
), gaps AS (
    SELECT
        first_ts, last_ts, local(first_ts)::DATE AS day,
        date_diff('ms', lag(last_ts) OVER (PARTITION BY day ORDER BY first_ts), first_ts) AS gap
    FROM quarters
)
SELECT
    day, 1 + count(*) FILTER (gap > 30 * 60000) AS blocks,
    date_diff('ms', min(first_ts), max(last_ts)) AS span_ms,
    span_ms - coalesce(sum(gap) FILTER (gap > 30 * 60000), 0) AS active_ms,
    active_ms / nullif(span_ms, 0) AS active_share
FROM gaps
GROUP BY day
ORDER BY day
