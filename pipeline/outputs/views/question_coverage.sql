-- A row for each run, model and answered question, with its repeats taken together.
CREATE OR REPLACE VIEW question_coverage AS
WITH questions AS (
    SELECT
        run_id,
        provider,
        model,
        question_id,
        question,
        min(list_row) AS list_row,
        count(*) AS answered,
        count(*) FILTER (quiet) AS quiet
    FROM items
    WHERE answered
    GROUP BY ALL
),
found AS (
    SELECT
        run_id,
        provider,
        model,
        question_id,
        question,
        list_distinct(flatten(list(domain_names))) AS names,
        list_distinct(flatten(list(cited_domain_names))) AS cited_names,
        sum(unknown_sources)::BIGINT AS unknown_sources
    FROM answer_sources
    GROUP BY ALL
)
SELECT
    questions.* EXCLUDE (quiet),
    coalesce(len(names), 0) AS domains,
    coalesce(len(cited_names), 0) AS cited_domains,
    coalesce(unknown_sources, 0) AS unknown_sources,
    coalesce(list_sort(names), []) AS domain_names,
    coalesce(list_sort(cited_names), []) AS cited_domain_names,
    quiet
FROM questions
LEFT JOIN found USING (run_id, provider, model, question_id, question);
