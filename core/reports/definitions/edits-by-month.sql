-- Edits by month
-- topic: Work
-- asks: How many edits and changed lines were there each month, and how many files had 3 edits or more?
-- caveat: Changes made by shell commands are not recorded, and writing an entire file counts all its lines as added.
-- chart: bars month edits
WITH file_edits AS (
    SELECT
        date_trunc('month', local(ts)) AS month_start, thread_id, path, count(*) AS edits,
        sum(added) AS added, sum(removed) AS removed
    FROM file_events WHERE operation <> 'read' GROUP BY ALL
)
SELECT
    strftime(month_start, '%Y-%m') AS month, sum(edits) AS edits, sum(added) AS lines_added,
    sum(removed) AS lines_removed, count(DISTINCT path) AS files,
    count(*) FILTER (edits >= 3) AS reworked_files
FROM file_edits
GROUP BY month
ORDER BY month
