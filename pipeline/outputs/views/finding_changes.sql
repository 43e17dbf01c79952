-- A row for each answer and wanted name whose value differs from that of the job's run before. Only questions and names
-- that were read in both runs are compared. Another spelling of the same value is no change.
CREATE OR REPLACE VIEW finding_changes AS
WITH read AS (
    SELECT run_id, answer_id, item_id, position, list_row, question_id, question, provider, model
    FROM answers
    WHERE listed AND answer_id IN (SELECT answer_id FROM findings WHERE finding_index = 0)
),
-- Of several earlier answers to the question, the same item's is taken, else the same model's, else the first.
pairs AS (
    SELECT
        present.*,
        previous_run_id,
        arg_min(
            past.answer_id,
            (past.item_id != present.item_id, (past.provider, past.model) != (present.provider, present.model), past.position)
        ) AS previous_answer_id
    FROM read AS present
    JOIN finding_runs USING (run_id)
    JOIN read AS past ON past.run_id = previous_run_id AND past.question_id = present.question_id
    GROUP BY ALL
),
sides AS (
    SELECT pairs.answer_id, name, value, true AS is_present FROM pairs JOIN findings USING (answer_id)
    UNION ALL
    SELECT pairs.answer_id, name, value, false FROM pairs JOIN findings ON findings.answer_id = previous_answer_id
),
-- The values that only one of the two runs has. Most values are in both, so what follows handles few rows.
unmatched AS (
    SELECT answer_id, name, value, bool_and(is_present) AS is_present
    FROM sides
    GROUP BY answer_id, name, value
    HAVING bool_and(is_present) = bool_or(is_present)
),
-- `same_as` was checked when it was stored, and is never set where a figure differs. It holds between any two runs.
respellings AS (
    SELECT DISTINCT question_id, name, least(value, same_as) AS one, greatest(value, same_as) AS other
    FROM findings
    WHERE same_as IS NOT NULL
),
alike AS (
    SELECT new.answer_id, new.name, unnest([new.value, old.value]) AS value
    FROM unmatched AS new
    JOIN unmatched AS old ON (old.answer_id, old.name) = (new.answer_id, new.name) AND new.is_present AND NOT old.is_present
    JOIN pairs ON pairs.answer_id = new.answer_id
    LEFT JOIN respellings ON respellings.question_id = pairs.question_id AND respellings.name = new.name
        AND one = least(new.value, old.value) AND other = greatest(new.value, old.value)
    WHERE one IS NOT NULL OR replace(lower(new.value), ' ', '') = replace(lower(old.value), ' ', '')
),
differing AS (
    SELECT
        answer_id,
        name,
        coalesce(list_sort(list(value) FILTER (is_present)), []) AS added,
        coalesce(list_sort(list(value) FILTER (NOT is_present)), []) AS removed
    FROM unmatched
    ANTI JOIN alike USING (answer_id, name, value)
    WHERE value IS NOT NULL
    GROUP BY answer_id, name
),
past AS (
    SELECT differing.answer_id, differing.name, string_agg(value, '; ' ORDER BY finding_index) AS previous_value
    FROM differing
    JOIN pairs USING (answer_id)
    JOIN findings ON findings.answer_id = previous_answer_id AND findings.name = differing.name
    GROUP BY ALL
),
-- Of a list or a conflict, the first new member gives the quote and the sources.
present AS (
    SELECT
        answer_id,
        name,
        string_agg(value, '; ' ORDER BY finding_index) AS value,
        arg_min(
            struct_pack(finding_index, evidence, review, quote, chunk_indices, domains),
            (list_contains(added, value) IS NOT TRUE, finding_index)
        ) AS shown
    FROM differing
    JOIN findings USING (answer_id, name)
    GROUP BY answer_id, name
)
SELECT
    run_id,
    previous_run_id,
    answer_id,
    previous_answer_id,
    list_row,
    question_id,
    question,
    provider,
    model,
    name,
    CASE WHEN value IS NULL THEN 'missing' WHEN previous_value IS NULL THEN 'found' ELSE 'changed' END AS change,
    value,
    previous_value,
    added,
    removed,
    shown.*
FROM differing
JOIN present USING (answer_id, name)
JOIN past USING (answer_id, name)
JOIN pairs USING (answer_id);
