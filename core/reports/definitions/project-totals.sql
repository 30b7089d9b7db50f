-- Project totals
-- topic: Cost
-- asks: How many sessions, prompts and tokens did each project use, and at what cost?
-- caveat: A thread counts in the project where it started. A list price is not a bill.
-- chart: bars project cost_usd
WITH thread_usage AS (
    SELECT
        thread_id, sum(cost_usd) AS cost_usd, sum(tokens) AS tokens, max(ts) AS last_ts,
        sum(tokens) FILTER (cost_usd IS NULL) AS unpriced_tokens
    FROM usage_events GROUP BY thread_id
), prompt_counts AS (
    SELECT thread_id, count(*) AS prompts, max(ts) AS last_ts FROM prompts GROUP BY thread_id
)
SELECT
    project, count(DISTINCT lineage_id) AS sessions, coalesce(sum(prompts), 0) AS prompts,
    coalesce(sum(tokens), 0) AS tokens, sum(cost_usd) AS cost_usd,
    coalesce(sum(unpriced_tokens), 0) / nullif(sum(tokens), 0) AS unpriced_share,
    local(max(greatest(u.last_ts, p.last_ts))) AS last_active
FROM threads t LEFT JOIN thread_usage u ON u.thread_id = t.id LEFT JOIN prompt_counts p ON p.thread_id = t.id
WHERE u.thread_id IS NOT NULL OR p.thread_id IS NOT NULL
GROUP BY project
ORDER BY cost_usd DESC, tokens DESC, project
