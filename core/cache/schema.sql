-- The public views of threads, turns, responses and items. `unspool schema` prints each COMMENT ON
-- VIEW. Times are UTC. Do not use if(): DuckDB 2 stores it in a form that 1.5 cannot read.
--
-- The `raw` schema has the tables from tables.py and internal views. Snapshots and shared targets
-- store these names, so renaming one requires a new CACHE_VERSION and TARGET_FORMAT.

-- The rows of a per-log table that are not copies from another log.
CREATE MACRO raw.uncopied(source_table) AS TABLE
SELECT r.* FROM query_table(source_table) r JOIN raw.ownership o USING (log)
WHERE r.line >= o.own_from;

-- The `judged_` views add the column `own`, which is false for a copy from another log.
CREATE VIEW raw.judged_items AS
SELECT i.*, NOT (i.copied OR i.line < o.own_from) AS own
FROM raw.items i JOIN raw.ownership o USING (log);

CREATE VIEW raw.judged_responses AS
SELECT
    r.* REPLACE (coalesce(x.output_tokens, r.output_tokens) AS output_tokens),
    NOT (r.copied OR r.line < o.own_from OR list_contains(o.lost, r.line)) AS own
FROM raw.responses r JOIN raw.ownership o USING (log) LEFT JOIN raw.raised x USING (log, line);

-- At most one rate matches a response. A response without a timestamp gets the latest rate.
CREATE VIEW raw.priced_responses AS
SELECT
    r.*,
    (
        r.input_tokens * p.input + r.cache_read_tokens * p.cache_read
        + least(r.cache_write_1h_tokens, r.cache_write_tokens) * p.cache_write_1h
        + greatest(r.cache_write_tokens - r.cache_write_1h_tokens, 0) * p.cache_write
        + (r.output_tokens + r.wasted_output_tokens) * p.output
    ) / 1e6 AS cost_usd
FROM (
    SELECT
        *, input_tokens + cache_read_tokens + cache_write_tokens AS context_tokens,
        coalesce(ts, 1::BIGINT << 52) AS priced_at,
        CASE WHEN coalesce(speed, 'default') IN ('default', 'auto')
            THEN 'standard' ELSE speed END AS priced_speed
    FROM raw.judged_responses
) r
LEFT JOIN raw.rates p
    ON p.model = r.model AND p.speed = r.priced_speed
    AND r.priced_at >= p.since AND r.priced_at < p.until
    AND r.priced_at % 86400000 >= p.day_start AND r.priced_at % 86400000 < p.day_end
    AND r.context_tokens >= p.min_context AND r.context_tokens < p.context_limit;

-- A turn with a copied prompt is still the log's own if it has a response that is not a copy.
CREATE VIEW raw.judged_turns AS
SELECT t.*, NOT (t.copied OR t.line < o.own_from) OR answered.turn IS NOT NULL AS own
FROM raw.turns t
JOIN raw.ownership o USING (log)
LEFT JOIN (SELECT DISTINCT log, turn FROM raw.judged_responses WHERE own) answered
    ON answered.log = t.log AND answered.turn = t.number;

-- The logs of the threads inside the window.
CREATE VIEW raw.shown_logs AS SELECT * FROM raw.logs WHERE in_window AND thread_id IS NOT NULL;

-- The GROUP BY proves uniqueness, so DuckDB skips the join if a query uses none of these columns.
CREATE VIEW raw.turn_labels AS
SELECT log, number AS turn, any_value(id) AS id, any_value(effort) AS effort
FROM raw.turns GROUP BY log, number;

-- Adds `item_id` and `text` to a table with `log` and `seq`. The filter on rowid decompresses only
-- those rows' texts. An inner join would push its own filter into the scan, which reads every text.
CREATE MACRO raw.with_text(source_table) AS TABLE
FROM query_table(source_table) FULL JOIN (
    SELECT log, seq, id AS item_id, text FROM raw.items
    WHERE rowid IN (SELECT rowid FROM raw.items SEMI JOIN query_table(source_table) USING (log, seq))
) USING (log, seq);

-- Each thread's peak context size, from rows of `responses`. `fullness` uses the context window that
-- the client reported, or else the model's maximum window from the price table.
CREATE MACRO raw.context_peaks(source_table) AS TABLE
SELECT
    thread_id, agent, max(peak) AS peak, max(ts) AS ts,
    max(peak / nullif(coalesce(reported.size, listed.size), 0)) AS fullness
