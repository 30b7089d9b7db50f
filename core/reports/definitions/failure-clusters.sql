-- Failure clusters
-- topic: Health
-- asks: Which errors recur, and what was done before the same command passed?
-- caveat: The steps between a failure and a pass are not necessarily what fixed it.
-- parameter: skill = | Count only failures that occurred while this skill ran.
-- parameter: limit = 20 | The maximum number of rows.
WITH clusters AS MATERIALIZED (
    SELECT
        project, program, signature, count(*) AS failures, count(DISTINCT lineage_id) AS sessions,
        max(ts) AS latest, arg_max(summary, ts) AS sample, arg_max(thread_id, ts) AS thread_id,
        arg_max(item_id, ts) AS item_id, list({'log': log, 'seq': seq, 'ts': ts}) AS members
    FROM failures f JOIN threads t ON t.id = f.thread_id
    WHERE $skill = '' OR skill = ltrim($skill, '/')
    GROUP BY ALL ORDER BY failures DESC, latest DESC, project, program, signature LIMIT $limit
), fixed AS MATERIALIZED (
    SELECT c.thread_id, c.item_id, r.*
    FROM (SELECT thread_id, item_id, unnest(members, recursive := true) FROM clusters) c
    JOIN raw.recoveries r USING (log, seq)
    QUALIFY row_number() OVER (PARTITION BY c.thread_id, c.item_id ORDER BY c.ts DESC) = 1
), steps AS (
    SELECT log, seq, operation AS verb, path AS object FROM raw.file_events WHERE operation <> 'read'
    UNION ALL
    SELECT log, seq, 'run', programs[1] FROM raw.programs WHERE status = 'completed'
), fixes AS (
    SELECT thread_id, item_id, coalesce(string_agg(step, ', ' ORDER BY first), 'nothing') AS fix
    FROM (
        SELECT thread_id, item_id, verb || ' ' || parse_filename(object) AS step, min(s.seq) AS first
        FROM fixed f LEFT JOIN steps s ON s.log = f.log AND s.seq > f.seq AND s.seq < f.passed_seq
        GROUP BY ALL
    )
    GROUP BY ALL
)
SELECT
    project, program, signature, failures, sessions, local(latest) AS latest, sample,
    fix AS passed_after, thread_id, item_id
FROM clusters c LEFT JOIN fixes USING (thread_id, item_id)
ORDER BY failures DESC, c.latest DESC, project, program, signature
