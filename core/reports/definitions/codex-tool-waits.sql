-- Real waits for Codex tools
-- topic: Tools
-- asks: How long did Codex wait from each call to its output?
-- caveat: The wait includes approval time, and a script's wait covers every call in it.
-- chart: bars tool total_ms
SELECT
    agent, tool, count(*) AS calls, sum(wait_ms) AS total_ms, median(wait_ms) AS median_ms,
    quantile_cont(wait_ms, 0.95) AS p95_ms, max(wait_ms) AS max_ms
FROM items
WHERE agent = 'codex' AND wait_ms IS NOT NULL
GROUP BY ALL
ORDER BY total_ms DESC, tool
