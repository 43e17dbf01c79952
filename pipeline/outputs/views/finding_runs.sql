-- A row for each run with findings, and the job's last run before it that has findings too.
CREATE OR REPLACE VIEW finding_runs AS
WITH dated AS (
    SELECT
        *,
        -- A period's run counts from the day on which it was made, or else its last day. It then follows any run that
        -- was made earlier in that period, before the job had `every`.
        least(
            timezone(timezone, created_at)::DATE,
            CASE settings ->> 'every' WHEN 'week' THEN run_date + 6 WHEN 'month' THEN last_day(run_date) ELSE run_date END
        ) AS day
    FROM runs
    WHERE run_id IN (SELECT run_id FROM findings)
)
SELECT run_id, lag(run_id) OVER (PARTITION BY job ORDER BY day, created_at) AS previous_run_id
FROM dated;
