-- Responses that are in more than one source. Each is counted once.
-- informational
SELECT r.id AS response_id, count(DISTINCT p.source_id) AS sources
FROM raw.responses r JOIN raw.shown_logs l USING (log) JOIN raw.places p USING (log)
WHERE l.agent IN (SELECT agent FROM raw.sources GROUP BY agent HAVING count(*) > 1)
GROUP BY l.agent, r.id
HAVING min(p.source_id) < max(p.source_id);
