-- Skills by correction rate
-- topic: Tools
-- asks: After which skills did you most often have to correct the agent?
-- caveat: A correction is attributed to the session's latest skill, even if it was unrelated to that skill.
-- parameter: window = 600 | The seconds after a skill during which a correction is attributed to it.
-- chart: bars skill corrected_share
WITH skill_uses AS (
    SELECT lineage_id, name, ts, thread_id, item_id
    FROM skills s JOIN threads t ON t.id = s.thread_id WHERE NOT built_in
), attributed AS (
    SELECT u.thread_id, u.item_id, count(*) AS corrections
    FROM (SELECT lineage_id, ts FROM corrections c JOIN threads t ON t.id = c.thread_id) c
    ASOF JOIN skill_uses u ON u.lineage_id = c.lineage_id AND u.ts < c.ts
    WHERE epoch_ms(c.ts) - epoch_ms(u.ts) <= $window::BIGINT * 1000
    GROUP BY ALL
)
SELECT
    name AS skill, count(*) AS uses, count(corrections) AS corrected_uses,
    coalesce(sum(corrections), 0) AS corrections, corrected_uses / uses AS corrected_share,
    arg_max(thread_id, (corrections IS NOT NULL, ts)) AS thread_id,
    arg_max(item_id, (corrections IS NOT NULL, ts)) AS item_id
FROM skill_uses LEFT JOIN attributed USING (thread_id, item_id)
GROUP BY name
ORDER BY corrected_share DESC, uses DESC, skill