FROM (
    SELECT log, model, max(context_tokens) AS peak, max(ts) AS ts
    FROM query_table(source_table) WHERE context_tokens > 0 GROUP BY log, model
)
JOIN raw.logs USING (log)
LEFT JOIN (SELECT log, max(context_window) AS size FROM raw.counters GROUP BY log) reported USING (log)
LEFT JOIN (SELECT model, max(context_window) AS size FROM raw.rates GROUP BY model) listed USING (model)
GROUP BY thread_id, agent;

CREATE VIEW threads AS
SELECT
    id, agent, parent_id, edge, lineage_id, depth, title, label, cwd, project, project_path, repo,
    branch, model, effort, versions[1] AS client_version, originator, subagent, helper, scripted,
    ambiguous, cycle, epoch_ms(started) AS started_at, epoch_ms(ended) AS ended_at, source_id, path,
    gone, archived, (SELECT any_value(hostname) FROM raw.sources s WHERE s.id = source_id) AS host
FROM raw.threads WHERE in_window;
COMMENT ON VIEW threads IS 'One row per session or sub-agent. `edge` is fork, continuation, subagent or subagent-fork. `lineage_id` is the root of its chain of parents. `helper` marks an agent that the client starts for internal use. `gone` means that the transcript was deleted and only the archive has it. `host` is the name of its machine.';

CREATE VIEW turns AS
SELECT
    t.id, l.thread_id, epoch_ms(t.ts) AS ts,
    CASE WHEN t.own THEN 'own' ELSE 'copied' END AS origin,
    row_number() OVER (PARTITION BY l.thread_id ORDER BY l.part, t.number) AS number, t.status,
    t.undone OR coalesce(t.ordinal >= l.undone_from, false) AS undone,
    epoch_ms(t.ended) AS ended_at, t.ended - t.ts AS duration_ms, t.first_token_ms, t.model,
    t.effort, l.source_id, t.log, t.number AS turn
FROM raw.judged_turns t JOIN raw.shown_logs l USING (log);
COMMENT ON VIEW turns IS 'One row per prompt, with the work done in response. `origin` is own, or copied from an ancestor. `status` is completed, failed, interrupted, unanswered or open. An `undone` turn was rewound or reverted, and its tokens still count.';

CREATE VIEW responses AS
SELECT
    r.id, l.thread_id, epoch_ms(r.ts) AS ts,
    CASE WHEN r.own THEN 'own' ELSE 'copied' END AS origin, t.id AS turn_id,
    l.agent, r.model, r.input_tokens, r.output_tokens, r.cache_read_tokens, r.cache_write_tokens,
    r.cache_write_1h_tokens, r.reasoning_tokens, r.wasted_output_tokens, r.speed, r.basis,
    l.source_id, r.input_tokens + r.cache_read_tokens + r.cache_write_tokens AS context_tokens,
    context_tokens + r.output_tokens AS tokens, t.effort, r.log, r.turn
FROM raw.judged_responses r
JOIN raw.shown_logs l USING (log)
LEFT JOIN raw.turn_labels t USING (log, turn);
COMMENT ON VIEW responses IS 'One row per model response in each thread that contains it, including copies. `basis` is record, or counter if the usage is derived from a cumulative counter.';

CREATE VIEW items AS
SELECT
    i.id, l.thread_id, epoch_ms(i.ts) AS ts,
    CASE WHEN i.own THEN 'own' ELSE 'copied' END AS origin, t.id AS turn_id,
    l.part, i.seq, i.kind, i.summary, i.text, i.tool, i.action, i.call_id, i.status, i.exit_code,
    i.duration_ms, i.path, i.added, i.removed, i.size, i.output_size, i.images, i.by_user,
    i.nested, l.source_id, l.agent, i.wrapper, i.truncated, i.execution_source,
    CASE WHEN NOT i.in_script THEN i.duration_ms END AS wait_ms,
    i.digest, i.log, i.turn
FROM raw.judged_items i
JOIN raw.shown_logs l USING (log)
LEFT JOIN raw.turn_labels t USING (log, turn);
COMMENT ON VIEW items IS 'One row per message, or per tool call with its result, ordered by `part`, `seq`. `kind` is prompt, task, slash, answer, thinking, tool, notice, context, compaction, interrupt or error. `text` contains messages and shell commands; outputs are only in the archive. `action` is what a tool does, regardless of its name. A `wrapper` is a script whose calls are also items. `wait_ms` is the time from a call to its result, and is null for a call inside a script.';

