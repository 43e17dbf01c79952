-- A row for each run and model.
CREATE OR REPLACE VIEW run_coverage AS
WITH counts AS (
    SELECT
        run_id,
        provider,
        model,
        any_value(run_date) AS run_date,
        count(*) AS items,
        count(*) FILTER (status = 'grounded') AS grounded,
        count(*) FILTER (status = 'ungrounded') AS ungrounded,
        count(*) FILTER (status = 'fallback') AS fallback,
        count(*) FILTER (status = 'blocked') AS blocked,
        count(*) FILTER (status = 'failed') AS failed,
        count(*) FILTER (status = 'pending') AS pending,
        count(*) FILTER (answered) AS answered,
        count(*) FILTER (quiet) AS quiet,
        count(*) FILTER (cost_usd IS NULL AND attempt_count > 0) AS unpriced,
        sum(cost_usd) AS known_cost_usd
    FROM items
    GROUP BY ALL
),
grounded_answers AS MATERIALIZED (
    SELECT run_id, provider, model, sources, unknown_sources, domain_names FROM answer_sources
),
found AS (
    SELECT
        run_id,
        provider,
        model,
        sum(sources)::BIGINT AS sources,
        sum(unknown_sources)::BIGINT AS unknown_sources
    FROM grounded_answers
    GROUP BY ALL
),
spread AS (
    SELECT run_id, provider, model, list(answers) AS tallies
    FROM (
        SELECT run_id, provider, model, count(*) AS answers
        FROM (SELECT run_id, provider, model, unnest(domain_names) AS domain FROM grounded_answers)
        GROUP BY run_id, provider, model, domain
    )
    GROUP BY ALL
),
spans AS (
    SELECT
        run_id,
        provider,
        model,
        sum(answer_chars)::BIGINT AS answer_chars,
        sum(sourced_chars)::BIGINT AS sourced_chars
    FROM answer_coverage
    GROUP BY ALL
)
SELECT
    run_id,
    provider,
    model,
    run_date,
    items,
    grounded,
    ungrounded,
    fallback,
    blocked,
    failed,
    pending,
    answered,
    grounded / nullif(answered, 0) AS grounded_rate,
    coalesce(sources, 0) AS sources,
    coalesce(unknown_sources, 0) AS unknown_sources,
    coalesce(len(tallies), 0) AS domains,
    hhi_of(tallies) AS hhi,
    gini_of(tallies) AS gini,
    coalesce(spans.answer_chars, 0) AS answer_chars,
    coalesce(spans.sourced_chars, 0) AS sourced_chars,
    spans.sourced_chars / spans.answer_chars AS span_coverage,
    CASE WHEN unpriced = 0 THEN coalesce(known_cost_usd, 0) END AS cost_usd,
    known_cost_usd,
    unpriced,
    quiet
FROM counts
LEFT JOIN found USING (run_id, provider, model)
LEFT JOIN spread USING (run_id, provider, model)
LEFT JOIN spans USING (run_id, provider, model);
