"""A lane sends one kind of work to one model: it tries, waits and probes. A lane that stops holds up no other.

A failure uses one of an item's tries only if the item is at fault. Waiting for quota, overload and outages use time
instead, and an item that waits holds no slot.
"""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar, Generic, TypeVar

from msgspec.structs import replace
from tenacity import AsyncRetrying, RetryCallState, retry_if_result, wait_random_exponential

from pipeline.core.faults import Action, Fault
from pipeline.core.readings import Reading
from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.core.text import duration
from pipeline.providers.faults import excused
from pipeline.sending import stops
from pipeline.sending.budget import Meter
from pipeline.sending.call import Call, Exchange, Model
from pipeline.sending.gate import Line, Stopped, Ticket, Turn
from pipeline.sending.health import Condition, Health, Outcome, Verdict
from pipeline.sending.pace import Pace
from pipeline.sending.sender import Sender, Shared
from pipeline.sending.settle import Settled
from pipeline.store.todo import Item

log = logging.getLogger("citewell")

Work = TypeVar("Work", Item, Reading)

_BACKOFF = wait_random_exponential(multiplier=2, min=1, max=30)
_RETRY = retry_if_result(lambda fault: fault is not None and fault.action is Action.RETRY)
_MOST_BACKING_OFF = 2000
# An item stops being given the benefit of the doubt at some point, so that a flapping service cannot hold it for ever.
_MOST_PARDONS = 10
_LONGEST_QUOTA_WAIT = 26 * 3600
_WITNESS_SECONDS = 60
_PROBE_DEADLINE = 120
_PLAIN_PROBE = Reply([], input_tokens=200, output_tokens=100)
_SEARCH_PROBE = Reply([], input_tokens=500, output_tokens=200, searches=1)


@dataclass(slots=True)
class Tries:
    """Where one item stands with its tries."""

    search: bool
    left: int
    ticket: Ticket | None
    cause: Fault | None = None
    """Why search was given up, for a fallback."""
    used: int = 0
    pardons: int = 0
    overloaded: float = 0
    """Seconds that it has waited for an overloaded service."""
    witnessed: bool = False
    """Whether the service has been seen to work just after this item failed."""
    slow_since: float = math.inf
    """When the first of its requests that timed out was started."""
    singled_out: bool = False
    """Whether the service refuses just this item with unexplained 429s. They then use its tries and slow nobody."""

    def owns(self, fault: Fault | None) -> bool:
        return self.singled_out and fault is not None and fault.kind == "throttled"


