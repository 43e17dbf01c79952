"""The working tables of one job's report. They hold numbers in place of text, so that a year of runs stays small.

- `run_numbers`, `models` and `questions` number each run as `run`, each model as `engine` and each question as `q`.
- `asked` has a row for each listed item.
- `hits` has a row for each item and subject that it touches. A subject is a watched name or a publisher, and
  `subjects` numbers them. `hit` says whether the name is mentioned or the publisher cited.
"""

from typing import TYPE_CHECKING, Any

from pipeline.core.days import first_day
from pipeline.outputs.coverage.figures import JobCoverage

if TYPE_CHECKING:
    import duckdb

# On a year of runs, cached footers and memory that DuckDB has freed take 60 MB, and each further thread takes 20 MB.
_FRUGAL = """
SET parquet_metadata_cache = false;
SET allocator_bulk_deallocation_flush_threshold = '8MB';
SET threads = least(current_setting('threads'), 3);
"""
_ASKED = """
CREATE TABLE models AS
SELECT provider, model, row_number() OVER (ORDER BY min(position), provider, model)::INTEGER - 1 AS engine,
    avg(query_count) FILTER (status IN ('grounded', 'ungrounded')) AS searches
FROM answers WHERE listed GROUP BY provider, model;

CREATE TABLE questions AS
SELECT question_id, question, row_number() OVER (ORDER BY min(list_row), question_id, question)::INTEGER AS q
FROM items GROUP BY question_id, question;

CREATE TABLE asked AS
SELECT row_number() OVER ()::INTEGER AS item, run_id, item_id, run, run_date AS day, period, engine, q, answered, quiet,
    answered AND NOT quiet AND status <> 'fallback' AS comparable
FROM items
JOIN models USING (provider, model)
JOIN questions USING (question_id, question)
JOIN run_numbers USING (run_id);
"""
_NAMES = """
INSERT INTO subjects SELECT row_number() OVER (), 'name', name FROM watched WHERE job = $job;
"""
_MENTIONS = """
INSERT INTO hits
SELECT subject, item, min(rank) IS NOT NULL, bool_or(cited), min(rank), count(*)
FROM mentions JOIN asked USING (run_id, item_id) JOIN subjects USING (name)
GROUP BY subject, item;
"""
_PUBLISHERS = """
INSERT INTO subjects
SELECT (SELECT count(*) FROM subjects) + row_number() OVER (), 'publisher', name
FROM (SELECT DISTINCT unnest(domain_names) AS name FROM answer_sources);

CREATE VIEW publishers AS FROM subjects WHERE kind = 'publisher';

INSERT INTO hits
SELECT subject, item, bool_or(list_contains(cited_domain_names, name)), true, NULL, count(*)
FROM (
    SELECT item, cited_domain_names, unnest(domain_names) AS name FROM answer_sources JOIN asked USING (run_id, item_id)
)
JOIN publishers USING (name)
GROUP BY subject, item;
"""


class Working:
    """A connection that has the views, and gains the working tables."""

    def __init__(self, connection: "duckdb.DuckDBPyConnection", job: JobCoverage) -> None:
        self.connection, self.job = connection, job

    def rows(self, sql: str, **parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def keep(self, view: str) -> None:
        """Puts a table in the view's place, so that it is computed once for all the views that build on it."""
        self.rows(f"CREATE TABLE kept AS FROM {view}; DROP VIEW {view}; ALTER TABLE kept RENAME TO {view}")

    def build(self) -> None:
        self.rows(_FRUGAL)
        self.keep("items")
        self.rows(
            """CREATE TABLE run_numbers AS
            SELECT unnest($runs) AS run_id, generate_subscripts($runs, 1)::INTEGER AS run,
                unnest($periods) AS period""",
            runs=self.job.run_ids,
            periods=[first_day(day, self.job.unit) for day in self.job.days],
        )
        self.rows(_ASKED)
        self.rows(
            """CREATE TABLE subjects (subject INTEGER, kind VARCHAR, name VARCHAR);
            CREATE TABLE hits (
                subject INTEGER, item INTEGER, hit BOOLEAN, linked BOOLEAN, place SMALLINT, answers SMALLINT
            )"""
        )
        self.rows(_NAMES, job=self.job.name)
        self.rows(_MENTIONS)
        self.keep("answer_sources")
        self.rows(_PUBLISHERS)
