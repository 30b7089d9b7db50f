-- Cache share through a turn
-- topic: Tokens
-- asks: How much input is read from the cache in a turn's first ten responses?
-- caveat: Each response has equal weight in the mean, and later positions occur only in longer turns.
-- chart: bars response cache_share
WITH numbered AS (
    SELECT
        row_number() OVER (PARTITION BY log, turn ORDER BY ts) AS response, cache_read_tokens,
        context_tokens
    FROM responses WHERE context_tokens > 0
)
SELECT
    response, count(*) AS turns, avg(cache_read_tokens / context_tokens) AS cache_share,
    avg(context_tokens) AS mean_input_tokens
FROM numbered
WHERE response <= 10
GROUP BY response
ORDER BY response
