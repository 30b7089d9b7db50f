-- Items that refer to a turn that does not exist.
-- must be zero
SELECT i.id AS item_id
FROM raw.items i ANTI JOIN raw.turns t ON t.log = i.log AND t.number = i.turn
WHERE i.turn IS NOT NULL;
