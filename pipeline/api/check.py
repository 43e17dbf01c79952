"""`check`: one small request for each model, to say what is wrong before a run. It stores nothing."""

from dataclasses import dataclass
from typing import Any

from pipeline.core.faults import Action, Fault
from pipeline.core.settings import Engine, Job, RunInfo
from pipeline.core.text import counted, dollars
from pipeline.jobs.engines import engines_of
from pipeline.jobs.job import Source, load_job
from pipeline.jobs.period import new_run
from pipeline.providers import prompts, provider
from pipeline.providers.prices import Prices
from pipeline.providers.templates import fill, template
from pipeline.sending import stops
from pipeline.sending.endpoint import Endpoint, resolve_all
from pipeline.sending.settle import read
from pipeline.sending.transport import Transport, new_session
from pipeline.store.layout import Store


@dataclass
class Checked:
    model: str
    ok: bool
    message: str


async def check(source: Source | None = None, **options: Any) -> list[Checked]:
    """Asks each model one small question with search, and a second without it if that tells what is wrong."""
    job = load_job(source or Job(run="check", questions=[prompts.SEARCH_PROBE]), **options)
    engines = engines_of(job)
    endpoints = resolve_all(engines)
    if job.notify_env:
        from pipeline.outputs.digest import check_delivery

        check_delivery(job)
    run, findings = new_run(job, Store(job.store)), []
    async with new_session() as session:
        for engine, endpoint in zip(engines, endpoints, strict=True):
            transport = Transport(session, engine, endpoint, job.timeout)
            findings.append(Checked(engine.label, *await _try(transport, engine, endpoint, run)))
    return findings


async def _try(transport: Transport, engine: Engine, endpoint: Endpoint, run: RunInfo) -> tuple[bool, str]:
    exchange = await transport.send(fill(template(engine, run, True), prompts.SEARCH_PROBE))
    reply, fault = read(provider(engine.provider), exchange)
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
        if read(provider(engine.provider), plain)[1] is None:
            return stops.search_down(fault, "The key, the URL and the model work.").message
    if fault.action is Action.FAIL:
        return stops.rejected(fault).message
    cure = "A run would wait for the quota." if fault.action is Action.WAIT else "Check --base-url and the network."
    return f"{fault.message}. {cure} Try again in a minute."
