-- Compactions
-- topic: Tokens
-- asks: How often is the context compacted, and from what size to what size?
-- caveat: Sizes are those of the responses before and after, so the size after includes the next prompt.
-- Compactions split a thread into segments, each with a first and a last response.
WITH compaction_events AS (
    SELECT thread_id, ts, row_number() OVER (PARTITION BY thread_id ORDER BY ts) AS number
    FROM events WHERE kind = 'compaction'
), segments AS (
    SELECT
        thread_id, len(list_filter(times, lambda compacted_at: compacted_at < ts)) AS number,
        arg_min(context_tokens, ts) AS first_size, arg_max(context_tokens, ts) AS last_size
    FROM (
        SELECT log, epoch_ms(ts) AS ts, input_tokens + cache_read_tokens + cache_write_tokens AS context_tokens
        FROM raw.judged_responses WHERE own
    )
    JOIN (
        SELECT log, thread_id, list(ts) AS times
        FROM compaction_events JOIN raw.logs USING (thread_id) GROUP BY ALL
    ) USING (log)
    WHERE context_tokens > 0
    GROUP BY ALL
)
SELECT
    agent, count(*) AS compactions, count(DISTINCT c.thread_id) AS threads,
    avg(previous_segment.last_size) AS before_tokens, avg(next_segment.first_size) AS after_tokens
FROM compaction_events c
LEFT JOIN segments previous_segment
    ON previous_segment.thread_id = c.thread_id AND previous_segment.number = c.number - 1
LEFT JOIN segments next_segment ON next_segment.thread_id = c.thread_id AND next_segment.number = c.number
JOIN threads t ON t.id = c.thread_id
GROUP BY agent
ORDER BY agent
