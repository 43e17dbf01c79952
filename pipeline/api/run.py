"""`run` and `rerun`: plan, ask, publish, then write and deliver the digest."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from pipeline.api.opening import Where, locate_run
from pipeline.core.errors import InputError
from pipeline.core.hosts import key_may_follow
from pipeline.core.records import STATUSES
from pipeline.core.settings import ENDPOINT, SENDING, Engine, Job, RunInfo
from pipeline.jobs.engines import engines_of, understood_by
from pipeline.jobs.estimate import describe, estimate
from pipeline.jobs.job import Source, checked_options, load_job
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import Plan
from pipeline.outputs.views import script
from pipeline.sending.endpoint import Endpoint, resolve_all
from pipeline.sending.runner import Progress, Runner, Target, refuse_wrong_kind
from pipeline.store.layout import Store, write_whole
from pipeline.store.ledger import Ledger
from pipeline.store.summary import Summary
from pipeline.store.todo import Todo
from pipeline.store.writer import off_loop
from pipeline.store.writing import locked, recover, writable

log = logging.getLogger("citewell")

OnProgress = Callable[[Progress], None] | None


@dataclass
class Result:
    """How an invocation ended. The summary and the exit code describe all the run's listed items."""

    summary: Summary
    store: Path
    asked: int = 0
    """Items that this invocation finished asking."""
    stopped: list[str] = field(default_factory=list)
    """The kinds of cause that stopped it early; `summary.info.stopped` has the words."""
    needs: list[str] = field(default_factory=list)
    """Command-line options without which it would stop again."""
    digest: Path | None = None
    delivery_error: str | None = None

    @property
    def run_id(self) -> str:
        return self.summary.run_id

    @property
    def exit_code(self) -> int:
        counts = self.summary.counts
        if self.stopped or counts["pending"]:
            return 4
        return 3 if counts["failed"] or counts["fallback"] or counts["blocked"] or self.delivery_error else 0


async def run(source: Source, *, on_progress: OnProgress = None, **options: Any) -> Result:
    """Asks every pending or failed item of a list, a job file or a Job. `options` are job-file keys.

    Cancelling it stops sending, waits briefly for requests in flight and publishes, before it raises.
    """
    job = load_job(source, **options)
    if job.dry_run:
        raise InputError("`run` sends requests. For a dry run, call `preview`.")
    store, engines = Store(job.store), engines_of(job)
    await _check(store, job, engines)
    store.create()
    _write_views(store)
    await off_loop(recover, store)
    fresh = new_run(job, store)
    with ExitStack() as stack:
        ledger = await off_loop(stack.enter_context, _writing(store, fresh.run_id))
        todo = await off_loop(_plan, ledger, job, engines, fresh)
        return await _finish(await _ask(ledger, todo, on_progress), store)


