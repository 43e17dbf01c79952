"""`rerun`: ask chosen items of a run again, from its ledger alone."""

import os
from collections.abc import Collection
from typing import Any

import msgspec

from pipeline.api.invoking import OnProgress, check_before_sending, invoke, with_digest, writing
from pipeline.api.opening import Where, locate_run
from pipeline.api.result import Result
from pipeline.core.errors import InputError
from pipeline.core.records import STATUSES
from pipeline.core.settings import SENDING, Job
from pipeline.jobs.engines import check_headers, redirected, redirected_job
from pipeline.jobs.job import checked_options
from pipeline.jobs.plan import TO_ASK
from pipeline.readings.asking import needed_reader
from pipeline.store.ledger import Ledger
from pipeline.store.todo import Todo
from pipeline.store.writer import off_loop

_FINDINGS = {"missing": "review = 'missing'", "review": "review IS NOT NULL"}


async def rerun(
    run: Where | Result = None,
    *,
    store: Where = None,
    status: Collection[str] | None = None,
    where: str | None = None,
    findings: str | None = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Result:
    """Asks again a run's failed, fallback and pending items, and then the readings that are missing.

    `status`, `where` (a SQL condition on `answers`) and `findings` ("missing" or "review") choose other items.
    `options` change how requests are sent. After a rerun that was cut short, the same choice asks only the items that
    it had not answered.
    """
    changes = checked_options(options)
    if fixed := sorted(set(changes) - set(SENDING)):
        raise InputError(f"A rerun asks what the run asked, so it cannot change `{fixed[0]}`. Use `run`.")
    typed = msgspec.convert(changes, Job, strict=False)
    changes = {name: getattr(typed, name) for name in changes}
    check_headers(typed.headers)
    if isinstance(run, Result):
        if run.store is None:
            raise InputError('These answers were not kept. Call `ask` with run="NAME" to be able to rerun them.')
        store, run = run.store, run.run_id
    if not isinstance(run, str | os.PathLike | None):
        raise InputError(
            "`rerun` takes a run's name, a job file or a Result, and chooses among its items with `status`, `where` "
            'or `findings`. For the unanswered questions of a list or a table, call `ask` with run="NAME".'
        )
    found, earlier = await off_loop(locate_run, run, store)
    if findings:
        where = _with_findings(where, findings, bool(earlier.info.settings.extract))
    async with writing(found, earlier.run_id) as ledger:
        info = ledger.info()
        todo = await off_loop(_choose, ledger, status, where)
        engines = {number: redirected(engine, changes, engine.provider) for number, engine in ledger.engines().items()}
        info.settings = job = redirected_job(info.settings, list(ledger.engines().values()), changes)
        reader = needed_reader(job, list(engines.values()))
        await check_before_sending(found, job, [engines[number] for number in todo.by_engine], reader)
        with ledger.transaction():
            todo.begin()
            ledger.save_info(info)
            for number, engine in engines.items():
                ledger.save_engine(number, engine)
        result = await invoke(ledger, todo, reader, earlier, on_progress)
        if not result.stopped:
            todo.finish()
        return await with_digest(result, found)


def _with_findings(where: str | None, findings: str, extracts: bool) -> str:
    if findings not in _FINDINGS:
        raise InputError(f"--findings {findings!r} is unknown. Choose from {', '.join(_FINDINGS)}.")
    if not extracts:
        raise InputError("This run has no findings. Add [extract] to its job file, and `run` it.")
    chosen = f"answer_id IN (SELECT answer_id FROM findings WHERE {_FINDINGS[findings]})"
    return f"{chosen} AND ({where}\n)" if where else chosen


def _statuses(status: Collection[str] | None, where: str | None) -> Collection[str]:
    if status is None:
        return STATUSES if where else TO_ASK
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
