"""One invocation of a run: a lane for each model, publishing as shards complete, and an orderly end.

However it ends, what was received is committed. A failed write to the store stops every lane.
"""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pipeline.core.errors import InputError
from pipeline.core.faults import Action, Fault
from pipeline.sending import stops
from pipeline.sending.budget import Meter
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Gate
from pipeline.sending.lane import Lane
from pipeline.sending.sender import Shared
from pipeline.sending.transport import Exchange, Transport, is_simulator, new_session
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.publish import Publisher
from pipeline.store.summary import Summary
from pipeline.store.tables import SHARD_SIZE
from pipeline.store.todo import Item, Todo
from pipeline.store.writer import Writer, off_loop

log = logging.getLogger("citewell")

GRACE_SECONDS = 8
_TICK_SECONDS = 0.2
# A shard that is not complete is published after this long, so that SQL sees a slow run's answers.
_PUBLISH_SECONDS = 5


@dataclass
class Progress:
    """Where an invocation stands. An item counts as done only when it is on disk."""

    run_id: str
    total: int
    done: Counter[str] = field(default_factory=Counter)
    """By status."""
    in_flight: int = 0
    spent_usd: float = 0
    """By the whole run, as the budget counts it."""
    elapsed: float = 0
    waiting: float = 0
    """Seconds until the next request, when every model waits for quota."""


def wrong_kind(store: Store) -> str:
    held, other = ("simulated", "real") if store.simulated else ("real", "simulated")
    return f"The store at {store.path} holds {held} results, and takes no {other} ones. Name another with --store."


class Runner:
    def __init__(self, ledger: Ledger, todo: Todo, before: Summary, on_progress: Callable[[Progress], None] | None):
        self._ledger = ledger
        self._store = ledger.store
        self._todo = todo
        self._before = before
        self._on_progress = on_progress
        self.publisher = Publisher(ledger.store, ledger.run_id)
        self.progress = Progress(ledger.run_id, sum(todo.by_engine.values()))
        self.lanes: list[Lane] = []
        self._simulated = self._store.simulated
        self._clock = asyncio.get_running_loop().time
        self._changed_at: dict[int, float] = {}
        self._shard_complete = asyncio.Event()

    async def run(self, endpoints: Mapping[int, Endpoint], meters: Mapping[int, Meter]) -> None:
        run, engines = self._before.info, self._ledger.engines()
        job = run.settings
        recent = self._ledger.recent_ages(job.rpm) if job.rpm else []
        self._gate = Gate(job.rpm, job.concurrency, job.budget, self._before.charged_usd, recent)
        async with new_session() as session, Writer(self._ledger) as self._writer:
            shared = Shared(run, self._ledger, self._writer, self.publisher, self._gate, self._check_kind)
            for number, left in self._todo.by_engine.items():
                transport = Transport(session, engines[number], endpoints[number], job.timeout)
                self.lanes.append(Lane(shared, engines[number], endpoints[number], transport, meters[number], left))
            self._started_at = self._clock()
            self._report()
            if self.lanes:
                self._store.check_room()
            await self._supervise(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        try:
            async with asyncio.TaskGroup() as background:
                chores = [background.create_task(self._publish()), background.create_task(self._tick())]
                async with asyncio.TaskGroup() as tasks:
                    for number, lane in zip(self._todo.by_engine, self.lanes, strict=True):
                        tasks.create_task(lane.run(self._todo, number, tasks, self._done))
                for chore in chores:
                    chore.cancel()
        except ExceptionGroup as group:
            error: Exception = group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from None
        finally:
            self._report()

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
        for lane in self.lanes:
            lane.stop(reason)

    def _check_kind(self, exchange: Exchange) -> Fault | None:
        if exchange.simulated == self._simulated or not (exchange.simulated or exchange.status == 200):
            return None
        if self._simulated is None:
            self._store.create(exchange.simulated)
            self._simulated = self._store.simulated
        return (
            None if exchange.simulated == self._simulated else Fault("wrong_kind", Action.STOP, wrong_kind(self._store))
        )

    def _done(self, item: Item) -> None:
        self.progress.done[item.status] += 1
        shard = item.position // SHARD_SIZE
        self._changed_at.setdefault(shard, self._clock())
        self._todo.by_shard[shard] -= 1
        if not self._todo.by_shard[shard]:
            self._shard_complete.set()

    async def _publish(self) -> None:
        left, summary_at = self._todo.by_shard, self._started_at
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

    async def _tick(self) -> None:
        while self._on_progress:
            await asyncio.sleep(_TICK_SECONDS)
            self._report()

    def _report(self) -> None:
        progress, now = self.progress, self._clock()
        progress.in_flight, progress.spent_usd = self._gate.in_flight, self._gate.spent
        progress.elapsed = now - self._started_at
        active = [lane.line.governor.paused_until for lane in self.lanes if lane.left and not lane.stop_reason]
        progress.waiting = max(min(active, default=now) - now, 0)
        if self._on_progress:
            self._on_progress(progress)

    def stopped(self) -> list[stops.Stop]:
        """Why work was left undone, once for each distinct reason."""
        found: dict[stops.Stop, list[str]] = {}
        for lane in self.lanes:
            if lane.left and lane.stop_reason:
                found.setdefault(lane.stop_reason, []).append(lane.engine.label)
        return [
            stop
            if stop.kind in ("interrupted", "store", "wrong_kind")
            else stops.Stop(stop.kind, f"{', '.join(names)}: {stop.message}", stop.needs)
            for stop, names in found.items()
        ]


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
