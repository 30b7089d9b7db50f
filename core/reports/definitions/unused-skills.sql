-- Unused skills
-- topic: Tools
-- asks: Which installed skills and custom commands were used never or rarely?
-- caveat: It lists what is installed on this machine now, however recently, and omits skills installed by plugins.
-- parameter: rarely = 3 | The maximum number of uses that counts as rare.
WITH skill_uses AS (
    SELECT string_split(name, ':')[-1] AS name, agent, project_path, ts
    FROM skills s JOIN threads t ON t.id = s.thread_id WHERE NOT built_in
)
SELECT
    i.name AS skill, if(count(u.name) = 0, 'never', 'rarely') AS used, count(u.name) AS uses,
    local(max(u.ts)) AS last_used, i.path
FROM installed_skills i
LEFT JOIN skill_uses u
    ON u.name = i.name AND u.agent = i.agent AND u.project_path = coalesce(i.project_path, u.project_path)
GROUP BY i.name, i.path
HAVING uses <= $rarely
ORDER BY uses, skill, i.path
