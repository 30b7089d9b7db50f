-- The views of extracted facts. Each row refers to its item by `item_id`, and by `log` and `seq`.
-- `raw.findings` contains the enrichments: the details that git and gh reported.

-- The rows of a fact table that are not copies and are inside the window, with their thread.
CREATE MACRO raw.own(facts) AS TABLE
SELECT l.thread_id, l.part, f.* FROM raw.uncopied(facts) f JOIN raw.shown_logs l USING (log);

-- The enrichment key of the `nth` commit of a tool call.
CREATE MACRO raw.commit_key(item_id, nth) AS concat_ws(' ', 'commit', item_id, nth);

-- The macros with a `findings` parameter take the name of the enrichment table, so that a caller
-- can substitute enrichments that are newer than the snapshot.
CREATE MACRO raw.found_commits(findings) AS TABLE
SELECT
    c.* REPLACE (
        coalesce(f.value ->> 'sha', c.sha) AS sha,
        coalesce(c.subject, f.value ->> 'subject') AS subject
    ),
    f.value ->> 'parent' AS parent, f.value ->> 'author' AS author,
    (f.value -> 'files')::VARCHAR[] AS files, f.seen AS checked
FROM raw.uncopied('raw.commits') c
LEFT JOIN query_table(findings) f ON f.log = c.log AND f.key = raw.commit_key(c.item_id, c.position)
WHERE c.sha IS NOT NULL OR f.value IS NOT NULL;

CREATE MACRO raw.commits_given(findings) AS TABLE
SELECT
    l.thread_id, c.sha, epoch_ms(c.ts) AS ts, c.subject, c.branch, c.action, c.root, c.folder,
    c.parent, c.author, c.files, epoch_ms(c.checked) AS checked_at, c.item_id, c.log, c.seq,
    c.position
FROM raw.found_commits(findings) c JOIN raw.shown_logs l USING (log);

CREATE VIEW commits AS FROM raw.commits_given('raw.findings');
COMMENT ON VIEW commits IS 'One row per commit that a thread made. `action` is commit, amend, cherry-pick, revert, rebase or merge. Until git is queried at `checked_at`, `sha` is abbreviated, `parent`, `author` and `files` are null, and a commit that printed no output is missing.';

-- A command without a number refers to the last pull request that was created on its branch.
CREATE VIEW raw.numbered_pulls AS
SELECT * REPLACE (
    coalesce(number, last_value(CASE WHEN action = 'create' THEN number END IGNORE NULLS) OVER (
        PARTITION BY log, branch ORDER BY seq, position
    )) AS number
)
FROM raw.pulls;

CREATE MACRO raw.pull_requests_given(findings) AS TABLE
WITH with_repo AS (
    SELECT p.* REPLACE (
        coalesce(
            p.repo, max(p.repo) OVER (PARTITION BY t.lineage_id, p.number), t.repo,
            max(p.repo) OVER (PARTITION BY t.lineage_id)
        ) AS repo
    )
    FROM raw.own('raw.numbered_pulls') p JOIN raw.threads t ON t.id = p.thread_id
)
SELECT
    p.thread_id, p.number, p.action, epoch_ms(p.ts) AS ts, p.repo,
    coalesce(p.url, max(p.url) OVER (PARTITION BY p.repo, p.number)) AS url,
    f.value ->> 'title' AS title, f.value ->> 'state' AS state, epoch_ms(f.seen) AS checked_at,
    p.item_id, p.log, p.seq, p.position
FROM with_repo p
LEFT JOIN query_table(findings) f ON f.log = p.log AND f.key = concat_ws(' ', 'pr', p.repo, p.number);

CREATE VIEW pull_requests AS FROM raw.pull_requests_given('raw.findings');
COMMENT ON VIEW pull_requests IS 'One row per successful `gh pr` command. `action` is create, merge, close or review. `title` and `state` (open, merged or closed) are null until gh is queried at `checked_at`.';

CREATE VIEW test_runs AS
SELECT
    t.thread_id, t.passed, t.failed, epoch_ms(t.ts) AS ts, t.errored, t.skipped,
    t.passed + t.failed + t.errored + t.skipped AS total, t.failed + t.errored = 0 AS ok,
    t.duration_ms, t.failing, t.runner, t.command, coalesce(t.branch, c.branch) AS branch,
    CASE WHEN c.branch IS NOT DISTINCT FROM coalesce(t.branch, c.branch) THEN c.sha END AS head_sha,
    t.environment, t.item_id, t.log, t.seq, t.position
FROM raw.own('raw.test_runs') t
ASOF LEFT JOIN (
    SELECT log, seq, arg_max_null(sha, position) AS sha, arg_max_null(branch, position) AS branch
    FROM raw.commits WHERE sha IS NOT NULL GROUP BY log, seq
) c ON c.log = t.log AND c.seq < t.seq;
COMMENT ON VIEW test_runs IS 'One row per summary that pytest, unittest, jest, vitest, go or cargo printed. `failing` has up to 50 names. `head_sha` is the thread''s last commit before it, if that was on the same branch. `passed` is null for `go test` without `-v`.';

CREATE MACRO raw.file_events_given(findings) AS TABLE
SELECT
    e.thread_id, e.path, e.operation, epoch_ms(e.ts) AS ts, e.added, e.removed, e.moved_to, e.tool,
    f.value ->> 'sha' AS commit_sha, e.item_id, e.log, e.seq
