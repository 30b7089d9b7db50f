-- Sub-agents
-- topic: Tokens
-- asks: Which threads launch sub-agents, with what share of their tokens and for how long?
-- caveat: The wait is a sub-agent's own running time, during which its parent may have continued working.
-- parameter: limit = 20 | The maximum number of rows.
-- chart: bars title subagents
WITH thread_usage AS (
    SELECT thread_id AS id, sum(tokens) AS tokens FROM responses GROUP BY thread_id
), launched AS (
    SELECT
        parent_id AS id, count(*) AS subagents, coalesce(sum(tokens), 0) AS subagent_tokens,
        median(date_diff('ms', started_at, ended_at)) AS median_wait_ms
    FROM threads LEFT JOIN thread_usage USING (id)
    WHERE subagent AND NOT helper
    GROUP BY parent_id
)
SELECT
    title, subagents, subagent_tokens,
    subagent_tokens / nullif(subagent_tokens + coalesce(tokens, 0), 0) AS subagent_share,
    median_wait_ms, id AS thread_id
FROM launched JOIN main.threads USING (id) LEFT JOIN thread_usage USING (id)
ORDER BY subagents DESC, subagent_tokens DESC, id
LIMIT $limit