CREATE VIEW blobs AS
SELECT l.thread_id, i.id AS item_id, b.name, b.size
FROM raw.blobs b JOIN raw.shown_logs l USING (log) LEFT JOIN raw.items i USING (log, seq);
COMMENT ON VIEW blobs IS 'Large outputs that the agent wrote to a separate file, which is archived and searched with the item.';

CREATE VIEW prompts AS
SELECT l.thread_id, epoch_ms(i.ts) AS ts, i.text, i.id AS item_id
FROM raw.judged_items i JOIN raw.shown_logs l USING (log)
WHERE i.own AND i.kind = 'prompt';
COMMENT ON VIEW prompts IS 'One row per prompt that the user entered. Copies, slash commands, injected text and the tasks of sub-agents are excluded.';

CREATE VIEW usage_events AS
SELECT
    l.thread_id, l.agent, r.model, epoch_ms(r.ts) AS ts, r.input_tokens, r.output_tokens,
    r.cache_read_tokens, r.cache_write_tokens, r.cost_usd, r.cache_write_1h_tokens,
    r.reasoning_tokens, r.basis, r.id AS response_id, l.source_id, r.wasted_output_tokens, r.speed,
    r.context_tokens, r.context_tokens + r.output_tokens AS tokens, r.log, r.turn
FROM raw.priced_responses r JOIN raw.shown_logs l USING (log)
WHERE r.own;
COMMENT ON VIEW usage_events IS 'One row per response, in the thread that produced it. `input_tokens` is uncached input, and `output_tokens` includes reasoning. `cost_usd` is at list prices, includes the output of discarded fallback attempts, and is null if the model has no price. `context_tokens` is all input, cached or not, and `tokens` adds the output.';

CREATE VIEW prices AS
SELECT
    model, priced_as, speed, epoch_ms(nullif(since, 0)) AS since,
    epoch_ms(nullif(until, 1::BIGINT << 53)) AS until,
    epoch_ms(day_start)::TIME AS day_start, epoch_ms(day_end)::TIME AS day_end, min_context,
    nullif(context_limit, 1::BIGINT << 53) AS context_limit, input, cache_read, cache_write,
    cache_write_1h, output, context_window
FROM raw.rates;
COMMENT ON VIEW prices IS 'The rates of the models in the history, in dollars per million tokens. A row applies to one `speed` or service tier, date range, part of the UTC day and range of context sizes. Each range excludes its end.';

-- These macros take the name of the annotation table, so that a caller can substitute annotations
-- that are newer than the snapshot.
CREATE MACRO raw.tags_given(annotations) AS TABLE
SELECT subject_kind, subject_id, key, value, thread_id, author, epoch_ms(ts) AS ts
FROM query_table(annotations) WHERE key NOT LIKE 'unspool:%';

CREATE MACRO raw.notes_given(annotations) AS TABLE
SELECT subject_kind, subject_id, value AS text, thread_id, author, epoch_ms(ts) AS ts
FROM query_table(annotations) WHERE key = 'unspool:note';

CREATE MACRO raw.corrections_given(annotations) AS TABLE
SELECT
    l.thread_id, coalesce(i.feedback, i.text) AS text, coalesce(i.signal, 'marked') AS signal,
    epoch_ms(i.ts) AS ts, i.id AS item_id,
    CASE WHEN i.kind = 'tool' THEN upper(i.action[1]) || i.action[2:] || ' ' || i.summary
        ELSE i.gist END AS preceded_by,
    i.log, i.seq
FROM raw.judged_items i
JOIN raw.shown_logs l USING (log)
LEFT JOIN (FROM query_table(annotations) WHERE key = 'unspool:correction') v ON v.subject_id = i.id
WHERE i.own AND (i.kind = 'prompt' OR i.signal IS NOT NULL)
    AND coalesce(v.value = 'yes', i.signal IS NOT NULL);

CREATE VIEW corrections AS FROM raw.corrections_given('raw.tags');
COMMENT ON VIEW corrections IS 'Prompts that correct the agent, and reasons entered when refusing a tool call. `signal` is the rule that matched, or marked if the user labelled it. `preceded_by` is the agent''s preceding action.';

CREATE VIEW notes AS FROM raw.notes_given('raw.tags');
COMMENT ON VIEW notes IS 'Free text that users attached to a thread, turn or item.';

