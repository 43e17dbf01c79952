"""Looking before running: `preview` sends and stores nothing, and `check` stores nothing."""

from dataclasses import dataclass
from typing import Any

import msgspec

from pipeline import prompts
from pipeline.engines import engines_of
from pipeline.estimate import Estimate, describe, estimate
from pipeline.job import Source, load_job
from pipeline.plan import Plan
from pipeline.prices import Prices
from pipeline.records import Action, Fault
from pipeline.schedule import new_run
from pipeline.sending import stops
from pipeline.sending.endpoint import Endpoint, check_base_url, resolve_all
from pipeline.sending.transport import Transport, new_session
from pipeline.settings import Engine, Job, RunInfo
from pipeline.store.history import RecentClaims
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger, store_has_run
from pipeline.text import counted, dollars
from pipeline.wire import fill, template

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


@dataclass
class Finding:
    model: str
    ok: bool
    message: str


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


async def check(source: Source | None = None, **options: Any) -> list[Finding]:
    """Asks each model one small question with search, and a second without it if that tells what is wrong."""
    job = load_job(source or Job(run="check", questions=[prompts.SEARCH_PROBE]), **options)
    engines = engines_of(job)
    endpoints = resolve_all(engines)
    if job.notify_env:
        from pipeline.digest import check_delivery

        check_delivery(job)
    run, findings = new_run(job, Store(job.store)), []
    async with new_session() as session:
        for engine, endpoint in zip(engines, endpoints, strict=True):
            transport = Transport(session, engine, endpoint, job.timeout)
            findings.append(Finding(engine.label, *await _try(transport, engine, endpoint, run)))
    return findings


async def _try(transport: Transport, engine: Engine, endpoint: Endpoint, run: RunInfo) -> tuple[bool, str]:
    exchange = transport.read(await transport.send(fill(template(engine, run, True), prompts.SEARCH_PROBE)))
    reply, fault = exchange.reply, exchange.fault
    if reply and not fault:
        working = f"The key, {endpoint.origin} and the model ({reply.model_version or engine.model}) work"
        if not reply.searched():
            return False, f"{working}, but the answer shows no query and no source. Choose another model or gateway."
        sources = sum(len(candidate.chunks) for candidate in reply.candidates)
        cost = Prices(engine.model, run.settings.prices, engine.service_tier).cost(reply)[0]
        paid = "This was the simulator." if exchange.simulated else f"Cost of this check: {dollars(cost)}."
        return True, f"{working}, and so does search: {counted(sources, 'source')}. {paid}"
    assert fault is not None
    return False, await _diagnose(transport, engine, run, fault)


async def _diagnose(transport: Transport, engine: Engine, run: RunInfo, fault: Fault) -> str:
    if fault.action is Action.STOP:
        return stops.fatal(fault, run.timezone).message
    if fault.kind in ("throttled", "search_refused", "search_error", "bad_request"):
        plain = await transport.send(fill(template(engine, run, False, probe=True), prompts.PLAIN_PROBE))
        if transport.read(plain).fault is None:
            return stops.search_down(fault, "The key, the URL and the model work.").message
    if fault.action is Action.FAIL:
        return stops.rejected(fault).message
    cure = "A run would wait for the quota." if fault.action is Action.WAIT else "Check --base-url and the network."
    return f"{fault.message}. {cure} Try again in a minute."
