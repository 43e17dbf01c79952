"""`preview`: what a run would send and cost. It sends and stores nothing."""

from dataclasses import dataclass
from typing import Any

import msgspec

from pipeline.jobs.engines import engines_of
from pipeline.jobs.estimate import Estimate, describe, estimate
from pipeline.jobs.job import Source, load_job
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import Plan
from pipeline.providers import prompts
from pipeline.sending.endpoint import check_base_url
from pipeline.store.history import RecentClaims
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
    notes: list[str]
    """The estimates in words, and whether the budget is enough."""


def preview(source: Source, **options: Any) -> Preview:
    """What `run` would send, and about what it would cost. It needs no key."""
    job = load_job(source, **options)
    store, engines = Store(job.store), engines_of(job)
    for engine in engines:
        check_base_url(engine)
    run, own = new_run(job, store), None
    exists = store_has_run(store, run.run_id)
    with Ledger(store, run.run_id, scratch=not exists) as ledger:
        if exists:
            own = ledger.summary()
            run = msgspec.structs.replace(own.info, settings=run.settings)
        else:
            ledger.prepare_to_write()
        plan = Plan(ledger, job, engines)
        plan.stage()
        unanswered = plan.unanswered(job.limit or _PROMPTS_SHOWN)
    questions = next((first for _, _, first in unanswered if first), [])
    if run.window_end:
        recent = RecentClaims(store, run)
        questions = [prompts.with_recent_claims(question, recent.texts(question)) for question in questions]
        recent.close()
    estimates = estimate(store, job, own, [(engine, count) for engine, count, _ in unanswered])
    instructions = {engine.label: prompts.instruction(engine, run, True) for engine in engines}
    return Preview(run.run_id, instructions, questions, estimates, describe(estimates, job.budget, own))
