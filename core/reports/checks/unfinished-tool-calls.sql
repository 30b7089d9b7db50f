-- Tool calls that have no result.
-- informational
SELECT thread_id, id AS item_id, tool FROM items WHERE origin = 'own' AND status = 'open';