FROM raw.own('raw.file_events') e
LEFT JOIN (
    SELECT log, value, value ->> 'item_id' AS item_id, value ->> 'path' AS path
    FROM query_table(findings) WHERE key LIKE 'file %'
) f USING (log, item_id, path);

CREATE VIEW file_events AS FROM raw.file_events_given('raw.findings');
COMMENT ON VIEW file_events IS 'One row per file that a successful call read or changed, with its absolute path. `operation` is read, write (the entire file), edit or delete. `commit_sha` is the commit that includes the change, and is null until git is queried.';

CREATE VIEW programs AS
SELECT
    thread_id, unnest(programs) AS program, epoch_ms(ts) AS ts, status, exit_code, duration_ms,
    item_id, log, seq
FROM raw.own('raw.programs');
COMMENT ON VIEW programs IS 'One row per program in a shell call. `status`, `exit_code` and `duration_ms` describe the entire call.';

-- A slash command that starts no turn is either built into the client, or was queued. A queued one
-- is recorded again when it runs, so its first record is excluded.
CREATE VIEW raw.invocations AS
SELECT s.*, s.via <> 'slash' OR coalesce(t.line = s.line, false) AS runs_model, t.ended,
    CASE
        WHEN s.status <> 'completed' THEN s.status
        WHEN runs_model AND t.status NOT IN ('open', 'unanswered') THEN t.status
    END AS outcome
FROM raw.own('raw.skills') s LEFT JOIN raw.turns t ON t.log = s.log AND t.number = s.turn
QUALIFY runs_model OR lead((s.name, s.arguments, runs_model)) OVER (PARTITION BY s.log ORDER BY s.seq)
    IS DISTINCT FROM (s.name, s.arguments, true);

CREATE VIEW skills AS
SELECT
    thread_id, name, epoch_ms(ts) AS ts, arguments, via, NOT runs_model AS built_in, outcome,
    CASE WHEN outcome IS NOT NULL AND coalesce(status, 'completed') = 'completed'
        THEN ended - ts END
        AS duration_ms,
    item_id, log, seq
FROM raw.invocations;
COMMENT ON VIEW skills IS 'One row per invocation of a skill or slash command. `via` is slash, tool or mention. `outcome` is the result of the call or, failing that, of its turn: completed, failed, refused or interrupted. It is null if unknown, as for a `built_in` command.';

CREATE VIEW failures AS
SELECT
    f.thread_id, f.program, f.signature, epoch_ms(f.ts) AS ts, f.summary, f.exit_code,
    CASE WHEN s.turn = f.turn THEN s.name END AS skill, f.item_id, f.log, f.seq
FROM raw.own('raw.failures') f
ASOF LEFT JOIN (FROM raw.invocations WHERE runs_model) s ON s.log = f.log AND s.seq < f.seq;
COMMENT ON VIEW failures IS 'One row per call that failed or printed a traceback, excluding noise such as network errors, rate limits and cancellations. `signature` is the error message without paths, line numbers and stack frames. `summary` describes the call, and `skill` is the skill invoked earlier in the same turn.';

-- For each failure, the next successful run of the same command, if it is within 200 items.
CREATE VIEW raw.recoveries AS
WITH passes AS (
    SELECT log, seq, digest FROM raw.items
    ANTI JOIN raw.failures USING (log, seq)
    ANTI JOIN (FROM raw.test_runs WHERE failed + errored > 0) USING (log, seq)
    WHERE status = 'completed' AND action = 'shell'
)
SELECT f.log, f.seq, p.seq AS passed_seq
FROM raw.failures f ASOF JOIN passes p ON p.log = f.log AND p.digest = f.digest AND f.seq < p.seq
WHERE p.seq - f.seq <= 200;

-- The final state of each log's task list, including inherited tasks.
CREATE VIEW raw.task_lists AS
WITH changes AS (
    SELECT p.* EXCLUDE (tasks), NOT p.copied AND p.line >= o.own_from AS own, unnest(tasks) AS task
    FROM (
        FROM raw.plans QUALIFY seq >= coalesce(max(seq) FILTER (whole) OVER (PARTITION BY log), 0)
    ) p JOIN raw.ownership o USING (log)
)
FROM (
    SELECT
        log, max(seq) AS seq, max(ts) AS ts, arg_max(item_id, seq) AS item_id, bool_or(own) AS own,
        try_cast(task.id AS BIGINT) AS number,
        coalesce(arg_max(task.text, seq), 'Task ' || task.id) AS text,
        coalesce(arg_max(task.status, seq), 'pending') AS status
    FROM changes GROUP BY log, task.id
)
WHERE status NOT IN ('deleted', 'cancelled');

CREATE VIEW tasks AS
SELECT l.thread_id, t.number, t.text, t.status, epoch_ms(t.ts) AS ts, t.item_id, t.log, t.seq
FROM raw.task_lists t JOIN raw.shown_logs l USING (log)
WHERE t.own
QUALIFY l.part = max(l.part) OVER (PARTITION BY l.thread_id);
COMMENT ON VIEW tasks IS 'The final state of each thread''s plan. `status` is pending, in_progress or completed, and `ts` is the time of the last change.';
