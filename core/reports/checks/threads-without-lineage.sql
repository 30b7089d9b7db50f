-- Threads that have no lineage, or a different lineage from their parent.
-- must be zero
SELECT t.id AS thread_id
FROM raw.threads t LEFT JOIN raw.threads parent ON parent.id = t.parent_id AND parent.agent = t.agent
WHERE t.lineage_id IS DISTINCT FROM coalesce(parent.lineage_id, t.parent_id, t.id);
