-- A row for each grounded answer: how much of its text lies in a span that has a source.
CREATE OR REPLACE VIEW answer_coverage AS
WITH spans AS (
    SELECT run_id, answer_id, list_sort(list(start_char)) AS starts, list_sort(list(end_char)) AS ends
    FROM supports
    WHERE chunk_index IS NOT NULL AND start_char IS NOT NULL
    GROUP BY ALL
),
sourced AS (
    -- Pairing the sorted starts with the sorted ends keeps the union, and leaves no span inside another.
    SELECT
        run_id,
        answer_id,
        list_sum(list_transform(ends, lambda e, i: e - greatest(starts[i], ends[i - 1])))::BIGINT AS chars
    FROM spans
),
lengths AS (
    -- Done before the join below, which would otherwise hold the text of every answer in memory.
    SELECT run_id, provider, model, question_id, question, answer_id, length(answer) AS answer_chars
    FROM answers
    WHERE listed AND status = 'grounded'
)
SELECT lengths.*, coalesce(chars, 0) AS sourced_chars, sourced_chars / answer_chars AS span_coverage
FROM lengths
LEFT JOIN sourced USING (run_id, answer_id);
