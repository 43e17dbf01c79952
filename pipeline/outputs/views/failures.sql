-- A row for each run, model, status and cause of the items that are gaps.
CREATE OR REPLACE VIEW failures AS
SELECT
    run_id,
    provider,
    model,
    status,
    error_kind,
    count(*) AS items,
    arg_min(question, list_row) AS example_question,
    arg_min_null(error, list_row) AS example_error
FROM items
WHERE status IN ('failed', 'blocked', 'fallback')
GROUP BY ALL;
