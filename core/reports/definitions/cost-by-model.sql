-- Cost over time by model
-- topic: Cost
-- asks: What did each model cost on each day?
-- caveat: A list price is not a bill, and no transcript shows the client's own requests, such as titles.
-- chart: bars day cost_usd model
SELECT
    local(ts)::DATE AS day, model, sum(cost_usd) AS cost_usd, count(*) AS responses,
    sum(tokens) AS tokens, sum(wasted_output_tokens) AS wasted_tokens,
    coalesce(sum(tokens) FILTER (cost_usd IS NULL), 0) / nullif(sum(tokens), 0) AS unpriced_share
FROM usage_events
GROUP BY day, model
ORDER BY day, model
