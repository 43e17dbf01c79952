"""Reads a report's figures from the views. A job's runs are taken together: counts are summed, then divided."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipeline.core.days import first_day
from pipeline.core.records import STATUSES
from pipeline.core.settings import Engine, Job
from pipeline.core.text import literal
from pipeline.outputs.coverage import periods
from pipeline.outputs.coverage.categories import OTHER, Categories
from pipeline.outputs.coverage.figures import Agreement, Change, Coverage, Group, JobCoverage, Model, Night, Some
from pipeline.outputs.coverage.questions import read_gaps, read_quiet, read_weakest
from pipeline.outputs.coverage.subjects import read_subjects
from pipeline.outputs.coverage.working import Working
from pipeline.outputs.views import add_views, watch_lists
from pipeline.store.layout import Store
from pipeline.store.summary import Summary, read_summaries

MOST_CATEGORIES = 50


def measure(
    store: Store, summaries: Sequence[Summary], categories: Path | None = None, files: Sequence[Job] = ()
) -> Coverage:
    """The coverage of these runs, which come oldest first and may be of several jobs.

    A job among `files` has its `[[watch]]` and `categories` from there, and any other job from the store.
    The argument `categories` takes the place of every job's own.
    """
    from pipeline.store.query import open_tables

    by_job: dict[str, list[Summary]] = {}
    for summary in {summary.run_id: summary for summary in summaries}.values():
        by_job.setdefault(summary.info.job, []).append(summary)
    stored = read_summaries(store)
    watched, named = watch_lists(stored, files), {file.run: file for file in files}
    jobs = []
    for name, runs in by_job.items():
        file = categories or named.get(name, runs[-1].info.settings).categories
        grouping, watch = Categories(Path(file)) if file else None, watched.get(name, [])
        jobs.append(job := _outline(runs, stored))
        with open_tables(store, job.run_ids) as connection:
            add_views(connection, jobs=[Job(run=name, watch=watch)])
            working = Working(connection, job)
            working.build()
            _read_models(working)
            _read_domains(working, grouping)
            _read_nights(working)
            _read_agreement(working)
            read_gaps(working)
            read_quiet(working)
            read_weakest(working)
            read_subjects(working, watch, grouping)
    return Coverage(jobs, simulated=bool(store.simulated) or any(summary.simulated for summary in summaries))


def _outline(runs: Sequence[Summary], stored: Sequence[Summary]) -> JobCoverage:
    """What is known of a job before any table is read."""
    name, days, run_ids = runs[0].info.job, [run.info.run_date for run in runs], [run.run_id for run in runs]
    between = {run.run_id for run in stored if run.info.job == name and days[0] <= run.info.run_date <= days[-1]}
    chosen = ", ".join(map(literal, run_ids))
    if len(runs) > 2 and between == set(run_ids):
        chosen = (
            f"SELECT run_id FROM runs WHERE job = {literal(name)} AND run_date BETWEEN '{days[0]}' AND '{days[-1]}'"
        )
    # Runs that were made before the job had this period may lie within one, and are then taken together.
    unit = periods.unit_for(days, runs[-1].info.settings.every)
    return JobCoverage(
        name=name,
        run_ids=run_ids,
        days=days,
        running=any(run.running for run in runs),
        scope=f"run_id IN ({chosen})",
        unit=unit,
        periods=sorted({first_day(day, unit) for day in days}),
        comparisons=periods.comparisons([run.info.run_date for run in runs if _has_answers(run)]),
        names=Some(),
        publishers=Some(),
        gaps=Some(),
        quiet=Some(),
        weakest=Some(),
        categories=Some(),
    )


def _has_answers(run: Summary) -> bool:
    return bool(run.counts.get("grounded") or run.counts.get("ungrounded"))


def _read_models(working: Working) -> None:
    job, statuses = working.job, STATUSES[::-1]
    working.keep("run_coverage")
    ((job.questions,),) = working.rows("SELECT count(*) FROM questions")
    for (
        provider,
        model,
        counts,
        answered,
        quiet,
        rate,
        spans,
        sources,
        unknown,
        cost,
        unpriced,
        searches,
    ) in working.rows(
        f"""
        SELECT provider, model, [{", ".join(f"sum({status})" for status in statuses)}], sum(answered), sum(quiet),
            sum(grounded) / nullif(sum(answered), 0), sum(sourced_chars) / nullif(sum(answer_chars), 0),
            sum(sources), sum(unknown_sources), sum(known_cost_usd), sum(unpriced), searches
        FROM run_coverage JOIN models USING (provider, model)
        GROUP BY provider, model, engine, searches ORDER BY engine
        """
    ):
        job.models.append(
            Model(
                label=Engine(provider=provider, model=model).label,
                counts=dict(zip(statuses, counts, strict=True)),
                answered=answered,
                quiet=quiet,
                grounded_rate=rate,
                span_coverage=spans,
                sources=sources,
                unknown_sources=unknown,
                known_cost_usd=cost,
                unpriced=unpriced,
                queries_per_answer=searches,
            )
        )


def _read_domains(working: Working, categories: Categories | None) -> None:
    job = working.job
    working.rows(
        """CREATE TABLE pooled AS
        SELECT engine, name, sum(answers)::BIGINT AS answers, bool_or(hit) AS cited
        FROM hits JOIN publishers USING (subject) JOIN asked USING (item) GROUP BY ALL"""
    )
    for engine, *values in working.rows(
        """SELECT engine, list(answers ORDER BY answers DESC) AS tallies, hhi_of(tallies), gini_of(tallies),
            count(*) FILTER (cited)
        FROM pooled GROUP BY engine"""
    ):
        model = job.models[engine]
        model.tallies, model.hhi, model.gini, model.cited_domains = values
    if categories:
        weights: Counter[str] = Counter()
        for engine, domain, answers, share in working.rows(
            "SELECT engine, name, answers, answers / sum(answers) OVER (PARTITION BY engine) FROM pooled ORDER BY name"
        ):
            name = categories.of(domain)
            group = job.models[engine].groups.setdefault(name, Group(0, 0))
            group.domains += 1
            group.share += share
            weights[name] += answers
        largest = [name for name, _ in weights.most_common(MOST_CATEGORIES)]
        job.categories = Some(sorted(largest, key=lambda name: (name == OTHER, -weights[name], name)), len(weights))


def _read_nights(working: Working) -> None:
    """The figures of `run_changes` come from `hits` here, because that view's lists of names take far more memory."""
    working.rows(
        """CREATE TABLE nights AS
        SELECT engine, run, run_id, answered, lag(run) OVER history AS previous,
            lag(run_id) OVER history AS previous_run_id, lag(answered) OVER history AS previous_answered
        FROM run_coverage JOIN models USING (provider, model) JOIN run_numbers USING (run_id) WHERE answered > 0
        WINDOW history AS (PARTITION BY engine ORDER BY run);

        CREATE TABLE tallies AS
        SELECT engine, run, subject, sum(answers)::INTEGER AS answers
        FROM hits SEMI JOIN publishers USING (subject) JOIN asked USING (item) GROUP BY ALL"""
    )
    for engine, *values in working.rows(
        """
        SELECT engine, run_date, grounded_rate, span_coverage, CASE WHEN r.answered > 0 THEN domains END, hhi,
            CASE WHEN r.answered > 0 THEN coalesce(kept, 0) / nullif(domains + past - coalesce(kept, 0), 0) END
        FROM (
            SELECT *, lag(CASE WHEN answered > 0 THEN domains END IGNORE NULLS) OVER history AS past
            FROM run_coverage JOIN models USING (provider, model) JOIN run_numbers USING (run_id)
            WINDOW history AS (PARTITION BY engine ORDER BY run)
        ) AS r
        LEFT JOIN (
            SELECT engine, run, count(*) AS kept FROM tallies AS t JOIN nights USING (engine, run)
            SEMI JOIN tallies AS old ON (old.engine, old.run, old.subject) = (t.engine, previous, t.subject)
            GROUP BY ALL
        ) USING (engine, run)
        ORDER BY run
        """
    ):
        working.job.models[engine].nights.append(Night(*values))
    for engine, run, previous, *values in working.rows(
        """SELECT engine, run, previous, run_id, previous_run_id, answered, previous_answered FROM nights
        WHERE previous IS NOT NULL QUALIFY run = max(run) OVER (PARTITION BY engine)"""
    ):
        now, then = _domains_in(working, engine, run), _domains_in(working, engine, previous)
        gained, lost = [name for name in now if name not in then], [name for name in then if name not in now]
        jaccard = (len(now) - len(gained)) / (len(now) + len(lost)) if now or then else None
        run_id, previous_run_id, answered, previous_answered = values
        working.job.models[engine].change = Change(
            run_id, previous_run_id, answered, previous_answered, jaccard, gained, lost
        )


def _domains_in(working: Working, engine: int, run: int) -> dict[str, int]:
    """The answers of each domain, largest first."""
    query = """SELECT name, answers FROM tallies JOIN publishers USING (subject) WHERE engine = $engine AND run = $run
        ORDER BY answers DESC, name"""
    return dict(working.rows(query, engine=engine, run=run))


def _read_agreement(working: Working) -> None:
    job = working.job
    for engine, jaccard in working.rows(
        """SELECT engine, sum(shared) / nullif(sum(combined), 0)
        FROM repeat_agreement JOIN models USING (provider, model) GROUP BY ALL"""
    ):
        job.models[engine].repeat_agreement = jaccard
    if len(job.models) < 2:
        return
    for engine, other, *values in working.rows(
        """SELECT one.engine, other.engine, count(DISTINCT (question_id, question)),
            sum(shared) / nullif(sum(combined), 0), sum(cited_shared) / nullif(sum(cited_combined), 0)
        FROM model_agreement JOIN models AS one USING (provider, model)
        JOIN models AS other ON (other.provider, other.model) = (other_provider, other_model)
        GROUP BY ALL ORDER BY ALL"""
    ):
        job.agreements.append(Agreement(job.models[engine].label, job.models[other].label, *values))
