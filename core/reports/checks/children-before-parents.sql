-- Forks and sub-agents that start before their parent.
-- must be zero
SELECT child.id AS thread_id, child.parent_id
FROM raw.threads child
JOIN raw.threads parent ON parent.id = child.parent_id
JOIN raw.logs file ON file.thread_id = parent.id AND file.part = 0
-- A client starts its helper threads before the first prompt, so they are excluded. A fork can be
-- forked again before its first turn, so the creation time of the parent's file also counts.
WHERE child.in_window AND NOT child.helper AND child.started < least(parent.started, file.created);
