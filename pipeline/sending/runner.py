"""One invocation of a run: a lane for each model and each task, publishing as shards complete, and an orderly end.

However it ends, what was received is committed. A failed write to the store stops every lane.
"""

import asyncio
import logging
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from pipeline.core.errors import InputError
from pipeline.core.faults import Action, Fault
from pipeline.core.readings import Reading, Task
from pipeline.core.settings import Engine
from pipeline.sending import stops
from pipeline.sending.answers import AnswerLane, Asking, Target
from pipeline.sending.budget import Budget
from pipeline.sending.call import Exchange
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Gate
from pipeline.sending.lane import Lane
from pipeline.sending.pace import Pace
from pipeline.sending.readings import Batch, ReadingLane, Readings
from pipeline.sending.sender import Shared
from pipeline.sending.transport import is_simulator, new_session
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.publish import Publisher
from pipeline.store.summary import Summary
from pipeline.store.tables import SHARD_SIZE
from pipeline.store.todo import Item, Todo
from pipeline.store.writer import Writer, off_loop

T = TypeVar("T")

log = logging.getLogger("citewell")

GRACE_SECONDS = 8
_TICK_SECONDS = 0.2
# A shard that is not complete is published after this long, so that SQL sees a slow run's answers.
_PUBLISH_SECONDS = 5
# These stop the whole invocation, where any other kind stops one model.
_GENERAL_STOPS = ("interrupted", "store", "wrong_kind")
# A service that stopped the answers in one of these ways is not waited for again by the readings.
_WAITED_OUT = ("outage", "rate_limit")


@dataclass
class Progress:
    """Where an invocation stands. An item counts as done only when it is on disk."""

    run_id: str
    total: int = 0
    done: Counter[str] = field(default_factory=Counter)
    """By status."""
    in_flight: int = 0
    spent_usd: float = 0
    """By the whole run, as the budget counts it."""
    elapsed: float = 0
    waiting: float = 0
    """Seconds until the next request, when every model waits for quota."""
    readings: int = 0
    """Readings that have ended, of the `readings_total` that are known so far."""
    readings_total: int = 0


def wrong_kind(store: Store) -> str:
    held, other = ("simulated", "real") if store.simulated else ("real", "simulated")
    return f"The store at {store.path} holds {held} results, and takes no {other} ones. Name another with --store."


