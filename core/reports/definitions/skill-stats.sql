-- Skills
-- topic: Tools
-- asks: How often was each skill or custom command used, and how did it end?
-- caveat: Success means only that the turn completed. Unknown outcomes are excluded from the share and the mean.
-- chart: bars skill uses
SELECT
    name AS skill, count(*) AS uses, count(DISTINCT lineage_id) AS sessions,
    count(outcome) AS known_outcomes, avg((outcome = 'completed')::INTEGER) AS success_share,
    avg(duration_ms) AS mean_ms, local(max(ts)) AS last_used, arg_max(thread_id, ts) AS thread_id,
    arg_max(item_id, ts) AS item_id
FROM skills s JOIN threads t ON t.id = s.thread_id
WHERE NOT built_in
GROUP BY name
ORDER BY uses DESC, skill