async def rerun(
    run: Where = None,
    *,
    store: Where = None,
    status: Collection[str] | None = None,
    where: str | None = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Result:
    """Asks again a run's failed, fallback and pending items, from its ledger alone.

    `status` and `where` (a SQL condition on `answers`) choose others. `options` change how requests are sent.
    The same choice again, after a rerun that was cut short, asks only the items that it had not answered.
    """
    changes = checked_options(options)
    if fixed := sorted(set(changes) - set(SENDING)):
        raise InputError(f"A rerun asks what the run asked, so it cannot change `{fixed[0]}`. Use `run`.")
    found, summary = await off_loop(locate_run, run, store)
    with ExitStack() as stack:
        ledger = await off_loop(stack.enter_context, _writing(found, summary.run_id))
        info = ledger.info()
        info.settings = msgspec.structs.replace(info.settings, **changes)
        todo = await off_loop(_choose, ledger, status, where)
        engines = {number: _redirected(engine, changes) for number, engine in ledger.engines().items()}
        await _check(found, info.settings, [engines[number] for number in todo.by_engine])
        with ledger.transaction():
            todo.begin()
            ledger.save_info(info)
            for number, engine in engines.items():
                ledger.save_engine(number, engine)
        result = await _ask(ledger, todo, on_progress)
        if not result.stopped:
            todo.finish()
        return await _finish(result, found)


def _write_views(store: Store) -> None:
    path, text = store.path / "views.sql", script(store.path).encode(errors="surrogateescape")
    with store.writing():
        if not path.exists() or path.read_bytes() != text:
            write_whole(path, text)


@contextmanager
def _writing(store: Store, run_id: str) -> Iterator[Ledger]:
    with locked(store, run_id), writable(store, run_id) as ledger:
        yield ledger


async def _check(store: Store, job: Job, engines: list[Engine]) -> None:
    """Everything that can be refused without reading the list."""
    await refuse_wrong_kind(store, resolve_all(engines))
    if job.notify_env:
        from pipeline.outputs.digest import check_delivery

        check_delivery(job)


def _plan(ledger: Ledger, job: Job, engines: list[Engine], run: RunInfo) -> Todo:
    if ledger.has_run():
        if (known := ledger.info()).job != run.job:
            raise InputError(f"Run {run.run_id} belongs to the job {known.job}. Use `rerun`, or another --run NAME.")
        run = msgspec.structs.replace(known, settings=run.settings, stopped=None, stop_kinds=[])
    Plan(ledger, job, engines).save(msgspec.structs.replace(run, settings_at=datetime.now(UTC)))
    return Todo(ledger, ("pending", "failed"), "wanted" if job.limit else None)


def _statuses(status: Collection[str] | None, where: str | None) -> Collection[str]:
    if status is None:
        return STATUSES if where else ("pending", "failed", "fallback")
    names = [name.strip().lower() for name in (status.split(",") if isinstance(status, str) else status)]
    if strange := [name for name in names if name not in STATUSES]:
        raise InputError(f"--status {strange[0]!r} is unknown. Choose from {', '.join(STATUSES)}.")
    return names


def _choose(ledger: Ledger, status: Collection[str] | None, where: str | None) -> Todo:
    statuses = _statuses(status, where)
    choice = repr((sorted(statuses), where)) if status or where else None
    if not where:
        return Todo(ledger, statuses, choice=choice)
    from pipeline.api.sql import positions_where

    return Todo.among(ledger, statuses, positions_where(ledger.store, ledger.run_id, where), choice)


def _redirected(engine: Engine, changes: dict[str, Any]) -> Engine:
    names = understood_by(engine.provider).intersection(ENDPOINT, changes)
    # The key that was named for one endpoint must not follow the run to another.
    moved = "base_url" in changes and not key_may_follow(engine.base_url, changes["base_url"])
    unset = {"key_env": None} if moved else {}
    return msgspec.structs.replace(engine, **unset | {name: changes[name] for name in names})


async def _ask(ledger: Ledger, todo: Todo, on_progress: OnProgress) -> Result:
    store, before, engines = ledger.store, ledger.summary(), ledger.engines()
    job, numbers = before.info.settings, list(todo.by_engine)
    endpoints: list[Endpoint] = resolve_all(engines[number] for number in numbers)
    if not all(endpoint.loopback for endpoint in endpoints):
        store.create(simulated=False)
    estimates = estimate(store, job, before, [(engines[number], todo.by_engine[number]) for number in numbers])
    for line in describe(estimates, job.budget, before):
        log.info("%s", line)
    runner = Runner(ledger, todo, before, on_progress)
    targets = [Target(at, each.each_usd, each.own_answers) for at, each in zip(endpoints, estimates, strict=True)]
    try:
        await runner.run(dict(zip(numbers, targets, strict=True)))
    except asyncio.CancelledError:
        await off_loop(_publish, ledger, runner)
        raise
    stopped = runner.stopped()
    if (refusal := next((stop for stop in stopped if stop.kind == "wrong_kind"), None)) and not runner.progress.done:
        if not before.attempts:
            ledger.db.execute("DELETE FROM meta")
        raise InputError(refusal.message)
    summary = await off_loop(_publish, ledger, runner)
    needs = [word for options in {stop.kind: stop.needs for stop in stopped}.values() for word in options]
    return Result(summary, store.path, runner.progress.done.total(), [stop.kind for stop in stopped], needs)


def _publish(ledger: Ledger, runner: Runner) -> Summary:
    stopped = " ".join(stop.message for stop in runner.stopped()) or None
    kinds = [stop.kind for stop in runner.stopped()]
    ledger.save_info(msgspec.structs.replace(ledger.info(), stopped=stopped, stop_kinds=kinds))
    try:
        return runner.publisher.publish_all(ledger)
    finally:
        runner.publisher.close()


async def _finish(result: Result, store: Store) -> Result:
    job, problems = result.summary.info.settings, []
    # Both steps read the run as a digest, so a run that cannot be one is reported once.
    try:
        if job.digest:
            from pipeline.outputs.digest import write_digest

            try:
                result.digest = await off_loop(write_digest, store, result.summary, Path(job.digest))
            except OSError as error:
                problems.append(f"Cannot write the digest to {job.digest}: {error.strerror}.")
        if job.notify_env:
            from pipeline.outputs.digest import deliver

            if problem := await off_loop(deliver, store, result.summary):
                problems.append(problem)
    except InputError as error:
        problems.append(str(error))
    result.delivery_error = " ".join(problems) or None
    return result