class Invocation:
    """Within `async with`, asks answers and then any number of readings, under one budget and one pace a service."""

    def __init__(self, ledger: Ledger, before: Summary, on_progress: Callable[[Progress], None] | None) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._before = before
        self._on_progress = on_progress
        self.publisher = Publisher(ledger.store, ledger.run_id)
        self.progress = Progress(ledger.run_id)
        self._simulated = self._store.simulated
        self._clock = clock = asyncio.get_running_loop().time
        self._started_at = clock()
        self._paces: dict[tuple[str, str], Pace] = defaultdict(lambda: Pace(clock))
        """By URL and model, since a quota covers a model's answers and readings alike."""
        self._given_up: dict[tuple[str, str], stops.Stop] = {}
        self._answering: list[AnswerLane] = []
        self._lanes: Sequence[Lane[Any]] = []
        self._general_stop: stops.Stop | None = None
        self._error: Exception | None = None
        self._waited = 0.0
        self._left_by_shard: dict[int, int] = {}
        self._changed_at: dict[int, float] = {}
        self._shard_complete = asyncio.Event()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        run, ledger = self._before.info, self._ledger
        job = run.settings
        recent = ledger.recent_ages(job.rpm) if job.rpm else []
        self._gate = Gate(job.rpm, job.concurrency, Budget(job.budget, self._before.charged_usd), recent)
        session = await self._stack.enter_async_context(new_session())
        self._writer = await self._stack.enter_async_context(Writer(ledger))
        self._shared = Shared(run, ledger, self._writer, session, self._gate, self._check_kind, self._fail)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Runs work that uses the ledger, off the event loop."""
        return await self._writer.call(work, *arguments)

    async def answers(
        self,
        todo: Todo,
        targets: Mapping[int, Target],
        prompt_for: Callable[[str], str] | None = None,
        reading_usd: float = 0,
    ) -> None:
        """`targets` is by engine. `prompt_for` adds context to a question, on the writer's thread.

        `reading_usd` is kept back from the budget for each answer, so that its readings can be paid for.
        """
        engines = self._ledger.engines()
        asking = Asking(todo, prompt_for, reading_usd, self.publisher.keep, self._item_done)
        services = {number: (targets[number].endpoint.url, engines[number].model) for number in todo.by_engine}
        self._answering = [
            AnswerLane(self._shared, asking, number, engines[number], targets[number], self._paces[service])
            for number, service in services.items()
        ]
        self._left_by_shard = todo.by_shard
        self.progress.total += sum(todo.by_engine.values())
        await self._run(self._answering)
        self._gate.budget.promised = 0
        for service, lane in zip(services.values(), self._answering, strict=True):
            if lane.stop_reason and lane.stop_reason.kind in _WAITED_OUT:
                self._given_up[service] = lane.stop_reason

    async def readings(
        self,
        task: Task,
        engine: Engine,
        endpoint: Endpoint,
        pages: Callable[[int], list[Reading]],
        count: int,
        patience: float | None,
    ) -> Readings:
        """Asks the `count` readings that `pages(after_id)` gives, on the writer's thread.

        `patience` is the seconds for which faults are waited out, over all tasks. None allows as long as for answers.
        """
        service = endpoint.url, engine.model
        if not count or (stop := self._general_stop or self._given_up.get(service)):
            return Readings(0, 0, count, stop if count else None)
        batch = Batch(task, pages, count, patience, self._waited, self._reading_done)
        lane = ReadingLane(self._shared, batch, engine, endpoint, self._paces[service])
        self.progress.readings_total += count
        try:
            await self._run([lane])
        finally:
            ended = lane.finish()
        self._waited = lane.waited
        if ended.stop and (ended.stop.kind in _WAITED_OUT or (ended.stop.kind == "patience" and not ended.done)):
            self._given_up[service] = ended.stop
        return ended

    def stopped(self) -> list[stops.Stop]:
        """Why answers were left unasked, once for each distinct reason, and whatever stopped the whole invocation."""
        found: dict[stops.Stop, list[str]] = {}
        for lane in self._answering:
            if lane.left and lane.stop_reason:
                found.setdefault(lane.stop_reason, []).append(lane.engine.label)
        if self._general_stop and any(lane.left for lane in self._lanes):
            found.setdefault(self._general_stop, [])
        return [
            stop
            if stop.kind in _GENERAL_STOPS
            else stops.Stop(stop.kind, f"{', '.join(names)}: {stop.message}", stop.needs)
            for stop, names in found.items()
        ]

    async def _run(self, lanes: Sequence[Lane[Any]]) -> None:
        self._lanes = lanes
        self._report()
        if lanes:
            self._store.check_room()
            await self._supervise(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        try:
            async with asyncio.TaskGroup() as background:
                chores = [background.create_task(self._publish()), background.create_task(self._tick())]
                async with asyncio.TaskGroup() as tasks:
                    for lane in self._lanes:
                        tasks.create_task(lane.run(tasks))
                for chore in chores:
                    chore.cancel()
        finally:
            self._report()
        if self._error:
            raise self._error

    async def _supervise(self, work: asyncio.Task[None]) -> None:
        """When cancelled: stop sending, and wait briefly for requests that are paid for. Twice: do not wait."""
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            self._stop_all(stops.INTERRUPTED)
            if self._gate.in_flight:
                log.warning("Stopping. Waiting up to %d s for %d in flight.", GRACE_SECONDS, self._gate.in_flight)
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work], timeout=GRACE_SECONDS)
            work.cancel()
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work])
            if not work.cancelled():
                work.result()
            raise

    def _stop_all(self, reason: stops.Stop) -> None:
        self._general_stop = self._general_stop or reason
        for lane in self._lanes:
            lane.stop(reason)

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._stop_all(stops.INTERRUPTED)

    def _check_kind(self, exchange: Exchange) -> Fault | None:
        if exchange.simulated == self._simulated or not (exchange.simulated or exchange.status == 200):
            return None
        if self._simulated is None:
            self._store.create(exchange.simulated)
            self._simulated = self._store.simulated
        return (
            None if exchange.simulated == self._simulated else Fault("wrong_kind", Action.STOP, wrong_kind(self._store))
        )

    def _reading_done(self) -> None:
        self.progress.readings += 1

    def _item_done(self, item: Item) -> None:
        self.progress.done[item.state.status] += 1
        shard = item.position // SHARD_SIZE
        self._changed_at.setdefault(shard, self._clock())
        self._left_by_shard[shard] -= 1
        # The last shard is left to the publishing that ends every invocation, which would otherwise do it again.
        if not self._left_by_shard[shard] and any(self._left_by_shard.values()):
            self._shard_complete.set()

    async def _publish(self) -> None:
        left, summary_at = self._left_by_shard, self._started_at
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1 if self._changed_at else _PUBLISH_SECONDS):
                    await self._shard_complete.wait()
            self._shard_complete.clear()
            overdue = self._clock() - _PUBLISH_SECONDS
            due = [shard for shard, since in self._changed_at.items() if not left[shard] or since <= overdue]
            try:
                self._store.check_room()
                for shard in due:
                    del self._changed_at[shard]
                    kept = None if left[shard] else self.publisher.take(shard)
                    changes = await off_loop(self.publisher.publish_shard, shard, kept)
                    await self._writer.call(self._ledger.mark_published, shard, changes)
                if due and summary_at <= overdue and any(left.values()):
                    summary_at = self._clock()
                    await off_loop(self.publisher.publish_summary)
            except (OSError, sqlite3.OperationalError) as error:
                # The ledger may still have room, so the requests in flight are allowed to finish.
                self._stop_all(stops.Stop("store", str(self._store.cannot_write(error))))
                return
            except Exception as error:
                return self._fail(error)

    async def _tick(self) -> None:
        while self._on_progress:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                self._report()
            except Exception as error:
                return self._fail(error)

    def _report(self) -> None:
        progress, now = self.progress, self._clock()
        progress.in_flight, progress.spent_usd = self._gate.in_flight, self._gate.budget.spent
        progress.elapsed = now - self._started_at
        active = [lane.pace.paused_until for lane in self._lanes if lane.left and not lane.stop_reason]
        progress.waiting = max(min(active, default=now) - now, 0)
        if self._on_progress:
            self._on_progress(progress)


async def refuse_wrong_kind(store: Store, endpoints: Iterable[Endpoint]) -> None:
    """Asks the servers first, so that no answer is paid for and then refused, and a refusal changes no run."""
    if (simulated := store.simulated) is None:
        return
    for origin, loopback in {(endpoint.origin, endpoint.loopback) for endpoint in endpoints}:
        found = await is_simulator(origin) if loopback else False
        if found is None and simulated:
            raise InputError(f"Nothing answers at {origin}. Start `citewell simulate`, or check --base-url.")
        if bool(found) != simulated:
            raise InputError(wrong_kind(store))
