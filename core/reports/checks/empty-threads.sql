-- Threads with no turn of their own.
-- informational
SELECT id AS thread_id FROM threads WHERE id NOT IN (SELECT thread_id FROM turns WHERE origin = 'own');
