-- Commands by program
-- topic: Tools
-- asks: Which programs are run, and how often do they fail, repeat or have truncated output?
-- caveat: A command line counts in full for each program in it. Repeated means 3 times or more in one turn.
-- parameter: limit = 20 | The maximum number of rows.
-- chart: bars program commands
WITH repeats AS (
    SELECT unnest(list(seq)) AS seq, log, true AS is_repeated
    FROM raw.items WHERE action = 'shell' GROUP BY log, turn, digest HAVING count(*) >= 3
), truncations AS (
    SELECT log, seq, truncated FROM raw.items WHERE truncated
)
SELECT
    program, count(*) AS commands, count(*) FILTER (status = 'failed') / count(*) AS failed_share,
    sum(duration_ms) AS total_ms, median(duration_ms) AS median_ms,
    count(*) FILTER (is_repeated) AS repeated, count(*) FILTER (truncated) AS truncated
FROM programs LEFT JOIN repeats USING (log, seq) LEFT JOIN truncations USING (log, seq)
GROUP BY program
ORDER BY commands DESC, program
LIMIT $limit
