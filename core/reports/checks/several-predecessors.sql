-- Sessions for which the files record more than one parent.
-- informational
SELECT thread_id, list(parent_id ORDER BY parent_id) AS parents
FROM (
    SELECT thread_id, marked_parent AS parent_id FROM raw.logs WHERE marked_parent IS NOT NULL
    UNION SELECT unnest(continued_in), thread_id FROM raw.logs
)
WHERE thread_id IN (SELECT id FROM threads) AND thread_id <> parent_id
GROUP BY thread_id
HAVING count(*) > 1;
