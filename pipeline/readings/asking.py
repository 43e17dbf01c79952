"""A run's readings from start to end: freeze their input, ask them, then check and keep what they say."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from pipeline.core.errors import InputError
from pipeline.core.readings import Reading
from pipeline.core.settings import Engine, Job
from pipeline.jobs.engines import identity, reader_of
from pipeline.providers import provider
from pipeline.providers.faults import CURES
from pipeline.readings.step import Step
from pipeline.store.book import Book
from pipeline.store.ledger import Ledger

if TYPE_CHECKING:
    from pipeline.sending.endpoint import Endpoint
    from pipeline.sending.runner import Invocation
    from pipeline.sending.stops import Stop

log = logging.getLogger("citewell")

# The page must go out on time, so a news run waits out its readings' faults for this many seconds in all.
_PATIENCE = 60
_WITHOUT_READER = "so only repeats in the same words are folded. Name another model in `reader`, or set reader = false."


class Reader(NamedTuple):
    engine: Engine
    endpoint: "Endpoint"


def needed_reader(job: Job, engines: Sequence[Engine]) -> Engine | None:
    """The job's reader, if the job has anything to read. Raises InputError if it needs one and has none."""
    if not (job.extract or (job.daily and not job.no_news)):
        return None
    reader = reader_of(job, engines)
    if reader and provider(reader.provider).always_searches(reader):
        if job.extract or job.reader is not True:
            raise InputError(f"{reader.label} always searches, so it cannot be the reader. Name another in `reader`.")
        log.warning("%s always searches and cannot be the reader, %s", reader.label, _WITHOUT_READER)
        return None
    if job.extract and not reader:
        raise InputError("[extract] needs a model to read the answers. Remove `reader = false`.")
    return reader


async def ask_readings(
    invocation: "Invocation", ledger: Ledger, reader: Reader | None, only: Collection[int] | None = None
) -> list["Stop"]:
    """Asks the readings that are missing, and returns why any were left unasked.

    `only` limits `extract` to the items at these positions. A night's stories need all its answers judged.
    If the answers stopped early, the service has had its time, so faults are waited out only briefly.
    """
    book, stops = await invocation.call(Book, ledger), []
    hurried = book.run.window_end or invocation.stopped()
    for step in await invocation.call(_steps, book):
        name = step.task.name
        missing = await invocation.call(_prepare, book, step, reader)
        pages = partial(book.pending, name)
        if name == "extract" and only is not None:
            pages = partial(_pending_among, book, name, set(only))
            missing = await invocation.call(_count, pages)
        if reader and missing:
            got = await invocation.readings(step.task, *reader, pages, missing, _PATIENCE if hurried else None)
            if got.unable and name != "extract" and book.run.settings.reader is True:
                log.warning("%s does not return JSON to a schema, %s", reader.engine.label, _WITHOUT_READER)
                await invocation.call(ledger.put, "unable", _unable(reader))
                await invocation.call(_prepare, book, step, reader)
            elif got.stop and (stop := _about_reader(got.stop, reader.engine)) not in stops:
                stops.append(stop)
        await invocation.call(_decide, book, step)
    return stops


def decide_all(ledger: Ledger) -> None:
    """Brings marks, stories and findings up to date with the answers and replies in the ledger. It sends nothing."""
    book = Book(ledger)
    for step in _steps(book):
        if step.task.name == "judge":
            # With no reader this opens no reading. It marks the new answers' repeats in the same words.
            with ledger.transaction():
                step.prepare(None)
        _decide(book, step)


def _steps(book: Book) -> list[Step]:
    """`rank` needs the verdicts of `judge`. A run that has lost its [extract] still has findings to take away."""
    steps: list[Step] = []
    if book.run.window_end:
        from pipeline.readings.judge import Judge
        from pipeline.readings.rank import Rank

        steps += [Judge(book), Rank(book)]
    if book.run.settings.extract or book.count("extract"):
        from pipeline.readings.extract import Extract

        steps.append(Extract(book))
    return steps


def _prepare(book: Book, step: Step, reader: Reader | None) -> int:
    """Returns how many readings are to be asked."""
    ledger, name = book.ledger, step.task.name
    # `unread` marks a night that was finished before there were readings. Its page stays as it was sent.
    if reader and name != "extract" and (ledger.get("unread") or ledger.get("unable") == _unable(reader)):
        reader = None
    with ledger.transaction():
        step.prepare(identity(reader.engine) if reader else None)
        if reader:
            book.reopen_failed(name)
        else:
            book.retire_unfinished(name)
    return book.count(name, "pending")


def _about_reader(stop: "Stop", reader: Engine) -> "Stop":
    """The usual cure for an unknown model is --model, which would pay for every search again."""
    message = stop.message.replace(CURES["unknown_model"], "Name another model in `reader`.")
    return replace(stop, message=f"Reading with {reader.label}: {message}")


def _pending_among(book: Book, task: str, positions: set[int], after: int) -> list[Reading]:
    while page := book.pending(task, after):
        if chosen := [each for each in page if each.position in positions]:
            return chosen
        after = page[-1].id
    return []


def _count(pages: Callable[[int], list[Reading]]) -> int:
    count = after = 0
    while page := pages(after):
        count, after = count + len(page), page[-1].id
    return count


def _decide(book: Book, step: Step) -> None:
    with book.ledger.transaction():
        step.decide()


def _unable(reader: Reader) -> str:
    return f"{identity(reader.engine)} {reader.endpoint.url}"
