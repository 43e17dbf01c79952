"""Reads a report's figures from the views. A job's runs are taken together: counts are summed, then divided."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.core.records import STATUSES
from pipeline.core.settings import Engine
from pipeline.outputs.coverage.categories import OTHER, Categories
from pipeline.outputs.coverage.figures import (
    Agreement,
    Change,
    Coverage,
    Failure,
    Footing,
    Group,
    JobCoverage,
    Model,
    Night,
    Share,
)
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store
from pipeline.store.summary import Summary

if TYPE_CHECKING:
    import duckdb

TOP_DOMAINS = 20
TRENDING_DOMAINS = 6
WEAKEST_QUESTIONS = 15


def measure(store: Store, summaries: Sequence[Summary], categories: Path | None = None) -> Coverage:
    """The coverage of these runs, which come oldest first and may be of several jobs.

    Without `categories`, each job is grouped by the file that its newest run names.
    """
    from pipeline.store.query import open_tables

    by_job: dict[str, list[Summary]] = {}
    for summary in {summary.run_id: summary for summary in summaries}.values():
        by_job.setdefault(summary.info.job, []).append(summary)
    jobs = []
    for name, runs in by_job.items():
        file = categories or runs[-1].info.settings.categories
        grouping = Categories(Path(file)) if file else None
        job = JobCoverage(
            name=name,
            run_ids=[run.run_id for run in runs],
            first_day=runs[0].info.run_date,
            last_day=runs[-1].info.run_date,
            running=any(run.running for run in runs),
        )
        with open_tables(store, job.run_ids) as connection:
            _Reader(connection, job).read(grouping)
        jobs.append(job)
    return Coverage(jobs, simulated=bool(store.simulated) or any(summary.simulated for summary in summaries))


class _Reader:
    def __init__(self, connection: "duckdb.DuckDBPyConnection", job: JobCoverage) -> None:
        self.connection, self.job = connection, job
        self.models: dict[tuple[str, str], Model] = {}

    def read(self, categories: Categories | None) -> None:
        add_views(self.connection)
        # Others build on these views, so a table takes the place of each and it is computed once.
        for view in ("items", "answer_sources", "domain_share", "run_coverage", "run_changes", "question_coverage"):
            self.connection.execute(
                f"CREATE TABLE kept AS FROM {view}; DROP VIEW {view}; ALTER TABLE kept RENAME TO {view}"
            )
        self.totals()
        self.domains(categories)
        self.nights()
        self.changes()
        self.questions()
        self.habits()

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def by_model(self, columns: str, rest: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        """The query's rows, each led by its Model."""
        for provider, model, *values in self.rows(f"SELECT provider, model, {columns} {rest}", *parameters):
            yield self.models[provider, model], *values

    def totals(self) -> None:
        statuses = STATUSES[::-1]
        for provider, model, counts, answered, rate, spans, sources, unknown, cost, unpriced in self.rows(
            f"""
            SELECT provider, model, [{", ".join(f"sum({status})" for status in statuses)}], sum(answered),
                sum(grounded) / nullif(sum(answered), 0), sum(sourced_chars) / nullif(sum(answer_chars), 0),
                sum(sources), sum(unknown_sources), sum(known_cost_usd), sum(unpriced)
            FROM run_coverage
            JOIN (SELECT provider, model, min(position) AS place FROM answers WHERE listed GROUP BY ALL)
                USING (provider, model)
            GROUP BY provider, model, place ORDER BY place, provider, model
            """
        ):
            self.models[provider, model] = Model(
                label=Engine(provider=provider, model=model).label,
                counts=dict(zip(statuses, counts, strict=True)),
                answered=answered,
                grounded_rate=rate,
                span_coverage=spans,
                sources=sources,
                unknown_sources=unknown,
                known_cost_usd=cost,
                unpriced=unpriced,
            )
        self.job.models = list(self.models.values())

    def domains(self, categories: Categories | None) -> None:
        self.connection.execute(
            """
            CREATE TEMP TABLE pooled AS
            SELECT *, answers / sum(answers) OVER (PARTITION BY provider, model) AS share
            FROM (
                SELECT provider, model, domain, sum(answers)::BIGINT AS answers, sum(items)::BIGINT AS items,
                    sum(cited_items) AS cited_items
                FROM domain_share GROUP BY ALL
            )
            JOIN (SELECT provider, model, sum(answered)::BIGINT AS answered FROM run_coverage GROUP BY ALL)
                USING (provider, model)
            """
        )
        for model, *values in self.by_model(
            "list(answers ORDER BY answers DESC) AS tallies, hhi_of(tallies), gini_of(tallies), "
            "count(*) FILTER (cited_items > 0)",
            "FROM pooled GROUP BY provider, model",
        ):
            model.tallies, model.hhi, model.gini, model.cited_domains = values
        # By share, so that a model which lists many sources does not crowd out the others' leaders.
        top = self.rows(
            "SELECT domain FROM pooled GROUP BY 1 ORDER BY round(sum(share), 12) DESC, 1 LIMIT ?", TOP_DOMAINS
        )
        for (domain,) in top:
            category = categories.of(domain) if categories else OTHER
            self.job.top_domains[domain] = None if category == OTHER else category
        for model, domain, *values in self.by_model(
            "domain, answers, share, items / answered, cited_items / answered, "
            "wilson(items, answered, -1), wilson(items, answered, 1)",
            "FROM pooled WHERE domain IN ?::VARCHAR[]",
            list(self.job.top_domains),
        ):
            model.shares[domain] = Share(*values)
        if categories:
            weights: Counter[str] = Counter()
            for model, domain, answers, share in self.by_model("domain, answers, share", "FROM pooled"):
                name = categories.of(domain)
                group = model.groups.setdefault(name, Group(0, 0))
                group.domains += 1
                group.share += share
                weights[name] += answers
            self.job.categories = sorted(weights, key=lambda name: (name == OTHER, -weights[name], name))

    def nights(self) -> None:
        leaders = list(self.job.top_domains)[:TRENDING_DOMAINS]
        for model, answered, rates, day, grounded_rate, spans, domains, hhi, jaccard in self.by_model(
            "r.answered, rates, r.run_date, grounded_rate, span_coverage, domains, hhi, jaccard",
            """
            FROM run_coverage AS r
            LEFT JOIN run_changes USING (run_id, provider, model)
            LEFT JOIN (
                SELECT run_id, provider, model, list((domain, rate)) AS rates
                FROM domain_share WHERE domain IN ?::VARCHAR[] GROUP BY ALL
            ) USING (run_id, provider, model)
            ORDER BY r.run_date, run_id
            """,
            leaders,
        ):
            rates = dict.fromkeys(leaders, 0.0) | dict(rates or ()) if answered else {}
            model.nights.append(Night(day, grounded_rate, spans, domains if answered else None, hhi, jaccard, rates))

    def changes(self) -> None:
        def ranked(run: str, names: str) -> str:
            return f"""(
                SELECT coalesce(list(domain ORDER BY answers DESC, domain), []) FROM domain_share AS d
                WHERE (d.run_id, d.provider, d.model) = (c.{run}, c.provider, c.model) AND domain IN c.{names}
            )"""

        for model, *values in self.by_model(
            "run_id, previous_run_id, answered, previous_answered, jaccard, "
            f"{ranked('run_id', 'gained_domains')}, {ranked('previous_run_id', 'lost_domains')}",
            """FROM (
                FROM run_changes
                QUALIFY row_number() OVER (PARTITION BY provider, model ORDER BY run_date DESC, run_id DESC) = 1
            ) AS c""",
        ):
            model.change = Change(*values)

    def questions(self) -> None:
        for model, weak_rate in self.by_model(
            "count(weak.answered) / count(*)",
            "FROM question_coverage LEFT JOIN weak_questions AS weak "
            "USING (run_id, provider, model, question_id, question) GROUP BY ALL",
        ):
            model.weak_rate = weak_rate
        self.connection.execute(
            f"""
            CREATE TEMP TABLE weakest AS
            SELECT question_id, question,
                row_number() OVER (ORDER BY avg(cited_domains), avg(domains), min(list_row), question_id) - 1 AS place
            FROM question_coverage GROUP BY question_id, question QUALIFY place < {WEAKEST_QUESTIONS}
            """
        )
        ((self.job.most_cited,),) = self.rows("SELECT coalesce(max(cited_domains), 0) FROM question_coverage")
        self.job.weakest = [question for (question,) in self.rows("SELECT question FROM weakest ORDER BY place")]
        for model, place, names, runs, weak_runs, mean, unknown in self.by_model(
            "place, list_distinct(flatten(list(cited_domain_names))), count(*), count(weak.answered), "
            "avg(q.cited_domains), sum(q.unknown_sources)",
            "FROM question_coverage AS q JOIN weakest USING (question_id, question) LEFT JOIN weak_questions AS weak "
            "USING (run_id, provider, model, question_id, question) GROUP BY provider, model, place",
        ):
            model.footings[place] = Footing(runs, weak_runs, mean, names[0] if len(names) == 1 else None, unknown)

    def habits(self) -> None:
        for model, mean in self.by_model(
            "avg(query_count)", "FROM answer_queries WHERE status <> 'fallback' GROUP BY ALL"
        ):
            model.queries_per_answer = mean
        for model, jaccard in self.by_model(
            "sum(shared) / nullif(sum(combined), 0)", "FROM repeat_agreement GROUP BY ALL"
        ):
            model.repeat_agreement = jaccard
        for model, *values in self.by_model(
            "status, coalesce(error_kind, 'no cause given') AS cause, sum(items) AS n",
            "FROM failures GROUP BY ALL ORDER BY n DESC, cause, status",
        ):
            model.failures.append(Failure(*values))
        for model, provider, other, *values in self.by_model(
            "other_provider, other_model, count(DISTINCT (question_id, question)), "
            "sum(shared) / nullif(sum(combined), 0), sum(cited_shared) / nullif(sum(cited_combined), 0)",
            "FROM model_agreement GROUP BY ALL ORDER BY ALL",
        ):
            self.job.agreements.append(Agreement(model.label, self.models[provider, other].label, *values))
