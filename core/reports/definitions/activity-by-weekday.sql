-- Activity by weekday and hour
-- topic: Time
-- asks: At what hours of the week are prompts typed?
-- caveat: It counts prompts, so hours of unattended agent work appear only at their start.
-- chart: heatmap weekday hour prompts
WITH prompt_counts AS (
    SELECT isodow(local(ts)) AS day_number, hour(local(ts)) AS hour, count(*) AS prompts
    FROM prompts WHERE ts IS NOT NULL GROUP BY ALL
)
-- Every hour of the week has a row, so that a chart has no gaps.
SELECT
    ['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'][day_number] AS weekday, hour,
    coalesce(prompts, 0) AS prompts
FROM range(1, 8) days(day_number) CROSS JOIN range(24) hours(hour)
LEFT JOIN prompt_counts USING (day_number, hour)
WHERE EXISTS (FROM prompt_counts)
ORDER BY day_number, hour
