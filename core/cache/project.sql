-- The views of a project's `.issues` and `.loops` directories, and of the links to its issues.

-- The latest state of each issue. `present` is derived from the last directory listing in older
-- archives, and from the deletion rows of `raw.issue_files` in newer ones.
CREATE VIEW raw.issues AS
WITH listings AS (
    SELECT log, arg_max_null(paths, line) AS latest FROM raw.issue_listings
    GROUP BY log HAVING latest NOT NULL
), listed AS (
    SELECT log, unnest(latest) AS path FROM listings
    UNION ALL
    SELECT log, path FROM raw.issue_files ANTI JOIN listings USING (log)
    GROUP BY log, path HAVING NOT arg_max(gone, line)
), files AS (
    SELECT s.*, l.path IS NOT NULL AS present
    FROM raw.issue_states s LEFT JOIN listed l USING (log, path)
    QUALIFY row_number() OVER (PARTITION BY project_path, path, number ORDER BY present DESC, line DESC) = 1
)
SELECT *, list(path ORDER BY path) FILTER (present) OVER (PARTITION BY project_path, number) AS paths
FROM files
QUALIFY row_number() OVER (PARTITION BY project_path, number ORDER BY present DESC, line DESC) = 1;

CREATE VIEW issues AS
SELECT
    id, number, title, type, priority, status, labels, epoch_ms(discovered) AS discovered_at,
    discovered_by, epoch_ms(completed) AS completed_at, epoch_ms(seen) AS ts, project_path, path,
    present, files, text
FROM raw.issues;
COMMENT ON VIEW issues IS 'The files in a project''s `.issues`, as of the last sync. `status` is open, in_progress, blocked, deferred, done or cancelled. `present` is false after the file is deleted. `files` lists the paths in its text, and `ts` is the time of its last change.';

CREATE VIEW issue_snapshots AS
SELECT id AS issue, number, status, epoch_ms(seen) AS ts, title, project_path, text
FROM raw.issue_states
QUALIFY row_number() OVER (PARTITION BY project_path, number, status ORDER BY line) = 1;
COMMENT ON VIEW issue_snapshots IS 'The text of an issue at the first sync that found it with each status. The rows are therefore also its status transitions.';

-- The entries of the session log in each issue file.
CREATE VIEW raw.logged_sessions AS
SELECT project_path, id AS issue, unnest(session_log, recursive := true) FROM raw.issues;

-- Explicit links. An uncertain mention counts only if its prefix is certain elsewhere in the project.
CREATE VIEW raw.stated_links AS
WITH mentions AS (
    SELECT m.*, t.project_path, split_part(issue, '-', 1) AS key
    FROM raw.own('raw.mentions') m JOIN raw.threads t ON t.id = m.thread_id
)
SELECT m.thread_id, m.project_path, coalesce(i.id, m.issue) AS issue, evidence, ts, item_id, m.log, seq
FROM mentions m
SEMI JOIN (FROM mentions WHERE certain) certain_keys USING (project_path, key)
LEFT JOIN raw.issues i
    ON i.project_path = m.project_path
    AND i.number = CASE WHEN key IN ('BUG', 'FEAT', 'ENH', 'EPIC')
        THEN try_cast(split_part(issue, '-', 2) AS BIGINT) END
UNION ALL
SELECT l.thread_id, s.project_path, issue, 'session log', ts, NULL, l.log, 0
FROM raw.logged_sessions s JOIN raw.shown_logs l ON l.thread_id = s.session_id AND l.part = 0;

CREATE VIEW issue_links AS
WITH stated AS MATERIALIZED (FROM raw.stated_links), issue_times AS (
    SELECT project_path, issue, ts FROM raw.logged_sessions
    UNION SELECT project_path, id, completed FROM raw.issues
)
SELECT
    thread_id, issue, evidence, epoch_ms(ts) AS ts, project_path, item_id, log, seq
FROM (
    FROM stated
    UNION ALL
    SELECT t.id, m.project_path, m.issue, 'time', m.ts, NULL, l.log, 0
    FROM issue_times m ANTI JOIN stated USING (project_path, issue)
    JOIN raw.threads t
        ON t.project_path = m.project_path AND m.ts BETWEEN t.started AND t.ended AND NOT t.subagent
    JOIN raw.shown_logs l ON l.thread_id = t.id AND l.part = 0
)
QUALIFY row_number() OVER (PARTITION BY thread_id, issue, evidence ORDER BY ts, seq) = 1;
COMMENT ON VIEW issue_links IS 'One row per thread, issue and kind of `evidence` that the thread worked on the issue: session log (the issue file lists the thread), commit, prompt, branch or time. Time applies only to an issue with no other link, and means that the thread was running when the issue was worked on.';

-- A finished run is copied to a history directory, so two logs can contain the same run.
CREATE VIEW raw.loop_runs AS
FROM raw.loop_states
QUALIFY row_number() OVER (
    PARTITION BY project_path, name, started ORDER BY updated DESC, status = 'running', line DESC, log
) = 1;

CREATE VIEW loop_runs AS
SELECT
    name, epoch_ms(started) AS ts, epoch_ms(updated) AS updated_at, status, state, iterations,
    duration_ms, retries, project_path
FROM raw.loop_runs;
COMMENT ON VIEW loop_runs IS 'The runs in a project''s `.loops`, identified by `name` and start time. `status` is running, completed, failed, interrupted, timed_out or awaiting_continuation. A run that crashed can still have the status running.';

CREATE VIEW loop_events AS
SELECT
    r.name, epoch_ms(r.started) AS started_at, epoch_ms(e.ts) AS ts, e.event, e.state,
    e.session_id AS thread_id, e.data, e.project_path, e.line AS position
FROM raw.loop_events e JOIN raw.loop_runs r USING (log);
COMMENT ON VIEW loop_events IS 'The events of each loop run. `thread_id` is the session in which an action ran, and `data` contains the event''s other fields as JSON.';
