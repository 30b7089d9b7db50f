-- Claude sessions with turns whose records do not identify the session that produced them.
-- informational
SELECT t.id AS thread_id
FROM threads t JOIN raw.logs l ON l.thread_id = t.id
WHERE t.agent = 'claude' AND NOT t.subagent AND NOT l.names_producers
    AND l.log IN (SELECT log FROM raw.turns);
