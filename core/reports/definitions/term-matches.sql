-- Matches for a term
-- topic: Work
-- asks: How often does a term appear in messages, tool calls and tool output?
-- caveat: It counts the items that contain the term as whole words, not the occurrences in each item.
-- parameter: term = error | A word or a phrase.
-- chart: bars kind matches
SELECT kind, sum(matches) AS matches, count(DISTINCT thread_id) AS threads
FROM term_hits
GROUP BY kind
ORDER BY matches DESC, kind
