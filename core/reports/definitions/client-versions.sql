-- Client versions
-- topic: Health
-- asks: Do cache share and failed turns differ between versions of a client?
-- caveat: A thread counts under the version that started it, and the tasks differ between versions too.
WITH thread_usage AS (
    SELECT
        thread_id AS id, sum(cache_read_tokens) AS cache_read_tokens,
        sum(context_tokens) AS context_tokens
    FROM responses GROUP BY thread_id
), turn_outcomes AS (
    SELECT
        thread_id AS id, count(*) AS turn_count, count(*) FILTER (status = 'failed') AS failed,
        count(*) FILTER (status = 'interrupted') AS interrupted
    FROM turns GROUP BY thread_id
)
SELECT
    agent, client_version, coalesce(t.originator, root.originator) AS originator,
    count(*) AS threads, sum(turn_count) AS turns,
    sum(cache_read_tokens) / nullif(sum(context_tokens), 0) AS cache_share,
    sum(failed) AS failed, sum(interrupted) AS interrupted,
    sum(failed + interrupted) / sum(turn_count) AS unfinished_share
FROM threads t JOIN turn_outcomes USING (id) LEFT JOIN thread_usage USING (id)
-- Claude Code's sub-agents record no originator.
LEFT JOIN (SELECT id AS lineage_id, originator FROM main.threads) root USING (lineage_id)
GROUP BY 1, 2, 3
ORDER BY
    agent, try_cast(regexp_extract_all(client_version, '\d+') AS BIGINT[]) DESC, client_version,
    3
