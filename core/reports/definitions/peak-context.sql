-- Peak context
-- topic: Tokens
-- asks: How full did the context get, and in how many threads above 80%?
-- caveat: If a client records no context window, the model's largest is assumed, so full contexts may be undercounted.
WITH counted AS (FROM responses)
SELECT
    agent, count(*) AS threads, median(peak) AS median_tokens,
    quantile_cont(peak, 0.95) AS p95_tokens, max(peak) AS max_tokens,
    count(*) FILTER (fullness > 0.8) AS above_80_percent,
    count(*) FILTER (fullness IS NULL) AS window_unknown
FROM raw.context_peaks('counted')
GROUP BY agent
ORDER BY agent
