-- A row for each run with findings, and the job's last run before it that has findings too.
CREATE OR REPLACE VIEW finding_runs AS
SELECT run_id, lag(run_id) OVER (PARTITION BY job ORDER BY run_date, created_at) AS previous_run_id
FROM runs
WHERE run_id IN (SELECT run_id FROM findings);
