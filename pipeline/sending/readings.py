"""The lane that asks a reader one task's readings. A reading never searches, and has no fallback."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from pipeline.core.faults import Action, Fault
from pipeline.core.readings import Reading, ReadingState, Task
from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers.templates import reading_template
from pipeline.sending import stops
from pipeline.sending.budget import Meter
from pipeline.sending.call import Call, Exchange, ForReading, Model, Template
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Ticket
from pipeline.sending.lane import Lane, Tries
from pipeline.sending.pace import WINDOW, Pace
from pipeline.sending.sender import Sender, Shared
from pipeline.sending.settle import Settled
from pipeline.store.ledger import Record

_DEADLINE = 120
# Each reply that is invalid, cut short or refused is paid for, so there are fewer tries than an answer gets.
_MOST_TRIES = 3
_MOST_UNREAD = 10
_ORDINARY = Reply([], input_tokens=2000, output_tokens=400)
# How many times the usual cost a long reading may have.
_DEAR = 4
# A probe has the task's own schema, so that it also shows whether the reader takes schemas at all.
_PROBE = "{}"


class Readings(NamedTuple):
    """How one task's readings went."""

    done: int
    failed: int
    left: int
    stop: stops.Stop | None
    """Why some are left."""
    unable: bool = False
    """The reader refuses every request with this schema. No reading is marked failed for that."""


class Batch(NamedTuple):
    """One task's missing readings."""

    task: Task
    pages: Callable[[int], list[Reading]]
    size: int
    patience: float | None
    """Seconds for which faults may be waited out. None allows as long as for answers."""
    waited: float
    """How much of that earlier tasks have used."""
    on_done: Callable[[], None]


class ReadingLane(Lane[Reading]):
    searches = False
    request = "a reading"

    def __init__(self, shared: Shared, batch: Batch, engine: Engine, endpoint: Endpoint, pace: Pace) -> None:
        job = shared.run.settings
        usual = Model.of(engine, job).prices.cost(_ORDINARY)[1]
        sender = Sender(shared, engine, endpoint, min(job.timeout, _DEADLINE) if job.timeout else None)
        super().__init__(shared, engine, sender, pace, Meter(usual, _DEAR * usual, _DEAR * usual), batch.size)
        self._batch = batch
        self._template: Template | None = None
        self._after = self._done = self._failed = 0
        self.waited = batch.waited
        """Seconds between a fault and the next success, in all."""
        self._well_since = self._troubled_since = self._clock()
        self._giving_up: asyncio.TimerHandle | None = None
        if batch.patience is not None:
            # A minute's quota is no fault, so it is waited out even where patience is shorter.
            self._longest_stall = min(self._longest_stall, max(batch.patience, WINDOW + 5))

    def finish(self) -> Readings:
        self._relieve()
        stop = self.stop_reason if self.left else None
        unable = stop is not None and stop.kind in ("bad_settings", "unknown_model") and not self._health.proven
        return Readings(self._done, self._failed, self.left, stop, unable)

    def _page(self) -> list[Reading]:
        self._template = self._template or self._sender.save(reading_template(self.engine, self._batch.task), False)
        if page := self._batch.pages(self._after):
            self._after = page[-1].id
        return page

    def _crowded(self) -> bool:
        """Until a reading has worked, few are open at once, since a reader that ignores schemas is still paid."""
        return (not self._done and self._open >= 2 * _MOST_UNREAD) or super()._crowded()

    async def _ask(self, work: Reading, ticket: Ticket) -> None:
        fault = await self._persist(work, Tries(False, min(self._job.max_attempts, _MOST_TRIES), ticket))
        if fault:
            await self._shared.writer.commit(Record(ReadingState(work.id, "failed", None, fault.kind, fault.message)))
            self._failed += 1
            if self._failed >= _MOST_UNREAD and not self._done:
                self.stop(stops.bad_reader(fault, self._failed))
        else:
            self._done += 1
        self._batch.on_done()

    async def _request(self, work: Reading, tries: Tries, ticket: Ticket) -> Settled:
        # The ledger has the reading's prompt already, so the attempt does not repeat it.
        call = self._call(work, ForReading(work.id, self._batch.task), None)
        return await self._send(work, call, work.prompt, ticket, _DEADLINE, tries)

    def _probe_call(self, work: Reading, search: bool) -> Call:
        return self._call(work, None, _PROBE)

    def _call(self, work: Reading, goal: ForReading | None, prompt: str | None) -> Call:
        assert self._template is not None
        work.attempts += 1
        return Call(self._model, goal, self._template, work.position, work.attempts, prompt, self._health.proven)

    def _react(self, work: Reading, call: Call, ticket: Ticket, settled: Settled, exchange: Exchange) -> None:
        super()._react(work, call, ticket, settled, exchange)
        attempt, _, reply, fault = settled
        if reply and call.goal:
            self._meter.observe(attempt.charge, _DEAR * attempt.charge)
        if fault is None and call.goal:
            self._relieve()
        elif fault and (fault.action is Action.RETRY or fault.kind == "throttled"):
            self._trouble(fault, ticket.start.at if fault.kind == "timeout" else self._clock())

    def _trouble(self, cause: Fault, since: float) -> None:
        """Starts the clock of patience, which runs until a reading succeeds."""
        if self._giving_up is None and (patience := self._batch.patience) is not None:
            self._troubled_since = max(since, self._well_since)
            reason = stops.out_of_patience(cause, patience)
            left = patience - self.waited - (self._clock() - self._troubled_since)
            self._giving_up = asyncio.get_running_loop().call_later(left, self.stop, reason)

    def _relieve(self) -> None:
        self._well_since = self._clock()
        if self._giving_up:
            self._giving_up.cancel()
            self._giving_up = None
            self.waited += self._well_since - self._troubled_since
