-- A row for each run, model and known domain.
CREATE OR REPLACE VIEW domain_share AS
WITH by_item AS (
    SELECT
        run_id,
        provider,
        model,
        question_id,
        question,
        count(*) AS candidates,
        flatten(list(domain_names)) AS found,
        flatten(list(cited_domain_names)) AS cited
    FROM answer_sources
    GROUP BY run_id, provider, model, question_id, question, item_id
),
pairs AS (
    SELECT *, unnest(CASE candidates WHEN 1 THEN found ELSE list_distinct(found) END) AS domain FROM by_item
),
tallies AS (
    -- The first branches are only a shortcut: nearly every item has one candidate.
    SELECT
        run_id,
        provider,
        model,
        domain,
        CASE candidates WHEN 1 THEN 1 ELSE len(list_filter(found, lambda d: d = domain)) END AS times,
        CASE candidates
            WHEN 1 THEN list_contains(cited, domain)::INTEGER ELSE len(list_filter(cited, lambda d: d = domain))
        END AS times_cited
    FROM pairs
),
counts AS (
    SELECT
        run_id,
        provider,
        model,
        domain,
        sum(times)::BIGINT AS answers,
        sum(times_cited)::BIGINT AS cited_answers,
        count(*) AS items,
        count(nullif(times_cited, 0)) AS cited_items
    FROM tallies
    GROUP BY ALL
),
shares AS (
    SELECT run_id, provider, model, sum(len(found)) AS pairs FROM by_item GROUP BY ALL
),
questions AS (
    SELECT run_id, provider, model, question_id, question, count(*) AS n FROM items WHERE answered GROUP BY ALL
),
totals AS (
    SELECT run_id, provider, model, sum(n)::BIGINT AS answered, sum(n * n) AS nn FROM questions GROUP BY ALL
),
repeated AS (
    -- The interval needs the sums of k * k and k * n. Both equal `items` but for the questions that were repeated.
    SELECT run_id, provider, model, domain, sum(k * k - k) AS more_kk, sum(k * n - k) AS more_kn
    FROM (
        SELECT run_id, provider, model, domain, n, count(*) AS k
        FROM (
            SELECT *, unnest(list_distinct(found)) AS domain
            FROM by_item
            JOIN questions USING (run_id, provider, model, question_id, question)
            WHERE n > 1
        )
        GROUP BY run_id, provider, model, question_id, question, domain, n
    )
    GROUP BY ALL
)
SELECT
    run_id,
    provider,
    model,
    domain,
    answers,
    cited_answers,
    answers / shares.pairs AS share,
    items,
    cited_items,
    answered,
    items / answered AS rate,
    bound_of_sums(items, answered, items + coalesce(more_kk, 0), items + coalesce(more_kn, 0), nn, -1) AS rate_low,
    bound_of_sums(items, answered, items + coalesce(more_kk, 0), items + coalesce(more_kn, 0), nn, 1) AS rate_high
FROM counts
JOIN shares USING (run_id, provider, model)
JOIN totals USING (run_id, provider, model)
LEFT JOIN repeated USING (run_id, provider, model, domain);
