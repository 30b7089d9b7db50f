-- Cost by day
-- topic: Cost
-- asks: What did each day cost, and in which kinds of token?
-- caveat: A list price is not a bill, and no transcript shows the client's own requests, such as titles.
-- chart: bars day cost_usd
SELECT
    local(ts)::DATE AS day, sum(cost_usd) AS cost_usd, count(*) AS responses,
    sum(input_tokens) AS input_tokens, sum(cache_read_tokens) AS cache_read_tokens,
    sum(cache_write_tokens) AS cache_write_tokens, sum(output_tokens) AS output_tokens,
    coalesce(sum(tokens) FILTER (cost_usd IS NULL), 0) / nullif(sum(tokens), 0) AS unpriced_share
FROM usage_events
GROUP BY day
ORDER BY day
