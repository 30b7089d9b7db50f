-- Usage by model and effort
-- topic: Tokens
-- asks: How many turns, responses and tokens did each model and effort use?
-- caveat: A turn that switched model counts under each model. Effort is empty if the client does not record it.
-- chart: bars model tokens effort
WITH by_turn AS (
    SELECT
        model, any_value(effort) AS effort, count(*) AS responses, sum(tokens) AS tokens,
        sum(output_tokens) AS output_tokens, sum(cache_read_tokens) AS cache_read_tokens
    FROM responses GROUP BY log, turn, model
)
SELECT
    model, effort, count(*) AS turns, sum(responses) AS responses, sum(tokens) AS tokens,
    sum(output_tokens) AS output_tokens,
    sum(cache_read_tokens) / nullif(sum(tokens - output_tokens), 0) AS cache_share
FROM by_turn
GROUP BY model, effort
ORDER BY tokens DESC, model, effort
