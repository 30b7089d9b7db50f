-- Bypassed skills
-- topic: Tools
-- asks: Which skills were never invoked in sessions whose prompts match their description?
-- caveat: A match is two shared words in the first 300 characters of a prompt, which can be a coincidence.
-- parameter: sessions = 2 | The minimum number of matching sessions.
WITH keywords AS MATERIALIZED (
    SELECT name, agent, project_path, unnest(keywords) AS word FROM installed_skills
), words AS (
    SELECT
        thread_id, item_id, ts,
        unnest(string_split(regexp_replace(lower(left(text, 300)), '[^a-z ]+', ' ', 'g'), ' ')) AS word
    FROM prompts
    WHERE thread_id IN (SELECT id FROM threads WHERE agent IN (SELECT agent FROM keywords))
), matched AS (
    SELECT k.name, lineage_id, thread_id, item_id, ts, list_sort(list_distinct(list(word))) AS shared
    FROM words w JOIN keywords k USING (word) JOIN threads t ON t.id = w.thread_id
    WHERE k.agent = t.agent AND t.project_path = coalesce(k.project_path, t.project_path)
    GROUP BY ALL HAVING len(shared) >= 2
), invoked AS (
    SELECT string_split(name, ':')[-1] AS name, lineage_id
    FROM main.skills s JOIN main.threads t ON t.id = s.thread_id
)
SELECT
    name AS skill, count(DISTINCT lineage_id) AS sessions, arg_max(shared, ts) AS shared_words,
    local(max(ts)) AS latest, arg_max(thread_id, ts) AS thread_id, arg_max(item_id, ts) AS item_id
FROM matched ANTI JOIN invoked USING (name, lineage_id)
GROUP BY name
HAVING sessions >= $sessions
ORDER BY sessions DESC, skill
