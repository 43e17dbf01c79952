-- A row for each distinct answer and known domain.
CREATE OR REPLACE VIEW answer_domains AS
SELECT
    a.run_id,
    a.provider,
    a.model,
    a.question_id,
    a.question,
    a.item_id,
    a.answer_id,
    a.candidate_index,
    c.domain,
    c.sources,
    c.cited
FROM answers AS a
JOIN (
    SELECT run_id, answer_id, domain, count(*) AS sources, bool_or(cited) AS cited
    FROM chunks
    WHERE domain IS NOT NULL
    GROUP BY ALL
) AS c ON c.run_id = a.run_id AND c.answer_id = a.answer_id
WHERE a.listed AND a.status = 'grounded';
