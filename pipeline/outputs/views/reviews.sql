-- A row for each listed item that a person should look at, in a run with [extract], and why.
CREATE OR REPLACE VIEW reviews AS
WITH doubts AS (
    SELECT
        run_id,
        answer_id,
        min(finding_index) AS place,
        name || ': ' || CASE review
            WHEN 'conflict' THEN 'in conflict' WHEN 'not_quoted' THEN 'not in its quote' ELSE review
        END AS why
    FROM findings
    WHERE review IS NOT NULL
    GROUP BY run_id, answer_id, name, review
),
reasons AS (
    SELECT run_id, answer_id, string_agg(why, '; ' ORDER BY place) AS why FROM doubts GROUP BY run_id, answer_id
),
read AS (
    SELECT run_id, answer_id FROM findings WHERE finding_index = 0
)
SELECT
    run_id,
    answer_id,
    question_id,
    CASE WHEN NOT answered THEN 'no answer' WHEN read.answer_id IS NULL THEN 'not read' ELSE why END AS needs_review
FROM items
LEFT JOIN read USING (run_id, answer_id)
LEFT JOIN reasons USING (run_id, answer_id)
WHERE needs_review IS NOT NULL
    AND run_id IN (SELECT run_id FROM runs WHERE len(json_keys(settings, '$.extract')) > 0);
