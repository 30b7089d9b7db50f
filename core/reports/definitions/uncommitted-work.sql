-- Uncommitted work
-- topic: Work
-- asks: Which files did each session write last that are not committed now?
-- caveat: Git does not record who made a file dirty. Files outside any repository count as unknown, not clean.
-- parameter: limit = 50 | The maximum number of rows.
SELECT
    arg_max(title, (NOT subagent, ts)) AS title, repository, count(status) AS dirty,
    count(*) - count(status) AS unknown,
    list(
        coalesce(trim(status) || ' ' || ltrim(path[length(repository) + 1:], '/\'), path) ORDER BY path
    ) AS files,
    local(max(ts)) AS last_written, local(max(checked_at)) AS checked,
    arg_max(thread_id, ts) AS thread_id
FROM (SELECT u.*, title, subagent, lineage_id FROM uncommitted_files u JOIN threads t ON t.id = u.thread_id)
GROUP BY lineage_id, repository
ORDER BY dirty = 0, max(ts) DESC, repository
LIMIT $limit