CREATE VIEW tags AS FROM raw.tags_given('raw.tags');
COMMENT ON VIEW tags IS 'The tags that users set. For a tag on a thread, `subject_kind` is thread and `subject_id` is the thread''s id.';

CREATE VIEW counter_samples AS
SELECT
    l.thread_id, epoch_ms(c.ts) AS ts,
    CASE WHEN c.line < o.own_from THEN 'copied' ELSE 'own' END AS origin, l.part,
    c.* EXCLUDE (log, ts)
FROM raw.counters c JOIN raw.shown_logs l USING (log) JOIN raw.ownership o USING (log);
COMMENT ON VIEW counter_samples IS 'Codex''s cumulative token counter and rate limits, with one row per change.';

CREATE VIEW events AS
SELECT coalesce(e.about, l.thread_id) AS thread_id, epoch_ms(e.ts) AS ts, e.kind, e.data, l.source_id
FROM raw.uncopied('raw.events') e JOIN raw.logs l USING (log)
WHERE l.in_window;
COMMENT ON VIEW events IS 'Events in a thread that are not messages. `kind` is compaction, rewind, api_error, aborted_stream, cost_snapshot, file_snapshot, pull_request_link, or log for a row of Codex''s log. `data` is JSON.';

CREATE VIEW sources AS
SELECT
    s.id, s.agent, s.root, s.host_id, s.hostname, s.user AS os_user,
    (SELECT list_sort(list_distinct(flatten(list(t.versions)))) FROM raw.threads t
        WHERE t.source_id = s.id) AS agent_versions,
    epoch_ms(s.cutoff) AS window_cutoff, s.cache_version AS schema_version
FROM raw.sources s;
COMMENT ON VIEW sources IS 'One row per agent directory on each machine.';

CREATE VIEW files AS
SELECT
    p.source_id, p.path, l.thread_id, l.role, l.size, epoch_ms(p.mtime) AS modified_at, p.gone,
    l.versions
FROM raw.places p JOIN raw.logs l USING (log);
COMMENT ON VIEW files IS 'One row per path at which an archived file was found. `role` is transcript, remarks, side, project or outline. `versions` is above 1 if the file was rewritten.';

CREATE VIEW problems AS
SELECT
    l.thread_id, l.source_id,
    (SELECT arg_min(f.path, (f.gone, f.path)) FROM raw.places f WHERE f.log = l.log) AS path,
    p.line, p.reason, l.in_window
FROM raw.problems p JOIN raw.logs l USING (log)
WHERE l.thread_id IS NOT NULL OR l.role = 'remarks';
COMMENT ON VIEW problems IS 'Lines that are corrupt, too large or of an unknown type. They remain in the archive.';

CREATE VIEW coverage AS
SELECT
    l.thread_id, any_value(l.agent) AS agent, min(l.source_id) AS source_id,
    bool_or(l.in_window) AS in_window, arg_max(l.format, l.part) AS format,
    sum(l.lines)::BIGINT AS lines, sum(l.ignored_lines)::BIGINT AS ignored_lines,
    coalesce(sum(p.lines), 0)::BIGINT AS unknown_lines
FROM raw.logs l LEFT JOIN (SELECT log, count(*) AS lines FROM raw.problems GROUP BY log) p USING (log)
WHERE l.thread_id IS NOT NULL
GROUP BY l.thread_id;
COMMENT ON VIEW coverage IS 'Every thread, including those before the window, with counts of its parsed, ignored and unknown lines.';

CREATE VIEW gists AS
SELECT thread_id, gist, activity, model, epoch_ms(ts) AS ts
FROM raw.summaries SEMI JOIN raw.shown_logs USING (thread_id);
COMMENT ON VIEW gists IS 'A one-sentence summary of a thread, which `model` generated at `ts`.';

CREATE VIEW topics AS
SELECT thread_id, unnest(topics, max_depth := 2), model
FROM raw.summaries SEMI JOIN raw.shown_logs USING (thread_id);
COMMENT ON VIEW topics IS 'The topics into which `model` divided a thread. `turn_id` is the id of the topic''s first turn.';

CREATE VIEW insights AS
SELECT thread_id, unnest(insights, max_depth := 2), model, epoch_ms(ts) AS ts
FROM raw.insights SEMI JOIN raw.shown_logs USING (thread_id);
COMMENT ON VIEW insights IS 'The reusable conclusions that `model` extracted from a thread. `type` is pattern, decision, blocker, discovery or solution.';
