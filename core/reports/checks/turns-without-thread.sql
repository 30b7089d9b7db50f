-- Turns that belong to no thread.
-- must be zero
SELECT id AS turn_id
FROM raw.turns
ANTI JOIN (SELECT log FROM raw.logs WHERE thread_id IN (SELECT id FROM raw.threads)) USING (log);
