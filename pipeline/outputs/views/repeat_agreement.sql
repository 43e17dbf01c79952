-- A row for each run, model and question that was answered at least twice: the Jaccard overlap of the repeats'
-- domains, pooled over all pairs of repeats. A domain in k of n repeats is shared by k(k-1)/2 pairs, and is in
-- just one side of k(n-k), so the pairs never need listing.
CREATE OR REPLACE VIEW repeat_agreement AS
WITH questions AS (
    SELECT run_id, provider, model, question_id, question, count(*) AS repeats
    FROM items
    WHERE answered
    GROUP BY ALL
    HAVING repeats > 1
),
by_item AS (
    SELECT run_id, provider, model, question_id, question, list_distinct(flatten(list(domain_names))) AS names
    FROM questions
    JOIN answer_sources USING (run_id, provider, model, question_id, question)
    GROUP BY run_id, provider, model, question_id, question, item_id
),
found AS (
    SELECT
        run_id,
        provider,
        model,
        question_id,
        question,
        unnest(map_values(list_histogram(flatten(list(names)))))::BIGINT AS k
    FROM by_item
    GROUP BY run_id, provider, model, question_id, question
)
SELECT
    run_id,
    provider,
    model,
    question_id,
    question,
    repeats,
    count(k) AS domains,
    count(*) FILTER (k = repeats) AS stable_domains,
    coalesce(sum(k * (k - 1) // 2), 0)::BIGINT AS shared,
    coalesce(sum(k * (k - 1) // 2 + k * (repeats - k)), 0)::BIGINT AS combined,
    shared / nullif(combined, 0) AS jaccard
FROM questions
LEFT JOIN found USING (run_id, provider, model, question_id, question)
GROUP BY run_id, provider, model, question_id, question, repeats;
