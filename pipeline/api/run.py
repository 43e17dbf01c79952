"""`run`: plan a job's items, ask those that have no searched answer, publish, then write and deliver the digest."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from pipeline.api.invoking import (
    OnProgress,
    announce,
    check_before_sending,
    invoke,
    open_to_write,
    with_digest,
    writing,
)
from pipeline.api.result import Result
from pipeline.core.errors import InputError
from pipeline.core.settings import RunInfo
from pipeline.jobs.engines import engines_of
from pipeline.jobs.job import Source, load_job
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import TO_ASK, Plan
from pipeline.readings.asking import needed_reader
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.summary import Summary, summarize
from pipeline.store.todo import Todo
from pipeline.store.writer import off_loop


async def run(source: Source, *, on_progress: OnProgress = None, **options: Any) -> Result:
    """Asks every pending, failed or fallback item of a list, a table, a job file or a Job, and then its readings.

    `options` are job-file keys. Cancelling it stops sending, waits briefly for requests in flight and publishes,
    before it raises.
    """
    job = load_job(source, **options)
    if job.dry_run:
        raise InputError("`run` sends requests. For a dry run, call `preview`.")
    store, engines = Store(job.store), engines_of(job)
    reader = needed_reader(job, engines)
    await check_before_sending(store, job, engines, reader)
    await open_to_write(store)
    fresh = new_run(job, store)
    async with writing(store, fresh.run_id) as ledger:
        info, earlier = resumed(ledger, fresh)
        plan = Plan(ledger, job, engines)
        await off_loop(plan.save, info)
        announce(store, earlier)
        todo = await off_loop(Todo, ledger, TO_ASK, "wanted" if job.limit else None)
        only = plan.positions() if job.limit else None
        return await with_digest(await invoke(ledger, todo, reader, earlier, on_progress, only), store)


def resumed(ledger: Ledger, fresh: RunInfo) -> tuple[RunInfo, Summary | None]:
    """The run with its new settings, and its summary from before if it exists. It then keeps its date and window."""
    earlier = summarize(ledger) if ledger.has_run() else None
    if earlier and earlier.info.job != fresh.job:
        raise InputError(
            f"Run {fresh.run_id} belongs to the job {earlier.info.job}. Use `rerun`, or another --run NAME."
        )
    known = earlier.info if earlier else fresh
    return replace(known, settings=fresh.settings, settings_at=datetime.now(UTC), stopped=None, stop_kinds=[]), earlier
