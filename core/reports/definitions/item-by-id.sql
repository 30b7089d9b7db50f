-- One item
-- topic: Tools
-- asks: What is the full content of one item? Without ids, it shows the slowest command.
-- caveat: It shows the transcript's content, which lacks any output that the agent truncated.
-- parameter: thread = | A thread id, a prefix of one, or latest.
-- parameter: item = | An item id, or a prefix of one.
SELECT thread_id, item_id, local(ts) AS started, kind, tool, status, exit_code, duration_ms, input, output
FROM item_content
