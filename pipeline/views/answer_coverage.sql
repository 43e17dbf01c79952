-- A row for each grounded answer: how much of its text lies in a span that has a source.
CREATE OR REPLACE VIEW answer_coverage AS
WITH spans AS (
    SELECT
        run_id,
        answer_id,
        start_char,
        end_char,
        max(end_char) OVER (
            PARTITION BY run_id, answer_id ORDER BY start_char ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS covered_to
    FROM supports
    WHERE chunk_index IS NOT NULL AND start_char IS NOT NULL
),
sourced AS (
    SELECT run_id, answer_id, sum(greatest(end_char - greatest(start_char, covered_to), 0))::BIGINT AS chars
    FROM spans
    GROUP BY ALL
)
SELECT
    a.run_id,
    a.provider,
    a.model,
    a.question_id,
    a.question,
    a.answer_id,
    length(a.answer) AS answer_chars,
    coalesce(s.chars, 0) AS sourced_chars,
    sourced_chars / answer_chars AS span_coverage
FROM answers AS a
LEFT JOIN sourced AS s ON s.run_id = a.run_id AND s.answer_id = a.answer_id
WHERE a.listed AND a.status = 'grounded';
