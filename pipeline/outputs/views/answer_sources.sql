-- A row for each grounded answer, with its distinct known domains as lists, in no order.
-- Other views build on these lists, which takes half the time of counting distinct rows.
CREATE OR REPLACE VIEW answer_sources AS
WITH found AS (
    SELECT
        run_id,
        answer_id,
        count(*) AS sources,
        count(*) - count(domain) AS unknown_sources,
        list_distinct(list(domain)) AS domain_names,
        list_distinct(list(CASE WHEN cited THEN domain END)) AS cited_domain_names
    FROM chunks
    GROUP BY ALL
)
SELECT a.run_id, a.provider, a.model, a.question_id, a.question, a.item_id, found.* EXCLUDE (run_id)
FROM answers AS a
JOIN found ON found.run_id = a.run_id AND found.answer_id = a.answer_id
WHERE a.listed AND a.status = 'grounded';
