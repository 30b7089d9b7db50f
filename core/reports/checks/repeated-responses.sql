-- Responses that are counted more than once within a source.
-- must be zero
SELECT source_id, response_id, count(*) AS times
FROM usage_events
GROUP BY source_id, response_id
HAVING count(*) > 1;
