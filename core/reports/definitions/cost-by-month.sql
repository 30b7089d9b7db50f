-- Cost by month
-- topic: Cost
-- asks: What did each month cost, and how much of it has no price?
-- caveat: A list price is not a bill, and no transcript shows the client's own requests, such as titles.
-- chart: bars month cost_usd
WITH daily AS (
    SELECT
        local(ts)::DATE AS day, basis, model, sum(cost_usd) AS cost_usd, sum(tokens) AS tokens,
        sum(if(cost_usd IS NULL, tokens, 0)) AS unpriced
    FROM usage_events GROUP BY day, basis, model
)
SELECT
    strftime(day, '%Y-%m') AS month, basis, sum(cost_usd) AS cost_usd,
    sum(tokens - unpriced) AS priced_tokens, sum(unpriced) AS unpriced_tokens,
    unpriced_tokens / nullif(sum(tokens), 0) AS unpriced_share,
    count(DISTINCT coalesce(model, '')) FILTER (unpriced > 0) AS unpriced_models
FROM daily
GROUP BY month, basis
ORDER BY month, basis DESC
