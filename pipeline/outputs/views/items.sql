-- A row for each listed item. Where a response has several candidates, the best one speaks for the item.
CREATE OR REPLACE VIEW items AS
WITH ranked AS (
    SELECT
        *,
        -- Lower is better: by status, then complete before truncated, then the first candidate.
        list_position(['grounded', 'ungrounded', 'fallback', 'blocked', 'failed', 'pending'], status) * 2000
            + coalesce(truncated::INTEGER, 0) * 1000 + candidate_index AS place
    FROM answers
    WHERE listed
)
SELECT
    run_id,
    provider,
    model,
    item_id,
    any_value(run_date) AS run_date,
    any_value(list_row) AS list_row,
    any_value(question_id) AS question_id,
    any_value(question) AS question,
    any_value(repeat) AS repeat,
    arg_min_null(answer_id, place) AS answer_id,
    arg_min_null(status, place) AS status,
    arg_min_null(status, place) IN ('grounded', 'ungrounded', 'fallback') AS answered,
    arg_min_null(error_kind, place) AS error_kind,
    arg_min_null(error, place) AS error,
    max(attempt_count) AS attempt_count,
    any_value(cost_usd) FILTER (candidate_index = 0) AS cost_usd,
    bool_and(quiet IS TRUE) AS quiet
FROM ranked
GROUP BY run_id, provider, model, item_id;
