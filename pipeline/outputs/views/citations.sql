-- A row for each claim and source that backs it. A claim with no valid source is not a citation.
CREATE OR REPLACE VIEW citations AS
SELECT
    a.run_id,
    a.run_date,
    a.provider,
    a.model,
    a.question_id,
    a.question,
    a.repeat,
    a.answer_id,
    s.support_index,
    s.text AS claim,
    s.start_char,
    s.end_char,
    s.placement,
    c.chunk_index,
    c.domain,
    c.title,
    c.url,
    c.uri,
    c.published_on
FROM supports AS s
JOIN chunks AS c ON c.run_id = s.run_id AND c.answer_id = s.answer_id AND c.chunk_index = s.chunk_index
JOIN answers AS a ON a.run_id = s.run_id AND a.answer_id = s.answer_id
WHERE a.listed AND c.cited;
