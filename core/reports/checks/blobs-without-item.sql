-- Large outputs in side files whose tool call is missing.
-- must be zero
SELECT name FROM raw.blobs ANTI JOIN raw.items USING (log, seq);
