-- Lineages that have been forked or continued in another file.
-- informational
SELECT lineage_id, count(*) AS files
FROM threads t JOIN raw.logs l ON l.thread_id = t.id
WHERE NOT t.subagent
GROUP BY lineage_id
HAVING count(*) > 1;
