-- Claude threads whose last cost snapshot differs by more than 2% from their responses' cache tokens.
-- informational
WITH RECURSIVE snapshots AS (
    SELECT
        thread_id, ts, epoch_ms((data ->> 'since')::BIGINT) - INTERVAL 1 MINUTE AS since,
        (data ->> 'cache_read_tokens')::BIGINT + (data ->> 'cache_write_tokens')::BIGINT AS claimed
    FROM events WHERE kind = 'cost_snapshot'
    QUALIFY row_number() OVER (PARTITION BY thread_id ORDER BY ts DESC, claimed DESC) = 1
), fork_points AS (
    SELECT thread_id, max(ts) AS ts FROM responses WHERE origin = 'copied' GROUP BY thread_id
), ancestors (thread_id, member, until) AS (
    SELECT thread_id, thread_id, ts FROM snapshots
    UNION
    SELECT a.thread_id, t.parent_id, least(a.until, f.ts)
    FROM ancestors a JOIN threads t ON t.id = a.member JOIN fork_points f ON f.thread_id = t.id
), members (thread_id, member, until) AS (
    FROM ancestors
    UNION
    SELECT m.thread_id, t.id, m.until FROM members m JOIN threads t ON t.parent_id = m.member AND t.subagent
)
SELECT s.thread_id, s.claimed, coalesce(sum(u.cache_read_tokens + u.cache_write_tokens), 0) AS counted
FROM snapshots s
JOIN members m USING (thread_id)
LEFT JOIN usage_events u
    ON u.thread_id = m.member AND u.ts <= m.until AND u.ts >= coalesce(s.since, u.ts)
GROUP BY s.thread_id, s.claimed
HAVING abs(counted - s.claimed) > 0.02 * s.claimed;
