"""`preview`: what a run would send and cost. It sends and stores nothing."""

import json
from dataclasses import dataclass
from typing import Any

from pipeline.api.invoking import check_tables, prompting
from pipeline.api.run import resumed
from pipeline.core.settings import Job
from pipeline.jobs.engines import engines_of
from pipeline.jobs.estimate import Estimate, Estimator, describe
from pipeline.jobs.job import Source, load_job
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import Plan
from pipeline.providers import prompts
from pipeline.readings.asking import needed_reader
from pipeline.sending.endpoint import check_base_url
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger, store_has_run

_PROMPTS_SHOWN = 20


@dataclass
class Preview:
    run_id: str
    instructions: dict[str, str]
    """By model."""
    prompts: list[str]
    """The first that would be sent."""
    estimates: list[Estimate]
    """One for each model, and then one for the readings if the job has any."""
    notes: list[str]
    """The estimates in words, and whether the budget is enough."""
    schema: str | None = None
    """The JSON schema that the reader's findings are held to."""


def preview(source: Source, **options: Any) -> Preview:
    """What `run` would send, and about what it would cost. It needs no key."""
    job = load_job(source, **options)
    store, engines = Store(job.store), engines_of(job)
    reader = needed_reader(job, engines)
    check_tables(job)
    for engine in filter(None, [*engines, reader]):
        check_base_url(engine)
    fresh = new_run(job, store)
    exists = store_has_run(store, fresh.run_id)
    with Ledger(store, fresh.run_id, scratch=not exists) as ledger:
        if not exists:
            ledger.prepare_to_write()
        run, own = resumed(ledger, fresh)
        plan = Plan(ledger, job, engines)
        if exists:
            plan.stage()
        else:
            plan.save(run)
        unanswered = plan.unanswered(job.limit or _PROMPTS_SHOWN)
        chosen = plan.size()
        questions = next((first for _, _, first in unanswered if first), [])
        with prompting(ledger) as prompt_for:
            questions = list(map(prompt_for, questions)) if prompt_for else questions
    estimator = Estimator(store, run, own)
    estimates = [estimator.answers(engine, count) for engine, count, _ in unanswered]
    if reader:
        estimates.append(estimator.readings(reader, sum(each.items for each in estimates), chosen))
    instructions = {engine.label: prompts.instruction(engine, run, True) for engine in engines}
    return Preview(run.run_id, instructions, questions, estimates, describe(estimates, job, own), _schema(job))


def _schema(job: Job) -> str | None:
    if not job.extract:
        return None
    from pipeline.readings.extract import task_for

    return json.dumps(task_for(job.wanted()).schema, ensure_ascii=False, indent=2)
