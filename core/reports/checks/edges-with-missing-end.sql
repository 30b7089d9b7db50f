-- Parents and continuations that a file refers to, and that were never found.
-- informational
SELECT * FROM (
    SELECT id AS thread_id, parent_id AS missing FROM threads WHERE parent_id IS NOT NULL
    UNION SELECT thread_id, unnest(continued_in) FROM raw.shown_logs
)
WHERE missing NOT IN (SELECT id FROM raw.threads);
