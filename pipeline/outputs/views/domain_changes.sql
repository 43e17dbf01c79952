-- A row for each domain that a run and model gained or lost since the job's previous run.
CREATE OR REPLACE VIEW domain_changes AS
SELECT
    job,
    run_id,
    provider,
    model,
    run_date,
    previous_run_id,
    domain,
    CASE WHEN place <= gained THEN 'gained' ELSE 'lost' END AS change
FROM (
    SELECT *, unnest(gained_domains || lost_domains) AS domain, unnest(range(1, gained + lost + 1)) AS place
    FROM run_changes
);
