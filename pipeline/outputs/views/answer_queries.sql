-- A row for each answer, with the searches that the model reported for it, in their order.
CREATE OR REPLACE VIEW answer_queries AS
WITH searches AS (
    SELECT run_id, answer_id, list(query ORDER BY query_index) AS queries FROM queries GROUP BY ALL
)
SELECT
    a.run_id,
    a.provider,
    a.model,
    a.question_id,
    a.question,
    a.repeat,
    a.answer_id,
    a.status,
    coalesce(len(s.queries), 0) AS query_count,
    coalesce(s.queries, []) AS queries
FROM answers AS a
LEFT JOIN searches AS s ON s.run_id = a.run_id AND s.answer_id = a.answer_id
WHERE a.listed AND a.status IN ('grounded', 'ungrounded', 'fallback');