class Lane(ABC, Generic[Work]):
    searches: ClassVar[bool]
    request: ClassVar[str]
    """What one request is called in a message."""

    def __init__(self, shared: Shared, engine: Engine, sender: Sender, pace: Pace, meter: Meter, left: int) -> None:
        self.engine = engine
        self.left = left
        self.stop_reason: stops.Stop | None = None
        self.pace = pace
        self._shared = shared
        self._job = job = shared.run.settings
        self._gate = shared.gate
        self._sender = sender
        self._model = Model.of(engine, job)
        self._meter = meter
        self._line = Line(pace, meter, self._out_of_budget)
        self._gate.open(self._line)
        self._clock = asyncio.get_running_loop().time
        self._health = Health(self._clock, job.outage_wait, job.max_wait, self.searches)
        self._longest_stall = _LONGEST_QUOTA_WAIT if job.wait_for_quota else job.max_wait
        self._progress_at = self._clock()
        self._open = 0
        self._probing = self._said_down = False
        self._closed_one, self._released, self._stopped = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @abstractmethod
    def _page(self) -> list[Work]:
        """The next work to do. It runs on the writer's thread."""

    @abstractmethod
    async def _ask(self, work: Work, ticket: Ticket) -> None:
        """Takes one item or reading to its end."""

    @abstractmethod
    async def _request(self, work: Work, tries: Tries, ticket: Ticket) -> Settled:
        """Makes the call for one try, and passes it to `_send`."""

    @abstractmethod
    def _probe_call(self, work: Work, search: bool) -> Call:
        """A probe, which is recorded among the attempts of the work that prompted it."""

    async def run(self, tasks: asyncio.TaskGroup) -> None:
        """Starts a task for each item or reading, as fast as the gate allows."""
        try:
            while page := await self._shared.writer.call(self._page):
                for work in page:
                    while self._crowded():
                        self._closed_one.clear()
                        await self._closed_one.wait()
                    ticket = await self._gate.enter(self._line, Turn.FRESH)
                    self._open += 1
                    tasks.create_task(self._work(work, ticket))
        except Stopped:
            pass
        except Exception as error:
            self._shared.on_error(error)

    def stop(self, reason: stops.Stop) -> None:
        """Requests in flight finish and are committed; nothing new is sent."""
        self.stop_reason = self.stop_reason or reason
        self._gate.close(self._line)
        self._stopped.set()
        self._released.set()

    def _crowded(self) -> bool:
        """Whether to start no more until one has ended. This keeps memory flat."""
        return self._open - self.pace.in_flight >= _MOST_BACKING_OFF

    async def _work(self, work: Work, ticket: Ticket) -> None:
        try:
            await self._ask(work, ticket)
            self.left -= 1
            self._progress_at = self._clock()
        except Stopped:
            pass
        except Exception as error:
            # Raising it here would cancel the other requests in flight, which are paid for.
            self._shared.on_error(error)
        finally:
            self._open -= 1
            self._closed_one.set()

    async def _persist(self, work: Work, tries: Tries) -> Fault | None:
        """Tries until one succeeds or none is left. Returns the last fault if none succeeds."""
        # Most first tries succeed, and tenacity's loop would add a fifth to their CPU time.
        if (fault := await self._try(work, tries)) is None:
            return None
        async for attempt in AsyncRetrying(
            retry=_RETRY,
            stop=lambda _: not tries.left,
            wait=partial(self._backoff, tries),
            sleep=self._sleep,
            retry_error_callback=_last_fault,
        ):
            if attempt.retry_state.attempt_number > 1:
                fault = await self._try(work, tries)
            attempt.retry_state.set_result(fault)
        return fault

    def _backoff(self, tries: Tries, state: RetryCallState) -> float:
        fault = _last_fault(state)
        seconds = max(_BACKOFF(state), min(fault.delay or 0, self._job.max_wait))
        if fault.overload:
            seconds = min(seconds, max(self._job.max_wait - tries.overloaded, 1))
            tries.overloaded += seconds
        return seconds

    async def _try(self, work: Work, tries: Tries) -> Fault | None:
        """One try: as many requests as waiting for quota and continuing paused turns take."""
        health, refusals = self._health, 0
        while True:
            ticket, tries.ticket = tries.ticket or await self._gate.enter(self._line, Turn.RETRY), None
            if tries.search and not health.may_search():
                self._gate.leave(self._line, ticket, sent=False)
                return health.search_down
            lapses = health.lapses
            settled = await self._request(work, tries, ticket)
            if (fault := settled.fault) is None:
                if settled.attempt.purpose == "turn":
                    continue
                return None
            if tries.search and health.search_down:
                return health.search_down
            if tries.owns(fault):
                tries.left -= 1
                return replace(fault, action=Action.RETRY)
            if fault.action not in (Action.WAIT, Action.STOP) or fault.otherwise:
                tries.overloaded += settled.attempt.latency_ms / 1000 if fault.overload else 0
                return await self._blame(work, tries, fault, lapses)
            await self._examine(work)
            tries.singled_out |= health.refuses_items
            # An item that alone is always refused must not keep cutting everyone's pace.
            if fault.kind == "throttled" and (refusals := refusals + 1) > 2 and not health.search_down:
                await self._sleep(min(refusals / 2, 4))

    async def _blame(self, work: Work, tries: Tries, fault: Fault, lapses: int) -> Fault:
        """Finds out whether the item or the service is at fault, and takes a try only if it is the item."""
        health = self._health
        counts = not fault.overload or tries.overloaded >= self._job.max_wait
        if health.suspects(fault):
            await self._watch(lambda: health.proven)
        elif counts and tries.left <= 2 and health.concerns(fault) and (health.widespread or not tries.witnessed):
            # The item's last tries are not spent until a request that started after this failure has succeeded.
            failed_at, tries.witnessed = self._clock(), True
            await self._watch(lambda: health.well_at >= failed_at or health.probe is not None)
            if health.well_at < failed_at:
                health.doubt(fault)
                self._follow_health()
        await self._examine(work)
        if tries.search and health.search_down and fault.action is not Action.FAIL:
            return health.search_down
        fault = excused(fault)
        if health.lapses > lapses and health.concerns(fault) and tries.pardons < _MOST_PARDONS:
            tries.pardons += 1
            tries.overloaded, tries.witnessed, tries.slow_since = 0, False, math.inf
        elif counts:
            tries.left -= 1
            tries.used += 1
        return fault

    async def _watch(self, enough: Callable[[], bool]) -> None:
        """Waits for the requests in flight, which show at no cost what a probe would."""
        until = self._clock() + _WITNESS_SECONDS
        while self.pace.in_flight and not enough() and self._clock() < until:
            await self._sleep(1)

    async def _examine(self, work: Work) -> None:
        """Returns when the service's health is no longer in doubt. The first to come here sends the probes."""
        if self._probing and self._health.probe:
            await self._released.wait()
        elif not self._probing:
            self._probing = True
            try:
                while probe := self._health.probe:
                    await self._sleep(probe.after)
                    if probe is self._health.probe:
                        await self._probe(work, probe.search)
            finally:
                self._probing = False
        if self._health.probe and self.stop_reason:
            raise Stopped

    async def _probe(self, work: Work, search: bool) -> None:
        ticket = await self._gate.enter(self._line, Turn.PROBE)
        call = self._probe_call(work, search)
        await self._send(work, call, call.prompt or "", ticket, _PROBE_DEADLINE, None)

    async def _send(
        self, work: Work, call: Call, prompt: str, ticket: Ticket, deadline: float, tries: Tries | None
    ) -> Settled:
        """Frees the ticket's slot only when the response is on disk, so a kill loses no more than was in flight."""
        if self._line.closed:
            self._gate.leave(self._line, ticket, sent=False)
            raise Stopped
        charge = 0.0
        try:
            settled, exchange = await self._sender.send(
                call, prompt, deadline, partial(self._unseen, call, ticket, tries)
            )
            charge = settled.attempt.charge
            if not (tries and tries.owns(settled.fault)):
                self._react(work, call, ticket, settled, exchange)
            return settled
        finally:
            self._gate.leave(self._line, ticket, charge)

    def _unseen(self, call: Call, ticket: Ticket, tries: Tries | None, exchange: Exchange) -> float:
        """What to count for a request that may have been billed without a reply."""
        if tries is None:
            return self._model.prices.cost(_SEARCH_PROBE if call.template.search else _PLAIN_PROBE)[1]
        if exchange.fault and exchange.fault.kind == "timeout":
            # Slow answers are the ones that search most. If no later request was answered, it was just an outage.
            tries.slow_since = min(tries.slow_since, ticket.start.at)
            if self._health.well_at >= tries.slow_since and tries.search:
                return self._meter.dear
        return self._meter.expected

    def _react(self, work: Work, call: Call, ticket: Ticket, settled: Settled, exchange: Exchange) -> None:
        """Tells the pace and the health of an outcome that is on disk, and acts on what it means for everyone."""
        fault, search, health, start = settled.fault, call.template.search, self._health, ticket.start
        if fault is None or fault.action is not Action.WAIT:
            self.pace.accepted(start)
        if fault is None:
            if pause := self._model.provider.pause(exchange.headers):
                self.pace.pause(min(pause, self._job.max_wait))
            if call.goal:
                self.pace.succeeded(start)
            elif search or health.search_down or not self.searches:
                # An outage is over. Its length must not count as time spent waiting for quota.
                self._progress_at = self._clock()
        elif fault.kind == "daily_quota" and self._job.wait_for_quota:
            now = datetime.now(UTC)
            self._wait(fault, (stops.daily_reset(fault, now) - now).total_seconds() + 60)
            self.pace.restart()
        elif fault.action is Action.STOP and not fault.otherwise:
            self.stop(stops.fatal(fault, self._shared.run.timezone))
        elif fault.action is Action.WAIT:
            self._wait(fault, fault.delay or 0)
            # While search is down, the refusal of a request with search says nothing about the pace.
            if not (search and health.search_down and fault.kind == "throttled"):
                self.pace.refused(start, fault)
        position = call.position if call.goal else None
        if verdict := health.observe(Outcome(fault, search, start.at, position, self.pace.in_flight - 1)):
            self._obey(verdict)
        if health.probe or self._line.probes_only:
            self._follow_health()

    def _obey(self, verdict: Verdict) -> None:
        if verdict.kind == "outage":
            self.stop(stops.outage(verdict.cause, verdict.seconds))
        elif verdict.cause.action is Action.STOP:
            self.stop(stops.fatal(verdict.cause, self._shared.run.timezone))
        else:
            self.stop(stops.rejected(verdict.cause))

    def _follow_health(self) -> None:
        """Holds back every item while probes are wanted, and lets them go afterwards."""
        health = self._health
        self._line.probes_only = health.probe is not None
        if health.probe is None:
            self._said_down = False
            self._released.set()
            self._gate.wake()
        elif not self.stop_reason:
            self._released.clear()
            if health.condition in (Condition.DOWN, Condition.OVERLOADED) and not self._said_down:
                self._said_down = True
                what = "nothing succeeds" if health.condition is Condition.DOWN else "requests with search fail"
                log.info("%s: %s. Waiting for the service. %s", self.engine.label, what, health.complaint)

    def _wait(self, cause: Fault, seconds: float) -> None:
        """Makes everyone wait for quota, or stops if that would mean too long without progress."""
        now = self._clock()
        if (stalled := now + seconds - self._progress_at) > self._longest_stall:
            self.stop(stops.stalled(cause, stalled))
            return
        if seconds >= 10 and self.pace.paused_until <= now:
            log.info("%s: waiting %s for quota.", self.engine.label, duration(seconds))
        self.pace.pause(seconds)

    def _out_of_budget(self) -> None:
        budget = self._gate.budget
        self.stop(stops.budget(budget.spent, budget.limit, self._meter.expected, self.request))

    async def _sleep(self, seconds: float) -> None:
        """Raises Stopped as soon as the lane stops."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()
            raise Stopped


def _last_fault(state: RetryCallState) -> Fault:
    assert state.outcome is not None
    fault: Fault = state.outcome.result()
    return fault
