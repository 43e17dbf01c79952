"""What `run`, `rerun` and `ask` share: check, ask the answers and their readings, publish, and send the digest."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pipeline.api.opening import ready
from pipeline.api.result import Result
from pipeline.core.errors import InputError
from pipeline.core.settings import Engine, Job
from pipeline.jobs.estimate import Estimator, describe
from pipeline.outputs.views import write_script
from pipeline.readings.asking import Reader, ask_readings, decide_all
from pipeline.sending.answers import Target
from pipeline.sending.endpoint import resolve, resolve_all
from pipeline.sending.runner import Invocation, Progress, refuse_wrong_kind
from pipeline.sending.stops import Stop
from pipeline.store.book import Book
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.summary import Summary, summarize
from pipeline.store.todo import Todo
from pipeline.store.writer import off_loop
from pipeline.store.writing import locked, writable

log = logging.getLogger("citewell")

OnProgress = Callable[[Progress], None] | None


async def check_before_sending(store: Store, job: Job, engines: Sequence[Engine], reader: Engine | None) -> None:
    """Raises InputError for everything that can be refused without reading the list."""
    check_tables(job)
    await refuse_wrong_kind(store, resolve_all([*engines, *filter(None, [reader])]))
    if job.notify_env:
        from pipeline.outputs.digest import check_delivery

        check_delivery(job)


def check_tables(job: Job) -> None:
    """Raises InputError for a wrong [extract] or [[watch]]."""
    if job.extract:
        from pipeline.readings.wanted import check_extract

        check_extract(job)
    if job.watch:
        from pipeline.outputs.views.watch import check_watch

        check_watch(job.watch)


async def open_to_write(store: Store) -> None:
    store.create()
    await off_loop(ready, store)


def announce(store: Store, earlier: Summary | None) -> None:
    """Says where a store is once it holds its first run, so that a store in an unexpected place is noticed."""
    if not earlier and len(store.run_ids()) == 1:
        log.info("Created a store at %s.", store.path)


@asynccontextmanager
async def writing(store: Store, run_id: str) -> AsyncIterator[Ledger]:
    """The run's ledger, locked. The lock is waited for off the loop."""

    @contextmanager
    def opened() -> Iterator[Ledger]:
        with locked(store, run_id), writable(store, run_id) as ledger:
            yield ledger

    with ExitStack() as stack:
        yield await off_loop(stack.enter_context, opened())


async def invoke(
    ledger: Ledger,
    todo: Todo,
    reader: Engine | None,
    earlier: Summary | None,
    on_progress: OnProgress,
    only: Sequence[int] | None = None,
    for_now: Mapping[str, Any] = {},
) -> Result:
    """`earlier` is the run before it got its present settings. The settings in `for_now` are not remembered.

    `only` has the positions of the items that a pilot or `ask` is about, so that no other item's findings are paid for.
    """
    store, before, engines = ledger.store, summarize(ledger), ledger.engines()
    job = before.info.settings = replace(before.info.settings, **for_now)
    estimator = Estimator(store, before.info, earlier)
    estimates = {number: estimator.answers(engines[number], count) for number, count in todo.by_engine.items()}
    chosen = before.items if only is None else len(only)
    readings = [estimator.readings(reader, sum(todo.by_engine.values()), chosen)] if reader else []
    for line in describe([each for each in (*estimates.values(), *readings) if each.items], job, before):
        log.getChild("estimate").info("%s", line)
    targets = {n: Target(resolve(engines[n]), each.each_usd, each.own_answers) for n, each in estimates.items()}
    if not all(target.endpoint.loopback for target in targets.values()):
        store.create(simulated=False)

    invocation, unread = Invocation(ledger, before, on_progress), []
    try:
        async with invocation:
            with ExitStack() as stack:
                prompt_for = await invocation.call(stack.enter_context, prompting(ledger)) if targets else None
                await invocation.answers(todo, targets, prompt_for, sum(each.each_usd for each in readings))
            _refuse_if_wrong_kind(invocation, ledger, before)
            unread = await ask_readings(invocation, ledger, Reader(reader, resolve(reader)) if reader else None, only)
    except asyncio.CancelledError:
        await off_loop(decide_all, ledger)
        await off_loop(_publish, ledger, invocation, invocation.stopped())
        raise
    # A digest does without its readings, but findings are what a research job is for.
    stops = invocation.stopped() or (unread if job.extract else [])
    return Result(
        await off_loop(_publish, ledger, invocation, stops),
        store.path,
        asked=invocation.progress.done.total(),
        read=invocation.progress.readings,
        stopped=[stop.kind for stop in stops],
        needs=[word for options in {stop.kind: stop.needs for stop in stops}.values() for word in options],
        reading_error=None if stops else " ".join(stop.message for stop in unread) or None,
    )


@contextmanager
def prompting(ledger: Ledger) -> Iterator[Callable[[str], str] | None]:
    """What turns a question into its prompt, if anything does. In a news run, the week's stories follow it."""
    book = Book(ledger)
    if not book.run.window_end:
        yield None
        return
    from pipeline.readings.recent import Recent

    with Recent(book) as recent:
        yield recent.prompt_for


def _refuse_if_wrong_kind(invocation: Invocation, ledger: Ledger, before: Summary) -> None:
    """A simulated answer in a real store, or the reverse, is refused like bad input, and leaves no new run behind."""
    for stop in invocation.stopped():
        if stop.kind == "wrong_kind" and not invocation.progress.done:
            if not before.attempts:
                ledger.forget_run()
            raise InputError(stop.message)


def _publish(ledger: Ledger, invocation: Invocation, stops: Sequence[Stop]) -> Summary:
    words = " ".join(stop.message for stop in stops) or None
    ledger.save_info(replace(ledger.info(), stopped=words, stop_kinds=[stop.kind for stop in stops]))
    summary = invocation.publisher.publish_all(ledger)
    # The views hold the job's watched names, which this invocation may have changed.
    write_script(ledger.store)
    return summary


async def with_digest(result: Result, store: Store) -> Result:
    """Writes and delivers the digest if the job asks for it. A failure costs no answer, so it is only reported."""
    job, problems = result.summary.info.settings, []
    if not (job.digest or job.notify_env):
        return result
    from pipeline.outputs.digest import send_digest, write_digest

    # Both steps read the run as a digest, so a run that cannot be one is reported once.
    try:
        if job.digest:
            try:
                result.digest = await off_loop(write_digest, store, result.summary, Path(job.digest))
            except OSError as error:
                problems.append(f"Cannot write the digest to {job.digest}: {error.strerror}.")
        if job.notify_env:
            delivery = await off_loop(send_digest, store, result.summary)
            result.delivered = delivery.report
            problems += filter(None, [delivery.problem])
    except InputError as error:
        problems.append(str(error))
    result.delivery_error = " ".join(problems) or None
    return result
