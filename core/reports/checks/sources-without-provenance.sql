-- Sources that do not record their machine, user and directory.
-- must be zero
SELECT id AS source_id
FROM sources
WHERE list_contains([coalesce(x, '') FOR x IN [host_id, hostname, os_user, root, agent]], '');
