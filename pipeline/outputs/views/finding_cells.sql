-- A row for each answer and wanted name: a cell of the export. The members of a list or a conflict are gathered,
-- and the weakest of them gives the cell its evidence and its reason for review.
CREATE OR REPLACE VIEW finding_cells AS
WITH gathered AS (
    SELECT
        run_id,
        answer_id,
        question_id,
        name,
        min(finding_index) AS finding_index,
        list_sort(list({'place': finding_index, 'value': value, 'quote': quote})) AS found,
        arg_min(evidence, list_position(['conflict', 'unsourced', 'inferred', 'quoted', 'missing'], evidence))
            AS evidence,
        arg_min(review, list_position(['conflict', 'unsourced', 'not_quoted', 'missing'], review)) AS review,
        list_sort(list_distinct(flatten(list(chunk_indices)))) AS chunk_indices,
        list_sort(list_distinct(flatten(list(domains)))) AS domains
    FROM findings
    GROUP BY run_id, answer_id, question_id, name
),
listed AS (
    SELECT
        *,
        [each.value FOR each IN found IF each.value IS NOT NULL] AS members,
        [each.quote FOR each IN found] AS quotes
    FROM gathered
)
SELECT
    run_id,
    answer_id,
    question_id,
    finding_index,
    name,
    members,
    nullif(array_to_string(members, '; '), '') AS value,
    evidence,
    review,
    nullif(array_to_string(list_filter(quotes, lambda quote, place: list_position(quotes, quote) = place), chr(10)), '')
        AS quote,
    chunk_indices,
    domains
FROM listed;
