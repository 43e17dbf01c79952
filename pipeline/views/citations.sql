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
FROM answers AS a
JOIN chunks AS c ON c.run_id = a.run_id AND c.answer_id = a.answer_id
JOIN supports AS s ON s.run_id = c.run_id AND s.answer_id = c.answer_id AND s.chunk_index = c.chunk_index
WHERE a.listed;
