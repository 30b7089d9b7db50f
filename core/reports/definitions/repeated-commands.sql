-- Repeated commands
-- topic: Tools
-- asks: Which commands were run 3 times or more in one turn?
-- caveat: A repeat does not prove a loop: running the tests after each edit also counts.
-- parameter: limit = 20 | The maximum number of rows.
WITH repeated AS MATERIALIZED (
    SELECT log, min(seq) AS seq, count(*) AS runs, count_if(status = 'failed') AS failed, min(ts) AS ts
    FROM items
    WHERE action = 'shell'
    GROUP BY log, turn, digest
    HAVING runs >= 3
    ORDER BY runs DESC, ts DESC
    LIMIT $limit
)
SELECT text AS command, runs, failed, local(ts) AS started, thread_id, item_id
FROM raw.with_text('repeated') JOIN raw.logs USING (log)
ORDER BY runs DESC, ts DESC
