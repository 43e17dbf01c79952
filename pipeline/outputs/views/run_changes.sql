-- A row for each run and model, against the job's previous run in which that model answered.
-- A night on which nothing was answered says nothing about sources, so it is passed over.
CREATE OR REPLACE VIEW run_changes AS
WITH totals AS (
    SELECT run_id, provider, model, count(*) AS answered FROM items WHERE answered GROUP BY ALL
),
sets AS (
    SELECT run_id, provider, model, list_distinct(flatten(list(domain_names))) AS names FROM answer_sources GROUP BY ALL
),
pairs AS (
    SELECT
        job,
        run_id,
        provider,
        model,
        run_date,
        lag(run_id) OVER history AS previous_run_id,
        answered,
        lag(answered) OVER history AS previous_answered,
        coalesce(names, []) AS present,
        coalesce(lag(names) OVER history, []) AS past
    FROM totals
    JOIN runs USING (run_id)
    LEFT JOIN sets USING (run_id, provider, model)
    WINDOW history AS (PARTITION BY job, provider, model ORDER BY run_date, created_at, run_id)
),
fates AS (
    SELECT run_id, provider, model, domain, sum(side) AS fate
    FROM (
        SELECT run_id, provider, model, unnest(present) AS domain, 1 AS side FROM pairs
        UNION ALL
        SELECT run_id, provider, model, unnest(past), -1 FROM pairs
    )
    GROUP BY ALL
),
changes AS (
    SELECT
        run_id,
        provider,
        model,
        count(*) FILTER (fate = 0) AS kept,
        list_sort(list(domain) FILTER (fate = 1)) AS gains,
        list_sort(list(domain) FILTER (fate = -1)) AS losses,
        kept / count(*) AS jaccard
    FROM fates
    GROUP BY run_id, provider, model
)
SELECT
    pairs.* EXCLUDE (present, past),
    coalesce(kept, 0) AS kept,
    coalesce(len(gains), 0) AS gained,
    coalesce(len(losses), 0) AS lost,
    jaccard,
    coalesce(gains, []) AS gained_domains,
    coalesce(losses, []) AS lost_domains
FROM pairs
LEFT JOIN changes USING (run_id, provider, model)
WHERE previous_run_id IS NOT NULL;
