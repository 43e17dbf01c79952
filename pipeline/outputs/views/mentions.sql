-- A row for each answer and watched name that it mentions or cites.
CREATE OR REPLACE VIEW mentions AS
WITH jobs AS (
    SELECT run_id, job FROM runs WHERE job IN (SELECT job FROM watched)
),
owned AS (
    SELECT run_id, answer_id, list(DISTINCT name) AS names
    FROM (
        SELECT run_id, answer_id, unnest(names_cited(job, domain, url, title)) AS name
        FROM chunks
        JOIN jobs USING (run_id)
        WHERE cited
    )
    GROUP BY ALL
),
searched AS (
    -- Done before the join below, which would otherwise hold the text of every answer in memory.
    SELECT
        run_id,
        run_date,
        provider,
        model,
        question_id,
        question,
        repeat,
        item_id,
        answer_id,
        job,
        finds_in(job, answer) AS finds
    FROM answers
    JOIN jobs USING (run_id)
    WHERE listed AND status IN ('grounded', 'ungrounded', 'fallback')
),
found AS (
    -- Done after the join, which gathers the rows of many small files. DuckDB compiles these patterns for each batch.
    SELECT searched.* EXCLUDE (job, finds), names_among(job, finds) AS said, coalesce(names, []) AS owners
    FROM searched
    LEFT JOIN owned USING (run_id, answer_id)
),
ordered AS (
    SELECT *, list_filter(said, lambda each, place: list_position(said, each) = place) AS in_order FROM found
)
SELECT
    * EXCLUDE (said, owners, in_order),
    len(list_filter(said, lambda each: each = name)) AS mentions,
    list_position(in_order, name) AS rank,
    list_contains(owners, name) AS cited
FROM (SELECT *, unnest(list_distinct(in_order || owners)) AS name FROM ordered);
