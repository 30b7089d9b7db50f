-- Thread coverage
-- topic: Health
-- asks: How many threads were found, in which formats, and how many of their lines were not recognized?
-- caveat: It cannot count transcripts that an agent deleted before the first sync.
WITH thread_usage AS (
    SELECT thread_id, bool_or(tokens > 0) AS has_usage, count(model) > 0 AS has_model
    FROM responses GROUP BY thread_id
)
SELECT
    agent, format, count(*) AS seen, count(*) FILTER (in_window) AS in_window,
    count(*) FILTER (has_usage) AS with_usage, count(*) FILTER (has_model) AS with_model,
    sum(lines) AS lines, sum(unknown_lines) AS unknown_lines
FROM coverage LEFT JOIN thread_usage USING (thread_id)
GROUP BY agent, format
ORDER BY agent, format
