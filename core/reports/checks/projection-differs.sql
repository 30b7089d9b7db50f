-- Codex threads whose projection and rollouts have different item counts.
-- informational
SELECT thread_id, sum(projected_items) AS projected, sum(completed_items) AS completed
FROM raw.shown_logs
WHERE projected_items IS NOT NULL
GROUP BY thread_id
HAVING projected <> completed;
