"""The questions that need a look: those that failed, those that were quiet, and those with the fewest sources."""

from pipeline.outputs.coverage.figures import Cause, Footing, Gap, Quiet
from pipeline.outputs.coverage.working import Working

MOST_GAPS = 20
MOST_QUIET = 10
WEAKEST_QUESTIONS = 15


def read_gaps(working: Working) -> None:
    job = working.job
    for engine, *values in working.rows(
        """SELECT engine, status, coalesce(error_kind, 'no cause given') AS cause, sum(items) AS n
        FROM failures JOIN models USING (provider, model) GROUP BY ALL ORDER BY n DESC, cause, status"""
    ):
        job.models[engine].causes.append(Cause(*values))
    for total, newest, *values in working.rows(
        f"""
        SELECT count(*) OVER (), count(DISTINCT q) FILTER (day = $newest) OVER (), question, engine,
            last[2], last[3], day, items
        FROM (
            SELECT q, question, engine, max(run_date) AS day, count(*) AS items,
                max((run_date, status, coalesce(error_kind, 'no cause given'))) AS last
            FROM items JOIN models USING (provider, model) JOIN questions USING (question_id, question)
            WHERE status IN ('failed', 'blocked', 'fallback') GROUP BY ALL
        )
        ORDER BY day DESC, items DESC, q, engine LIMIT {MOST_GAPS}
        """,
        newest=job.days[-1],
    ):
        job.gaps.total, job.failed_questions = total, newest
        job.gaps.rows.append(Gap(*values))


def read_quiet(working: Working) -> None:
    job = working.job
    for total, *values in working.rows(
        f"""
        SELECT count(*) OVER (), question, count(*) FILTER (quiet) AS times, count(*), max(day) FILTER (quiet)
        FROM asked JOIN questions USING (q) WHERE answered
        GROUP BY q, question HAVING times > 0 ORDER BY times DESC, q LIMIT {MOST_QUIET}
        """
    ):
        job.quiet.total = total
        job.quiet.rows.append(Quiet(*values))


def read_weakest(working: Working) -> None:
    job = working.job
    working.rows(
        """CREATE TABLE footings AS
        SELECT run, engine, q, coalesce(domains, 0) AS domains, coalesce(cited, 0) AS cited_domains,
            cited_domains <= 1 AS weak, domain
        FROM (SELECT DISTINCT run, engine, q FROM asked WHERE answered AND NOT quiet)
        LEFT JOIN (
            SELECT run, engine, q, count(*) AS domains, count(*) FILTER (hit) AS cited,
                min(subject) FILTER (hit) AS domain
            FROM (
                SELECT run, engine, q, subject, bool_or(hit) AS hit
                FROM hits SEMI JOIN publishers USING (subject) JOIN asked USING (item) GROUP BY ALL
            )
            GROUP BY ALL
        ) USING (run, engine, q)"""
    )
    for engine, weak_rate, most in working.rows(
        "SELECT engine, avg(weak::INTEGER), max(cited_domains) FROM footings GROUP BY ALL"
    ):
        job.models[engine].weak_rate, job.most_cited = weak_rate, max(job.most_cited, most)
    weakest = working.rows(
        """SELECT q, question FROM footings JOIN questions USING (q)
        GROUP BY ALL ORDER BY avg(cited_domains), avg(domains), q"""
    )
    job.weakest.total = len(weakest)
    places = {q: place for place, (q, _) in enumerate(weakest[:WEAKEST_QUESTIONS])}
    job.weakest.rows = [question for _, question in weakest[:WEAKEST_QUESTIONS]]
    for q, engine, *values in working.rows(
        """SELECT q, engine, runs, weak_runs, mean, name, coalesce(unknown, 0)
        FROM (
            SELECT q, engine, count(*) AS runs, count(*) FILTER (weak) AS weak_runs, avg(cited_domains) AS mean,
                CASE WHEN bool_and(weak) AND min(domain) = max(domain) THEN min(domain) END AS subject
            FROM footings WHERE q IN $weakest::INTEGER[] GROUP BY ALL
        )
        LEFT JOIN publishers USING (subject)
        LEFT JOIN (
            SELECT q, engine, sum(unknown_sources) AS unknown
            FROM answer_sources JOIN asked USING (run_id, item_id) GROUP BY ALL
        ) USING (q, engine)""",
        weakest=list(places),
    ):
        job.models[engine].footings[places[q]] = Footing(*values)
