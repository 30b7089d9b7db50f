-- Repositories
-- topic: Work
-- asks: How many threads, tokens and commands did each repository have?
-- caveat: Only Codex records an origin. Other threads use the origin recorded for their directory, or else the directory.
-- chart: bars repository tokens
WITH origins AS (
    SELECT project_path, min(repo) AS origin FROM main.threads GROUP BY project_path
), thread_usage AS (
    SELECT thread_id AS id, sum(tokens) AS tokens FROM responses GROUP BY thread_id
), command_counts AS (
    SELECT thread_id AS id, count(*) AS commands, count(*) FILTER (status = 'failed') AS failed
    FROM items WHERE action = 'shell' GROUP BY thread_id
)
SELECT
    coalesce(repo, origin, project_path) AS repository, min(project) AS project, count(*) AS threads,
    coalesce(sum(tokens), 0) AS tokens, coalesce(sum(commands), 0) AS commands,
    sum(failed) / sum(commands) AS failed_share
FROM threads LEFT JOIN origins USING (project_path)
LEFT JOIN thread_usage USING (id) LEFT JOIN command_counts USING (id)
GROUP BY repository
ORDER BY tokens DESC, repository
