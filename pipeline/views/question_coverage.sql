-- A row for each run, model and answered question, with its repeats taken together.
CREATE OR REPLACE VIEW question_coverage AS
WITH questions AS (
    SELECT run_id, provider, model, question_id, question, min(list_row) AS list_row, count(*) AS answered
    FROM items
    WHERE answered
    GROUP BY ALL
),
found AS (
    SELECT
        a.run_id,
        a.provider,
        a.model,
        a.question_id,
        a.question,
        list(DISTINCT c.domain) FILTER (c.domain IS NOT NULL) AS names,
        list(DISTINCT c.domain) FILTER (c.domain IS NOT NULL AND c.cited) AS cited_names,
        count(*) FILTER (c.domain IS NULL) AS unknown_sources
    FROM answers AS a
    JOIN chunks AS c ON c.run_id = a.run_id AND c.answer_id = a.answer_id
    WHERE a.listed AND a.status = 'grounded'
    GROUP BY ALL
)
SELECT
    questions.*,
    coalesce(len(names), 0) AS domains,
    coalesce(len(cited_names), 0) AS cited_domains,
    coalesce(unknown_sources, 0) AS unknown_sources,
    coalesce(list_sort(names), []) AS domain_names,
    coalesce(list_sort(cited_names), []) AS cited_domain_names
FROM questions
LEFT JOIN found USING (run_id, provider, model, question_id, question);
