-- Commands by source and status
-- topic: Tools
-- asks: Who started the shell commands, and how did they end?
-- caveat: Only Codex records a source other than the agent or the user's shell. A zero duration often means unmeasured.
SELECT
    agent, coalesce(execution_source, if(by_user, 'user_shell', 'agent')) AS source, status,
    count(*) AS commands, count(*) FILTER (duration_ms = 0) AS zero_duration,
    count(*) FILTER (exit_code <> 0) AS nonzero_exit
FROM items
WHERE action = 'shell'
GROUP BY ALL
ORDER BY commands DESC, agent, source, status
