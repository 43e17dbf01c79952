"""The SQL that a report offers for the rows that it leaves out. Each query covers the report's own runs."""

from pipeline.core.text import literal
from pipeline.outputs.coverage.figures import JobCoverage, Subject

_QUERIES = {
    "names": """SELECT name, sum(mentioned) AS mentioned, sum(mentioned) / sum(answered) AS rate, sum(cited) AS cited
FROM visibility WHERE {scope}
GROUP BY name ORDER BY mentioned DESC, name""",
    "publishers": """SELECT domain, sum(cited_items) AS cited, sum(items) AS listed
FROM domain_share WHERE {scope}
GROUP BY domain ORDER BY cited DESC, listed DESC, domain""",
    "moves": """SELECT domain, run_date, model, cited_items / d.answered AS cited_rate
FROM domain_share AS d JOIN runs USING (run_id) WHERE {scope}
ORDER BY domain, run_date, model""",
    "publisher": """SELECT run_date, model, question, claim, coalesce(url, uri) AS link
FROM citations WHERE domain = {name} AND {scope}
ORDER BY run_date DESC, question, start_char""",
    "name": """SELECT m.run_date, m.model, m.question, rank, answer
FROM mentions AS m JOIN answers USING (run_id, answer_id)
WHERE name = {name} AND mentions > 0 AND {scope}
ORDER BY m.run_date DESC, m.question""",
    "absences": """WITH newest AS (
    SELECT question_id, question, max(run_date) AS run_date
    FROM items WHERE answered AND NOT quiet AND {scope} GROUP BY ALL
)
SELECT run_date, question, list(DISTINCT name ORDER BY name) AS rivals
FROM mentions JOIN newest USING (question_id, question, run_date) WHERE mentions > 0 AND {scope}
GROUP BY run_date, question_id, question HAVING NOT bool_or(name = {name}) ORDER BY run_date DESC, question""",
    "gaps": """SELECT run_date, model, question, status, error_kind
FROM items WHERE status IN ('failed', 'blocked', 'fallback') AND {scope}
ORDER BY run_date DESC, list_row""",
    "quiet": """SELECT question, sum(quiet) AS quiet_answers, sum(answered) AS answers
FROM question_coverage WHERE {scope}
GROUP BY question_id, question HAVING quiet_answers > 0 ORDER BY quiet_answers DESC, question""",
    "weakest": """SELECT question, avg(cited_domains) AS mean_cited_domains
FROM question_coverage WHERE quiet < answered AND {scope}
GROUP BY question_id, question ORDER BY mean_cited_domains, question""",
}


def query(name: str, job: JobCoverage, subject: Subject | None = None) -> str:
    return _QUERIES[name].format(scope=job.scope, name=literal(subject.name) if subject else "")
