"""The watched names and the publishers that the report lists, each with its rates, moves and questions."""

from collections.abc import Sequence

from pipeline.core.settings import Watch
from pipeline.outputs.coverage.categories import OTHER, Categories
from pipeline.outputs.coverage.figures import Absence, Kind, Move, Some, Standing, Subject
from pipeline.outputs.coverage.moves import read_moves
from pipeline.outputs.coverage.quotes import read_questions
from pipeline.outputs.coverage.working import Working
from pipeline.outputs.views.watch import name_of

MOST_LISTED = {"name": 25, "publisher": 20}
MOST_MOVERS = 10
MOST_ABSENCES = 10

# Each figure is wanted for all answers, for each model, for each period, and for each model in each period.
_STANDINGS = """
WITH sizes AS (
    SELECT engine, period, q, count(*) AS n FROM asked WHERE answered GROUP BY q, CUBE (engine, period)
),
totals AS (
    SELECT engine, period, sum(n)::BIGINT AS answered, sum(n * n) AS nn FROM sizes GROUP BY ALL
),
cells AS MATERIALIZED (
    SELECT subject, engine, period, q, count(*) FILTER (hit) AS k, count(*) FILTER (linked) AS linked,
        sum(place) AS places, sum(answers) AS answers
    FROM hits SEMI JOIN listed USING (subject) JOIN asked USING (item) GROUP BY ALL
),
counts AS (
    SELECT subject, n.engine, n.period, sum(k)::BIGINT AS hits, sum(k * k) AS kk, sum(k * n) AS kn,
        sum(linked)::BIGINT AS linked, sum(places) AS places, sum(answers) AS answers
    FROM (
        SELECT subject, engine, period, q, sum(k) AS k, sum(linked) AS linked, sum(places) AS places,
            sum(answers) AS answers
        FROM cells GROUP BY subject, q, CUBE (engine, period)
    ) AS c
    JOIN sizes AS n ON n.q = c.q AND (n.engine, n.period) IS NOT DISTINCT FROM (c.engine, c.period)
    GROUP BY ALL
),
wholes AS (
    SELECT kind, engine, period, sum(whole) AS whole
    FROM (
        SELECT kind, engine, period, sum(CASE kind WHEN 'name' THEN hit::INTEGER ELSE answers END) AS whole
        FROM hits JOIN subjects USING (subject) JOIN asked USING (item) GROUP BY ALL
    )
    GROUP BY kind, CUBE (engine, period)
)
SELECT s.subject, t.engine, t.period, answered, coalesce(hits, 0) AS k,
    bound_of_sums(k, answered, coalesce(kk, 0), coalesce(kn, 0), nn, -1),
    bound_of_sums(k, answered, coalesce(kk, 0), coalesce(kn, 0), nn, 1),
    coalesce(linked, 0), CASE s.kind WHEN 'name' THEN k ELSE coalesce(answers, 0) END / nullif(whole, 0),
    places / nullif(k, 0)
FROM totals AS t
CROSS JOIN listed AS s
LEFT JOIN counts AS c ON c.subject = s.subject AND (c.engine, c.period) IS NOT DISTINCT FROM (t.engine, t.period)
LEFT JOIN wholes AS w ON w.kind = s.kind AND (w.engine, w.period) IS NOT DISTINCT FROM (t.engine, t.period)
"""
# A question is judged by the newest run that answered it, so that a run which stopped early hides nothing.
_ABSENCES = f"""
WITH said AS MATERIALIZED (
    SELECT subject, name, q, day, item FROM hits JOIN subjects USING (subject) JOIN asked USING (item)
    WHERE hit AND kind = 'name'
),
newest AS (
    SELECT q, max(day) AS day FROM asked WHERE answered AND NOT quiet GROUP BY q
),
present AS (
    SELECT q, day, list(name ORDER BY times DESC, name) AS names, sum(times) AS times
    FROM (SELECT q, day, name, count(*) AS times FROM said SEMI JOIN newest USING (q, day) GROUP BY ALL)
    GROUP BY ALL
)
SELECT subject, count(*) OVER (PARTITION BY subject), question, day, names, coalesce(earlier, 0)
FROM present
JOIN listed ON kind = 'name' AND NOT list_contains(names, name)
JOIN questions USING (q)
LEFT JOIN (SELECT subject, q, count(*) AS earlier FROM said GROUP BY ALL) USING (subject, q)
QUALIFY row_number() OVER (PARTITION BY subject ORDER BY day DESC, times DESC, q) <= {MOST_ABSENCES}
ORDER BY day DESC, times DESC, q
"""


def read_subjects(working: Working, watch: Sequence[Watch], categories: Categories | None) -> None:
    """Fills the job's `names` and `publishers`, those with most hits first."""
    job = working.job
    if not job.answered:
        return
    moves = read_moves(working)
    without_domains = {name_of(each) for each in watch if not each.domains}
    listed: dict[int, Subject] = {}
    lists: dict[Kind, Some[Subject]] = {"name": job.names, "publisher": job.publishers}
    for kind, some in lists.items():
        ranked = working.rows(
            """SELECT subject, name FROM subjects LEFT JOIN hits USING (subject) WHERE kind = $kind
            GROUP BY ALL ORDER BY count(*) FILTER (hit) DESC, count(*) FILTER (linked) DESC, name""",
            kind=kind,
        )
        some.total = len(ranked)
        rest = (subject for subject, _ in ranked[MOST_LISTED[kind] :] if _size(moves.get(subject, [])))
        movers = sorted(rest, key=lambda subject: -_size(moves[subject]))[:MOST_MOVERS]
        for place, (subject, name) in enumerate(ranked):
            if place < MOST_LISTED[kind] or subject in movers:
                category = categories.of(name) if categories and kind == "publisher" else OTHER
                listed[subject] = Subject(
                    kind=kind,
                    name=name,
                    category=None if category == OTHER else category,
                    has_domains=kind == "publisher" or name not in without_domains,
                    moves=moves.get(subject, []),
                    questions=Some(),
                    absences=Some(),
                )
                some.rows.append(listed[subject])
    working.rows("CREATE TABLE listed AS FROM subjects WHERE subject IN $listed::INTEGER[]", listed=list(listed))
    for subject, engine, period, *values in working.rows(_STANDINGS):
        listed[subject].standings[engine, period] = Standing(*values)
    for subject, total, *values in working.rows(_ABSENCES):
        listed[subject].absences.total = total
        listed[subject].absences.rows.append(Absence(*values))
    read_questions(working, listed)


def _size(moves: Sequence[Move]) -> float:
    """The largest of the changes that are beyond the noise, or 0."""
    return max((abs(move.after - move.before) for move in moves if move.beyond_noise), default=0)
