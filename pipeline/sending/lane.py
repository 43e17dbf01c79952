"""Asks one model its items: bounded tries with search, then without. A lane that stops holds up no other.

Waiting for quota uses none of an item's tries, and an item that backs off holds no slot.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from pipeline.core.faults import Action, Fault
from pipeline.core.records import rank
from pipeline.core.settings import Engine
from pipeline.core.text import duration
from pipeline.providers import prompts, provider
from pipeline.sending import stops
from pipeline.sending.budget import Meter
from pipeline.sending.doctor import Doctor
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Line, Stopped, Ticket, Turn
from pipeline.sending.sender import GivenUp, Sender, Shared
from pipeline.sending.transport import Exchange, Transport
from pipeline.store.todo import Item, Todo

log = logging.getLogger("citewell")

_FALLBACK_TRIES = 2
_MOST_FALLBACKS = 500
_MOST_UNSEARCHED = 50
_MOST_BACKING_OFF = 2000
_SEARCH_TRIAL_SECONDS = 30
_SEARCH_WAIT_SECONDS = 900
_LONGEST_QUOTA_WAIT = 26 * 3600


class Lane:
    def __init__(
        self, shared: Shared, engine: Engine, endpoint: Endpoint, transport: Transport, meter: Meter, left: int
    ) -> None:
        self.engine = engine
        self.left = left
        self.stop_reason: stops.Stop | None = None
        self._shared = shared
        self._job = shared.run.settings
        self._gate = gate = shared.gate
        self.line = Line(meter, lambda: self.stop(stops.budget(gate.spent, gate.budget, meter.expected)))
        gate.open(self.line)
        self._sender = Sender(shared, engine, endpoint, transport, self.line, self._react)
        self._doctor = Doctor(self, self._job.outage_wait)
        self._clock = asyncio.get_running_loop().time
        self._progress_at = self._clock()
        self._patience = _LONGEST_QUOTA_WAIT if self._job.wait_for_quota else self._job.max_wait
        self._falls_back = not (self._job.no_fallback or provider(engine.provider).always_searches(engine))
        self._search_down: Fault | None = None
        self._next_trial = math.inf
        self._unsearched: int | None = None
        self._open = 0
        self._closed_one, self._stopped = asyncio.Event(), asyncio.Event()

    async def run(self, todo: Todo, number: int, tasks: asyncio.TaskGroup, done: Callable[[Item], None]) -> None:
        """Starts a task for each item, as fast as the gate allows."""
        call = self._shared.writer.call
        await self._sender.prepare()
        if not self._job.allow_ungrounded and (known := await call(todo.unsearched_answers, number)) is not None:
            # A few more are asked after a stop, in case the cause has been mended.
            self._unsearched = min(known, _MOST_UNSEARCHED - 5)
        after = -1
        with suppress(Stopped):
            while page := await call(self._page, todo, number, after):
                after = page[-1].position
                for item in page:
                    while self._crowded():
                        self._closed_one.clear()
                        await self._closed_one.wait()
                    if self._doctor.examining.locked():
                        await self._doctor.verdict()
                    ticket = await self._gate.enter(self.line, Turn.FRESH)
                    self._open += 1
                    tasks.create_task(self._work(item, ticket, done))

    def _page(self, todo: Todo, number: int, after: int) -> list[Item]:
        page = todo.page(number, after)
        if page and (recent := self._shared.publisher.recent):
            for item in page:
                item.prompt = prompts.with_recent_claims(item.question, recent.texts(item.question))
        return page

    def _crowded(self) -> bool:
        if self._unsearched is not None and self._unsearched + self._open >= _MOST_UNSEARCHED:
            if not self._open:
                self.stop(stops.unsearched(self._unsearched))
            # Items that are failing must not keep the others waiting.
            if self._unsearched + self.line.governor.in_flight >= _MOST_UNSEARCHED:
                return self._open > 0
        return self._open - self.line.governor.in_flight >= _MOST_BACKING_OFF

    async def _work(self, item: Item, ticket: Ticket, done: Callable[[Item], None]) -> None:
        try:
            fault = await self._tries(item, ticket, None, self._job.max_attempts)
            may_fall_back = self._falls_back and item.rank < rank("fallback")
            if fault and fault.action is not Action.FAIL and may_fall_back:
                fault = await self._tries(item, None, fault, _FALLBACK_TRIES)
            if fault and item.rank <= rank("failed"):
                item.status, item.rank, item.error_kind, item.error = (
                    "failed",
                    rank("failed"),
                    fault.kind,
                    fault.message,
                )
                await self._shared.writer.commit(GivenUp(item))
            self.left -= 1
            self._progress_at = self._clock()
            done(item)
        except Stopped:
            pass
        finally:
            self._open -= 1
            self._closed_one.set()

    async def _tries(self, item: Item, ticket: Ticket | None, cause: Fault | None, most: int) -> Fault | None:
        """With search, unless there is a `cause` to do without. Returns the last fault if no try succeeds."""
        first = await self._try(item, ticket, cause, most)
        if first is None or first.action is not Action.RETRY or most == 1:
            return first
        # Entered only now: on the usual path tenacity would cost a third as much as the request.
        from tenacity import AsyncRetrying, retry_if_result, stop_after_attempt, wait_exponential_jitter

        fault: Fault | None = first
        async for attempt in AsyncRetrying(
            stop=stop_after_attempt(most),
            wait=wait_exponential_jitter(max=30),
            retry=retry_if_result(lambda fault: fault is not None and fault.action is Action.RETRY),
            retry_error_callback=lambda _: None,
            sleep=self.sleep,
        ):
            if (number := attempt.retry_state.attempt_number) > 1:
                await self._doctor.verdict()
                fault = await self._try(item, None, cause, most - number + 1)
            attempt.retry_state.set_result(fault)
        return fault

    async def _try(self, item: Item, ticket: Ticket | None, cause: Fault | None, tries_left: int) -> Fault | None:
        """One try: as many requests as waiting for quota and continuing paused turns take."""
        search, refusals = cause is None, 0
        while True:
            ticket = ticket or await self._gate.enter(self.line, Turn.RETRY)
            if search and self._search_down:
                if self._clock() < self._next_trial:
                    self._gate.leave(self.line, ticket, sent=False)
                    return self._search_down
                self._next_trial = self._clock() + _SEARCH_TRIAL_SECONDS
            fault, ticket = await self._sender.send(item, ticket, search, False, cause), None
            if fault is None:
                if search and item.turns:
                    continue
                return None
            if search and self._search_down:
                return self._search_down
            probe = partial(self._probe, item)
            if fault.action not in (Action.WAIT, Action.STOP):
                if (search or self._search_down) and fault.kind not in ("too_long", "too_large"):
                    await self._doctor.failed(item.position, fault, tries_left, probe)
                return fault
            if fault.kind == "throttled":
                if search:
                    await self._doctor.refused(fault, self.line.governor.lone_refusals, probe)
                # An item that alone is always refused must not keep cutting everyone's pace.
                if (refusals := refusals + 1) > 2 and not self._search_down:
                    await self.sleep(min(refusals / 2, 4))

    async def _probe(self, item: Item, search: bool) -> Fault | None:
        """While search is down, the only question is whether requests without it work."""
        ticket = await self._gate.enter(self.line, Turn.PROBE)
        return await self._sender.send(item, ticket, search and not self._search_down, True, None)

    def _react(self, exchange: Exchange, ticket: Ticket, search: bool, probe: bool) -> None:
        """What one exchange means for everyone."""
        governor, now, fault = self.line.governor, self._clock(), exchange.fault
        if fault is None or fault.action is not Action.WAIT:
            governor.accepted(ticket.started_at, now)
        if fault is None:
            if exchange.pause:
                governor.pause(now + min(exchange.pause, self._job.max_wait))
            if not probe:
                governor.succeeded(ticket.serial)
                if search and exchange.reply:
                    self._search_worked(exchange.reply.searched(), ticket.started_at)
                elif self._search_down:
                    self._doctor.worked(ticket.started_at)
            elif search or self._search_down:
                # An outage is over, and its length was no wait for quota.
                self._progress_at = now
        elif fault.kind == "daily_quota" and self._job.wait_for_quota:
            wall = datetime.now(UTC)
            self._wait(fault, (stops.daily_reset(fault, wall) - wall).total_seconds() + 60)
            governor.restart()
        elif fault.action is Action.STOP:
            self.stop(stops.fatal(fault, self._shared.run.timezone))
        else:
            if fault.delay is not None or fault.action is Action.WAIT:
                self._wait(fault, fault.delay or 0)
            # While search is down, the refusal of a request with search says nothing about the pace.
            if fault.action is Action.WAIT and not (search and self._search_down and fault.kind == "throttled"):
                governor.refused(ticket.serial, ticket.started_at, now, fault)

    def _wait(self, cause: Fault, seconds: float) -> None:
        governor, now = self.line.governor, self._clock()
        patience = max(self._patience, self._job.outage_wait if cause.kind == "server_error" else 0)
        if now + seconds - self._progress_at > patience:
            self.stop(stops.stalled(cause, now + seconds - self._progress_at))
            return
        if seconds >= 10 and governor.paused_until <= now:
            log.info("%s: waiting %s for quota.", self.engine.label, duration(seconds))
        governor.pause(now + seconds)

    def _search_worked(self, evident: bool, started_at: float) -> None:
        self._doctor.worked(started_at)
        if self._unsearched is not None:
            self._unsearched = None if evident else self._unsearched + 1
        if self._search_down:
            self._search_down = None
            log.warning("%s: search works again.", self.engine.label)

    async def search_is_down(self, cause: Fault) -> None:
        if self._search_down:
            return
        if self.left <= _MOST_FALLBACKS and self._falls_back:
            notice = stops.search_down(cause, "The rest is asked without search and labelled `fallback`.")
            log.warning("%s: %s", self.engine.label, notice.message)
            self._search_down = Fault(notice.kind, Action.FALL_BACK, cause.message)
            self._next_trial = self._clock() + _SEARCH_TRIAL_SECONDS
        elif self._job.wait_for_quota and cause.action in (Action.WAIT, Action.RETRY):
            self._wait(cause, _SEARCH_WAIT_SECONDS)
        else:
            self.stop(stops.search_down(cause, "Continue when it is back, or add --wait-for-quota."))
            raise Stopped
        self.line.governor.restart()
        self._gate.wake()

    def service_is_down(self, cause: Fault, seconds: float) -> None:
        self.stop(stops.outage(cause, seconds))
        raise Stopped

    def rejects_everything(self, cause: Fault) -> None:
        self.stop(stops.rejected(cause))
        raise Stopped

    def stop(self, reason: stops.Stop) -> None:
        """Requests in flight finish and are committed; nothing new is sent."""
        self.stop_reason = self.stop_reason or reason
        self._gate.close(self.line)
        self._stopped.set()

    def in_flight(self) -> int:
        return self.line.governor.in_flight

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()
            raise Stopped
