-- Usage coverage
-- topic: Health
-- asks: How many threads, turns and responses have token counts?
-- caveat: A turn has no usage if it was never answered, or if its client recorded no token counts.
WITH turn_usage AS (
    SELECT log, turn, any_value(thread_id) AS thread_id, count(*) AS responses
    FROM responses WHERE tokens > 0 GROUP BY log, turn
)
SELECT
    t.agent, count(DISTINCT t.id) AS threads, count(DISTINCT u.thread_id) AS threads_with_usage,
    count(u.turn) AS turns_with_usage,
    count(n.turn) FILTER (u.turn IS NULL) AS turns_without_usage,
    coalesce(sum(u.responses), 0) AS responses
FROM turns n
FULL JOIN turn_usage u USING (log, turn)
RIGHT JOIN threads t ON t.id = coalesce(n.thread_id, u.thread_id)
GROUP BY t.agent
ORDER BY t.agent
