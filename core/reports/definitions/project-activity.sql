-- Project activity
-- topic: Work
-- asks: What did each project's sessions commit, leave uncommitted or only explore?
-- caveat: Commits made outside a session, and files written by shell commands, are not recorded.
-- parameter: long = 10 | The minimum number of responses for a session without changes to be listed.
-- parameter: topics = 0 | Set to 1 to include the topics that a model has written.
WITH selected_threads AS MATERIALIZED (
    SELECT id, lineage_id, project, title, subagent, helper, started_at, ended_at FROM threads
), sessions AS (
    SELECT
        lineage_id, arg_max((id, project, title), (NOT subagent, ended_at)) AS primary_thread,
        max(ended_at) AS ended_at, sum(responses) AS responses
    FROM selected_threads
    LEFT JOIN (SELECT thread_id AS id, count(*) AS responses FROM responses GROUP BY ALL) USING (id)
    WHERE NOT helper GROUP BY lineage_id
), committed AS (
    SELECT lineage_id, list(left(sha, 7) || ' ' || subject ORDER BY ts, position) AS subjects
    FROM commits c JOIN selected_threads t ON t.id = c.thread_id GROUP BY ALL
), dirty AS (
    SELECT lineage_id, list(parse_filename(u.path) ORDER BY u.path) AS files
    FROM dirty_files u JOIN selected_threads t ON t.id = u.thread_id GROUP BY ALL
), session_topics AS (
    SELECT lineage_id, list(p.title ORDER BY t.started_at, first_turn) AS model_topics
    FROM topics p JOIN selected_threads t ON t.id = p.thread_id WHERE $topics > 0 GROUP BY ALL
)
SELECT
    primary_thread[2] AS project, primary_thread[3] AS title, local(ended_at) AS last_active,
    CASE
        WHEN subjects IS NOT NULL THEN 'committed' WHEN files IS NOT NULL THEN 'uncommitted'
        ELSE 'exploration'
    END AS activity,
    coalesce(len(subjects), 0) AS commits, subjects, files AS uncommitted, model_topics,
    primary_thread[1] AS thread_id
FROM sessions LEFT JOIN committed USING (lineage_id) LEFT JOIN dirty USING (lineage_id)
LEFT JOIN session_topics USING (lineage_id)
WHERE activity <> 'exploration' OR responses >= $long
ORDER BY project, ended_at DESC, thread_id
