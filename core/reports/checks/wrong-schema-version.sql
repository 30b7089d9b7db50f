-- Sources whose rows were written for a different schema version.
-- must be zero
SELECT id AS source_id, schema_version
FROM sources
WHERE schema_version IS DISTINCT FROM getvariable('schema_version');
