-- Reasoning share
-- topic: Tokens
-- asks: How much of each model's output is reasoning, at each effort?
-- caveat: The share is empty if the client does not count reasoning tokens separately, as with Claude Code.
-- parameter: min_responses = 20 | The minimum number of responses in a group.
WITH reasoning_agents AS (
    SELECT agent, true AS counts FROM responses GROUP BY agent HAVING max(reasoning_tokens) > 0
)
SELECT
    model, effort, count(*) AS responses, sum(output_tokens) AS output_tokens,
    sum(reasoning_tokens) FILTER (counts) AS reasoning_tokens,
    sum(reasoning_tokens) FILTER (counts) / nullif(sum(output_tokens) FILTER (counts), 0)
        AS reasoning_share
FROM responses LEFT JOIN reasoning_agents USING (agent)
GROUP BY model, effort
HAVING count(*) >= $min_responses
ORDER BY reasoning_share DESC, model, effort
