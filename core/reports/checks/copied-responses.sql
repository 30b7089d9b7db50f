-- Responses that a thread inherited. They are excluded from all totals.
-- informational
SELECT thread_id, id AS response_id FROM responses WHERE origin = 'copied';
