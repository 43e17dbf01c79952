-- A row for each run, model and known domain.
CREATE OR REPLACE VIEW domain_share AS
WITH counts AS (
    SELECT
        run_id,
        provider,
        model,
        domain,
        count(*) AS answers,
        count(*) FILTER (cited) AS cited_answers,
        count(DISTINCT item_id) AS items,
        count(DISTINCT item_id) FILTER (cited) AS cited_items
    FROM answer_domains
    GROUP BY ALL
),
totals AS (
    SELECT run_id, provider, model, count(*) AS answered FROM items WHERE answered GROUP BY ALL
)
SELECT
    run_id,
    provider,
    model,
    domain,
    answers,
    cited_answers,
    answers / sum(answers) OVER (PARTITION BY run_id, provider, model) AS share,
    items,
    cited_items,
    answered,
    items / answered AS rate,
    wilson(items, answered, -1) AS rate_low,
    wilson(items, answered, 1) AS rate_high
FROM counts
JOIN totals USING (run_id, provider, model);
