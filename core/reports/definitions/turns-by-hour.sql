-- Turns by hour
-- topic: Time
-- asks: At what hours do turns begin, and after how long a pause?
-- caveat: A pause starts at the end of the thread's previous turn. Pauses over 8 hours and sub-agents are excluded.
-- chart: bars hour turns
WITH pauses AS (
    SELECT
        ts, date_diff('ms', lag(n.ended_at) OVER (PARTITION BY thread_id ORDER BY number), ts) AS pause
    FROM turns n JOIN threads t ON t.id = n.thread_id
    WHERE NOT subagent AND ts IS NOT NULL
)
SELECT
    hour(local(ts)) AS hour, count(*) AS turns,
    median(pause) FILTER (pause BETWEEN 0 AND 8 * 3600000) AS median_pause_ms
FROM pauses
GROUP BY hour
ORDER BY hour
