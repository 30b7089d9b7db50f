-- Decreases of a running token counter, as happen on a resume or a revert.
-- informational
SELECT thread_id, line, lag(total_tokens) OVER (PARTITION BY thread_id ORDER BY part, line) AS earlier,
    total_tokens AS later
FROM counter_samples
WHERE origin = 'own' AND total_tokens IS NOT NULL
QUALIFY later < earlier;
