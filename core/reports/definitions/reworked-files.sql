-- Reworked files
-- topic: Work
-- asks: Which files did one thread edit 3 times or more?
-- caveat: Changes made by shell commands are not recorded, and many edits may be planned steps and not rework.
-- parameter: limit = 20 | The maximum number of rows.
SELECT path, count(*) AS edits, sum(added) AS lines_added, sum(removed) AS lines_removed, thread_id
FROM file_events
WHERE operation <> 'read'
GROUP BY thread_id, path
HAVING edits >= 3
ORDER BY edits DESC, path, thread_id
LIMIT $limit
