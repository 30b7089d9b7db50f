-- Rows that cannot be traced to a file in a known source.
-- must be zero
WITH traced AS (SELECT log FROM raw.logs WHERE source_id IN (SELECT id FROM raw.sources))
SELECT 'threads' AS "table", id FROM raw.threads t ANTI JOIN raw.sources s ON s.id = t.source_id
UNION ALL SELECT 'files', path FROM raw.places p ANTI JOIN raw.sources s ON s.id = p.source_id
UNION ALL SELECT 'turns', id FROM raw.turns ANTI JOIN traced USING (log)
UNION ALL SELECT 'responses', id FROM raw.responses ANTI JOIN traced USING (log)
UNION ALL SELECT 'items', id FROM raw.items ANTI JOIN traced USING (log);
