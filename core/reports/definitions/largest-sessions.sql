-- Largest sessions
-- topic: Cost
-- asks: Which sessions used the most tokens, with their forks and sub-agents?
-- caveat: Cost is omitted unless every token has a price. The span includes pauses.
-- parameter: limit = 20 | The maximum number of rows.
-- chart: bars title tokens
WITH thread_usage AS (
    SELECT
        thread_id, sum(tokens) AS tokens, sum(cost_usd) AS cost_usd,
        bool_and(cost_usd IS NOT NULL OR tokens = 0) AS priced
    FROM usage_events GROUP BY thread_id
)
SELECT
    arg_min(title, (depth, id)) AS title, arg_min(project, (depth, id)) AS project,
    sum(tokens) AS tokens, if(bool_and(priced), sum(cost_usd), NULL) AS cost_usd,
    count(*) FILTER (NOT subagent) AS session_files, count(*) FILTER (subagent) AS subagents,
    max(depth) AS depth, date_diff('ms', min(started_at), max(ended_at)) AS span_ms, lineage_id
FROM threads t LEFT JOIN thread_usage u ON u.thread_id = t.id
GROUP BY lineage_id
HAVING sum(tokens) > 0
ORDER BY tokens DESC, lineage_id
LIMIT $limit
