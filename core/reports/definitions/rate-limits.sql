-- Codex rate limits
-- topic: Cost
-- asks: How close did each day come to Codex's rate limits, and how much credit did it use?
-- caveat: Limits apply to an account, so usage on other machines is included, and several accounts are not separated.
-- chart: bars day primary_peak_share
WITH samples AS (
    SELECT
        ts, plan, primary_used_percent, secondary_used_percent, credit_balance,
        greatest(primary_used_percent, secondary_used_percent) AS used_percent,
        -- The partitions replace IGNORE NULLS, which is quadratic if no sample has a value.
        lag(used_percent) OVER (PARTITION BY used_percent IS NULL ORDER BY ts)
            AS previous_used_percent,
        lag(credit_balance) OVER (PARTITION BY credit_balance IS NULL ORDER BY ts) - credit_balance
            AS drawn
    FROM counter_samples
    WHERE coalesce(primary_used_percent, secondary_used_percent, credit_balance) IS NOT NULL
)
SELECT
    local(ts)::DATE AS day, 'codex' AS agent, max(primary_used_percent) / 100 AS primary_peak_share,
    max(secondary_used_percent) / 100 AS secondary_peak_share,
    sum(greatest(drawn, 0)) FILTER (credit_balance IS NOT NULL) AS credits_drawn,
    count(*) FILTER (used_percent >= 100 AND coalesce(previous_used_percent, 0) < 100) AS limits_hit,
    arg_max(plan, ts) AS plan
FROM samples
GROUP BY day
ORDER BY day
