-- A row for each run, model and watched name, also where the name never came up.
CREATE OR REPLACE VIEW visibility AS
WITH questions AS (
    SELECT run_id, run_date, provider, model, question_id, question, count(*) FILTER (answered) AS n
    FROM items
    GROUP BY ALL
),
totals AS (
    SELECT run_id, run_date, provider, model, sum(n)::BIGINT AS answered, sum(n * n) AS nn FROM questions GROUP BY ALL
),
by_item AS (
    SELECT run_id, provider, model, question_id, question, item_id, name, min(rank) AS rank, bool_or(cited) AS cited
    FROM mentions
    GROUP BY ALL
),
by_question AS (
    SELECT
        run_id,
        provider,
        model,
        question_id,
        question,
        name,
        count(rank) AS k,
        sum(rank) AS ranks,
        count(*) FILTER (cited) AS citing
    FROM by_item
    GROUP BY ALL
),
counts AS (
    SELECT
        run_id,
        provider,
        model,
        name,
        sum(k)::BIGINT AS hits,
        sum(k * k) AS kk,
        sum(k * n) AS kn,
        sum(ranks) AS ranks,
        sum(citing)::BIGINT AS citing
    FROM by_question
    JOIN questions USING (run_id, provider, model, question_id, question)
    GROUP BY ALL
)
SELECT
    run_id,
    run_date,
    provider,
    model,
    name,
    answered,
    coalesce(hits, 0) AS mentioned,
    mentioned / nullif(answered, 0) AS rate,
    bound_of_sums(mentioned, answered, coalesce(kk, 0), coalesce(kn, 0), nn, -1) AS rate_low,
    bound_of_sums(mentioned, answered, coalesce(kk, 0), coalesce(kn, 0), nn, 1) AS rate_high,
    mentioned / nullif(sum(mentioned) OVER (PARTITION BY run_id, provider, model), 0) AS share,
    ranks / hits AS mean_rank,
    -- A name with no domains cannot be cited, and 0 would say that its sites never are.
    CASE WHEN has_domains THEN coalesce(citing, 0) END AS cited,
    cited / nullif(answered, 0) AS cited_rate
FROM totals
JOIN (SELECT run_id, job FROM runs) USING (run_id)
JOIN watched USING (job)
LEFT JOIN counts USING (run_id, provider, model, name);
