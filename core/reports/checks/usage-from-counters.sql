-- Responses known only from a running counter, as in older Codex rollouts.
-- informational
SELECT thread_id, response_id FROM usage_events WHERE basis = 'counter';
