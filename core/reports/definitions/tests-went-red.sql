-- When tests went red
-- topic: Health
-- asks: When did a test command on a branch begin to fail, and when did it pass again?
-- caveat: Only runs in transcripts count, and only runs of an identical command are compared.
-- parameter: branch = | Count only runs on this branch.
-- parameter: limit = 20 | The maximum number of rows.
WITH runs AS (
    SELECT
        hash(project, r.branch, command) AS series, epoch_ms(ts) AS ts, log, seq, position,
        failed + errored = 0 AS ok
    FROM raw.own('raw.test_runs') r JOIN main.threads t ON t.id = r.thread_id
), changes AS (
    SELECT
        *, lag(ts) OVER in_order AS before, row_number() OVER in_order AS number,
        count(*) OVER (PARTITION BY series) AS all_runs
    FROM runs
    WINDOW in_order AS (PARTITION BY series ORDER BY ts, seq, position)
    QUALIFY ok IS DISTINCT FROM lag(ok) OVER in_order
), failing_intervals AS (
    SELECT
        log, seq, position, before AS last_green, lead(ts) OVER in_order AS green_again,
        coalesce(lead(number) OVER in_order, all_runs + 1) - number AS red_runs
    FROM changes
    WINDOW in_order AS (PARTITION BY series ORDER BY number)
    QUALIFY NOT ok
)
SELECT
    project, r.branch, command, local(ts) AS went_red, red_runs, local(last_green) AS last_green,
    local(green_again) AS green_again, failing, head_sha, thread_id, item_id
FROM test_runs r JOIN failing_intervals USING (log, seq, position)
JOIN main.threads t ON t.id = r.thread_id
WHERE NOT ok AND ($branch = '' OR r.branch = $branch)
ORDER BY ts DESC, item_id, position
LIMIT $limit
