-- Lines inside the window that are damaged, too large or of an unknown type.
-- must be zero
SELECT s.root || '/' || p.path AS file, p.line, p.reason
FROM problems p LEFT JOIN sources s ON s.id = p.source_id
WHERE p.in_window;
