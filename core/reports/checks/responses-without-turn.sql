-- Responses that belong to no turn.
-- must be zero
SELECT thread_id, id AS response_id FROM responses WHERE turn_id IS NULL;
