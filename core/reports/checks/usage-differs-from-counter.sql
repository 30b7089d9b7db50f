-- Threads whose responses differ from the agent's running counter by more than 0.5%.
-- informational
WITH counted AS (
    SELECT thread_id, sum(input_tokens + cache_read_tokens + cache_write_tokens + output_tokens) AS tokens
    FROM usage_events GROUP BY thread_id
), counters AS (
    SELECT thread_id, arg_max(total_tokens, (part, line)) AS counter
    FROM counter_samples WHERE origin = 'own' GROUP BY thread_id
)
SELECT thread_id, coalesce(tokens, 0) AS tokens, counter
FROM counters LEFT JOIN counted USING (thread_id)
WHERE abs(coalesce(tokens, 0) - counter) > 0.005 * counter;
