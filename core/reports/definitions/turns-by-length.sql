-- Turns by length
-- topic: Time
-- asks: How many responses do turns take, and are long turns interrupted more often?
-- caveat: Turns without a response are excluded. An interrupted turn might have run longer.
-- chart: bars responses turns
WITH response_counts AS (
    SELECT log, turn, count(*) AS responses FROM responses GROUP BY log, turn
)
SELECT
    CASE
        WHEN a.responses = 1 THEN '1' WHEN a.responses <= 5 THEN '2-5'
        WHEN a.responses <= 20 THEN '6-20' WHEN a.responses <= 50 THEN '21-50' ELSE '51+'
    END AS responses,
    count(*) AS turns, count(*) FILTER (status = 'interrupted') AS interrupted,
    interrupted / count(*) AS interrupted_share
FROM turns JOIN response_counts a USING (log, turn)
GROUP BY 1
ORDER BY min(a.responses)
